//! The status page of a group of replicas.

use std::fs;

use serde_json::json;
use testbed::{Browser, scratch, wait_until};

use crate::fixture::group::{ReplicaGroup, attention, name_of};

#[test]
fn status_and_the_page_list_the_replicas_and_warn_when_their_policies_differ() {
    let group = ReplicaGroup::new("");
    let names = Vec::from_iter(
        group
            .replicas
            .iter()
            .map(|it| name_of(it).as_str().unwrap().to_owned()),
    );
    let rewrite = |at: usize, text: &str| {
        fs::write(group.replicas[at].folder().join("policy.toml"), text).unwrap();
        group.replicas[at].signal("HUP");
    };
    // Other tests leave blocking transactions on this cluster, and those decide the exit code.
    let status = || group.replicas[0].command(&["status", "--all"]).stdout;
    assert!(status().contains("3, through"));

    rewrite(1, "version = 1\n[default]\nrandom_ids = 'reject'");
    rewrite(2, "not a policy");

    let differ = attention(&group.replicas[0], "policies_differ");
    assert!(
        differ["why"]
            .as_str()
            .unwrap()
            .contains(&format!(" on {}", names[1])),
        "{differ}"
    );
    let rejected = attention(&group.replicas[0], "policy_rejected")["why"].take();
    assert!(
        rejected
            .as_str()
            .unwrap()
            .starts_with(&format!("on the replica {}", names[2]))
    );
    wait_until("the metric", || {
        group.each_metric("fencepost_replica_policies", "") == [2.0; 3]
    });
    let (status, browser) = (status(), Browser::start());
    println!("{status}");
    browser.open(&group.replicas[0].admin_url());
    let page = browser.await_text("replicas have different policies");
    assert!(
        names
            .iter()
            .all(|it| status.contains(it) && page.contains(it)),
        "{status}{page}"
    );
    for width in [400, 1_280] {
        browser.resize(width, 400);
        browser.screenshot(&scratch("page-").join(format!("{width}.png")));
        assert!(
            browser
                .eval("document.documentElement.scrollWidth")
                .as_u64()
                <= Some(width)
        );
    }
    assert_eq!(browser.console(), json!([]));
}
