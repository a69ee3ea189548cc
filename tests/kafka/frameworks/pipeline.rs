//! An input topic of numbers, which a framework's application copies through the recommended policy.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use testbed::frameworks::{Application, Route};
use testbed::{Api, Client, Cluster, Library, PATIENCE, Proxy, wait_until};

use crate::fixture::clusters::{self, Shared};
use crate::fixture::{Fixture, RECOMMENDED, binary, new_topic, unique_name};

pub const PARTITIONS: u16 = 2;
/// How many numbers wait in each partition of an application that is behind.
pub const BACKLOG: u16 = 100;
/// Twice the time for which a broker holds a fetch.
const QUIET: Duration = Duration::from_secs(1);

pub static CLUSTER: Shared<Arc<Cluster>> = Shared::new(|| Arc::new(start_broker(2)));
static CLUSTER_AT_0: Shared<Arc<Cluster>> = Shared::new(|| Arc::new(start_broker(0)));

fn start_broker(transaction_version: u8) -> Cluster {
    clusters::plan(1, transaction_version)
        // Flink asks for an hour.
        .with_properties("transaction.max.timeout.ms=3600000")
        .with_properties("transaction.abort.timed.out.transaction.cleanup.interval.ms=500")
        .start()
}

/// A rule of these keys for every transactional id that holds the pipeline's name.
pub fn rule(keys: &str) -> String {
    format!(
        "[[rule]]
        name = 'declared'
        match.source = '127.0.0.1'
        match.transactional_id = ['NAME-*', 'connect-cluster-NAME']
        {keys}"
    )
}

pub struct Pipeline {
    pub cluster: Arc<Cluster>,
    pub proxy: Arc<Proxy>,
    /// Through the proxy. No other test uses its name.
    pub route: Route,
}

impl Pipeline {
    pub fn with_preset(preset: &str) -> Self {
        Self::with_rule(&format!("preset = '{preset}'"))
    }

    pub fn with_rule(keys: &str) -> Self {
        Self::start(2, &rule(keys))
    }

    /// With the recommended policy as it is.
    pub fn undeclared() -> Self {
        Self::start(2, "")
    }

    /// In `rules`, `NAME` stands for the pipeline's name.
    pub fn start(transaction_version: u8, rules: &str) -> Self {
        Self::under(transaction_version, &format!("{RECOMMENDED}\n{rules}"))
    }

    /// With this policy in place of the recommended one.
    pub fn under(transaction_version: u8, policy: &str) -> Self {
        let cluster = match transaction_version {
            0 => &CLUSTER_AT_0,
            _ => &CLUSTER,
        };
        let Fixture {
            cluster,
            proxy,
            name,
            ..
        } = Fixture::on(cluster, policy);
        Self::from_topic(cluster, Arc::new(proxy), name)
    }

    /// Another application's pipeline, through the same proxy.
    pub fn neighbour(&self) -> Self {
        let input = new_topic(&self.cluster);
        Self::from_topic(Arc::clone(&self.cluster), Arc::clone(&self.proxy), input)
    }

    fn from_topic(cluster: Arc<Cluster>, proxy: Arc<Proxy>, name: String) -> Self {
        let bootstrap = proxy.bootstrap();
        let route = Route { bootstrap, name };
        cluster.create_topic(&route.output(), PARTITIONS);
        Self {
            cluster,
            proxy,
            route,
        }
    }

