//! What `scripts/demo` runs: each example once on a direct connection and once through the proxy.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use testbed::{
    Api, Client, Cluster, Launch, Library, LossyNetwork, Meanwhile, PATIENCE, free_ports,
};

const POLICY: &str = include_str!("../../../policies/recommended.toml");
/// For each second, as in the policy.
const CHURN_BUDGET: f64 = 20.0;
const CHURN_PROCESSES: usize = 4;
const CHURN_TIME: Duration = Duration::from_secs(5);
const CONSUMER_PATIENCE: Duration = Duration::from_secs(10);

/// One of the two ways to the cluster. `name` is also a topic, and part of most ids.
struct Way<'a> {
    name: &'a str,
    bootstrap: String,
    /// The same way, through `network`.
    slow_bootstrap: String,
    network: &'a LossyNetwork,
    cluster: &'a Cluster,
}

struct Example {
    title: &'static str,
    /// Gives whether the harm was prevented, and what was seen.
    run: fn(&Way<'_>) -> (bool, String),
    /// The proxy's log event that tells of it.
    event: &'static str,
}

const EXAMPLES: [Example; 5] = [
    Example {
        title: "A Java producer has a UUID in its transactional.id",
        run: random_id,
        event: "refusal",
    },
    Example {
        title: "A second Java producer starts with the id of one that is working for a consumer group",
        run: duplicate,
        event: "refusal",
    },
    Example {
        title: "A Java service makes a new producer for each message",
        run: churn,
        event: "delay",
    },
    Example {
        title: "A librdkafka producer gets kill -9 in a transaction with a 15-minute timeout",
        run: crash,
        event: "abort",
    },
    Example {
        title: "The network holds a librdkafka producer's commit back, and the producer sends it again",
        run: late_commit,
        event: "late_request",
    },
];

fn main() {
    say("Starting Apache Kafka... ");
    let ports = free_ports(3);
    let [to_broker, to_proxy, to_node] = [0, 1, 2].map(|at| format!("127.0.0.1:{}", ports + at));
    let cluster = Cluster::plan(1, 2)
        .with_forwarded_listener("SLOW", ports)
        .start();
    say("and fencepost, with policies/recommended.toml:\n\n");
    let launch = || {
        let launch = Launch::new(&binary(), &cluster.bootstrap()).file("policy.toml", POLICY);
        launch.flags(&["--policy", "policy.toml"])
    };
    let proxy = launch().ready();
    let slow_proxy = launch().flags(&["--advertise", &to_proxy]).ready();
    let network = LossyNetwork::between([
        (to_broker.clone(), cluster.address_on("SLOW", 0)),
        (to_proxy.clone(), slow_proxy.bootstrap()),
        (to_node, slow_proxy.address(0)),
    ]);
    let events = |event| [proxy.events(event), slow_proxy.events(event)].concat();
    POLICY
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .for_each(|line| say(&format!("    {line}\n")));

    let ways = [
        ("direct", cluster.bootstrap(), to_broker),
        ("fencepost", proxy.bootstrap(), to_proxy),
    ];
    let ways = ways.map(|(name, bootstrap, slow_bootstrap)| {
        cluster.create_topic(name, 1);
        Way {
            name,
            bootstrap,
            slow_bootstrap,
            network: &network,
            cluster: &cluster,
        }
    });
    for (number, example) in (1..).zip(EXAMPLES) {
        say(&format!("\n{number}. {}\n", example.title));
        let earlier = events(example.event).len();
        for way in &ways {
            say(&format!("   {:<11}", format!("{}:", way.name)));
            let (prevented, seen) = (example.run)(way);
            say(&(seen + "\n"));
            assert_eq!(prevented, way.name != "direct", "that should not happen");
        }
        let line = testbed::wait_for("the proxy's log", || {
            events(example.event).get(earlier).cloned()
        });
        let field = |name: &str| line[name].as_str().unwrap_or_default();
        say(&format!(
            "   its log:   {} (rule {}): {}\n",
            field("message"),
            field("rule"),
            field("why")
        ));
    }

    if std::env::args().any(|argument| argument == "--keep") {
        say(&format!(
            "\nBoth stay up until Ctrl-C.\n  \
            bootstrap.servers through fencepost: {}\n  \
            bootstrap.servers direct:            {}\n  \
            status page: {}\n  \
            log:         {}\n\
            For `fencepost status` and the other on-call commands:\n  \
            export FENCEPOST_ADMIN={} FENCEPOST_STATE_DIR='{}'\n",
            proxy.bootstrap(),
            cluster.bootstrap(),
            proxy.admin_url(),
            proxy.log_file().display(),
            proxy.admin_url().trim_start_matches("http://"),
            proxy.folder().display()
        ));
        loop {
            thread::park();
        }
    }
}

/// The one that `DEMO_BINARY` names, or the one that was built beside this program.
fn binary() -> PathBuf {
    let beside = std::env::current_exe().unwrap().with_file_name("fencepost");
    let named = std::env::var_os("DEMO_BINARY");
    named.map_or(beside, PathBuf::from)
}

fn say(text: &str) {
    print!("{text}");
    stdout().flush().unwrap();
}

/// The root cause, without its Java package.
fn brief(error: &str) -> &str {
    let cause = error.rsplit("caused by ").next().unwrap_or(error);
    let class = cause.split(':').next().unwrap_or(cause);
    class.rsplit('.').next().unwrap_or(class)
}

fn random_id(way: &Way<'_>) -> (bool, String) {
    // A UUID that the cluster already had would pass as a fixed name.
    let id = match way.name {
        "direct" => "cart-9d1c7a52-e0b3-4f68-8a47-c52e6b90d3f1",
        _ => "cart-3f2b8c1e-5d4a-4b7e-9c60-1a2b3c4d5e6f",
    };
    let started = Client::start(Library::Java, &way.bootstrap).init(id, &[]);
    let cluster = match way.cluster.describe(id)["errorCode"].as_i64() {
        Some(0) => "the cluster now has one more id to remember",
        _ => "the cluster has no record of it",
    };
    match started {
        Ok(()) => (false, format!("it starts, and {cluster}")),
        Err(error) => (
            true,
            format!("it fails with {}, and {cluster}", brief(&error)),
        ),
    }
}

fn duplicate(way: &Way<'_>) -> (bool, String) {
    let id = format!("ledger-{}", way.name);
    let [mut first, mut second] = [(); 2].map(|()| Client::start(Library::Java, &way.bootstrap));
    way.cluster.create_topic(&id, 1);
    first.init(&id, &[]).unwrap();
    first.transact(&id, "input").unwrap();
    first.subscribe(&id, &id);
    first.poll(1, PATIENCE);
    let mut process = || {
        first.begin()?;
        first.send(way.name, 0, "entry")?;
        first.send_offset(&id, 0, 1)?;
        first.commit()
    };
    process().unwrap();
    thread::scope(|scope| {
        let challenge = scope.spawn(|| second.init(&id, &[]));
        let mut commits = 0;
        let (survived, first) = loop {
            let over = challenge.is_finished();
            match process() {
                Err(error) => break (false, format!("fails with {}", brief(&error))),
                Ok(()) if over => {
                    break (true, format!("commits {commits} transactions meanwhile"));
                }
                Ok(()) => commits += 1,
            }
        };
        let second = match challenge.join().unwrap() {
            Ok(()) => "starts".to_owned(),
            Err(error) => format!("fails with {}", brief(&error)),
        };
        (
            survived,
            format!("the second {second}, and the first {first}"),
        )
    })
}

fn churn(way: &Way<'_>) -> (bool, String) {
    let clients = [(); CHURN_PROCESSES].map(|()| Client::start(Library::Java, &way.bootstrap));
    let began = Instant::now();
    let leak = |mut client: Client| {
        let mut producers = 0;
        while began.elapsed() < CHURN_TIME {
            client.new_producer(&["client.id=thumbnails"]);
            client.send(way.name, 0, "thumbnail").unwrap();
            producers += 1;
        }
        producers
    };
    let producers: u32 = thread::scope(|scope| {
        let loops = clients.map(|client| scope.spawn(|| leak(client)));
        loops.map(|each| each.join().unwrap()).iter().sum()
    });
    let elapsed = began.elapsed();
    // A burst may take two seconds' worth.
    let within_budget = f64::from(producers) <= CHURN_BUDGET * (2.0 + elapsed.as_secs_f64());
    (
        within_budget,
        format!("{producers} producer ids in {elapsed:.1?}"),
    )
}

fn crash(way: &Way<'_>) -> (bool, String) {
    let topic = format!("payments-{}", way.name);
    way.cluster.create_topic(&topic, 1);
    let [mut producer, mut consumer] =
        [(); 2].map(|()| Client::start(Library::Librdkafka, &way.bootstrap));
    producer
        .init(&topic, &["transaction.timeout.ms=900000"])
        .unwrap();
    producer.transact(&topic, "committed").unwrap();
    producer.begin().unwrap();
    producer.send(&topic, 0, "never committed").unwrap();
    consumer.new_producer(&["client.id=another-service"]);
    consumer.send(&topic, 0, "stuck behind it").unwrap();
    consumer.subscribe(&topic, &topic);
    consumer.poll(1, PATIENCE);

    producer.kill();
    let killed = Instant::now();
    let moved = !consumer.poll(1, CONSUMER_PATIENCE).is_empty();
    let outcome = if moved {
        "moves on"
    } else {
        "is still blocked"
    };
    let waited = killed.elapsed();
    (
        moved,
        format!("a read_committed consumer {outcome} after {waited:.1?}"),
    )
}

fn late_commit(way: &Way<'_>) -> (bool, String) {
    let topic = format!("orders-{}", way.name);
    way.cluster.create_topic(&topic, 1);
    let mut producer = Client::start(Library::Librdkafka, &way.slow_bootstrap);
    producer.init(&topic, &[]).unwrap();
    let first_copy = way.network.hold_next(Api::EndTxn, &topic, Meanwhile::Close);
    producer.transact(&topic, "committed").unwrap();
    producer.begin().unwrap();
    producer.send(&topic, 0, "aborted").unwrap();
    first_copy.release();
    // This fails if the late commit has ended the transaction.
    let _ = producer.abort();

    let mut consumer = Client::start(Library::Librdkafka, &way.bootstrap);
    consumer.new_producer(&["client.id=another-service"]);
    consumer.send(&topic, 0, "later").unwrap();
    consumer.subscribe(&topic, &topic);
    let is_read = consumer.poll_values(2, PATIENCE)[1] == "aborted";
    let outcome = if is_read { "gets" } else { "never gets" };
    (
        !is_read,
        format!("a read_committed consumer {outcome} the record of its next, aborted transaction"),
    )
}
