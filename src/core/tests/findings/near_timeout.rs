//! `near_timeout`.

use std::time::Duration;

use crate::findings::{Finding, Slowness};
use crate::tests::harness::*;

#[test]
fn each_transaction_that_nears_its_timeout_is_found_once_and_on_time() {
    let proxy = Proxy::new("");
    let (client, timeout) = (proxy.connect(1), seconds(5));
    client.init_with(Init::of("id").with_timeout(timeout), granted(0));
    for (open_ms, count) in [(3_800, 0), (4_200, 1), (100, 0), (4_900, 1)] {
        client.write("id", 0);
        proxy.wait(Duration::from_millis(open_ms));
        client.commit("id", 0);
        let expected = vec![
            Finding::NearTimeout {
                timeout,
                cause: Slowness::Pause
            };
            count
        ];
        assert_eq!(proxy.events.take_findings(), expected, "{open_ms}");
    }
}

#[test]
fn a_producer_that_keeps_writing_and_a_flink_job_are_told_from_one_that_has_paused() {
    let flink = "[[rule]]\nname = 'jobs'\nmatch.transactional_id = 'id'\npreset = 'flink'";
    for (policy, cause) in [("", Slowness::Work), (flink, Slowness::Checkpoint)] {
        let proxy = Proxy::new(policy);
        let (client, timeout) = (proxy.connect(1), seconds(5));
        client.init_with(Init::of("id").with_timeout(timeout), granted(0));
        for _ in 0..5 {
            client.write("id", 0);
            proxy.wait(seconds(1));
        }
        assert_eq!(
            proxy.events.take_findings(),
            [Finding::NearTimeout { timeout, cause }]
        );
    }
}
