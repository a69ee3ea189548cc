//! `/v1/status`: a summary of the proxy's state.

use axum::Extension;
use axum::extract::State;
use fencepost_core::base::Moment;

use super::model::{Broker, PolicyState, Status, Transaction};
use super::{AdminState, Caller, Reply, SafeJson};
use crate::kafka::NodeState;
use crate::observe::{Count, Time};

pub(super) async fn status(
    State(admin): AdminState,
    Extension(caller): Extension<Caller>,
) -> Reply<Status> {
    let (snapshot, would_be_refused) = tokio::try_join!(
        admin.snapshots.get(),
        admin.attention.would_be_refused(&caller)
    )?;
    let data_path = admin.proxy.as_ref().map(|proxy| &proxy.data_path);
    let addresses = data_path.map(|data_path| data_path.ports().addresses());
    let (policy, overrides) = (admin.core.policy().get(), admin.overrides(&caller));
    let ready = admin.observers.health.is_ready();
    let brokers = admin
        .cluster
        .inspector()
        .connector
        .topology
        .nodes()
        .into_iter();
    let brokers = brokers.map(|(node, address, state)| Broker {
        node: node.0,
        address: address.to_string(),
        advertised: addresses
            .and_then(|addresses| addresses.place(node).ok())
            .map(|endpoint| endpoint.advertised.to_string()),
        state: (if ready { state } else { NodeState::Unknown })
            .name()
            .to_owned(),
    });
    let rules = policy.all_rules().count();
    let enforcing_rules = data_path.map_or(0, |_| policy.enforcing_rules());
    let mode = match enforcing_rules {
        0 => "observe",
        all if all == rules => "enforce",
        _ => "mixed",
    };
    let (state_topic, aborts_paused, replicas) = match admin.replicas().map(|group| group.status())
    {
        Some(group) => (Some(group.topic), group.aborts_paused, group.replicas),
        None => (None, false, Vec::new()),
    };
    let elsewhere = replicas
        .iter()
        .skip(1)
        .filter_map(|replica| replica.connections);
    let visible = || (snapshot.transactions.iter()).filter(|open| caller.may_see_transaction(open));
    let open = Count::new(visible().count(), snapshot.gaps.is_empty());
    let hanging = visible().filter(|open| open.state == Transaction::HANGING);
    let hanging = Count::new(
        hanging.count(),
        admin.hanging.scan_gap().is_none() && caller.sees_all(),
    );
    Ok(SafeJson(Status {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        time: Time::now(),
        started_at: Time::of(Moment::LAUNCH, admin.clock.now()),
        ready,
        bootstrap: addresses.map(|addresses| addresses.bootstrap().to_string()),
        connections: elsewhere.fold(
            data_path.map_or(0, |data_path| data_path.connections().open_connections()),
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
        attention: (admin.attention).list(&caller, &snapshot, &overrides, would_be_refused),
        overrides,
        state_topic,
        aborts_paused,
        replicas,
    }))
}
