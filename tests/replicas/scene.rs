//! What each test starts from: a cluster, a group behind a balancer, and topics of its own.

use std::env;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde_json::{Value, json};
use testbed::{Balancer, Client, Cluster, Launch, Library, Proxy, Raw, wait_for, wait_until};

/// A listener that is reached through a [`testbed::LossyNetwork`].
pub const LOSSY: &str = "LOSSY";
pub const GONE_AFTER: Duration = Duration::from_secs(12);
pub const CATCH_UP: Duration = Duration::from_secs(5);
pub const AFTER: Duration = Duration::from_secs(3);
pub const ABORTS: &str = "[[rule]]\nname = 'aborts'\nmatch.transactional_id = 'NAME*'
    abort_disconnected_after = '3s'\nabort_silent_after = '3s'\n";

pub static SHARED: LazyLock<Arc<Cluster>> =
    LazyLock::new(|| Arc::new(Cluster::plan(3, 2).with_lossy_listener(LOSSY).start()));

pub fn launch(upstream: &str, topic: &str) -> Launch {
    // A measurement wants a release build.
    let binary = env::var_os("REPLICAS_BINARY").unwrap_or(env!("CARGO_BIN_EXE_fencepost").into());
    Launch::new(Path::new(&binary), upstream).flags(&["--state-topic", topic])
}

pub fn fresh_name() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(100);
    format!("scene{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

pub struct Scene {
    pub cluster: Arc<Cluster>,
    pub balancer: Balancer,
    pub replicas: Vec<Proxy>,
    /// A topic of three partitions, and a name that no other test uses as an id or a group.
    pub name: String,
}

impl Scene {
    /// `NAME` in the policy stands for the scene's name.
    pub fn new(policy: &str) -> Self {
        let upstreams = [(); 3].map(|()| SHARED.bootstrap());
        Self::on(Arc::clone(&SHARED), fresh_name(), &upstreams, policy)
    }

    /// With a replica for each of `upstreams`. The state topic is the name and `-state`.
    pub fn on(cluster: Arc<Cluster>, name: String, upstreams: &[String], policy: &str) -> Self {
        Self::patient(cluster, name, upstreams, (policy, GONE_AFTER))
    }

    pub fn patient(
        cluster: Arc<Cluster>,
        name: String,
        upstreams: &[String],
        (policy, gone_after): (&str, Duration),
    ) -> Self {
        cluster.create_topic(&name, 3);
        let config = format!(
            "{}\n[replicas]\ngone_after = '{gone_after:?}'\ncatch_up = '{CATCH_UP:?}'\n[shutdown]\nnotice = '1s'",
            Balancer::CONFIG
        );
        let launches = upstreams.iter().map(|upstream| {
            let launch = launch(upstream, &format!("{name}-state"));
            launch
                .config(&config)
                .policy(&policy.replace("NAME", &name))
        });
        let (balancer, launches) = Balancer::before(launches.collect());
        let replicas: Vec<_> = launches.into_iter().map(Launch::spawn).collect();
        let mut scene = Self {
            replicas: replicas.into_iter().map(Proxy::ready).collect(),
            cluster,
            balancer,
            name,
        };
        scene.await_whole();
        scene
    }

    /// Until the balancer uses every replica, each knows just the others, and aborts are on.
    pub fn await_whole(&mut self) {
        let count = self.replicas.len();
        self.balancer.await_healthy(count);
        wait_until("the group to be whole", || {
            self.each_metric("fencepost_replicas", "serving") == vec![count as f64; count]
                && self.each_metric("fencepost_aborts_paused", "") == vec![0.0; count]
        });
    }

    /// Ends a replica with a signal, and starts it again.
    pub fn restart(&mut self, at: usize, signal: &str) {
        let launch = self.replicas.remove(at).stop(signal);
        self.replicas.insert(at, launch.ready());
        self.balancer.await_healthy(self.replicas.len());
    }

    pub fn each_metric(&self, name: &str, labels: &str) -> Vec<f64> {
        self.replicas
            .iter()
            .map(|it| it.metric(name, labels))
            .collect()
    }

    /// Of all replicas.
    pub fn events(&self, event: &str) -> Vec<Value> {
        self.replicas
            .iter()
            .flat_map(|it| it.events(event))
            .collect()
    }

    pub fn client(&self, library: Library) -> Client {
        Client::start(library, &self.balancer.bootstrap())
    }

    /// To an id's coordinator by one replica, as from the host 192.0.2.`host`.
    pub fn raw(&self, replica: usize, host: u8, id: &str) -> Raw {
        let mut raw =
            Raw::connect(&self.replicas[replica].address(self.cluster.coordinator_of(id)));
        write!(
            raw.stream,
            "PROXY TCP4 192.0.2.{host} 192.0.2.1 40000 9092\r\n"
        )
        .unwrap();
        raw
    }

    /// With a heartbeat, one transaction committed, and the next open on every partition.
    pub fn in_transaction(&self, library: Library, id: &str) -> Client {
        let mut client = self.client(library);
        let (own, beat) = (
            format!("client.id=producer-{id}"),
            library.heartbeat(AFTER / 4),
        );
        client
            .init(id, &["transaction.timeout.ms=900000", &own, &beat])
            .unwrap();
        for value in ["committed", "open"] {
            client.begin().unwrap();
            (0..3).for_each(|partition| client.send(&self.name, partition, value).unwrap());
            (value == "committed").then(|| client.commit().unwrap());
        }
        client
    }

    pub fn is_blocked(&self) -> bool {
        self.cluster.last_stable_offset(&self.name, 0) < self.cluster.end_offset(&self.name, 0)
    }

    /// The one abort, once it has been logged.
    #[track_caller]
    pub fn only_abort(&self) -> Value {
        let mut aborts = wait_for("an abort", || {
            Some(self.events("abort")).filter(|it| !it.is_empty())
        });
        assert_eq!(
            (aborts.len(), &aborts[0]["outcome"]),
            (1, &json!("aborted")),
            "{aborts:?}"
        );
        aborts.remove(0)
    }
}

/// As the group knows it.
pub fn name_of(replica: &Proxy) -> Value {
    replica.api("status")["replicas"][0]["name"].take()
}

pub fn attention(replica: &Proxy, reason: &str) -> Value {
    wait_for(reason, || {
        let all = replica.api("status")["attention"].take();
        all.as_array()
            .unwrap()
            .iter()
            .find(|it| it["reason"] == reason)
            .cloned()
    })
}
