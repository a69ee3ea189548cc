//! From observing real producers to enforcing a suggested policy, by way of the audit log.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use testbed::requests::{error, fresh_init, init, start, succeed};
use testbed::{Api, Launch, Library, Proxy, Raw, wait_until};

use crate::fixture::{Fixture, binary, new_uuid};

/// The exit code and the JSON of a `policy` command.
fn policy(folder: &Path, arguments: &str) -> (i32, Value) {
    let mut command = Command::new(binary());
    command.current_dir(folder).args(["policy", "--json"]);
    let output = command.args(arguments.split(' ')).output().unwrap();
    let json = serde_json::from_slice(&output.stdout).unwrap();
    (output.status.code().unwrap(), json)
}

fn records(file: &Path) -> Vec<Value> {
    let text = fs::read_to_string(file).unwrap();
    text.lines().map(|line| line.parse().expect(line)).collect()
}

fn starts_in(file: &Path) -> u64 {
    let starts = records(file)
        .into_iter()
        .filter(|it| it["event"] == "start");
    starts.map(|it| it["count"].as_u64().unwrap()).sum()
}

fn connect(fixture: &Fixture, proxy: &Proxy, id: &str) -> Raw {
    Raw::connect(&proxy.address(fixture.cluster.coordinator_of(id)))
}

fn pluck(list: &Value, pointer: &str) -> Vec<String> {
    let items = list.as_array().unwrap().iter();
    let values = items.map(|it| it.pointer(pointer).unwrap().as_str().unwrap().to_owned());
    let mut values: Vec<_> = values.collect();
    values.sort();
    values
}

#[test]
fn a_suggested_policy_admits_the_healthy_and_stops_whom_its_replay_said() {
    let fixture = Fixture::new("");
    let name = &fixture.name;
    let proxy = fixture.launch().flags(&["--audit", "audit.log"]).ready();
    let tenant = format!("{name}-tenant-{}", new_uuid());
    let mut java = testbed::Client::start(Library::Java, &proxy.bootstrap());
    for id in [
        name,
        &tenant,
        &format!("{name}-cart-{}", new_uuid()),
        &tenant,
    ] {
        java.init(id, &[]).unwrap();
    }
    java.kill();
    for n in 1..=12 {
        let id = format!("{name}-export-{}", n * 977);
        start(&mut connect(&fixture, &proxy, &id), &id);
    }
    let shared = format!("{name}-shared");
    let mut replicas = [(); 4].map(|()| connect(&fixture, &proxy, &shared));
    replicas.iter_mut().for_each(|raw| _ = start(raw, &shared));
    let mut leak = Raw::connect(&proxy.bootstrap());
    succeed(&mut leak, Api::InitProducerId, 4, &init(None, (-1, -1)));
    let storm = [(); 400].map(|()| leak.send(Api::InitProducerId, 4, &init(None, (-1, -1))));
    storm.iter().for_each(|request| _ = leak.receive(request));
    let hash = proxy.event("policy_loaded")["policy_hash"].clone();
    let folder = proxy.stop("INT").folder;

    let log = records(&folder.join("audit.log"));
    assert!(
        log.iter()
            .all(|it| it["version"] == 1 && it["policy_hash"] == hash)
    );
    assert!(
        starts_in(&folder.join("audit.log")) > 420 && log.len() < 200,
        "{}",
        log.len()
    );

    let (code, suggestion) = policy(&folder, "suggest audit.log");
    let reasons = [
        "changing_id",
        "duplicate_id",
        "producer_id_rate",
        "random_id",
    ];
    assert_eq!(
        pluck(&suggestion["offenders"], "/reason"),
        reasons,
        "{suggestion:#}"
    );
    assert_eq!(code, 0);
    let text = suggestion["policy"].as_str().unwrap();
    fs::write(folder.join("suggested.toml"), text).unwrap();
    assert_eq!(policy(&folder, "replay suggested.toml audit.log").0, 0);
    let (code, replay) = policy(&folder, "replay suggested.toml audit.log --enforce");
    let worse = replay["differences"].as_array().unwrap().iter();
    let worse: Value = worse
        .filter(|it| it["changes"][0]["shift"] == "worse")
        .cloned()
        .collect();
    let reasons = ["duplicate_id", "producer_id_rate", "random_id"];
    assert_eq!(
        (code, pluck(&worse, "/changes/0/now/reason")),
        (1, reasons.map(String::from).into())
    );

    let enforcing = text.replace("\nmode = \"observe\"", "");
    let launch = fixture.launch().file("p.toml", &enforcing);
    let proxy = launch.flags(&["--policy", "p.toml"]).ready();
    let mut java = testbed::Client::start(Library::Java, &proxy.bootstrap());
    java.init(&tenant, &[]).unwrap();
    java.transact(name, "admitted").unwrap();
    let refusal = java
        .init(&format!("{name}-cart-{}", new_uuid()), &[])
        .unwrap_err();
    assert!(refusal.contains("Refused by fencepost"), "{refusal}");
}