    pub fn feed(&self) -> Feed<'_> {
        let mut client = Client::start(Library::Librdkafka, &self.cluster.bootstrap());
        client.new_producer(&[]);
        client.subscribe(&format!("{}-reader", self.route.name), &self.route.output());
        Feed {
            pipeline: self,
            client,
            sent: 0,
            read: Vec::new(),
        }
    }

    /// The broker's transactional ids that hold the pipeline's name, in order.
    pub fn ids(&self) -> Vec<String> {
        self.ids_in(&[])
    }

    /// Those of them that have a transaction open.
    pub fn open_ids(&self) -> Vec<String> {
        self.ids_in(&["Ongoing"])
    }

    fn ids_in(&self, states: &[&str]) -> Vec<String> {
        let request = json!({"stateFilters": states, "producerIdFilters": []});
        let list = |node| self.cluster.call(node, Api::ListTransactions, 0, &request);
        let responses: Vec<_> = self.cluster.running().into_iter().map(list).collect();
        let mut ids: Vec<_> = (responses.iter())
            .flat_map(|response| response["transactionStates"].as_array().unwrap())
            .map(|it| it["transactionalId"].as_str().unwrap().to_owned())
            .filter(|id| id.contains(&self.route.name))
            .collect();
        ids.sort();
        ids
    }

    /// Waits until the application's group has shared out the input among so many members.
    pub fn await_members(&self, count: usize) {
        let request = json!({"groups": [self.route.name]});
        wait_until("the group to settle", || {
            let response = self.cluster.call(0, Api::DescribeGroups, 0, &request);
            let group = &response["groups"][0];
            group["groupState"] == "Stable" && group["members"].as_array().unwrap().len() == count
        });
    }

    /// What `why` says was recognised of an id's holder.
    pub fn recognised(&self, id: &str) -> Value {
        self.proxy.command(&["why", id, "--json"]).json()["holder"]["recognised"].take()
    }

    /// How far the output can be read, over all of its partitions.
    pub fn committed(&self) -> i64 {
        let stable = |partition| {
            self.cluster
                .last_stable_offset(&self.route.output(), partition)
        };
        (0..PARTITIONS).map(stable).sum()
    }

    /// How much of the output is in open transactions, or behind one.
    pub fn blocked(&self) -> i64 {
        let end = |partition| self.cluster.end_offset(&self.route.output(), partition);
        (0..PARTITIONS).map(end).sum::<i64>() - self.committed()
    }

    /// From the audit log, `policy suggest` gives this preset and no other, and finds no offender.
    #[track_caller]
    pub fn assert_suggested(&self, preset: Option<&str>) {
        let mut suggest = Command::new(binary());
        suggest.args(["policy", "suggest", "audit.log"]);
        let output = suggest.current_dir(self.proxy.folder()).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        let presets = text.lines().filter_map(|it| it.strip_prefix("preset = "));
        let presets: Vec<_> = presets.map(|it| it.trim_matches('"')).collect();
        assert_eq!(presets, preset.as_slice(), "{text}");
        assert!(text.contains("# No offenders"), "{text}");
    }

    /// The application met no error and went through the proxy alone, which hindered nobody.
    #[track_caller]
    pub fn assert_untroubled(&self, application: &mut Application) {
        assert_eq!(application.failures(), [""; 0]);
        self.assert_proxied(application);
        let verdicts = self.proxy.metric("fencepost_verdicts_total", "");
        assert_eq!(verdicts, 0.0, "{}", self.proxy.log());
    }

    /// The application is connected to the proxy, and not to the broker.
    #[track_caller]
    pub fn assert_proxied(&self, application: &Application) {
        let (peers, broker) = (application.peers(), self.cluster.address(0));
        assert!(peers.contains(&self.proxy.port(0)), "{peers:?}");
        let is_direct = |port| broker.ends_with(&format!(":{port}"));
        assert!(!peers.iter().any(is_direct), "{peers:?} has {broker}");
    }
}

/// Writes numbers to the input, and reads the output with `read_committed`, both past the proxy.
pub struct Feed<'a> {
    pipeline: &'a Pipeline,
    client: Client,
    sent: usize,
    read: Vec<String>,
}

