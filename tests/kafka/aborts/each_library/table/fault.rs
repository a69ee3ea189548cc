//! The table's columns: what befalls a producer in mid-transaction.

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use testbed::Host;

/// The thresholds of policies/recommended.toml.
const DISCONNECTED: Duration = Duration::from_secs(5);
pub const SILENT: Duration = Duration::from_secs(15);
const PAUSE: Duration = SILENT.saturating_mul(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Kill,
    /// After the kill, a new process starts at once on the same host, with a new transactional id.
    Successor,
    Loss,
    Freeze,
    /// The application is healthy, and writes nothing.
    Pause,
}

impl Fault {
    pub const ALL: &[Self] = &[
        Self::Kill,
        Self::Successor,
        Self::Loss,
        Self::Freeze,
        Self::Pause,
    ];

    pub fn heading(self) -> &'static str {
        match self {
            Self::Kill => "`kill -9`",
            Self::Successor => "`kill -9`, and a successor with a new id",
            Self::Loss => "Lost host",
            Self::Freeze => "Frozen",
            Self::Pause => "A healthy 45 s pause",
        }
    }

    /// The trigger that the fault meets, and its threshold.
    pub fn trigger(self) -> Option<(&'static str, Duration)> {
        match self {
            Self::Kill | Self::Successor => Some(("disconnected", DISCONNECTED)),
            Self::Loss | Self::Freeze => Some(("silent", SILENT)),
            Self::Pause => None,
        }
    }

    /// Strikes the process that `signal` signals, and gives when. A pause returns at its end.
    pub fn strike(self, host: &Host, signal: impl FnOnce(&str)) -> SystemTime {
        let struck = SystemTime::now();
        match self {
            Self::Kill | Self::Successor => signal("KILL"),
            Self::Loss => host.lose(),
            Self::Freeze => signal("STOP"),
            Self::Pause => sleep(PAUSE),
        }
        struck
    }

    /// Lets the process run and reach the proxy again. Gives false if the process is dead.
    pub fn lift(self, host: &Host, signal: impl FnOnce(&str)) -> bool {
        match self {
            Self::Kill | Self::Successor => return false,
            Self::Loss => host.restore(),
            Self::Freeze => signal("CONT"),
            Self::Pause => {}
        }
        true
    }
}
