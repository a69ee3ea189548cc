//! A count of things in the cluster, some of which the proxy may not have seen.

use std::fmt;

use serde::{Serialize, Serializer};

/// A count that is exact or a lower bound. The default value is "unknown".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    seen: usize,
    is_complete: bool,
}

impl Count {
    pub fn new(seen: usize, is_complete: bool) -> Self {
        Self { seen, is_complete }
    }

    pub fn is_complete(self) -> bool {
        self.is_complete
    }

    /// Returns the count, or `None` if it is a lower bound of zero, which says nothing.
    pub fn known(self) -> Option<usize> {
        (self.is_complete || self.seen > 0).then_some(self.seen)
    }
}

impl fmt::Display for Count {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.known() {
            None => write!(formatter, "unknown"),
            Some(exact) if self.is_complete => write!(formatter, "{exact}"),
            Some(least) => write!(formatter, "at least {least}"),
        }
    }
}

impl Serialize for Count {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.known().serialize(serializer)
    }
}