impl Feed<'_> {
    /// Keeps the application at work until something holds.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut holds: impl FnMut() -> bool) {
        wait_until(what, || {
            self.send(1);
            holds()
        });
    }

    /// Keeps a backlog in every partition until something holds.
    #[track_caller]
    pub fn keep_behind_until(&mut self, what: &str, mut holds: impl FnMut() -> bool) {
        let partitions = usize::from(PARTITIONS);
        wait_until(what, || {
            self.read_output();
            let mut copied = vec![0; partitions];
            for number in &self.read {
                copied[number.parse::<usize>().unwrap() % partitions] += 1;
            }
            let wanted = copied.into_iter().max().unwrap() + usize::from(BACKLOG);
            self.send(wanted.saturating_sub(self.sent / partitions) as u16);
            holds()
        });
    }

    fn read_output(&mut self) {
        let records = (self.client).poll_values(usize::MAX, Duration::from_millis(50));
        self.read.extend(records);
    }

    /// Keeps the application at work until each partition's next number has been committed.
    #[track_caller]
    pub fn until_copied(&mut self) {
        let next = self.sent..self.sent + usize::from(PARTITIONS);
        wait_until("new input to be copied", || {
            self.send(1);
            self.read_output();
            next.clone().all(|it| self.read.contains(&it.to_string()))
        });
    }

    /// Has the application copy some input, and waits until it has nothing left to do.
    #[track_caller]
    pub fn until_all_copied(&mut self) {
        self.send(1);
        wait_until("all input to be copied", || {
            self.read_output();
            self.read.len() >= self.sent
        });
    }

    /// `kill -9`, at a moment when one of the ids that start with `prefix` has a transaction open.
    #[track_caller]
    pub fn kill_in_a_transaction(&mut self, application: Application, prefix: &str) {
        let pipeline = self.pipeline;
        self.until("an open transaction", || {
            application.signal("STOP");
            let open = pipeline.open_ids();
            let caught = open.iter().any(|id| id.starts_with(prefix));
            application.signal(if caught { "KILL" } else { "CONT" });
            caught
        });
    }

    /// The output has each number once, and nothing else.
    #[track_caller]
    pub fn assert_exact(mut self) {
        let copies = self.miscopied();
        assert!(copies.is_empty(), "copies, of {}: {copies:?}", self.sent);
    }

    /// The application goes on copying, but some numbers never come. None comes twice.
    #[track_caller]
    pub fn assert_gaps(mut self) {
        let copies = self.miscopied();
        assert!(!copies.is_empty(), "all {} came once", self.sent);
        assert!(copies.values().all(|count| *count == 0), "{copies:?}");
        println!("lost, of {}: {:?}", self.sent, copies.keys());
    }

    /// The count of each number that the output has too often or too seldom.
    #[track_caller]
    fn miscopied(&mut self) -> BTreeMap<usize, usize> {
        self.until_copied();
        let missing = self.sent.saturating_sub(self.read.len());
        self.read
            .extend(self.client.poll_values(missing, PATIENCE / 4));
        self.read.extend(self.client.poll_values(1, QUIET));
        let mut copies: BTreeMap<_, _> = (0..self.sent).map(|it| (it, 0)).collect();
        for value in &self.read {
            *copies.entry(value.parse().unwrap()).or_default() += 1;
        }
        copies.retain(|number, count| *count != 1 || *number >= self.sent);
        copies
    }

    /// Writes a backlog in one transaction, so that every partition's appears at the same moment.
    pub fn send_backlog(&mut self) {
        self.client.init(&unique_name(), &[]).unwrap();
        self.client.begin().unwrap();
        self.send(BACKLOG);
        self.client.commit().unwrap();
        self.client.new_producer(&[]);
    }

    /// Writes this many numbers to each partition.
    pub fn send(&mut self, count: u16) {
        for partition in (0..count).flat_map(|_| 0..PARTITIONS) {
            let (topic, value) = (&self.pipeline.route.name, self.sent.to_string());
            self.client.send(topic, partition.into(), &value).unwrap();
            self.sent += 1;
        }
    }
}
