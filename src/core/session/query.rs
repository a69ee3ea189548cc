//! A DescribeTransactions that the session needs before it can decide on a frame.

use std::mem;

use crate::abort::{DescribeResult, Description};
use crate::base::TransactionalId;

/// The frame that waits for a description. A request and a response can wait at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiter {
    Request,
    Response,
}

#[derive(Default)]
pub(super) enum CoordinatorQuery {
    #[default]
    None,
    Asking(TransactionalId),
    Answered(Option<Box<Description>>),
}

impl CoordinatorQuery {
    pub fn asks_about(&self) -> Option<&TransactionalId> {
        match self {
            Self::Asking(id) => Some(id),
            Self::None | Self::Answered(_) => None,
        }
    }

    pub fn answer(&mut self, description: Option<Description>) {
        if let Self::Asking(_) = self {
            *self = Self::Answered(description.map(Box::new));
        }
    }

    /// Ends the query, and gives what has been heard.
    pub fn take(&mut self) -> DescribeResult {
        match mem::take(self) {
            Self::None => DescribeResult::NotAsked,
            Self::Asking(_) | Self::Answered(None) => DescribeResult::Unavailable,
            Self::Answered(Some(description)) => DescribeResult::Described(description),
        }
    }
}
