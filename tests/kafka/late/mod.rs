//! Requests of transaction protocol v1 that arrive late (KAFKA-17754). Clients have their default
//! settings, and the proxy has a policy with no rule.

mod before;
mod behind;
mod moves;
mod replicas;
mod writes;

use std::sync::Arc;

use serde_json::Value;
use testbed::{Api, Client, Cluster, HeldRequest, Library, LossyNetwork, Meanwhile};

use crate::fixture::clusters::{LOSSY, LOSSY_NETWORK, THREE_BROKERS};
use crate::fixture::{Fixture, binary, unique_name};

/// Where a request is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Direct,
    BeforeTheProxy,
    BehindTheProxy,
}

/// A proxy with a network on each side, and a direct way beside it.
struct Scene {
    fixture: Fixture,
    front: LossyNetwork,
    back: &'static LossyNetwork,
}

impl Scene {
    fn new(policy: &str) -> Self {
        Self::on(&THREE_BROKERS, &LOSSY_NETWORK, policy)
    }

    fn on(cluster: &Arc<Cluster>, back: &'static LossyNetwork, policy: &str) -> Self {
        let upstream = LossyNetwork::way_to(&cluster.bootstrap_on(LOSSY));
        let launch = testbed::Launch::new(binary(), &upstream);
        let launch = launch.flags(&["--advertise", LossyNetwork::HOST]);
        let fixture = Fixture::start(cluster, launch, policy);
        let addresses = cluster
            .nodes()
            .into_iter()
            .map(|node| fixture.proxy.address(node));
        let front = LossyNetwork::before(addresses.chain([fixture.proxy.bootstrap()]));
        Self {
            fixture,
            front,
            back,
        }
    }

    /// Starts a producer whose requests can be held at that place.
    fn producer(&self, library: Library, place: Place) -> Producer<'_> {
        let Fixture { cluster, proxy, .. } = &self.fixture;
        let (bootstrap, network) = match place {
            Place::Direct => (cluster.bootstrap_on(LOSSY), self.back),
            Place::BeforeTheProxy => (proxy.bootstrap(), &self.front),
            Place::BehindTheProxy => (proxy.bootstrap(), self.back),
        };
        Producer::start(library, &LossyNetwork::way_to(&bootstrap), network, cluster)
    }

    /// Waits for a line with this reason.
    #[track_caller]
    fn logged(&self, reason: &str) -> Value {
        (self.fixture.proxy).event_with("late_request", "reason", reason)
    }
}

/// A client that has committed "first". Its id is also its topic and its group.
struct Producer<'a> {
    client: Client,
    id: String,
    network: &'a LossyNetwork,
    cluster: &'a Cluster,
}

impl<'a> Producer<'a> {
    fn start(
        library: Library,
        bootstrap: &str,
        network: &'a LossyNetwork,
        cluster: &'a Cluster,
    ) -> Self {
        let (mut client, id) = (
            Client::start_with_defaults(library, bootstrap),
            unique_name(),
        );
        cluster.create_topic(&id, 3);
        client.init(&id, &[]).unwrap();
        client.transact(&id, "first").unwrap();
        Self {
            client,
            id,
            network,
            cluster,
        }
    }

    fn hold_next(&self, api: Api, meanwhile: Meanwhile) -> HeldRequest {
        self.network.hold_next(api, &self.id, meanwhile)
    }

    /// Begins a transaction, and writes to partition 0.
    fn open(&mut self, value: &str) -> Result<(), String> {
        self.client.begin()?;
        self.client.send(&self.id, 0, value)
    }

    /// Commits "committed" with a second EndTxn, and gives the first.
    fn commit_twice(&mut self, meanwhile: Meanwhile) -> HeldRequest {
        self.open("committed").unwrap();
        let held = self.hold_next(Api::EndTxn, meanwhile);
        self.client.commit().unwrap();
        held
    }

    /// Lets a commit arrive inside a transaction that writes "aborted", and is aborted.
    fn abort_around(&mut self, commit: HeldRequest) -> Result<(), String> {
        self.open("aborted").unwrap();
        commit.release();
        self.client.abort()
    }

    /// The coordinator's word for its transaction, once that is not being ended.
    fn state(&self) -> String {
        testbed::wait_for("the markers", || {
            let state = self.cluster.describe(&self.id)["transactionState"].take();
            (state.as_str().map(String::from)).filter(|state| !state.starts_with("Prepare"))
        })
    }

    /// All that a `read_committed` consumer gets of partition 0.
    fn committed(&self) -> Vec<String> {
        crate::fixture::committed(self.cluster, &self.id)
    }
}
