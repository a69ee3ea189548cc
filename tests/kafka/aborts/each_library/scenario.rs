//! A producer on its way to becoming a straggler, with or without the proxy, and the consumer that
//! it will block.

use std::ops::Range;
use std::thread::sleep;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use testbed::{Client, Launch, Library, LossyNetwork, PATIENCE, Proxy};

use crate::fixture::clusters::{LOSSY, LOSSY_NETWORK, THREE_BROKERS};
use crate::fixture::{self, unique_name};

pub const BEAT: Duration = Duration::from_secs(1);
pub const DISCONNECTED: Duration = Duration::from_secs(2);
pub const SILENT: Duration = Duration::from_secs(3);
pub const NO_WRITES: Duration = Duration::from_secs(20);
/// Java's default `transaction.timeout.ms`, which every library is given.
pub const TIMEOUT: Duration = Duration::from_secs(60);
/// Twice the silent threshold, and time for a first and a last beat.
pub const TO_SHOW_A_HEARTBEAT: Duration = Duration::from_secs(9);

/// A producer's settings.
#[derive(Clone, Copy)]
pub struct Setup {
    pub heartbeat: bool,
    pub client_id: ClientId,
    pub timeout: Duration,
}

#[derive(Clone, Copy)]
pub enum ClientId {
    Own,
    Default,
}

/// As the docs advise.
pub const ADVISED: Setup = Setup {
    heartbeat: true,
    client_id: ClientId::Own,
    timeout: TIMEOUT,
};
pub const DEFAULT_ID: Setup = Setup {
    client_id: ClientId::Default,
    ..ADVISED
};
pub const NO_HEARTBEAT: Setup = Setup {
    heartbeat: false,
    ..ADVISED
};

pub struct Scenario {
    pub library: Library,
    /// The topic, of one partition. Also the producer's transactional id, and its own client id.
    pub name: String,
    /// `None` in a direct run.
    pub proxy: Option<Proxy>,
    /// From the call of the open transaction's send until its return.
    pub last_write: Range<SystemTime>,
    bootstrap: String,
    network: Option<LossyNetwork>,
    /// A consumer and a plain producer that go straight to the brokers, so that all that the proxy
    /// hears is from the clients under test.
    bystander: Client,
}

impl Scenario {
    pub fn direct(library: Library) -> Self {
        let stem = unique_name();
        // Node 0 leads and node 1 coordinates, so no connection to node 2 is the producer's own.
        let mut names = (1..).map(|length| stem.clone() + &"x".repeat(length));
        let name = names
            .find(|it| THREE_BROKERS.coordinator_of(it) == 1)
            .unwrap();
        THREE_BROKERS.create_topic(&name, 1);
        let mut bystander = Client::start(Library::FranzGo, &THREE_BROKERS.bootstrap());
        bystander.new_producer(&[]);
        bystander.subscribe(&name, &name);
        Self {
            library,
            name,
            proxy: None,
            last_write: UNIX_EPOCH..UNIX_EPOCH,
            bootstrap: THREE_BROKERS.address(0),
            network: None,
            bystander,
        }
    }

    pub fn direct_over_a_lossy_network(library: Library) -> Self {
        let _listening: &LossyNetwork = &LOSSY_NETWORK;
        Self {
            bootstrap: LossyNetwork::way_to(&THREE_BROKERS.address_on(LOSSY, 0)),
            ..Self::direct(library)
        }
    }

    pub fn proxied(library: Library) -> Self {
        Self::direct(library).through(launch(Some(NO_WRITES)))
    }

    /// For a healthy producer that writes nothing for longer than [`NO_WRITES`].
    pub fn proxied_with_no_limit_on_pauses(library: Library) -> Self {
        Self::direct(library).through(launch(None))
    }

    pub fn proxied_over_a_lossy_network(library: Library) -> Self {
        let launch = launch(Some(NO_WRITES)).flags(&["--advertise", LossyNetwork::HOST]);
        let mut scenario = Self::direct(library).through(launch);
        let nodes = (0..3).map(|node| scenario.proxy().address(node));
        scenario.network = Some(LossyNetwork::before(
            nodes.chain([scenario.bootstrap.clone()]),
        ));
        scenario.bootstrap = LossyNetwork::way_to(&scenario.bootstrap);
        scenario
    }

