//! What `scripts/chaos` runs. That script checks the arguments, and passes them in variables.

use std::env;
use std::path::Path;

use crate::history::Setup;
use crate::run::{Progress, run};
use crate::summary::Summary;

/// A run that makes fewer transactions in a round than this ends, short of its goal.
const SLOWEST_ROUND: u64 = 500;

fn words(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run scripts/chaos"))
}

fn numbers(name: &str) -> Vec<u64> {
    words(name)
        .split(',')
        .map(|it| it.parse().expect(name))
        .collect()
}

#[test]
#[ignore = "takes half an hour: run scripts/chaos"]
fn no_anomaly_through_the_replicas() {
    let mut summary = Summary::default();
    let mut shortfalls = Vec::new();
    if let Ok(folder) = env::var("CHAOS_CHECK") {
        summary.judge(Path::new(&folder));
    } else {
        let (seeds, versions) = (numbers("CHAOS_SEEDS"), numbers("CHAOS_VERSIONS"));
        let share = |name| numbers(name)[0].div_ceil((seeds.len() * versions.len()) as u64);
        let (faults, transactions) = (share("CHAOS_FAULTS"), share("CHAOS_TRANSACTIONS"));
        let enough = |it: Progress| {
            it.faults >= faults && it.transactions.max(it.rounds * SLOWEST_ROUND) >= transactions
        };
        let mut played = Vec::new();
        for &seed in &seeds {
            for &version in &versions {
                let setup = Setup {
                    seed,
                    transaction_version: version as u8,
                    proxied: true,
                };
                let (folder, progress) = run(setup, enough);
                summary.judge(&folder);
                shortfalls.extend((progress.transactions < transactions).then(|| setup.name()));
                played.push((setup, progress.rounds));
            }
        }
        if words("CHAOS_CONTROL") == "true" {
            // In case a control fails to finish.
            eprintln!("{summary}");
            for (setup, rounds) in played {
                let control = Setup {
                    proxied: false,
                    ..setup
                };
                summary.judge(&run(control, |it| it.rounds == rounds).0);
            }
        }
    }
    println!("{summary}");
    assert_eq!(summary.failures(), 0, "anomalies through the replicas");
    assert!(
        shortfalls.is_empty(),
        "too few transactions in {shortfalls:?}"
    );
    let is_live = env::var("CHAOS_CHECK").is_err();
    assert!(
        summary.stragglers_judged() > 0 || !is_live,
        "every straggler was excused"
    );
}
