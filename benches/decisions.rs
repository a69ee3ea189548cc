//! What the decisions cost, with few ids in the table and with many.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use fencepost_core::base::{
    Identity, Moment, Principal, Producer, RequestOutcome, TransactionalId, TxnOperation,
};
use fencepost_core::hygiene::{Caller, Ledger, Room, Start, StartKind, Verdict, shape};
use fencepost_core::policy::{Policy, Source};

const POLICY: &str = r#"
    version = 1
    [default]
    random_ids = "reject"
    duplicate_ids = "reject-flapping"
    producer_id_rate = ["20/s", "2000/h"]
    [[rule]]
    name = "orders"
    match.transactional_id = "orders-*"
    abort_disconnected_after = "3s"
"#;
const NOW: Moment = Moment::START;

fn ledger_with(ids: usize) -> (Ledger, Caller) {
    let policy = Policy::compile(&[Source::new("bench", POLICY)]).unwrap();
    let ledger = Ledger::new(policy.into(), Room::of(2 * ids));
    for n in 0..ids {
        ledger.learn_id(&format!("orders-{n}").as_str().into(), NOW);
    }
    let identity = Identity {
        principal: Principal::Anonymous,
        source: [10, 0, 0, 1].into(),
        client_id: "orders".into(),
    };
    let caller = ledger.caller(&Arc::default(), identity, NOW);
    (ledger, caller)
}

fn ledger(c: &mut Criterion) {
    let (id, producer) = (
        TransactionalId::from("orders-7"),
        Producer::new(1, 1).unwrap(),
    );
    for ids in [1_000, 1_000_000] {
        let (ledger, caller) = ledger_with(ids);
        let start = Start {
            id: Some(id.clone()),
            timeout: Some(Duration::from_secs(60)),
            kind: StartKind::Fresh,
        };
        c.bench_with_input(BenchmarkId::new("start", ids), &start, |b, start| {
            b.iter(|| {
                let mut application = ledger.apply(&caller, start.clone(), NOW);
                assert_eq!(
                    ledger.judge(&mut application, NOW),
                    Verdict::Admit { despite: None }
                );
                ledger.conclude(application, RequestOutcome::Accepted(Some(producer)), NOW)
            });
        });
        let work = |step: TxnOperation| {
            let effort = ledger.begin_work(&caller, id.clone(), producer, step, NOW);
            ledger.finish_work(effort, RequestOutcome::Accepted(None), Duration::ZERO, NOW)
        };
        c.bench_with_input(BenchmarkId::new("open and end", ids), &(), |b, ()| {
            b.iter(|| {
                (
                    work(TxnOperation::Write),
                    work(TxnOperation::End { commit: true }),
                )
            });
        });
        let writer = work(TxnOperation::Write).writer.unwrap();
        c.bench_with_input(BenchmarkId::new("further write", ids), &(), |b, ()| {
            b.iter(|| {
                let write = writer.write(black_box(b"orders-7"), producer, NOW).unwrap();
                write.end(RequestOutcome::Accepted(None), Duration::ZERO, NOW);
            });
        });
    }
}

fn shapes(c: &mut Criterion) {
    for id in [
        "orders-outbox-publisher-12",
        "orders-3f2b8c1e-5d4a-4b7e-9c60-1a2b3c4d5e6f",
    ] {
        c.bench_with_input(BenchmarkId::new("shape", id), &id, |b, id| {
            b.iter(|| shape::random_part(black_box(id)));
        });
    }
}

criterion_group!(benches, ledger, shapes);
criterion_main!(benches);
