//! The offer is made in ApiVersions, before the login shows which rules can apply.

use std::fs;

use testbed::{Api, Client, Library, Raw};

use super::requests::{NEWEST_JAVA, first_subscription, is_offered};
use super::tap::{Exchange, INVALID_REQUEST};
use super::tapped::{
    SILENT, await_pushes, behind_tap, freeze_until_aborted, history, java_at_info,
};
use crate::fixture::acls::entitle;
use crate::fixture::secured::{PASSWORD, launch_as, topic};

fn rule_for_ada() -> String {
    format!(
        "[[rule]]\nname = 'r'\nmatch.principal = 'ada'\nmatch.transactional_id = 'test*'\n{SILENT}"
    )
}

fn only_the_principal_of_the_rule_pushes_and_its_freeze_is_aborted(library: Library) {
    let name = topic();
    for user in ["ada", "bob", "heartbeats"] {
        entitle(user, &name);
    }
    let (launch, tap) = behind_tap(launch_as("heartbeats", "").policy(&rule_for_ada()));
    let proxy = launch.ready();
    let [bob, ada] = [(0, "bob"), (1, "ada")].map(|(number, user)| {
        let access = java_at_info().sasl("PLAIN", user, PASSWORD);
        let mut producer = Client::start_with(library, &tap.address(), &access);
        producer.init(&format!("{name}-{user}"), &[]).unwrap();
        producer.begin().unwrap();
        producer.send(&name, 0, "open").unwrap();
        history(&tap, number);
        producer
    });
    await_pushes(&tap, 1, 2);

    freeze_until_aborted(&proxy, &ada);

    let error = if library.is_java() {
        INVALID_REQUEST
    } else {
        0
    };
    assert_eq!(history(&tap, 0).exchanges, [Exchange::Subscribe(error)]);
    let log = fs::read_to_string(bob.log_file()).unwrap().to_lowercase();
    assert!(
        !log.contains("clienttelemetry") && !log.contains("client metrics"),
        "{log}"
    );
}
with_each_pusher!(only_the_principal_of_the_rule_pushes_and_its_freeze_is_aborted);

#[test]
fn a_client_that_skips_its_login_gets_no_subscription() {
    let proxy = launch_as("heartbeats", "").policy(&rule_for_ada()).ready();
    let mut raw = Raw::connect(&proxy.bootstrap());
    assert!(is_offered(&mut raw, NEWEST_JAVA));

    raw.send(Api::GetTelemetrySubscriptions, 0, &first_subscription());

    assert!(raw.is_closed_next());
}
