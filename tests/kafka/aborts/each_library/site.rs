//! A cluster and the proxy in front of it, which several scenarios may share.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::Value;
use testbed::{Client, Cluster, Launch, Library, Network, Proxy};

use crate::fixture::clusters::THREE_BROKERS;
use crate::fixture::{launch, unique_name};

/// How long after its threshold a trigger may take to move a consumer.
pub const MARGIN: Duration = Duration::from_secs(1);
/// The thresholds of [`short_thresholds`].
pub const DISCONNECTED: Duration = Duration::from_secs(2);
pub const SILENT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Site {
    pub cluster: Arc<Cluster>,
    pub proxy: Arc<Proxy>,
    /// Where clients reach the proxy.
    pub bootstrap: String,
}

impl Site {
    /// Uses the shared cluster and [`short_thresholds`]. The proxy logs each request.
    pub fn on_loopback() -> Self {
        let launch = launch(&THREE_BROKERS).policy(&short_thresholds(SILENT));
        let proxy = launch.flags(&["--log-level", "trace"]).ready();
        Self {
            cluster: Arc::clone(&THREE_BROKERS),
            bootstrap: proxy.bootstrap(),
            proxy: Arc::new(proxy),
        }
    }

    /// Only the network's hosts can be its clients. `set_up` gives the proxy its policy.
    pub fn in_network(
        network: &Network,
        cluster: Cluster,
        set_up: impl FnOnce(Launch) -> Launch,
    ) -> Self {
        let (proxy, bootstrap) = network.serve(set_up(launch(&cluster)));
        println!("the proxy's log is {}", proxy.log_file().display());
        Self {
            cluster: Arc::new(cluster),
            proxy: Arc::new(proxy),
            bootstrap,
        }
    }

    pub fn client(&self, library: Library) -> Client {
        Client::start_with_defaults(library, &self.bootstrap)
    }

    /// Gives a unique name whose transactional id has the last node as its coordinator. Node 0 leads
    /// each first partition, so a producer has different connections for the two.
    pub fn new_name(&self) -> String {
        let (stem, last_node) = (unique_name(), self.cluster.nodes().pop().unwrap());
        let mut names = (1..).map(|length| stem.clone() + &"x".repeat(length));
        names
            .find(|name| self.cluster.coordinator_of(name) == last_node)
            .unwrap()
    }

    /// The lines of the proxy's log with this `event`, for the ids that begin with `prefix`.
    pub fn events(&self, event: &str, prefix: &str) -> Vec<Value> {
        let mut lines = self.proxy.events(event);
        lines.retain(|line| text(&line["transactional_id"]).starts_with(prefix));
        lines
    }

    /// The `reason` of each of those lines.
    pub fn reasons(&self, event: &str, prefix: &str) -> Vec<String> {
        let lines = self.events(event, prefix);
        lines.iter().map(|it| text(&it["reason"]).into()).collect()
    }

    /// Fails unless Metadata has been asked for steadily since `then`, so that a scenario about
    /// Metadata on a timer cannot pass for want of any.
    #[track_caller]
    pub fn assert_steady_metadata_since(&self, then: SystemTime) {
        let requests = self.proxy.events("request");
        let metadata = (requests.iter()).filter(|line| text(&line["call"]).contains("Metadata"));
        let mut times = vec![then];
        times.extend(metadata.map(logged_at).filter(|at| *at > then));
        times.push(SystemTime::now());
        let gaps = times.windows(2).map(|pair| pair[1].duration_since(pair[0]));
        let longest = gaps.flatten().max().unwrap();
        assert!(longest < SILENT, "a gap of {longest:?}");
    }
}

/// A policy that aborts every producer with proof, and sooner than the recommended policy does.
pub fn short_thresholds(silent: Duration) -> String {
    format!(
        "[default]
        abort_disconnected_after = '{DISCONNECTED:?}'
        abort_silent_after = '{silent:?}'"
    )
}

pub fn logged_at(line: &Value) -> SystemTime {
    humantime::parse_rfc3339(text(&line["timestamp"])).unwrap()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
