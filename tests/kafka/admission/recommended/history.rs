//! Ids that are judged by what their principal did before, and not by their shape alone.

use testbed::{Client, Library};

use super::{TENANT, direct, enforcing, login, verdicts};
use crate::fixture::new_uuid;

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
    let uuid = new_uuid();
    let fixture = enforcing();
    let id = |part: &str, task| format!("{}-eu-{part}-{task}-u12-u431", fixture.name);
    for task in 0..3 {
        client(&direct()).init(&id(&uuid, task), &[]).unwrap();
    }
    let proxy = fixture.proxy.stop("TERM").ready();
    let mut newcomer = client(&proxy.bootstrap());

    newcomer.init(&id(&uuid, 3), &[]).unwrap();
    let refusal = newcomer.init(&id(&new_uuid(), 3), &[]).unwrap_err();

    for advice in ["StatefulSet", "random_ids"] {
        assert!(refusal.contains(advice), "{refusal}");
    }
}
