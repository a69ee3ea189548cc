//! `/v1/aborts`: aborts the transactions that a person has been shown.

use std::sync::Arc;

use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::{Extension, Json};
use fencepost_core::Event;
use fencepost_core::abort::{
    AbortOutcome, CoordinatorError, CoordinatorErrorKind, Description, SkipReason,
};
use fencepost_core::base::{Partition, Producer};
use fencepost_core::event::ManualAbortReport;
use fencepost_core::stragglers::ShownTransaction;
use tokio::time::sleep;

use super::caller::short;
use super::model::{
    AbortResult, AbortResults, AbortTarget, BlockedPartition, NewAborts, Transaction,
};
use super::{Admin, AdminState, ApiError, Caller, Reply, SafeJson};
use crate::kafka::{CoordinatorClient, InspectionError, RECHECK_PAUSE};
use crate::observe::manual_outcome;

/// The most transactions in one request. They are aborted at once, each on a connection of its own.
pub const MAX_ABORTS: usize = 32;

/// What is the same for each abort of one request.
struct Order {
    only_blocking: bool,
    accept_data_loss: bool,
    by: String,
    token: Arc<str>,
    note: Option<String>,
}

pub(super) async fn abort(
    State(admin): AdminState,
    Extension(caller): Extension<Caller>,
    body: Result<Json<NewAborts>, JsonRejection>,
) -> Reply<AbortResults> {
    let Json(asked) = body?;
    if asked.transactions.len() > MAX_ABORTS {
        return Err(ApiError::bad(format!(
            "`transactions` has at most {MAX_ABORTS} entries"
        )));
    }
    let order = Arc::new(Order {
        only_blocking: asked.only_blocking,
        accept_data_loss: asked.accept_data_loss,
        by: caller.by(asked.by)?,
        token: caller.token.unwrap_or_default(),
        note: short("note", asked.note)?,
    });
    // A producer may have woken while the person was deciding.
    admin.snapshots.note_change();
    let snapshot = admin.snapshots.get().await?;
    // Each abort is a task, so that it ends even if its caller hangs up.
    let tasks = Vec::from_iter(asked.transactions.into_iter().map(|target| {
        let found = snapshot
            .transactions
            .iter()
            .find(|open| target.is(open))
            .cloned()
            .ok_or_else(|| snapshot.gaps.first().cloned());
        tokio::spawn(Arc::clone(&admin).abort_one(target, found, Arc::clone(&order)))
    }));
    let mut items = Vec::new();
    for task in tasks {
        items.push(task.await?);
    }
    Ok(SafeJson(AbortResults { items }))
}

impl AbortTarget {
    fn place(&self) -> Option<Partition> {
        let (topic, index) = self.topic.clone().zip(self.partition)?;
        Some(Partition { topic, index })
    }

    fn is(&self, open: &Transaction) -> bool {
        let is_hanging = open.state == Transaction::HANGING;
        open.producer_id == self.producer_id
            && match self.place() {
                Some(place) => {
                    is_hanging
                        && open
                            .partitions
                            .iter()
                            .any(|blocked| blocked.place() == place)
                }
                // Only the coordinator has the time by which a transaction is known.
                None if open.state == Transaction::UNCONFIRMED => true,
                None => !is_hanging && open.opened_at == self.opened_at,
            }
    }
}

impl Order {
    /// Says why the transaction is to be left alone.
    fn objection(&self, open: &Transaction) -> Option<&'static str> {
        match &*open.state {
            _ if open.flink.is_some() && !self.accept_data_loss => Some(
                "its producer may commit it after a restart, as Flink does, so an abort could lose data",
            ),
            _ if self.only_blocking && !open.blocking => Some("its producer has shown life since"),
            Description::ONGOING | Transaction::HANGING => None,
            Transaction::UNCONFIRMED => Some("its coordinator cannot be asked"),
            _ => Some("it is ending already, and its coordinator has yet to write its markers"),
        }
    }
}

