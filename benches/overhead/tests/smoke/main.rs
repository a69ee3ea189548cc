//! The benchmark runs from end to end, small and brief. No figure here says anything of speed.

mod own_cluster;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use testbed::{Ended, scratch};

const BINARY: &str = env!("CARGO_BIN_EXE_overhead");

/// `cargo test` builds both, unless it is told to test this package alone.
fn fencepost() -> PathBuf {
    Path::new(BINARY).with_file_name("fencepost")
}

/// Each test holds this, since two runs at once would share a folder.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Also gives the folder that it will write to.
fn command(arguments: &[&str]) -> (Command, PathBuf) {
    let (mut command, out) = (Command::new(BINARY), scratch("results-"));
    command.args(["--small", "--rounds", "1", "--turn", "20"]);
    command.arg("--fencepost").arg(fencepost());
    command.arg("--out").arg(&out).args(arguments);
    (command, out)
}

/// Also gives the JSON that it wrote, and the folder.
fn bench(arguments: &[&str]) -> (Ended, Value, PathBuf) {
    let (mut command, out) = command(arguments);
    let ended = Ended::after(&mut command);
    let json = fs::read(out.join("results.json"));
    let json = json.map_or(Value::Null, |it| serde_json::from_slice(&it).unwrap());
    (ended, json, out)
}

/// The names of the first such figure's columns, each of which must have a value.
fn columns<'a>(results: &'a Value, suite: &str, measure: &str) -> Vec<&'a str> {
    let mut figures = results["figures"].as_array().unwrap().iter();
    let figure = figures.find(|it| it["suite"] == suite && it["measure"]["name"] == measure);
    let series = figure.expect(measure)["series"].as_array().unwrap();
    assert!(series.iter().all(|it| it["median"].as_f64() > Some(0.0)));
    series
        .iter()
        .map(|it| it["name"].as_str().unwrap())
        .collect()
}

#[test]
fn each_suite_gives_its_figures() {
    let _turn = take_turn();
    let wanted = [
        "kafka produce 1MiB plain",
        "stub transact x1 TLS",
        "stub fetch 1MiB x1 plain",
        "scale start ids",
        "memory ids",
        "heartbeats",
        "abuse",
    ];
    let (ended, results, out) = bench(&wanted.map(|it| ["--only", it]).concat());
    assert_eq!(ended.code, 0, "{}", ended.stderr);
    let routes = ["direct", "HAProxy", "fencepost"];
    let with_peers = ["direct", "nginx", "HAProxy again", "HAProxy", "fencepost"];
    assert_eq!(columns(&results, "kafka", "latency p99.9"), with_peers);
    assert_eq!(
        columns(&results, "abuse", "a bystander's latency p99"),
        with_peers[1..]
    );
    assert_eq!(columns(&results, "stub", "throughput"), routes);
    assert_eq!(columns(&results, "stub", "CPU per GiB"), routes[1..]);
    assert_eq!(
        columns(&results, "scale", "CPU per request"),
        ["before", "tenfold"]
    );
    assert_eq!(columns(&results, "memory", "memory in all").len(), 5);
    assert_eq!(
        columns(&results, "heartbeats", "CPU"),
        ["no heartbeats", "heartbeats"]
    );
    assert_eq!(columns(&results, "abuse", "memory under abuse").len(), 3);
    assert!(
        ended.stdout.contains("fencepost / HAProxy"),
        "{}",
        ended.stdout
    );
    assert!(
        fs::read_to_string(out.join("results.svg"))
            .unwrap()
            .contains("<circle")
    );
}
