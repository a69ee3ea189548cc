//! A rolling upgrade from the last release that wrote version 1 of the topic.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use serde_json::json;
use testbed::{Balancer, Launch, Library, PATIENCE, build_commit, crash, scratch};

use super::on_call::overrides;
use crate::fixture::clusters::THREE_BROKERS;
use crate::fixture::group::ReplicaGroup;
use crate::fixture::producers::EACH_KIND;
use crate::fixture::{binary, unique_name};

const OLD_COMMIT: &str = "8541016";
/// Both releases can read this.
const POLICY: &str = "[[rule]]\nname = 'aborts'\nmatch.transactional_id = 'test*'
    duplicate_ids = 'reject'\nabort_disconnected_after = '5s'\nabort_silent_after = '15s'";

fn a_rolling_upgrade_fails_no_transaction_and_loses_no_override(keeps_state_folders: bool) {
    let old = env::var_os("OLD_BINARY").map_or_else(|| build_commit(OLD_COMMIT), PathBuf::from);
    // Each start of a replica runs whichever release this link names.
    let installed = scratch("installed-").join("fencepost");
    symlink(old, &installed).unwrap();
    let name = unique_name();
    let launches = [(); 3].map(|()| {
        Launch::new(&installed, &THREE_BROKERS.bootstrap())
            .flags(&["--state-topic", &format!("{name}-state")])
            .config(Balancer::CONFIG)
            .policy(POLICY)
    });
    let behind = Balancer::shipped("127.0.0.1", launches.into());
    let mut group = ReplicaGroup::start(THREE_BROKERS.clone(), name.clone(), behind);
    let set_override = |group: &ReplicaGroup, at: usize, note: &str| {
        let arguments = [
            "override",
            "--principal",
            note,
            "--for",
            "1h",
            "--note",
            note,
        ];
        group.replicas[at].command(&arguments).assert(0, "");
    };
    set_override(&group, 0, "before");
    let mut busy = group.producers("busy", &EACH_KIND);
    let mut idle = group.producers("idle", &[Library::Java, Library::Sarama]);
    idle.open();

    let transactions = busy.work_during(|| {
        fs::remove_file(&installed).unwrap();
        symlink(binary(), &installed).unwrap();
        for at in 0..3 {
            let launch = group.replicas.remove(at).stop("TERM");
            if !keeps_state_folders {
                remove_overrides(&launch);
            }
            group.replicas.insert(at, launch.ready());
            group.balancer.await_healthy(3);
            assert!(overrides(&group.replicas[at]).contains(&json!("before")));
            if at == 0 {
                set_override(&group, 0, "on-new");
                set_override(&group, 2, "on-old");
            }
        }
        group.await_whole();
    });

    idle.commit();
    for replica in &group.replicas {
        let mut notes = overrides(replica);
        notes.sort_by_key(ToString::to_string);
        assert_eq!(notes, ["before", "on-new", "on-old"]);
    }
    for event in ["abort", "refusal"] {
        assert_eq!(group.events(event).first(), None);
    }
    assert_eq!(group.cluster.aborted_transactions(&name), [0; 3]);
    let mut reader = group.client(Library::Librdkafka);
    let due = 3 * (transactions + busy.ids().len() + 2 * idle.ids().len());
    reader.subscribe(&name, &name);
    assert_eq!(reader.poll(due, PATIENCE).len(), due);
    assert_eq!(reader.poll(1, Duration::from_millis(500)), []);
    println!("{transactions} transactions");

    let mut crashing = group.producers("crashing", &[Library::Sarama]);
    crashing.open();
    crash(crashing);
    group.only_abort();
}

/// Leaves the replica as one with a new state folder would be.
fn remove_overrides(launch: &Launch) {
    let file = format!("overrides-127.0.0.1-{}.json", launch.port);
    fs::remove_file(launch.folder.join(file)).unwrap();
}

#[test]
#[ignore = "slow: it builds an old release, unless OLD_BINARY names one"]
fn with_the_state_folders_kept() {
    a_rolling_upgrade_fails_no_transaction_and_loses_no_override(true);
}

#[test]
#[ignore = "slow: it builds an old release, unless OLD_BINARY names one"]
fn with_empty_state_folders() {
    a_rolling_upgrade_fails_no_transaction_and_loses_no_override(false);
}
