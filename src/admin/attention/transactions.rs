//! The items about open transactions. Those that need the same remedy share one item.

use std::time::Duration;

use fencepost_core::abort::Description;

use crate::admin::model::{AttentionItem, Flink, Transaction};
use crate::admin::open::SILENT;
use crate::observe::Severity::{Critical, Notice, Warning};
use crate::observe::{Concern, Time, abort_command, count, printable, shell_word};

/// A transaction counts as long at the default `transaction.timeout.ms`.
const LONG: Duration = Duration::from_secs(60);
const MAX_LISTED: usize = 10;

/// The order is that of the items.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Abortable,
    Hanging,
    DeadFlink,
    MaybeDeadFlink,
    /// The coordinator is away, or cannot write the markers.
    Stuck,
    Long,
    AwaitingCheckpoint,
}

impl Kind {
    const ALL: [Self; 7] = [
        Self::Abortable,
        Self::Hanging,
        Self::DeadFlink,
        Self::MaybeDeadFlink,
        Self::Stuck,
        Self::Long,
        Self::AwaitingCheckpoint,
    ];

    fn of(open: &Transaction, now: Time) -> Option<Self> {
        Some(match open.flink {
            _ if open.state == Transaction::HANGING => Self::Hanging,
            _ if !open.blocking && now.since(open.opened_at) < LONG => return None,
            _ if open.awaits_checkpoint(now) => Self::AwaitingCheckpoint,
            _ if !open.blocking => Self::Long,
            Some(Flink::Known) => Self::DeadFlink,
            Some(Flink::Suspected) => Self::MaybeDeadFlink,
            None if open.state == Description::ONGOING => Self::Abortable,
            None => Self::Stuck,
        })
    }

    fn concern(self, same: &[&Transaction]) -> Concern {
        let reason = match same.iter().any(|open| open.gone_since().is_some()) {
            true => "abandoned",
            false => "blocking",
        };
        let subject = count(same.len(), "transaction");
        let blocked = |by: &str| format!("read_committed consumers are blocked by {subject}{by}");
        let no_life = format!(" whose producer has gone, or has shown no life for {SILENT:?}");
        let long = format!("{subject} of over a minute");
        let (severity, reason, why, fix) = match self {
            Self::Abortable => (
                Critical,
                reason,
                blocked(&no_life),
                "restart each producer with its transactional.id, or abort with this command",
            ),
            Self::Hanging => (
                Critical,
                "hanging",
                blocked(" that no coordinator knows, and that no timeout will end"),
                "end each one on each of its partitions, beginning with this command",
            ),
            Self::DeadFlink => (
                Critical,
                reason,
                blocked(" of a Flink job that has gone, or has stopped checkpointing"),
                "restore the job from its last checkpoint before the timeout. An abort or the timeout loses its data",
            ),
            Self::MaybeDeadFlink => (
                Critical,
                reason,
                blocked(" whose producer shows no life, and looks like Flink"),
                "if it is Flink or commits as Flink does, restore the job from its last checkpoint. If it is not, \
                restart it, or give its id to `fencepost abort --accept-data-loss`",
            ),
            Self::Stuck => (
                Critical,
                reason,
                blocked(&format!("{no_life}, and that the proxy cannot abort")),
                "mend what else is listed here, since its coordinator cannot be asked or cannot write its markers",
            ),
            Self::Long => (
                Warning,
                "long_transaction",
                format!("read_committed consumers are waiting for {long}"),
                "ask the owner for shorter transactions. `fencepost abort ID` ends one that cannot wait",
            ),
            Self::AwaitingCheckpoint => (
                Notice,
                "long_transaction",
                format!(
                    "read_committed consumers are waiting for {long}, which a Flink checkpoint will commit"
                ),
                "nothing, unless the job's checkpoints are failing",
            ),
        };
        Concern::new(severity, reason, why, fix)
    }

    fn command(self, same: &[&Transaction]) -> Option<String> {
        match self {
            Self::Hanging => Some(abort_command(
                &same[0].partitions.first()?.place(),
                same[0].producer_id,
            )),
            Self::Abortable => {
                let ids: Option<String> = same.iter().map(|open| as_argument(open)).collect();
                let ids = ids.filter(|_| same.len() <= MAX_LISTED).unwrap_or_default();
                Some(format!("fencepost abort --blocking{ids}"))
            }
            _ => None,
        }
    }
}

/// Returns the id with a space before it, if it can be shown in a way that a shell reads back.
fn as_argument(open: &Transaction) -> Option<String> {
    let (id, shown) = (open.id.as_ref()?.as_str(), open.transactional_id.as_ref()?);
    let is_plain = printable(shown) == id && !id.starts_with('-');
    is_plain.then(|| format!(" {}", shell_word(id)))
}

/// `open` must have the oldest transaction first.
pub(super) fn items<'a>(
    open: impl Iterator<Item = &'a Transaction> + Clone,
    now: Time,
) -> Vec<AttentionItem> {
    let item = |kind: Kind| {
        let same = Vec::from_iter(
            open.clone()
                .filter(|open| Kind::of(open, now) == Some(kind)),
        );
        (!same.is_empty()).then(|| AttentionItem {
            concern: kind.concern(&same),
            command: kind.command(&same),
            transactions: same.into_iter().take(MAX_LISTED).cloned().collect(),
        })
    };
    Kind::ALL.into_iter().filter_map(item).collect()
}
