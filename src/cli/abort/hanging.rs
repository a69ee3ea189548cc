//! Aborts a hanging transaction, which no coordinator knows.
//!
//! Only a marker written to its partition can end it. Such a marker would break the atomicity of
//! any other transaction, so the transaction is checked twice first.

use std::sync::Arc;

use fencepost_core::abort::{DescribedId, PartitionTransaction};
use fencepost_core::base::{Partition, ProducerId};
use tokio::time::sleep;

use super::{Consent, Failure, Target, failure, print_line};
use crate::kafka::{Connector, Inspector, RECHECK_PAUSE};
use crate::observe::{listed, timestamp};

pub(super) async fn abort(
    connector: Arc<Connector>,
    partition: &Partition,
    producer: Option<ProducerId>,
    consent: &Consent,
) -> Result<(), Failure> {
    let inspector = Inspector { connector };
    let (hanging, owner) = find(&inspector, partition, producer).await?;
    show(&hanging, owner.as_ref());
    let target = owner.as_ref().map(|(id, _)| Target {
        id,
        producer: hanging.producer,
        has_offsets: hanging.partition.holds_offsets(),
    });
    if !consent.obtain(target)? {
        return Ok(());
    }
    sleep(RECHECK_PAUSE).await;
    let written = inspector
        .write_abort_marker(&hanging)
        .await
        .map_err(failure)?;
    if !written {
        return Err(failure(
            "it has been written to, ended or taken up by a coordinator since it was shown, so \
            nothing was changed",
        ));
    }
    let left = open_on(&inspector, partition).await?;
    if left
        .iter()
        .any(|transaction| transaction.key() == hanging.key())
    {
        return Err(failure(
            "the marker was accepted, and the transaction is still open",
        ));
    }
    print_line(match left.first() {
        None => format!("Aborted: nothing blocks {partition} now."),
        Some(next) => format!(
            "Aborted. Another transaction is open there, from offset {}.",
            next.start_offset
        ),
    });
    Ok(())
}

async fn open_on(
    inspector: &Inspector,
    partition: &Partition,
) -> Result<Vec<PartitionTransaction>, Failure> {
    inspector
        .open_on_partition(partition)
        .await
        .map_err(failure)
}

async fn find(
    inspector: &Inspector,
    partition: &Partition,
    producer: Option<ProducerId>,
) -> Result<(PartitionTransaction, Option<DescribedId>), Failure> {
    let mut open = open_on(inspector, partition).await?;
    open.retain(|transaction| producer.is_none_or(|id| id == transaction.producer.id));
    if open.is_empty() {
        let whose = producer.map_or(String::new(), |id| format!(" of producer id {}", id.0));
        return Err(failure(format!(
            "no transaction{whose} is open on {partition}"
        )));
    }
    let (hanging, descriptions) = inspector
        .hanging_among(partition, &open)
        .await
        .map_err(failure)?;
    let known: Vec<_> = open
        .iter()
        .filter(|transaction| transaction.is_claimed(&descriptions))
        .collect();
    match hanging.as_slice() {
        [one] => Ok((one.clone(), one.owner(&descriptions).cloned())),
        [] if known.is_empty() => Err(failure(format!("nothing hangs on {partition}"))),
        [] => {
            let ids = known
                .iter()
                .filter_map(|transaction| transaction.owner(&descriptions));
            let ids: Vec<_> = ids.map(|(id, _)| format!("`{}`", id.as_str())).collect();
            Err(failure(format!(
                "nothing hangs on {partition}: a coordinator knows what is open there. To abort \
                that, give --id with {}",
                listed(&ids)
            )))
        }
        several => {
            let entry = |transaction: &PartitionTransaction| {
                format!(
                    "{} (from offset {})",
                    transaction.producer.id.0, transaction.start_offset
                )
            };
            let entries: Vec<_> = several.iter().map(entry).collect();
            Err(failure(format!(
                "several transactions hang on {partition}: give --producer-id with one of {}",
                listed(&entries)
            )))
        }
    }
}

fn show(hanging: &PartitionTransaction, owner: Option<&DescribedId>) {
    let (producer, written) = (hanging.producer, timestamp(hanging.last_timestamp_ms));
    let id = owner.map_or("none that a coordinator knows", |(id, _)| id.as_str());
    print_line(format!("transactional id: {id}"));
    print_line(format!(
        "producer id:      {}, epoch {}",
        producer.id.0, producer.epoch.0
    ));
    print_line(format!(
        "last written:     {}",
        written.as_deref().unwrap_or("unknown")
    ));
    print_line(format!(
        "blocks:           {}, from offset {}",
        hanging.partition, hanging.start_offset
    ));
    print_line(
        "It hangs, and is to be aborted by a marker on this partition alone. Its records there are \
        then never read under read_committed, even if the rest of it was committed.",
    );
    if owner.is_some_and(|(_, description)| description.is_ongoing()) {
        print_line(
            "Its producer has a transaction open, which these records may belong to: stop it first.",
        );
    }
}
