//! The commands give the same answer on every replica, wherever a real producer's connections are.

use std::thread::sleep;

use serde_json::Value;
use testbed::{Proxy, crash, wait_until};

use crate::fixture::clusters::THREE_BROKERS;
use crate::fixture::group::{FIRST_PUSH, ReplicaGroup};
use crate::fixture::producers::EACH_KIND;

fn ask(replica: &Proxy, arguments: &[&str]) -> Value {
    replica.command(&[arguments, &["--json"]].concat()).json()
}

#[test]
fn any_replica_shows_living_producers_and_then_explains_their_aborts() {
    let group = ReplicaGroup::shipped(&THREE_BROKERS);
    let mut spread = group.producers("spread", &EACH_KIND);
    let mut on_one = group
        .balancer
        .steer_to(0, || group.producers("on-one", &EACH_KIND[1..]));
    let ids = [spread.ids(), on_one.ids()].concat();
    sleep(FIRST_PUSH);
    spread.open();
    on_one.open();

    for replica in &group.replicas {
        let open = ask(replica, &["transactions", "--topic", &group.name]);
        let items = open["items"].as_array().unwrap();
        assert_eq!(items.len(), ids.len(), "{open}");
        assert!(
            items.iter().all(|item| item["holder"]["connected"] == true),
            "{open}"
        );
        for id in &ids {
            let why = ask(replica, &["why", id]);
            assert_eq!(why["holder"]["connected"], true, "{why}");
        }
        let status = ask(replica, &["status"]);
        assert_eq!(status["replicas"].as_array().unwrap().len(), 3);
        assert!(
            !status["attention"].to_string().contains(&group.name),
            "{status}"
        );
    }

    crash((spread, on_one));

    for id in &ids {
        group.event_for("abort", id);
        for replica in &group.replicas {
            wait_until("the story of the abort", || {
                ask(replica, &["why", id])["summary"]["reason"] == "disconnected"
            });
        }
    }
    for replica in &group.replicas {
        let status = ask(replica, &["status"]);
        assert!(
            status["attention"].to_string().contains("disconnected"),
            "{status}"
        );
        let open = ask(replica, &["transactions", "--topic", &group.name]);
        assert_eq!(open["total"], 0, "{open}");
    }
}