fn the_policy_that_made_a_log_replays_it_with_no_difference(mode: &str) {
    let fixture = Fixture::new("");
    let keys = "random_ids = 'reject'\nduplicate_ids = 'reject'\nholder_ttl = '1350ms'
        max_transaction_timeout = '10m'\ntransactional_id_rate = '3/h'";
    let launch = fixture
        .launch()
        .policy(&format!("[default]\nmode = '{mode}'\n{keys}"));
    let proxy = launch.flags(&["--audit", "audit.log"]).ready();
    let ask = |raw: &mut Raw, id: &str, timeout_ms: u32| {
        let mut request = fresh_init(id);
        request["transactionTimeoutMs"] = timeout_ms.into();
        error(&raw.call(Api::InitProducerId, 4, &request))
    };
    let id = |end: &str| format!("{}-{end}", fixture.name);
    let once = |end: &str, timeout_ms| {
        ask(
            &mut connect(&fixture, &proxy, &id(end)),
            &id(end),
            timeout_ms,
        )
    };
    once(&new_uuid(), 1_000);
    once("slow", 900_000);
    let mut holder = connect(&fixture, &proxy, &id("held"));
    for _ in 0..8 {
        ask(&mut holder, &id("held"), 1_000);
        once("held", 600);
    }
    ["a", "b", "c", "d"]
        .iter()
        .for_each(|end| _ = once(end, 600));
    for reason in [
        "random_id",
        "transaction_timeout",
        "duplicate_id",
        "transactional_id_rate",
    ] {
        assert!(
            proxy.metric("fencepost_verdicts_total", reason) > 0.0,
            "{reason}"
        );
    }
    assert_eq!(proxy.events("delay").last().unwrap()["stem"], "test*-d");
    let folder = proxy.stop("INT").folder;

    let (code, replay) = policy(&folder, "replay policy.toml audit.log");
    assert_eq!((code, &replay["differences"]), (0, &json!([])));
    assert_eq!(replay["starts"], 22);
}
cases!(the_policy_that_made_a_log_replays_it_with_no_difference: observing("observe"), enforcing("enforce"));

#[test]
fn a_log_replays_with_no_difference_across_a_restart_of_the_proxy() {
    let fixture = Fixture::new("");
    let log = fixture.proxy.folder().join("both.log");
    let log = log.to_str().unwrap();
    let [_, folder] = [1, 2].map(|life| {
        let launch = fixture
            .launch()
            .policy("[default]\ntransactional_id_rate = '1/h'");
        let proxy = launch.flags(&["--audit", log]).ready();
        let id = format!("{}-{life}", fixture.name);
        start(&mut connect(&fixture, &proxy, &id), &id);
        proxy.stop("INT").folder
    });

    let (code, replay) = policy(&folder, &format!("replay policy.toml {log}"));
    assert_eq!((code, &replay["differences"]), (0, &json!([])));
}

