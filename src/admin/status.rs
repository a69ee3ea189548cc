//! `/v1/status`: a summary of the proxy's state.

use axum::extract::State;
use fencepost_core::base::Moment;

use super::model::{Broker, PolicyState, Status, Transaction};
use super::{AdminState, Reply, SafeJson};
use crate::kafka::NodeState;
use crate::observe::{Count, Time};
use crate::replication::Replicas;

pub(super) async fn status(State(admin): AdminState) -> Reply<Status> {
    let (snapshot, would_be_refused) =
        tokio::try_join!(admin.snapshots.get(), admin.attention.would_be_refused())?;
    let (addresses, policy) = (
        admin.data_path.ports().addresses(),
        admin.core.policy().get(),
    );
    let ready = admin.observers.health.is_ready();
    let brokers = admin.topology.nodes().into_iter();
    let brokers = brokers.map(|(node, address, state)| Broker {
        node: node.0,
        address: address.to_string(),
        advertised: addresses
            .place(node)
            .ok()
            .map(|endpoint| endpoint.advertised.to_string()),
        state: (if ready { state } else { NodeState::Unknown })
            .name()
            .to_owned(),
    });
    let (rules, enforcing_rules) = (policy.all_rules().count(), policy.enforcing_rules());
    let mode = match enforcing_rules {
        0 => "observe",
        all if all == rules => "enforce",
        _ => "mixed",
    };
    let (state_topic, aborts_paused, replicas) =
        match admin.replicas.as_deref().map(Replicas::status) {
            Some(group) => (Some(group.topic), group.aborts_paused, group.replicas),
            None => (None, false, Vec::new()),
        };
    let elsewhere = replicas
        .iter()
        .skip(1)
        .filter_map(|replica| replica.connections);
    let open = Count::new(snapshot.transactions.len(), snapshot.gaps.is_empty());
    let hanging = snapshot
        .transactions
        .iter()
        .filter(|open| open.state == Transaction::HANGING);
    let hanging = Count::new(hanging.count(), admin.hanging.scan_gap().is_none());
    Ok(SafeJson(Status {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        time: Time::now(),
        started_at: Time::of(Moment::LAUNCH, admin.clock.now()),
        ready,
        bootstrap: addresses.bootstrap().to_string(),
        connections: elsewhere.fold(
            admin.data_path.connections().open_connections(),
            usize::saturating_add,
        ),
        open_transactions: open.known(),
        open_transactions_complete: open.is_complete(),
        hanging_transactions: hanging.known(),
        hanging_transactions_complete: hanging.is_complete(),
        brokers: brokers.collect(),
        policy: PolicyState {
            hash: policy.hash.to_string(),
            mode: mode.to_owned(),
            rules,
            enforcing_rules,
        },
        overrides: admin.overrides.list(),
        attention: admin.attention.list(&snapshot, would_be_refused),
        state_topic,
        aborts_paused,
        replicas,
    }))
}
