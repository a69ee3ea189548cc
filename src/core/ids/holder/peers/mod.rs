//! What only a replica does with a holder: it reports it, asks about it, and answers for it.

mod answers;
mod duties;
mod report;
mod view;

pub use answers::Answer;
pub(super) use answers::TxnEnd;
pub(in crate::ids) use report::Succession;
pub use report::{HolderNews, HolderReport, SightingReport};
pub use view::{Answers, LockOutcome, PeerView};