#[test]
fn logrotate_loses_no_record() {
    let fixture = Fixture::new("");
    let proxy = fixture
        .launch()
        .policy("")
        .flags(&["--audit", "audit.log"])
        .ready();
    let (folder, mut raw) = (
        proxy.folder().to_owned(),
        connect(&fixture, &proxy, &fixture.name),
    );
    let mut sent = 0;
    for method in ["create", "nocreate", "copytruncate"] {
        raw.call(Api::InitProducerId, 4, &fresh_init(&fixture.name));
        sent += 1;
        wait_until("the record", || {
            fs::read_to_string(folder.join("audit.log")).is_ok_and(|it| it.contains("\"start\""))
        });
        let config = format!(
            "{}/audit.log {{\nrotate 5\n{method}\n}}\n",
            folder.display()
        );
        fs::write(folder.join("rotate.conf"), config).unwrap();
        let mut logrotate = Command::new("logrotate");
        logrotate
            .current_dir(&folder)
            .args(["--force", "--state", "state", "rotate.conf"]);
        assert!(logrotate.status().expect("cannot run logrotate").success());
    }
    raw.call(Api::InitProducerId, 4, &fresh_init(&fixture.name));
    proxy.stop("INT");

    let (_, replay) = policy(
        &folder,
        "replay policy.toml audit.log audit.log.1 audit.log.2 audit.log.3",
    );
    assert_eq!(replay["starts"], sent + 1, "{replay}");
}

#[test]
fn a_disk_that_fills_in_mid_line_stalls_nobody_and_leaves_whole_lines() {
    let fixture = Fixture::new("");
    // A limit on the size of files fills as a disk does, with a short write and then an error.
    let script = format!(
        "#!/bin/sh\ntrap '' XFSZ\nulimit -f 64\nexec {} \"$@\"\n",
        binary().display()
    );
    let (source, limited) = (
        fixture.proxy.folder().join("run"),
        fixture.proxy.folder().join("limited"),
    );
    fs::write(&source, script).unwrap();
    // A copy made by another process, so that no thread of this one holds it open for writing.
    assert!(
        Command::new("install")
            .args([&source, &limited])
            .status()
            .unwrap()
            .success()
    );
    let launch = Launch::new(&limited, &fixture.cluster.bootstrap());
    let proxy = launch.policy("").flags(&["--audit", "audit.log"]).ready();
    let file = proxy.folder().join("audit.log");
    let mut raw = Raw::connect(&proxy.bootstrap());
    let mut sent = 0;

    wait_until("the disk to fill", || {
        for _ in 0..20 {
            sent += 1;
            raw.client_id = format!("app-{sent}-x");
            raw.call(Api::InitProducerId, 4, &init(None, (-1, -1)));
        }
        !proxy.events("audit_failed").is_empty()
    });
    start(&mut connect(&fixture, &proxy, &fixture.name), &fixture.name);

    let dropped = || proxy.metric("fencepost_audit_records_dropped_total", "") as u64;
    wait_until("every start to be written or counted", || {
        fs::read(&file).unwrap().ends_with(b"\n") && starts_in(&file) + dropped() > sent
    });
    assert!(dropped() > 0);
}

#[test]
fn on_standard_output_it_is_read_back_from_among_the_lines_of_the_log() {
    let fixture = Fixture::new("");
    let launch = fixture
        .launch()
        .config("audit = '-'")
        .with_output_in_its_log();
    let proxy = launch.ready();
    start(&mut connect(&fixture, &proxy, &fixture.name), &fixture.name);

    let folder = proxy.stop("TERM").folder;

    assert!(
        records(&folder.join("log"))
            .iter()
            .any(|line| line["event"] == "ready")
    );
    fs::write(folder.join("empty.toml"), "version = 1").unwrap();
    let (code, replay) = policy(&folder, "replay empty.toml log");
    assert_eq!(
        (code, &replay["starts"], &replay["skipped_lines"]),
        (0, &json!(1), &json!(0))
    );
}
