//! What the decisions cost, with few ids in the table and with many. Each request goes through a
//! [`Session`] with its response, and no frame is read. Policies of two sizes are timed too.

use std::hint::black_box;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use fencepost_core::base::{
    Identity, Moment, NodeId, Principal, Producer, RequestOutcome, TxnOperation,
};
use fencepost_core::ids::TableLimits;
use fencepost_core::policy::{Policy, Source};
use fencepost_core::session::{RequestAction, ResponseAction, Session, SessionContext};
use fencepost_core::wire::Api;
use fencepost_core::wire::request::{self, Body, InitProducerId, TxnRequest};
use fencepost_core::wire::response::{self, Content};
use fencepost_core::{Core, Event, shape};

const POLICY: &str = r#"
    version = 1
    [default]
    random_ids = "reject"
    duplicate_ids = "protect-group-members"
    producer_id_rate = ["20/s", "2000/h"]
    [[rule]]
    name = "orders"
    match.transactional_id = "orders-*"
    abort_disconnected_after = "3s"
"#;
const TRANSACTIONAL_ID: &[u8] = b"orders-7";
const NOW: Moment = Moment::START;

/// One producer's connection to a proxy, whose broker accepts every request.
struct Client {
    session: Session,
    producer: Producer,
}

impl Client {
    /// Connects to a new proxy that knows this many transactional ids.
    fn connect(known_ids: usize) -> Self {
        let policy = Policy::compile(&[Source::new("bench", POLICY)]).unwrap();
        let core = Core::new(policy.into(), TableLimits::of(2 * known_ids), None);
        for n in 0..known_ids {
            core.learn_id(&format!("orders-{n}").as_str().into(), NOW);
        }
        let context = SessionContext::without_limits(Arc::new(core));
        let peer = SocketAddr::from(([10, 0, 0, 1], 0));
        Self {
            session: Session::new(context, peer, Principal::Anonymous, Some(NodeId(0))),
            producer: Producer::new(1, 1).unwrap(),
        }
    }

    fn init_producer_id(&mut self) {
        let timeout = Some(Duration::from_secs(60));
        let request = InitProducerId::new(Some(TRANSACTIONAL_ID), timeout, None);
        let granted = Some(self.producer);
        self.exchange(Api::InitProducerId, Body::InitProducerId(request), granted);
    }

    fn produce(&mut self) {
        self.send_in_transaction(Api::Produce, TxnOperation::Write);
    }

    fn commit(&mut self) {
        self.send_in_transaction(Api::EndTxn, TxnOperation::End { commit: true });
    }

    fn send_in_transaction(&mut self, api: Api, operation: TxnOperation) {
        let request = TxnRequest {
            transactional_id: black_box(TRANSACTIONAL_ID),
            producer: self.producer,
            operation,
        };
        self.exchange(api, Body::Transactional(request), None);
    }

    /// `granted` is the producer id and epoch in the response.
    fn exchange(&mut self, api: Api, body: Body<'_>, granted: Option<Producer>) {
        let request = request::Head::new(api, "orders", body);
        let action = self.session.handle_request(&request, &[], NOW);
        assert_eq!(action, RequestAction::Forward(None));

        let response = response::Head::default();
        let content = &mut Content::with_outcome(RequestOutcome::Accepted(granted));
        let action = self.session.handle_response(&response, content, &[], NOW);
        assert_eq!(action, ResponseAction::Forward);
        while let Some(event) = self.session.poll_event() {
            assert!(!matches!(event, Event::Violation(_)));
        }
    }
}

fn requests(c: &mut Criterion) {
    for ids in [1_000, 1_000_000] {
        let mut client = Client::connect(ids);
        c.bench_with_input(BenchmarkId::new("InitProducerId", ids), &(), |b, ()| {
            b.iter(|| client.init_producer_id());
        });
        c.bench_with_input(BenchmarkId::new("open and end", ids), &(), |b, ()| {
            b.iter(|| {
                client.produce();
                client.commit();
            });
        });
        // Once a Produce has opened the transaction, the others take the fast path.
        client.produce();
        c.bench_with_input(BenchmarkId::new("further write", ids), &(), |b, ()| {
            b.iter(|| client.produce());
        });
    }
}

fn shapes(c: &mut Criterion) {
    for id in [
        "orders-outbox-publisher-12",
        "orders-3f2b8c1e-5d4a-4b7e-9c60-1a2b3c4d5e6f",
    ] {
        // The detector remembers recent names, so there are more of these than it has room for.
        let ids: Vec<_> = (0..10_000).map(|n| format!("{id}.{n}")).collect();
        let mut ids = ids.iter().cycle();
        c.bench_function(&format!("shape/{id}"), |b| {
            b.iter(|| shape::random_part(black_box(ids.next().unwrap())));
        });
    }
}

/// A policy whose patterns have no literal prefix. Each rule also has these `keys`.
fn policy_without_prefixes(rules: usize, keys: &str) -> [Source; 1] {
    let rule = |n| {
        let patterns = format!("['*-app{n}-*', '{{eu,us}}-*-svc{n}-?']");
        format!("[[rule]]\nname = 'r{n}'\nmatch.transactional_id = {patterns}\n{keys}\n")
    };
    let rules: String = (0..rules).map(rule).collect();
    [Source::new("bench", format!("version = 1\n{rules}"))]
}

fn policies(c: &mut Criterion) {
    let mut group = c.benchmark_group("policy");
    group.sample_size(10);
    let client = Identity {
        principal: Principal::Anonymous,
        source: [10, 0, 0, 1].into(),
        client_id: "orders".into(),
    };
    for rules in [500, 5_000] {
        for (name, keys) in [("load", ""), ("load with warnings", "expires = 2001-01-01")] {
            let sources = policy_without_prefixes(rules, keys);
            group.bench_function(BenchmarkId::new(name, rules), |b| {
                b.iter(|| Policy::compile(&sources).unwrap());
            });
        }
        let policy = Policy::compile(&policy_without_prefixes(rules, "")).unwrap();
        let id = format!("eu-orders-svc{}-1", rules - 1).as_str().into();
        group.bench_function(BenchmarkId::new("match the last rule", rules), |b| {
            b.iter(|| policy.matched_rule(&client, Some(black_box(&id))));
        });
    }
}

criterion_group!(benches, requests, shapes, policies);
criterion_main!(benches);
