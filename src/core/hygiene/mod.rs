//! The decisions: who may start, who holds an id, and which transaction was abandoned.
//!
//! Nothing here does I/O or reads a clock. It is told facts and `now`, and returns verdicts.

mod abort;
mod admission;
mod application;
mod budget;
mod contest;
mod dormant;
mod evidence;
mod family;
mod hanging;
mod hindsight;
mod holder;
mod ledger;
mod library;
mod link;
mod lookout;
mod loss;
mod overdue;
mod overrides;
mod pacer;
mod prefix;
mod presence;
mod proof;
mod pulse;
mod pursuit;
mod record;
mod recovery;
mod rehearsal;
mod room;
pub mod shape;
pub mod sharing;
mod straggler;
mod survivor;
mod sweep;
#[cfg(test)]
mod tests;
mod tidy;
mod trouble;
mod unseen;
mod verdict;
mod view;
mod waits;
mod watch;
mod work;

use crate::base::Moment;
pub use abort::{
    Coordinator, Description, Ending, Method, Obstacle, Receipt, Trouble, TroubleKind,
    describe_afresh, strike,
};
pub use application::{Application, Circumstances, Start, StartKind};
pub use evidence::Doubt;
pub use hanging::{Account, Blockage, Hanging};
pub use hindsight::{Hindsight, Sequel};
pub use ledger::{Census, Ledger};
pub use library::Library;
pub use link::{Close, Link};
pub use lookout::{Finding, Granted, Lookout, MINUTES};
pub use loss::{Loss, Takeover};
pub use overrides::Scope;
pub use presence::{Caller, Errand};
pub use proof::Committer;
pub use pursuit::{Conclusion, pursue};
pub use recovery::Word;
pub use rehearsal::{Rehearsal, Scene, Take};
pub use room::Room;
pub use straggler::{Suspect, Terms};
pub use sweep::Sighting;
pub use unseen::Routes;
pub use verdict::{Action, Objection, Reason, Verdict};
pub use view::{Doomed, Holding};
pub use work::{Effort, Milestone, Progress, Write, Writer};