    fn through(mut self, launch: Launch) -> Self {
        self.bootstrap = self.proxy.insert(launch.ready()).bootstrap();
        self
    }

    pub fn proxy(&self) -> &Proxy {
        self.proxy.as_ref().unwrap()
    }

    pub fn network(&self) -> &LossyNetwork {
        self.network.as_ref().unwrap_or_else(|| &LOSSY_NETWORK)
    }

    pub fn client(&self) -> Client {
        Client::start(self.library, &self.bootstrap)
    }

    pub fn settings(&self, setup: Setup) -> Vec<String> {
        let heartbeat = setup.heartbeat.then(|| self.library.heartbeat(BEAT));
        let client_id = match setup.client_id {
            ClientId::Own => Some(format!("client.id={}", self.name)),
            ClientId::Default => None,
        };
        heartbeat.into_iter().chain(client_id).collect()
    }

    /// One that has committed a transaction, which the consumer has read.
    pub fn producer(&mut self, setup: Setup) -> Client {
        let (mut producer, mut settings) = (self.client(), self.settings(setup));
        let timeout_ms = setup.timeout.as_millis();
        settings.push(format!("transaction.timeout.ms={timeout_ms}"));
        producer.init(&self.name, &words(&settings)).unwrap();
        producer.transact(&self.name, "before").unwrap();
        self.assert_reads(&["before"]);
        producer
    }

    /// Opens a transaction, and writes a record behind it that the consumer cannot get.
    pub fn block_the_consumer(&mut self, producer: &mut Client) {
        // Over a second, so that the proxy cannot put a close down to a slow response.
        self.block_the_consumer_for(producer, Duration::from_millis(1_100));
    }

    fn block_the_consumer_for(&mut self, producer: &mut Client, wait: Duration) {
        producer.begin().unwrap();
        let began = SystemTime::now();
        producer.send(&self.name, 0, "open").unwrap();
        self.last_write = began..SystemTime::now();
        self.bystander.send(&self.name, 0, "behind").unwrap();
        assert_eq!(self.bystander.poll(1, wait), []);
    }

    /// A producer in mid-transaction that has had the time to show a heartbeat.
    pub fn straggler_to_be(&mut self, setup: Setup) -> Client {
        let mut producer = self.producer(setup);
        sleep(TO_SHOW_A_HEARTBEAT);
        self.block_the_consumer(&mut producer);
        producer
    }

    /// The same, but it has spent that time committing a few transactions each second.
    pub fn busy_straggler_to_be(&mut self) -> Client {
        let mut producer = self.producer(ADVISED);
        let began = SystemTime::now();
        while began.elapsed().unwrap() < TO_SHOW_A_HEARTBEAT {
            producer.transact(&self.name, "busy").unwrap();
            self.assert_reads(&["busy"]);
            sleep(BEAT / 5);
        }
        self.assert_beats_since(began);
        self.block_the_consumer_for(&mut producer, BEAT / 5);
        producer
    }

    /// Waits for the consumer's next records.
    #[track_caller]
    pub fn assert_reads(&mut self, values: &[&str]) {
        assert_eq!(self.bystander.poll_values(values.len(), PATIENCE), values);
    }

    /// The consumer gets to the end of the log, and finds nothing more on the way.
    #[track_caller]
    pub fn assert_reads_no_more(&mut self) {
        self.bystander.send(&self.name, 0, "last").unwrap();
        self.assert_reads(&["last"]);
    }
}

pub fn words(settings: &[String]) -> Vec<&str> {
    settings.iter().map(String::as_str).collect()
}

fn launch(no_writes: Option<Duration>) -> Launch {
    let no_writes = no_writes.map_or("off".into(), |after| format!("{after:?}"));
    let policy = format!(
        "[[rule]]
        name = 'stragglers'
        match.transactional_id = 'test*'
        abort_disconnected_after = '{DISCONNECTED:?}'
        abort_silent_after = '{SILENT:?}'
        abort_no_writes_after = '{no_writes}'"
    );
    let launch = fixture::launch(&THREE_BROKERS).policy(&policy);
    launch.flags(&["--log-level", "trace"])
}
