//! Has a running proxy abort transactions, with the proxy's own login.

use std::collections::HashSet;
use std::io::{self, Write};

use super::{Arguments, Failure, Selection, failure, print_line};
use crate::admin::MAX_ABORTS;
use crate::admin::model::{AbortResults, AbortTarget, Flink, NewAborts, Transaction};
use crate::cli::on_call::AdminClient;
use crate::cli::on_call::transactions::{fetch, summary_table};
use crate::cli::output::Text;
use crate::observe::{Time, abort_command, count};

/// Any further transactions are left for another run.
const MAX_SELECTED: usize = 10_000;

/// What the proxy has listed for a selection.
#[derive(Default)]
struct Plan {
    to_abort: Vec<Transaction>,
    /// Why something that was asked for is not done.
    refusals: Vec<String>,
    /// How many are passed over because they are not blocking.
    alive: usize,
    gaps: Vec<String>,
}

pub(super) fn abort(proxy: &AdminClient, arguments: &Arguments) -> Result<(), Failure> {
    let Arguments {
        selection, consent, ..
    } = arguments;
    let plan = match Plan::new(proxy, selection, consent.accept_data_loss) {
        Err(Failure::Unreachable(words)) => Err(failure(format!(
            "{words} To abort with no proxy, give the id and --upstream"
        ))),
        plan => plan,
    }?;
    plan.show(selection);
    let mut failures = plan.refusals.len();
    let what = match plan.to_abort.len() {
        0 if failures == 0 && plan.gaps.is_empty() && plan.alive == 0 => {
            print_line("No such transaction is open, so nothing was changed.");
            return Ok(());
        }
        0 => return Err(failure("nothing was aborted")),
        1 => "it".to_owned(),
        several => format!("these {several}"),
    };
    if !consent.confirm(&what)? {
        return Ok(());
    }
    for some in plan.to_abort.chunks(MAX_ABORTS) {
        let target = |open: &Transaction| AbortTarget {
            producer_id: open.producer_id,
            opened_at: open.opened_at,
            topic: selection.hanging_on().map(|place| place.topic),
            partition: selection.partition,
        };
        let request = NewAborts {
            transactions: some.iter().map(target).collect(),
            only_blocking: selection.is_only_for_blocking(),
            accept_data_loss: consent.accept_data_loss,
            note: arguments.note.clone(),
            by: arguments.by.clone(),
        };
        let results: AbortResults = proxy.post("aborts", request)?;
        for (open, result) in some.iter().zip(results.items) {
            failures += usize::from(result.why.is_some());
            print_line(match result.why {
                None => format!("Aborted {}.", open.name()),
                Some(why) => format!("Not aborted, {}: {why}", open.name()),
            });
        }
    }
    match failures {
        0 => Ok(()),
        _ => Err(failure(format!(
            "{} could not be aborted",
            count(failures, "transaction")
        ))),
    }
}

impl Selection {
    fn is_only_for_blocking(&self) -> bool {
        self.blocking || self.ids().next().is_none() && !self.even_if_alive
    }
}

impl Plan {
    fn new(
        proxy: &AdminClient,
        selection: &Selection,
        accepts_loss: bool,
    ) -> Result<Self, Failure> {
        let (mut plan, mut seen) = (Self::default(), HashSet::new());
        let mut ids = Vec::from_iter(
            selection
                .ids()
                .filter(|id| seen.insert(*id))
                .map(|id| Some(id.as_str())),
        );
        if ids.is_empty() {
            ids.push(None);
        }
        // The proxy's last listing may be from before the transaction began.
        fetch(proxy, &[("fresh", Some("true"))], 1)?;
        for id in ids {
            let filter = [
                ("id", id),
                ("topic", selection.topic.as_deref()),
                ("group", selection.group.as_deref()),
                ("principal", selection.principal.as_deref()),
            ];
            let only_blocking = selection.is_only_for_blocking();
            let blocking = [("blocking", only_blocking.then_some("true"))];
            let found = fetch(proxy, &[&filter[..], &blocking].concat(), MAX_SELECTED)?;
            let all = match only_blocking && selection.partition.is_none() {
                true => fetch(proxy, &filter, 1)?.page.total,
                false => found.page.total,
            };
            // With no filter, every healthy transaction of the cluster would count.
            if filter.iter().any(|(_, value)| value.is_some()) {
                plan.alive += all.saturating_sub(found.page.total);
            }
            if let (Some(id), 0, false) = (id, all, selection.blocking) {
                plan.refusals
                    .push(format!("`{id}` has no open transaction"));
            }
            if found.page.next.is_some() {
                plan.refusals.push(format!(
                    "only the oldest {MAX_SELECTED} are taken: run this again for the rest"
                ));
            }
            plan.gaps.extend(found.gaps);
            for open in found.page.items {
                plan.add(open, selection, accepts_loss);
            }
        }
        if let (Some(place), true) = (
            selection.hanging_on(),
            plan.to_abort.is_empty() && plan.refusals.is_empty(),
        ) {
            plan.refusals.push(format!(
                "the proxy's last scan found no such transaction hanging on {place}"
            ));
        }
        plan.gaps.sort();
        plan.gaps.dedup();
        Ok(plan)
    }

