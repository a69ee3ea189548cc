use std::fs;
use std::process::Command;
use std::time::SystemTime;

use fencepost_core::base::{Moment, NodeId, Principal, RequestOutcome, TransactionalId};
use fencepost_core::event::Subject;
use fencepost_core::findings::Finding;
use fencepost_core::ids::TableLimits;
use fencepost_core::policy::{Policy, Source};
use fencepost_core::session::{RequestAction, ResponseAction, Session, SessionContext};
use fencepost_core::wire::Api;
use fencepost_core::wire::request::{self, Body, InitProducerId};
use fencepost_core::wire::response::{self, Content};
use fencepost_core::{Core, Event};

use super::batch::FoldedStarts;
use super::*;
use crate::observe::Explanation;

struct Bench {
    folder: tempfile::TempDir,
    context: Arc<SessionContext>,
}

impl Bench {
    fn new() -> Self {
        let core = Core::new(Policy::built_in().into(), TableLimits::of(1_000), None);
        Self {
            folder: tempfile::tempdir().unwrap(),
            context: SessionContext::without_limits(Arc::new(core)),
        }
    }

    /// Puts an InitProducerId through a session, and returns its [`Event::InitEnded`]. The broker
    /// refuses the request, so that the next one finds the same tables.
    fn init(&self, id: Option<&str>, client_id: &str) -> Event {
        let mut session = Session::new(
            Arc::clone(&self.context),
            ([10, 0, 0, 1], 50_000).into(),
            Principal::Anonymous,
            Some(NodeId(1)),
        );
        let init = InitProducerId::new(id.map(str::as_bytes), None, None);
        let request =
            request::Head::new(Api::InitProducerId, client_id, Body::InitProducerId(init));
        let action = session.handle_request(&request, &[], Moment::START);
        assert_eq!(action, RequestAction::Forward(None));
        let response = response::Head::default();
        let content = &mut Content::with_outcome(RequestOutcome::Refused);
        let action = session.handle_response(&response, content, &[], Moment::START);
        assert_eq!(action, ResponseAction::Forward);
        let mut events = std::iter::from_fn(|| session.poll_event());
        events
            .find(|event| matches!(event, Event::InitEnded(_)))
            .unwrap()
    }

    fn entry(&self, id: Option<&str>, client_id: &str, at_ms: u64) -> Entry {
        let Event::InitEnded(report) = self.init(id, client_id) else {
            unreachable!();
        };
        let at = SystemTime::UNIX_EPOCH + Duration::from_millis(at_ms);
        Entry::FoldedStarts(FoldedStarts::new(&report, at))
    }

    fn record(&self, audit: &AuditLog, id: &str) {
        let event = self.init(Some(id), "app");
        audit.handle(&event, &Explanation::default(), Moment::START);
    }

    fn write(&self, audit: &AuditLog, id: &str) {
        self.record(audit, id);
        audit.flush();
    }

    fn ids_in(&self, file: &str) -> Vec<String> {
        let history = AuditRecords::read(&[self.folder.path().join(file)], None, &drop).unwrap();
        assert_eq!(history.skipped, 0);
        let ids = (0..history.starts.len()).map(|n| history.starts.get(n).init.request.id);
        ids.map(|id| id.unwrap().as_str().to_owned()).collect()
    }
}

fn lines(batch: Batch) -> Vec<Value> {
    let entries = batch.into_entries().into_iter();
    entries.map(|entry| entry.line().parse().unwrap()).collect()
}

#[test]
fn repeats_are_folded_with_their_times_while_those_are_few() {
    let (bench, mut batch) = (Bench::new(), Batch::default());
    for at in [40, 10, 900] {
        batch.add(bench.entry(Some("a"), "app", at));
    }
    batch.add(bench.entry(Some("b"), "app", 0));
    for n in 0..5_000 {
        batch.add(bench.entry(None, &format!("producer-{n}"), n / 5));
    }
    let fields = |value: &Value| json!([value["count"], value["span_ms"], value["offsets_ms"]]);
    let found: Vec<_> = lines(batch).iter().map(fields).collect();
    let expected = json!([[3, 890, [0, 30, 890]], [1, 0, null], [5_000, 999, null]]);
    assert_eq!(json!(found), expected);
}

#[test]
fn a_full_batch_still_folds_and_still_takes_other_events() {
    let (bench, mut batch) = (Bench::new(), Batch::default());
    // Searching 15 MB of ids for random parts would take a debug build half a minute.
    let unchecked = Policy::compile(&[Source::new("p.toml", "version = 1")]);
    bench.context.core().policy().set(unchecked.unwrap().into());
    let long = |n: usize| format!("{n:x<30000}");
    let taken =
        (0..1_000).take_while(|n| batch.add(bench.entry(Some(&long(*n * 10 + 1)), "app", 0)));
    assert!((400..500).contains(&taken.count()));
    assert!(batch.add(bench.entry(Some(&long(1)), "app", 0)));
    assert!(batch.add(Entry::event("straggler", PolicyHash::default(), json!({}))));
}

