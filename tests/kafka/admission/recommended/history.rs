//! Ids that are judged by what their principal did before, and not by their shape alone.

use testbed::{Client, Library};

use super::{TENANT, direct, enforcing, login, verdicts};
use crate::fixture::UUID;

const OTHER_UUID: &str = "9d1c7a52-e0b3-4f68-8a47-c52e6b90d3f1";

fn client(bootstrap: &str) -> Client {
    Client::start_with(Library::Librdkafka, bootstrap, &login(TENANT))
}

#[test]
fn a_client_with_a_process_id_in_its_id_is_reported_and_one_with_a_stable_id_is_not() {
    let fixture = enforcing();
    let name = &fixture.name;
    let live_once = |id: &str| {
        let mut process = client(&fixture.bootstrap());
        process.init(id, &[]).unwrap();
        process.transact(name, "work").unwrap();
        process.exit().unwrap();
    };

    for process_id in [7311, 7468, 8120, 8933] {
        assert_eq!(fixture.proxy.events("finding").first(), None);
        live_once(&format!("{name}-ledger-0"));
        live_once(&format!("{name}-webhook-{process_id}"));
    }

    let finding = fixture.proxy.event("finding");
    assert_eq!(finding["reason"], "changing_id");
    assert_eq!(finding["transactional_id"], format!("{name}-webhook-8933"));
    assert_eq!(verdicts(&fixture, ""), 0);
}

#[test]
fn a_uuid_that_the_clusters_older_ids_share_passes_after_a_restart_of_the_proxy() {
    let fixture = enforcing();
    let id = |uuid, task| format!("{}-eu-{uuid}-{task}-u12-u431", fixture.name);
    for task in 0..3 {
        client(&direct()).init(&id(UUID, task), &[]).unwrap();
    }
    let proxy = fixture.proxy.stop("TERM").ready();
    let mut newcomer = client(&proxy.bootstrap());

    newcomer.init(&id(UUID, 3), &[]).unwrap();
    let refusal = newcomer.init(&id(OTHER_UUID, 3), &[]).unwrap_err();

    for advice in ["StatefulSet", "random_ids"] {
        assert!(refusal.contains(advice), "{refusal}");
    }
}