impl Admin {
    /// `found` is the transaction, or else why it may have been missed.
    async fn abort_one(
        self: Arc<Self>,
        target: AbortTarget,
        found: Result<Transaction, Option<String>>,
        order: Arc<Order>,
    ) -> AbortResult {
        let result = |outcome: &AbortOutcome, why: Option<String>| AbortResult {
            producer_id: target.producer_id,
            outcome: outcome.name().to_owned(),
            why: why.or_else(|| manual_outcome(outcome)),
        };
        let spared = SkipReason::NotOngoing.into();
        let mut open = match found {
            Ok(open) => open,
            Err(None) => return result(&spared, None),
            Err(Some(gap)) => {
                let why = format!("it has ended, or else it cannot be found now: {gap}");
                return result(&spared, Some(why));
            }
        };
        let Some(producer) = Producer::new(open.producer_id, open.epoch) else {
            return result(&spared, None);
        };
        self.snapshots.complete_holders(vec![&mut open]).await;
        if let Some(why) = order.objection(&open) {
            return result(&spared, Some(why.to_owned()));
        }
        let holder = open.id.as_ref().filter(|_| open.holder.is_some());
        let holder = holder.and_then(|id| self.core.inspector().holder(id, self.clock.now()));
        let outcome = match (target.place(), open.id.clone()) {
            (Some(place), _) => self.end_hanging(&place, producer).await,
            (None, Some(id)) => {
                let start_time_ms = open.opened_at.millis().cast_signed();
                self.abort_at_coordinator(ShownTransaction {
                    id,
                    producer,
                    start_time_ms,
                })
                .await
            }
            (None, None) => spared,
        };
        self.snapshots.note_change();
        if !matches!(outcome, AbortOutcome::Skipped(_)) {
            let policy = self.core.policy().get();
            let all = || {
                open.partitions
                    .iter()
                    .map(BlockedPartition::place)
                    .collect()
            };
            let report = ManualAbortReport {
                producer,
                client: holder.map(|holder| holder.client),
                rule: Arc::clone(open.rule.as_ref().unwrap_or(policy.default_rule())),
                policy: policy.hash,
                partitions: target.place().map_or_else(all, |place| vec![place]),
                id: open.id,
                outcome: outcome.clone(),
                by: order.by.clone(),
                token: Arc::clone(&order.token),
                note: order.note.clone(),
            };
            (self.observers).handle(&Event::ManualAbort(Box::new(report)), self.clock.now());
        }
        result(&outcome, None)
    }

    async fn abort_at_coordinator(&self, shown: ShownTransaction) -> AbortOutcome {
        let connector = Arc::clone(&self.cluster.inspector().connector);
        let permits = Arc::clone(&self.abort_permits);
        let mut coordinator =
            CoordinatorClient::new(connector, shown.id.clone(), self.clock, permits);
        self.core
            .manual_aborts()
            .abort(&mut coordinator, &shown)
            .await
    }

    /// Checks twice more that the transaction hangs, since a marker would tear any other.
    async fn end_hanging(&self, place: &Partition, producer: Producer) -> AbortOutcome {
        let inspector = self.cluster.inspector();
        let end = async {
            let mut open = inspector.open_on_partition(place).await?;
            open.retain(|open| open.producer.id == producer.id);
            if open.is_empty() {
                return Ok(false);
            }
            let Some(hanging) = inspector.hanging_among(place, &open).await?.0.pop() else {
                return Ok(false);
            };
            sleep(RECHECK_PAUSE).await;
            inspector.write_abort_marker(&hanging).await
        };
        match end.await {
            Ok(true) => AbortOutcome::MarkerWritten,
            Ok(false) => SkipReason::NotOngoing.into(),
            Err::<_, InspectionError>(error) => AbortOutcome::Failed(CoordinatorError {
                kind: CoordinatorErrorKind::Rejected,
                cause: match error {
                    // The fix is not to grant Alter on the cluster, which would also let the proxy change ACLs.
                    InspectionError::MayNotAlter(_) => {
                        "the proxy may not alter the cluster. Run the command with --config, and a login of your own that may".into()
                    }
                    error => error.to_string(),
                },
            }),
        }
    }
}
