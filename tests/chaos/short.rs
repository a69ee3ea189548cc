//! The run that every test here shares: one round, on a cluster where Java speaks protocol v2 and
//! librdkafka v1.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::history::Setup;
use crate::run::run;
use crate::summary::Summary;

const SETUP: Setup = Setup {
    seed: 1,
    transaction_version: 2,
    proxied: true,
};

pub fn recorded() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| run(SETUP, |it| it.rounds == 1).0);
    &FOLDER
}

#[test]
fn a_round_of_faults_through_three_replicas_leaves_no_anomaly() {
    let mut summary = Summary::default();
    summary.judge(recorded());
    println!("{summary}");
    assert_eq!(summary.failures(), 0);
    assert!(summary.stragglers_judged() > 0);
}
