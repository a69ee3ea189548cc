//! `/v1/status`: the proxy at a glance.

use axum::extract::State;

use super::model::{Broker, PolicyState, Status};
use super::{Answer, Reply, Shared};
use crate::cluster::NodeState;
use crate::hygiene::Moment;
use crate::report::Time;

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
    let (rules, enforcing_rules) = (policy.rules().len() + 1, policy.enforcing_rules());
    let mode = match enforcing_rules {
        0 => "observe",
        all if all == rules => "enforce",
        _ => "mixed",
    };
    Ok(Answer(Status {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        time: Time::now(),
        started_at: Time::of(Moment::START, relay.clock.now()),
        ready,
        bootstrap: relay.ports.addresses.bootstrap().to_string(),
        connections: relay.open_connections(),
        open_transactions: snapshot.transactions.len(),
        brokers: brokers.collect(),
        policy: PolicyState {
            hash: policy.hash.to_string(),
            mode: mode.to_owned(),
            rules,
            enforcing_rules,
        },
        overrides: admin.overrides.list(),
        attention: admin.attention(&snapshot, doomed),
    }))
}
