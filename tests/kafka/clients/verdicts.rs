//! What the application sees of a refusal and of a delay.

use std::time::{Duration, Instant};

use testbed::requests::start;
use testbed::{Client, Library, Raw};

use super::brokers::CLUSTER;
use super::results::Outcome;
use super::{RANDOM_ID, assert_only_the_proxy_in, enforcing};
use crate::fixture::Fixture;

/// A library that retried a refusal would take half a minute or more.
pub const PROMPTLY: Duration = Duration::from_secs(10);
/// How long the proxy holds a start before it answers COORDINATOR_LOAD_IN_PROGRESS.
const HOLD: Duration = Duration::from_secs(5);
/// A token in 12 s, which is over two holds.
const PER_MINUTE: u32 = 5;

/// One that has already loaded its code and written, at no cost to a budget.
fn warm_client(fixture: &Fixture, library: Library) -> Client {
    let mut client = fixture.client(library);
    client.new_producer(&["enable.idempotence=false"]);
    client.send(&fixture.name, 0, "warm").unwrap();
    client
}

fn a_refusal_is_a_prompt_error_and_a_corrected_producer_works(library: Library) -> Outcome {
    let fixture = enforcing("max_transaction_timeout = '10m'");
    let mut client = warm_client(&fixture, library);
    let mut refused = |id: &str, settings: &[&str], word: &str| {
        let began = Instant::now();
        let error = client.init(id, settings).unwrap_err();
        assert!(began.elapsed() < PROMPTLY, "{:?}", began.elapsed());
        assert!(error.to_lowercase().contains(word), "{error}");
        error
    };

    let word = match library {
        Library::Java | Library::Librdkafka => "refused by fencepost",
        _ => "authorization",
    };
    let error = refused(RANDOM_ID, &[], word);
    refused(&fixture.name, &["transaction.timeout.ms=600001"], "timeout");

    client.init(&fixture.name, &[]).unwrap();
    client.transact(&fixture.name, "corrected").unwrap();
    for reason in ["random_id", "transaction_timeout"] {
        let refusals = fixture.proxy.metric("fencepost_verdicts_total", reason);
        assert_eq!(refusals, 1.0, "{reason}");
    }
    Outcome::Saw(error)
}
scenario!(a_refusal_is_a_prompt_error_and_a_corrected_producer_works);

/// Empties a budget with other producers' starts, and then has the client `begin` to write.
fn outlast_a_delay(
    library: Library,
    budget: &str,
    begin: fn(&mut Client, &str) -> Result<(), String>,
) {
    let fixture = enforcing(&format!("{budget} = '{PER_MINUTE}/m'"));
    let mut client = warm_client(&fixture, library);
    for n in 0..PER_MINUTE {
        let id = format!("{}-other-{n}", fixture.name);
        let mut raw = Raw::connect(&fixture.proxy.address(CLUSTER.coordinator_of(&id)));
        start(&mut raw, &id);
    }
    let began = Instant::now();

    begin(&mut client, &fixture.name).unwrap();

    assert!(began.elapsed() > HOLD, "{:?}", began.elapsed());
    let delays = fixture.proxy.metric("fencepost_verdicts_total", budget);
    assert!(delays >= 2.0, "it never had to ask again");
    assert!(CLUSTER.end_offset(&fixture.name, 1) > 0);
    assert_only_the_proxy_in(&fixture, &client.peers());
}

fn an_idempotent_producer_over_budget_starts_late_with_no_error(library: Library) {
    outlast_a_delay(library, "producer_id_rate", |client, name| {
        client.new_producer(&["enable.idempotence=true"]);
        client.send(name, 1, "late")
    });
}
slow_scenario!(an_idempotent_producer_over_budget_starts_late_with_no_error);

fn a_transactional_producer_over_budget_starts_late_with_no_error(library: Library) {
    outlast_a_delay(library, "transactional_id_rate", |client, name| {
        client.init(name, &[])?;
        client.begin()?;
        client.send(name, 1, "late")?;
        client.commit()
    });
}
slow_scenario!(a_transactional_producer_over_budget_starts_late_with_no_error);