    fn add(&mut self, mut open: Transaction, selection: &Selection, accepts_loss: bool) {
        let (name, is_hanging) = (open.name(), open.state == Transaction::HANGING);
        if let Some(place) = selection.hanging_on() {
            open.partitions.retain(|blocked| blocked.place() == place);
            let is_another = selection
                .producer_id
                .is_some_and(|id| id != open.producer_id);
            if !is_hanging || is_another || open.partitions.is_empty() {
                return;
            }
        }
        let is_for_consumers = selection.topic.is_some() || selection.group.is_some();
        let has_only_offsets = selection.group.is_some()
            && open
                .partitions
                .iter()
                .all(|blocked| blocked.place().holds_offsets());
        let refusal = match (open.flink, open.partitions.first()) {
            (_, None) if is_for_consumers => {
                format!(
                    "`{name}` may not block these consumers, since its partitions are unknown. Give its id to abort it"
                )
            }
            _ if has_only_offsets && !open.blocking => {
                format!(
                    "`{name}` may be alive, and its offsets may be another group's. Give its id to abort it"
                )
            }
            (_, Some(first)) if is_hanging && selection.partition.is_none() => {
                let command = abort_command(&first.place(), open.producer_id);
                format!("`{name}` hangs, and is ended one partition at a time: `{command}`")
            }
            (Some(Flink::Known), _) if !accepts_loss => format!(
                "`{name}` is a Flink job's, and an abort loses its data. Restore the job from its last \
                checkpoint. Only if the data may go, add --accept-data-loss"
            ),
            (Some(Flink::Suspected), _) if !accepts_loss => format!(
                "`{name}` looks like Flink's, which loses its data in an abort. If it is no such job, or \
                the data may go, add --accept-data-loss"
            ),
            _ => return self.to_abort.push(open),
        };
        self.refusals.push(refusal);
    }

    fn show(&self, selection: &Selection) {
        let mut text = Text::default();
        if !self.to_abort.is_empty() {
            summary_table(&mut text, "", &self.to_abort, Time::now());
            text.heading(match selection.partition {
                None => "Aborted records are never read under read_committed, and a producer that is alive gets an error.",
                Some(_) => "The records on this partition are then never read under read_committed, even if the rest \
                    of the transaction was committed.",
            });
        }
        if self.to_abort.iter().any(|open| open.holder.is_none()) && selection.partition.is_none() {
            let unseen = "a producer with no principal is known only by its id. If it is a Flink job's, an abort loses data";
            text.paragraph("Note: ", unseen);
        }
        for refusal in &self.refusals {
            text.paragraph("Left alone: ", refusal);
        }
        if self.alive > 0 {
            let how = match selection.blocking {
                true => "",
                false => ". --even-if-alive aborts such ones too",
            };
            let alive = count(self.alive, "transaction");
            text.paragraph(
                "Left alone: ",
                &format!("{alive} whose producer may be alive, or that holds nothing back{how}"),
            );
        }
        text.gaps(&self.gaps);
        let _ = write!(io::stdout(), "{text}");
    }
}
