//! Who waits when a budget is spent, and `cluster_producer_id_rate`.

use std::time::Duration;

use crate::admission::Reason;
use crate::base::Moment;
use crate::tests::harness::*;

/// Connections that each ask for a producer id as soon as their last request is answered.
struct Leak {
    proxy: Proxy,
    /// Each connection, with when its held request is due.
    connections: Vec<(Client, Moment)>,
}

impl Leak {
    fn new(proxy: &Proxy, clients: impl Iterator<Item = Client>) -> Self {
        Self {
            proxy: proxy.clone(),
            connections: clients.map(|client| (client, proxy.now())).collect(),
        }
    }

    /// Gives how many producer ids each connection has got.
    fn run(&mut self, duration: Duration) -> Vec<usize> {
        let (end, mut counts) = (self.proxy.now() + duration, vec![0; self.connections.len()]);
        while self.proxy.now() < end {
            for ((client, due), count) in self.connections.iter_mut().zip(&mut counts) {
                while *due <= self.proxy.now() {
                    match client.send_init(Init::IDEMPOTENT) {
                        Verdict::Held(until) => *due = until,
                        Verdict::Retry => {}
                        _ => {
                            client.respond(granted(0));
                            *count += 1;
                        }
                    }
                }
            }
            self.proxy.events.take(|_| Some(()));
            self.proxy.skip(TICK);
        }
        counts
    }
}

fn sum(counts: &[usize]) -> usize {
    counts.iter().sum()
}

fn time_to_start(proxy: &Proxy, client: Client) -> Duration {
    let began = proxy.now();
    assert_eq!(
        client.init_with(Init::IDEMPOTENT, granted(0)),
        Verdict::Admitted
    );
    proxy.now().since(began)
}

#[test]
fn the_principals_other_hosts_and_applications_start_at_once_during_a_leak() {
    let proxy = Proxy::recommended("");
    let mut leak = Leak::new(&proxy, (0..60).map(|_| proxy.connect(1).log_in("shop")));
    // The first wait is for the budget by the second, and the other for that by the hour.
    for (duration, hosts) in [(seconds(10), 10..20), (seconds(200), 20..30)] {
        leak.run(duration);
        for host in hosts {
            let healthy = proxy.connect(host).log_in("shop");
            assert_eq!(time_to_start(&proxy, healthy), Duration::ZERO);
        }
        let neighbour = proxy.connect_as(1, "rdkafka", LIBRDKAFKA).log_in("shop");
        assert_eq!(time_to_start(&proxy, neighbour), Duration::ZERO);
    }
}

#[test]
fn a_leak_on_many_hosts_does_not_starve_another_applications_deploy_or_a_new_host() {
    let proxy = Proxy::recommended("");
    let mut leak = Leak::new(
        &proxy,
        (0..60).map(|host| proxy.connect(host).log_in("shop")),
    );
    leak.run(seconds(200));
    let same_kind = proxy.connect(100).log_in("shop");
    assert_eq!(time_to_start(&proxy, same_kind), Duration::ZERO);

    let producers = (0..80).map(|n| proxy.connect_as(101 + n / 4, "cart", JAVA).log_in("shop"));
    let deploy: Duration = producers.map(|client| time_to_start(&proxy, client)).sum();
    assert!(deploy <= seconds(3), "{deploy:?}");
}

#[test]
fn a_leak_with_a_new_address_each_time_does_not_go_before_a_processs_later_producers() {
    let proxy = Proxy::new("[default]\nproducer_id_rate = '120/m'");
    let start = |host| proxy.connect(host).log_in("shop");
    for host in [1; 8].into_iter().chain(2..114) {
        time_to_start(&proxy, start(host));
    }
    let waits = [1, 200].map(|host| match start(host).send_init(Init::IDEMPOTENT) {
        Verdict::Held(until) => until.since(proxy.now()).as_millis(),
        _ => 0,
    });
    assert_eq!(waits, [500, 1_000]);
}

#[test]
fn the_leak_pays_back_what_others_have_overdrawn_and_the_debt_is_at_most_a_bucketful() {
    let proxy = Proxy::new("[default]\nproducer_id_rate = '60/m'\nrate_per = 'rule'");
    let mut leak = Leak::new(&proxy, [proxy.connect(1)].into_iter());
    leak.run(seconds(300));
    let starts = (2..200).take_while(|host| {
        let client = proxy.connect(*host);
        let verdict = client.send_init(Init::IDEMPOTENT);
        match verdict.is_forwarded() {
            true => client.respond(granted(0)),
            false => client.crash(),
        }
        verdict.is_forwarded()
    });
    assert!((52..=61).contains(&starts.count()));
    assert_eq!(sum(&leak.run(seconds(50))), 0);
    leak.run(seconds(20));
    assert!((59..=61).contains(&sum(&leak.run(seconds(60)))));
}

#[test]
fn the_clusters_budget_is_shared_evenly_however_many_connections_a_tenant_has() {
    let proxy = Proxy::new("cluster_producer_id_rate = '120/m'");
    let tenants = [["few"; 2].as_slice(), &["many"; 40]].concat();
    let clients = tenants.iter().map(|name| proxy.connect(1).log_in(name));
    let mut leak = Leak::new(&proxy, clients);
    leak.run(seconds(300));

    let counts = leak.run(seconds(300));
    let (few, many) = (sum(&counts[..2]), sum(&counts[2..]));
    assert!((580..=620).contains(&(few + many)), "{few} {many}");
    assert!(few.abs_diff(many) < 60, "{few} {many}");
    let healthy = proxy.connect(1).log_in("healthy");
    assert_eq!(time_to_start(&proxy, healthy), Duration::ZERO);
}

#[test]
fn the_clusters_budget_counts_every_rule_but_flinks() {
    let proxy = Proxy::new(&format!(
        "cluster_producer_id_rate = '1/h'\n{}",
        rule("preset = 'flink'")
    ));
    proxy.connect(1).init("a", 0);
    assert!(proxy.keeps_out(2, "b") && !proxy.keeps_out(2, "id"));
    let reason = &proxy.events.take_violations()[0].reason;
    assert!(matches!(reason, Reason::ClusterProducerIdRate(_)));
}
