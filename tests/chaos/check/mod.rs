//! The checker. It reads a run's folder, and has no other knowledge of the run.

mod aborts;
mod data;
pub mod evidence;
mod stragglers;

use std::fmt;

use self::evidence::{Evidence, Index};
pub use self::stragglers::Straggler;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Lost,
    Duplicated,
    AbortedRead,
    Torn,
    Reordered,
    HealthyAborted,
    StragglerLeft,
}

impl Kind {
    pub const ALL: [Self; 7] = [
        Self::Lost,
        Self::Duplicated,
        Self::AbortedRead,
        Self::Torn,
        Self::Reordered,
        Self::HealthyAborted,
        Self::StragglerLeft,
    ];
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Lost => "lost write",
            Self::Duplicated => "duplicated write",
            Self::AbortedRead => "aborted read",
            Self::Torn => "torn transaction",
            Self::Reordered => "reordering",
            Self::HealthyAborted => "healthy producer aborted",
            Self::StragglerLeft => "straggler left",
        })
    }
}

#[derive(Debug)]
pub struct Anomaly {
    pub kind: Kind,
    pub what: String,
}

pub struct Verdict {
    pub anomalies: Vec<Anomaly>,
    pub stragglers: Vec<Straggler>,
}

pub fn check(evidence: &Evidence) -> Verdict {
    let index = Index::of(evidence);
    let stragglers = stragglers::find(&index);
    let mut anomalies = data::check(&index);
    anomalies.extend(aborts::check(&index));
    anomalies.extend(stragglers.iter().filter_map(Straggler::anomaly));
    Verdict {
        anomalies,
        stragglers,
    }
}
