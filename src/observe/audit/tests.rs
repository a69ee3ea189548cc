use std::fs;
use std::process::Command;

use fencepost_core::base::{Identity, Principal};
use fencepost_core::hygiene::{Ledger, Start, StartKind};
use fencepost_core::policy::{Policy, Source};

use super::*;

struct Bench {
    folder: tempfile::TempDir,
    ledger: Ledger,
}

impl Bench {
    fn new() -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            ledger: Ledger::new(
                Policy::built_in().into(),
                fencepost_core::hygiene::Room::of(1_000),
            ),
        }
    }

    fn application(&self, id: Option<&str>, client_id: &str) -> Application {
        let client = Identity {
            principal: Principal::Anonymous,
            source: [10, 0, 0, 1].into(),
            client_id: client_id.into(),
        };
        let start = Start {
            id: id.map(Into::into),
            timeout: None,
            kind: StartKind::Fresh,
        };
        let caller = self.ledger.caller(&Arc::default(), client, Moment::START);
        self.ledger.apply(&caller, start, Moment::START)
    }

    fn entry(&self, id: Option<&str>, client_id: &str, at_ms: u64) -> Entry {
        let at = SystemTime::UNIX_EPOCH + Duration::from_millis(at_ms);
        Entry::FoldedStarts(FoldedStarts::new(
            &self.application(id, client_id),
            None,
            at,
        ))
    }

    fn write(&self, audit: &AuditLog, id: &str) {
        audit.start(&self.application(Some(id), "app"), None, Moment::START);
        audit.flush();
    }

    fn ids_in(&self, file: &str) -> Vec<String> {
        let history = AuditRecords::read(&[self.folder.path().join(file)], None).unwrap();
        assert_eq!(history.skipped, 0);
        let ids = history
            .starts
            .iter()
            .map(|(_, record)| record.scene().start.id);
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
    bench.ledger.set_policy(unchecked.unwrap().into());
    let long = |n: usize| format!("{n:x<30000}");
    let taken =
        (0..1_000).take_while(|n| batch.add(bench.entry(Some(&long(*n * 10 + 1)), "app", 0)));
    assert!((400..500).contains(&taken.count()));
    assert!(batch.add(bench.entry(Some(&long(1)), "app", 0)));
    assert!(batch.add(Entry::event("straggler", PolicyHash::default(), json!({}))));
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
    assert_eq!(AuditRecords::read(&[path], None).unwrap().dropped, 3);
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
        let application = bench.application(Some(&format!("id-{n}")), "app");
        audit.start(&application, None, Moment::START);
    }
    assert!(audit.dropped() > 5_000, "{}", audit.dropped());
}

#[test]
fn a_replicas_start_is_no_restart_since_the_others_tell_it_their_budgets() {
    let fixture = include_str!("../../../tests/fixtures/v1/audit.jsonl");
    let file = tempfile::NamedTempFile::new().unwrap();
    let restarts = |text: &str| {
        fs::write(file.path(), text).unwrap();
        let history = AuditRecords::read(&[file.path().into()], None).unwrap();
        history.restarts.len()
    };

    let of_a_replica = fixture.replace(r#""started""#, r#""started","replica":"a:19000""#);

    assert_eq!([restarts(fixture), restarts(&of_a_replica)], [1, 0]);
}
