//! Aborts a transaction that its coordinator knows. The operator's judgement replaces the proxy's
//! evidence.

use std::sync::Arc;

use fencepost_core::abort::{
    AbortMethod, AbortOutcome, Coordinator, CoordinatorError, CoordinatorErrorKind, Description,
    SkipReason, send_abort,
};
use fencepost_core::base::{Producer, TransactionalId};
use humantime::format_duration;
use tokio::sync::Semaphore;

use super::{Consent, Failure, Target, failure, print_line};
use crate::clock::Clock;
use crate::kafka::{Connector, CoordinatorClient};
use crate::observe::{NO_FENCING, NO_FENCING_FIX, Time, listed, overtaken, roughly, unfenced};

pub(super) async fn abort(
    connector: Arc<Connector>,
    id: TransactionalId,
    consent: &Consent,
) -> Result<(), Failure> {
    let mut coordinator = CoordinatorClient::new(
        connector,
        id.clone(),
        Clock::start(),
        Arc::new(Semaphore::new(1)),
    );
    let (method, first) = connect_and_describe(&mut coordinator).await?;
    let Some(producer) = first.producer.filter(|_| first.is_ongoing()) else {
        let id = id.as_str();
        let cause = match first.state.as_str() {
            "" => format!("the cluster has no such transactional id as `{id}`"),
            state => format!("`{id}` has no open transaction: the coordinator says {state}"),
        };
        let hint = "If a partition is blocked all the same, name it with --topic and --partition";
        return Err(failure(format!("{cause}. {hint}")));
    };
    show(&id, producer, &first);
    first.check(producer).map_err(skip_failure)?;
    print_line(format!(
        "It is to be aborted with {}. Its records are then never read under read_committed, and \
        its producer, if alive, gets an error.",
        method.name()
    ));
    let target = Target {
        id: &id,
        producer,
        has_offsets: first.has_offsets(),
    };
    if !consent.obtain(Some(target))? {
        return Ok(());
    }
    let (method, second) = connect_and_describe(&mut coordinator).await?;
    second.confirm(&first, producer).map_err(skip_failure)?;
    match send_abort(&mut coordinator, method, producer, &second).await {
        AbortOutcome::Aborted { state, .. } => {
            print_line(format!("Aborted: the coordinator says {state}."));
            Ok(())
        }
        AbortOutcome::Failed(error) => Err(coordinator_failure(error)),
        AbortOutcome::Overtaken { state, hit_next } => Err(failure(overtaken(&state, hit_next))),
        AbortOutcome::Unfenced { method, state } => Err(failure(format!(
            "unless its producer aborted it at that very moment, {}",
            unfenced(method, &state)
        ))),
        AbortOutcome::Skipped(reason) => Err(skip_failure(reason)),
        AbortOutcome::WouldAbort => Ok(()),
    }
}

async fn connect_and_describe(
    coordinator: &mut CoordinatorClient,
) -> Result<(AbortMethod, Description), Failure> {
    let method = coordinator.connect().await.map_err(coordinator_failure)?;
    let unsafe_here = || {
        failure(format!(
            "nothing was changed: {NO_FENCING}; {NO_FENCING_FIX}"
        ))
    };
    let method = method.ok_or_else(unsafe_here)?;
    Ok((
        method,
        coordinator.describe().await.map_err(coordinator_failure)?,
    ))
}

fn show(id: &TransactionalId, producer: Producer, description: &Description) {
    let opened = Time::from_millis(description.start_time_ms).unwrap_or_else(Time::now);
    print_line(format!("transactional id: {}", id.as_str()));
    print_line(format!(
        "producer id:      {}, epoch {}",
        producer.id.0, producer.epoch.0
    ));
    print_line(format!(
        "opened:           {opened}, {} ago",
        roughly(Time::now().since(opened))
    ));
    print_line(format!(
        "timeout:          {}",
        format_duration(description.timeout())
    ));
    print_line(match description.partitions.as_slice() {
        [] => "blocks:           no topic that this login may describe".to_owned(),
        partitions => format!("blocks:           {}", listed(partitions)),
    });
}

fn skip_failure(reason: SkipReason) -> Failure {
    failure(match reason {
        SkipReason::TwoPhase => {
            "it is two-phase, so only the system that began it knows how it must end: recover it there"
        }
        _ => "that transaction has ended since it was shown, so nothing was changed",
    })
}

fn coordinator_failure(CoordinatorError { kind, cause }: CoordinatorError) -> Failure {
    failure(match kind {
        CoordinatorErrorKind::Denied => {
            format!("{cause}: the [login] needs Write on this transactional id")
        }
        _ => cause,
    })
}
