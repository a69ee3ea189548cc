//! `/v1/status`: the proxy at a glance.

use axum::extract::State;
use fencepost_core::base::Moment;

use super::model::{Broker, PolicyState, Replica, Status, Transaction};
use super::{Answer, Reply, Shared};
use crate::kafka::NodeState;
use crate::observe::{Count, Time, shown};
use crate::replication;

pub(super) async fn status(State(admin): Shared) -> Reply<Status> {
    let (snapshot, doomed) = tokio::try_join!(admin.snapshot(), admin.doomed())?;
    let (relay, policy) = (&admin.relay, admin.relay.ledger.policy());
    let ready = relay.reporter.is_ready();
    let brokers = relay.topology.nodes().into_iter();
    let brokers = brokers.map(|(node, address, state)| Broker {
        node: node.0,
        address: address.to_string(),
        advertised: (relay.ports.addresses.place(node).ok()).map(|it| it.advertised.to_string()),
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
    let view = admin.replicas.as_ref().map(|it| it.view());
    let members = view.iter().flat_map(|it| &it.replicas);
    let replicas: Vec<_> = members.map(|it| replica(it, relay.clock.now())).collect();
    let elsewhere = replicas.iter().skip(1).filter_map(|it| it.connections);
    let open = Count::new(snapshot.transactions.len(), snapshot.gaps.is_empty());
    let hanging = (snapshot.transactions.iter()).filter(|open| open.state == Transaction::HANGING);
    let hanging = Count::new(hanging.count(), relay.reporter.scan_gap().is_none());
    Ok(Answer(Status {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        time: Time::now(),
        started_at: Time::of(Moment::LAUNCH, relay.clock.now()),
        ready,
        bootstrap: relay.ports.addresses.bootstrap().to_string(),
        connections: elsewhere.fold(relay.open_connections(), usize::saturating_add),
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
        attention: admin.attention(&snapshot, doomed),
        state_topic: admin.replicas.as_ref().map(|it| it.settings.topic.clone()),
        aborts_paused: view.is_some_and(|it| it.pause.is_some()),
        replicas,
    }))
}

fn replica(member: &replication::Replica, now: Moment) -> Replica {
    let about = member.about.as_ref();
    let is_present = member.state != replication::State::Missing;
    Replica {
        name: shown(&member.name).into_owned(),
        state: member.state.name().to_owned(),
        eldest: member.is_eldest,
        last_heard: Time::of(member.heard_at, now),
        version: about.map(|(it, _)| it.release.clone()),
        policy_hash: about.map(|(it, _)| it.policy.clone()),
        connections: about.filter(|_| is_present).map(|(it, _)| it.connections),
        started_at: about.map(|(it, said_at)| Time::of(it.started.at(*said_at), now)),
    }
}
