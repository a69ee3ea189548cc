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
use crate::kafka::acl::WRITE;
use crate::kafka::{Acl, Connector, CoordinatorClient};
use crate::observe::{Time, listed, manual_outcome, roughly};

pub(super) async fn abort(
    connector: Arc<Connector>,
    id: TransactionalId,
    consent: &Consent,
) -> Result<(), Failure> {
    let mut coordinator = CoordinatorClient::new(
        Arc::clone(&connector),
        id.clone(),
        Clock::start(),
        Arc::new(Semaphore::new(1)),
    );
    // Write includes Describe, so one grant is enough.
    let lack = connector.lacks(&Acl::on_id(WRITE, id.as_str()));
    let (_, first) = connect_and_describe(&mut coordinator, &lack).await?;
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
    print_line(
        "Its records are then never read under read_committed, and its producer, if alive, gets an error.",
    );
    let target = Target {
        id: &id,
        producer,
        has_offsets: first.has_offsets(),
    };
    if !consent.obtain(Some(target))? {
        return Ok(());
    }
    let (method, second) = connect_and_describe(&mut coordinator, &lack).await?;
    second.confirm(&first, producer).map_err(skip_failure)?;
    let outcome = send_abort(&mut coordinator, method, producer, &second).await;
    if let AbortOutcome::Aborted { state, .. } = &outcome {
        print_line(format!(
            "Aborted with {}, as the coordinator confirms ({state}).",
            method.name()
        ));
    }
    manual_outcome(&outcome).map_or(Ok(()), |why| Err(failure(why)))
}

/// `lack` is what to say if the login is denied.
async fn connect_and_describe(
    coordinator: &mut CoordinatorClient,
    lack: &str,
) -> Result<(AbortMethod, Description), Failure> {
    let coordinator_failure = |error: CoordinatorError| match error.kind {
        CoordinatorErrorKind::Denied => failure(lack),
        _ => failure(error.cause),
    };
    let method = coordinator.connect().await.map_err(coordinator_failure)?;
    let method = method.ok_or_else(|| skip_failure(SkipReason::NoFencing))?;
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
    failure(manual_outcome(&reason.into()).unwrap_or_default())
}
