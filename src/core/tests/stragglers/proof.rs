//! A producer is aborted or clamped only if that cannot lose data that another process may commit.

use crate::abort::SkipReason::{self, MayCommitLate, NoProof};
use crate::base::TxnOperation;
use crate::tests::harness::*;

const BY_SOURCE: &str = "match.source = '10.0.0.0/8'";
const BY_STAR: &str = "match.transactional_id = ['sink-*', '*']";
const BY_PREFIX: &str = "match.transactional_id = ['sink-*', 'jet.*', 'arroyo-*']";

fn aborting_and_clamping(matching: &str) -> Proxy {
    Proxy::new(&format!(
        "[[rule]]\nname = 'r'\n{matching}\nabort_disconnected_after = '1s'
        max_transaction_timeout = '1m'\nover_timeout = 'clamp'"
    ))
}

/// Starts a Java producer whose client id is its transactional id.
fn start_java(proxy: &Proxy, id: &str) -> Client {
    let client = proxy.connect_as(1, id, JAVA);
    proxy.wait(TICK);
    client.init(id, 0);
    client
}

/// Says why the producer's transaction is left open once it has crashed, if it is left open.
#[track_caller]
fn skip_reason_after_crash(proxy: &Proxy, client: &Client) -> Option<SkipReason> {
    client.crash();
    proxy.next_skip_reason()
}

#[test]
fn in_its_first_transaction_a_producer_is_judged_by_its_library_its_id_and_its_rule() {
    let accepting = format!("{BY_SOURCE}\naccept_data_loss = true");
    for (matching, id, software, reason) in [
        (BY_SOURCE, "sink-7", JAVA, Some(NoProof)),
        (BY_SOURCE, "sink-7", "", Some(NoProof)),
        (BY_SOURCE, "sink-7", "librdkafka", None),
        (BY_STAR, "sink-7", JAVA, Some(NoProof)),
        (BY_PREFIX, "sink-7", JAVA, None),
        (BY_PREFIX, "sink-0-7", JAVA, Some(MayCommitLate)),
        (BY_SOURCE, "orders-eu-west-1-0", "kgo", None),
        (
            BY_PREFIX,
            "arroyo-id-job-3",
            "librdkafka",
            Some(MayCommitLate),
        ),
        (&accepting, "sink-0-7", JAVA, None),
    ] {
        let (proxy, case) = (aborting_and_clamping(matching), (matching, id, software));
        let client = proxy.connect_as(1, "app", software);
        let verdict = match reason {
            Some(_) => Verdict::Admitted,
            None => Verdict::Clamped(seconds(60)),
        };
        assert_eq!(client.init(id, 0), verdict, "{case:?}");
        let reported = proxy.events.take_reasons_not_to_clamp();
        assert_eq!(reported, reason.as_slice(), "{case:?}");

        client.write(id, 0);

        assert_eq!(skip_reason_after_crash(&proxy, &client), reason, "{case:?}");
    }
}

#[test]
fn offsets_in_a_transaction_are_proof() {
    let proxy = aborting_and_clamping(BY_SOURCE);
    let client = start_java(&proxy, "sink-0-7");
    client.txn_request("sink-0-7", 0, TxnOperation::Offsets, ACCEPTED);
    assert_eq!(skip_reason_after_crash(&proxy, &client), None);
}

#[test]
fn a_second_transaction_is_proof_unless_an_init_came_between_or_the_id_is_jets() {
    for (id, inits_again, reason) in [
        ("sink-0-1", false, None),
        ("sink-0-1", true, Some(MayCommitLate)),
        ("jet.job-1.a.b.0-1", false, Some(MayCommitLate)),
    ] {
        let proxy = aborting_and_clamping(BY_SOURCE);
        let client = start_java(&proxy, id);
        client.write(id, 0);
        client.commit(id, 0);
        // Flink commits twice as it recycles a producer.
        client.commit(id, 0);
        if inits_again {
            client.init(id, 1);
        }
        client.write(id, inits_again.into());
        assert_eq!(skip_reason_after_crash(&proxy, &client), reason, "{id}");
    }
}

#[test]
fn a_family_that_starts_its_next_id_before_it_commits_behaves_like_a_late_committer() {
    for (goes_on, reason) in [(false, Some(MayCommitLate)), (true, None)] {
        let proxy = aborting_and_clamping(BY_PREFIX);
        let first = start_java(&proxy, "sink-1");
        first.write("sink-1", 0);
        let second = start_java(&proxy, "sink-2");
        first.commit("sink-1", 0);
        if goes_on {
            first.write("sink-1", 0);
        }
        second.write("sink-2", 0);
        assert_eq!(skip_reason_after_crash(&proxy, &second), reason);
    }
}

#[test]
fn a_neighbours_library_is_no_proof() {
    let proxy = aborting_and_clamping(BY_SOURCE);
    proxy.connect_as(1, "sink-7", "kgo");
    let client = start_java(&proxy, "sink-7");
    proxy.connect_as(1, "sink-7", "librdkafka");
    client.write("sink-7", 0);
    assert_eq!(skip_reason_after_crash(&proxy, &client), Some(NoProof));
}

#[test]
fn a_trigger_from_default_needs_proof_even_under_a_rule_that_names_the_id() {
    let default = "[default]\nabort_disconnected_after = '1s'\n";
    for (rule_keys, software, reason) in [
        (None, JAVA, Some(NoProof)),
        (None, LIBRDKAFKA, None),
        (Some(""), JAVA, Some(NoProof)),
        (Some(""), LIBRDKAFKA, None),
        (Some("abort_open_after = '1h'"), JAVA, Some(NoProof)),
        (Some("abort_disconnected_after = '1s'"), JAVA, None),
        (Some("accept_data_loss = true"), JAVA, None),
    ] {
        let proxy = Proxy::new(&format!(
            "{default}{}",
            rule_keys.map(rule).unwrap_or_default()
        ));
        let client = proxy.connect_as(1, "app", software);
        client.init("id", 0);
        client.write("id", 0);
        let found = skip_reason_after_crash(&proxy, &client);
        assert_eq!(found, reason, "{rule_keys:?} {software}");
    }
}