#[test]
fn a_start_is_read_back_with_every_field_and_in_the_order_of_its_time() {
    let plain = json!({"version": 1, "time": "2026-11-02T09:00:05Z", "event": "start",
        "transactional_id": null, "principal": "shop", "source": "10.0.0.1", "client_id": "app",
        "recovering": false, "known": false, "by_holder": false, "rule": "default",
        "mode": "observe", "verdict": "admit", "held_ms": 0, "outcome": "granted", "count": 1,
        "span_ms": 0});
    let mut full = plain.clone();
    let Value::Object(fields) = json!({"time": "2026-11-02T09:00:04.000001Z",
        "transactional_id": "sink-0-1", "source": "fd00::7", "client_id": "other", "known": true,
        "timeout_ms": 9, "committer": "maybe_late", "framework": "flink", "fixed_name": true,
        "held_ms": 7, "count": 2, "span_ms": 21, "offsets_ms": [0, 21], "holder": {"principal": "a",
        "source": "10.0.0.2", "client_id": "producer-sink-0-1", "idle_ms": 120, "standing": "member"}})
    else {
        unreachable!();
    };
    full.as_object_mut().unwrap().extend(fields);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("{plain}\n{full}\n")).unwrap();

    let history = AuditRecords::read(&[file.path().into()], None, &drop).unwrap();

    let starts = history.starts;
    for (index, line) in [full, plain].into_iter().enumerate() {
        let written: record::StartRecord = serde_json::from_value(line).unwrap();
        let read = starts.get(index).init;
        assert_eq!(format!("{read:?}"), format!("{:?}", written.init()));
    }
    let second = starts.time(0).unwrap() + Duration::from_millis(21);
    let repeats = [1, 2].map(|repeat| starts.time_of_repeat(0, repeat));
    assert_eq!((starts.requests(), repeats), (3, [Some(second), None]));
}

#[test]
fn a_finding_is_written_and_is_read_back_once_for_each_source_and_stem() {
    let bench = Bench::new();
    let path = bench.folder.path().join("log");
    let audit = AuditLog::open(&path).unwrap();
    let changing = || Finding::ChangingId { stem: "a-*".into() };
    for (id, finding) in [
        (None, Finding::ProducerPerMessage),
        (Some("a-7311"), changing()),
        (Some("a-8120"), changing()),
        (Some("a-8120"), Finding::RepeatedFencing),
    ] {
        let Event::InitEnded(report) = bench.init(id, "app") else {
            unreachable!();
        };
        let subject = Subject {
            client: report.record.client,
            id: report.record.request.id,
            matched: report.matched,
            mode: report.mode,
        };
        let event = Event::Finding(subject.into(), finding.into());
        audit.handle(&event, &event.explain(|_| String::new()), Moment::START);
    }
    bench.write(&audit, "a-7311");

    let history = AuditRecords::read(std::slice::from_ref(&path), None, &drop).unwrap();

    let found = history.findings();
    let found = found.map(|(finding, _, id)| (finding, id.map(TransactionalId::as_str)));
    let expected = [
        (RecordedFinding::ProducerPerMessage, None),
        (RecordedFinding::ChangingId, Some("a-7311")),
    ];
    assert_eq!(found.collect::<Vec<_>>(), expected);
    let text = fs::read_to_string(path).unwrap();
    let line: Value = text.lines().nth(3).unwrap().parse().unwrap();
    let fields = [
        "event",
        "reason",
        "rule",
        "principal",
        "source",
        "client_id",
    ];
    let expected = [
        "finding",
        "repeated_fencing",
        "default",
        "ANONYMOUS",
        "10.0.0.1",
        "app",
    ];
    assert_eq!(fields.map(|key| line[key].as_str().unwrap()), expected);
    assert!(line["why"].as_str().unwrap().contains("fenced"));
}

#[test]
fn a_renamed_or_emptied_file_is_followed_without_a_signal() {
    let bench = Bench::new();
    let path = |name: &str| bench.folder.path().join(name);
    let audit = AuditLog::open(&path("log")).unwrap();
    bench.write(&audit, "first\n\u{1b}");
    fs::rename(path("log"), path("log.1")).unwrap();
    bench.write(&audit, "second");
    fs::copy(path("log"), path("log.2")).unwrap();
    fs::write(path("log"), "").unwrap();
    bench.write(&audit, "third");

    assert_eq!(bench.ids_in("log.1"), ["first\n\u{1b}"]);
    assert_eq!(bench.ids_in("log.2"), ["second"]);
    assert_eq!(bench.ids_in("log"), ["third"]);
    assert_eq!(audit.dropped(), 0);
}

#[test]
fn what_a_full_disk_lost_is_counted_and_then_told_once_in_the_log() {
    let bench = Bench::new();
    let path = bench.folder.path().join("log");
    std::os::unix::fs::symlink("/dev/full", &path).unwrap();
    let audit = AuditLog::open(&path).unwrap();
    ["a", "b", "c"]
        .iter()
        .for_each(|id| bench.write(&audit, id));
    assert_eq!(audit.dropped(), 3);

    fs::remove_file(&path).unwrap();
    ["d", "e"].iter().for_each(|id| bench.write(&audit, id));

    assert_eq!(bench.ids_in("log"), ["d", "e"]);
    assert_eq!(AuditRecords::read(&[path], None, &drop).unwrap().dropped, 3);
}

#[test]
fn a_disk_that_hangs_makes_nobody_wait() {
    let bench = Bench::new();
    let path = bench.folder.path().join("pipe");
    assert!(
        Command::new("mkfifo")
            .arg(&path)
            .status()
            .unwrap()
            .success()
    );
    let audit = AuditLog::open(&path).unwrap();
    for n in 0..20_000 {
        bench.record(&audit, &format!("id-{n}"));
    }
    assert!(audit.dropped() > 5_000, "{}", audit.dropped());
}

#[test]
fn a_replicas_start_is_no_restart_since_the_others_tell_it_their_budgets() {
    let fixture = include_str!("../../../tests/fixtures/v1/audit.jsonl");
    let file = tempfile::NamedTempFile::new().unwrap();
    let restarts = |text: &str| {
        fs::write(file.path(), text).unwrap();
        let history = AuditRecords::read(&[file.path().into()], None, &drop).unwrap();
        history.restarts.len()
    };

    let of_a_replica = fixture.replace(r#""started""#, r#""started","replica":"a:19000""#);

    assert_eq!([restarts(fixture), restarts(&of_a_replica)], [1, 0]);
}
