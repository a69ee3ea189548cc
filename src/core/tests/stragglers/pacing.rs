//! `max_aborts_per_minute`.

use std::time::Duration;

use crate::tests::harness::*;

const TWO_A_MINUTE: &str = r#"
    max_aborts_per_minute = 2
    [[rule]]
    name = "jobs"
    match.transactional_id = "job-*"
    abort_disconnected_after = "3s"
"#;

/// Opens transactions on hosts 1 to 4, in that order. The hosts then crash in the order that is
/// given, a tick apart, and the last did so one tick ago.
fn after_crashes(hosts: [usize; 4]) -> Proxy {
    let proxy = Proxy::new(TWO_A_MINUTE);
    let clients = [1, 2, 3, 4].map(|host| {
        let (client, id) = (proxy.connect(host), format!("job-{host}"));
        client.init(&id, 0);
        client.write(&id, 0);
        proxy.wait(TICK);
        client
    });
    for host in hosts {
        clients[host - 1].crash();
        proxy.wait(TICK);
    }
    proxy
}

/// Lets time pass, and gives the ids that are aborted meanwhile.
fn aborted_during(proxy: &Proxy, duration: Duration) -> Vec<String> {
    proxy.wait(duration);
    let aborts = proxy.events.take_aborts().into_iter();
    aborts
        .map(|report| report.candidate.id.as_str().to_owned())
        .collect()
}

#[test]
fn aborts_past_the_limit_wait_their_turn_and_the_oldest_goes_first() {
    let proxy = after_crashes([4, 2, 3, 1]);
    assert_eq!(aborted_during(&proxy, seconds(3)), ["job-2", "job-1"]);
    assert!(aborted_during(&proxy, seconds(29)).is_empty());
    assert_eq!(aborted_during(&proxy, seconds(1)), ["job-3"]);
    assert!(aborted_during(&proxy, seconds(29)).is_empty());
    assert_eq!(aborted_during(&proxy, seconds(1)), ["job-4"]);
}

#[test]
fn only_an_abort_that_was_sent_uses_its_turn_up() {
    let proxy = after_crashes([1, 2, 3, 4]);
    assert_eq!(aborted_during(&proxy, seconds(3) - TICK * 4), ["job-1"]);

    // The second abort has been given its turn too, and its producer now comes back.
    proxy.connect(2);

    assert_eq!(aborted_during(&proxy, seconds(20)), ["job-3"]);
}
