//! Clients that log in, and connections that have yet to.

use super::harness::*;
use super::stragglers::DISCONNECTED_3S;
use crate::abort::SkipReason;
use crate::base::{CloseCause, RequestOutcome};
use crate::wire::sasl::Answer;

#[test]
fn a_principal_has_one_budget_on_all_its_hosts_unless_the_rule_counts_by_source() {
    for (rate_per, expected) in [
        ("principal", [true, false, true]),
        ("source", [true, true, false]),
    ] {
        let keys = format!("producer_id_rate = '1/h'\nrate_per = '{rate_per}'");
        let proxy = Proxy::new(&format!("[default]\n{keys}"));
        let are_admitted = [(1, "ada"), (2, "ada"), (1, "bob")].map(|(host, user)| {
            let client = proxy.connect(host).log_in(user);
            client.init_with(Init::IDEMPOTENT, granted(0)) == Verdict::Admitted
        });
        assert_eq!(are_admitted, expected, "{rate_per}");
    }
}

#[test]
fn one_principals_challenges_do_not_run_down_anothers_clock() {
    let proxy = Proxy::new("[default]\nduplicate_ids = 'reject'");
    let holder = proxy.connect(1).log_in("ada");
    holder.init("id", 0);
    let challenge = |user| {
        holder.write("id", 0);
        proxy.connect(2).log_in(user).init("id", 1)
    };

    let [.., last] = [(); 4].map(|()| challenge("eve"));

    assert!(matches!(last, Verdict::Refused(_)));
    assert_eq!(challenge("ada"), Verdict::Retry);
}

#[test]
fn a_principal_that_never_held_the_id_does_not_keep_it_flapping() {
    let proxy = Proxy::new("[default]\nduplicate_ids = 'reject-flapping'");
    let [.., holder] = [0, 1, 2].map(|epoch| {
        let holder = proxy.connect(1).log_in("ada");
        assert_eq!(holder.init("id", epoch), Verdict::Admitted);
        holder
    });

    for _ in 0..11 {
        proxy.skip(seconds(60));
        holder.write("id", 2);
        let stranger = proxy.connect(9).log_in("eve");
        stranger.init_with(Init::of("id"), RequestOutcome::Refused);
    }

    let successor = proxy.connect(1).log_in("ada");
    assert_eq!(successor.init("id", 3), Verdict::Admitted);
}

/// A producer crashes. Gives a connection that then comes from its host, and has not logged in.
fn crashed_with_a_stranger() -> (Proxy, Client) {
    let proxy = Proxy::new(&rule(DISCONNECTED_3S));
    let client = proxy.connect(1).log_in("ada");
    client.init("id", 0);
    client.write("id", 0);
    proxy.wait(TICK);
    client.crash();

    proxy.skip(TICK);
    let stranger = proxy.connect(1);
    (proxy, stranger)
}

#[test]
fn another_principal_on_the_host_hides_a_crash_only_until_it_has_logged_in() {
    let (proxy, stranger) = crashed_with_a_stranger();
    proxy.assert_no_abort_for(seconds(60));
    assert_eq!(proxy.events.take_skip_reasons(), [SkipReason::LookAlike]);

    stranger.log_in("bob");

    assert!(proxy.abort_within(seconds(1)).is_some());
}

#[test]
fn a_stranger_whose_password_is_wrong_hides_no_crash() {
    let (proxy, stranger) = crashed_with_a_stranger();

    stranger.send_password("bob");
    stranger.answer_login(Answer::Error);
    stranger.close(CloseCause::ByBroker);

    assert!(proxy.abort_within(seconds(3)).is_some());
}

#[test]
fn a_login_that_is_accepted_after_its_client_has_died_leaves_no_trace() {
    let (proxy, stranger) = crashed_with_a_stranger();

    stranger.send_password("bob");
    stranger.crash();
    stranger.answer_login(Answer::Empty);

    assert!(proxy.abort_within(seconds(4)).is_some());
    proxy.evict();
    assert!(
        !proxy
            .core()
            .inspector()
            .has_client(|client| client.principal.name() == "bob")
    );
}

#[test]
fn a_producer_that_may_have_been_cut_off_as_it_logged_in_again_is_left_alone() {
    let (proxy, stranger) = crashed_with_a_stranger();

    stranger.close(CloseCause::ByBroker);

    let reason = proxy.next_skip_reason();
    assert_eq!(reason, Some(SkipReason::NotClosedByClient));
}
