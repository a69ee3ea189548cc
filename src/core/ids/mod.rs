//! What is known of each transactional id: its holder, its open transaction, and who else has
//! wanted it.
//!
//! [`IdTable`] maps an id to its `IdEntry`. The `admission`, `transactions` and `stragglers`
//! modules decide while they have an entry locked.

mod committer;
mod entry;
mod families;
mod fixed_names;
mod holder;
mod known;
mod table;
mod takeovers;

pub use committer::Committer;
pub(crate) use entry::{EpochSource, IdEntry};
pub(crate) use families::IdFamilies;
pub(crate) use fixed_names::FixedNames;
pub use holder::{
    Answer, ContestedHolder, FencingCause, HolderNews, HolderReport, SightingReport, Standing,
};
pub(crate) use holder::{Answers, GrantedInit, Holder, LockOutcome, PeerView, Transaction};
pub(crate) use table::{IdTable, WatchedId};
pub use table::{TableLimits, TableStats};
pub(crate) use takeovers::{TakeoverHistory, is_same_instance, longest_pause};
