//! Aborts a transaction that its coordinator knows. The operator's judgement replaces the proxy's
//! evidence.

use std::sync::Arc;

use fencepost_core::base::{Producer, TransactionalId};
use fencepost_core::hygiene::{
    Coordinator, Description, Ending, Method, Obstacle, Trouble, TroubleKind, strike,
};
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
    first.check(producer).map_err(obstacle_failure)?;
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
    second.confirm(&first, producer).map_err(obstacle_failure)?;
    match strike(&mut coordinator, method, (producer, &second)).await {
        Ending::Aborted { state, .. } => {
            print_line(format!("Aborted: the coordinator says {state}."));
            Ok(())
        }
        Ending::Failed(trouble) => Err(trouble_failure(trouble)),
        Ending::Overtaken { state, hit_next } => Err(failure(overtaken(&state, hit_next))),
        Ending::Unfenced { method, state } => Err(failure(format!(
            "unless its producer aborted it at that very moment, {}",
            unfenced(method, &state)
        ))),
        Ending::Observed => Ok(()),
    }
}

async fn connect_and_describe(
    coordinator: &mut CoordinatorClient,
) -> Result<(Method, Description), Failure> {
    let method = coordinator.connect().await.map_err(trouble_failure)?;
    let unsafe_here = || {
        failure(format!(
            "nothing was changed: {NO_FENCING}; {NO_FENCING_FIX}"
        ))
    };
    let method = method.ok_or_else(unsafe_here)?;
    Ok((
        method,
        coordinator.describe().await.map_err(trouble_failure)?,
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

fn obstacle_failure(obstacle: Obstacle) -> Failure {
    failure(match obstacle {
        Obstacle::TwoPhase => {
            "it is two-phase, so only the system that began it knows how it must end: recover it there"
        }
        _ => "that transaction has ended since it was shown, so nothing was changed",
    })
}

fn trouble_failure(Trouble { kind, cause }: Trouble) -> Failure {
    failure(match kind {
        TroubleKind::Denied => format!("{cause}: the [login] needs Write on this transactional id"),
        _ => cause,
    })
}
