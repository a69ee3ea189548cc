//! TLS that the proxy ends, with a SASL login or a client certificate.

use testbed::{Access, Client, Launch, Library};

use super::brokers::{AUTHORITY, CLUSTER, MECHANISMS, MUTUAL, PASSWORD, PROXY_USER, SASL, USER};
use super::{RANDOM_ID, assert_reads, assert_untroubled, enforcing_with, on_each, send_to_each};
use crate::fixture::{Fixture, binary};

/// With TLS on both sides. `more` goes on from the config's `[tls]` table.
fn launch_on(listener: &str, more: &str) -> Launch {
    let (root, own) = (AUTHORITY.root(), AUTHORITY.server().toml());
    let config = format!("[upstream_tls]\nca = '{root}'\n[tls]\n{own}\n{more}");
    Launch::new(binary(), &CLUSTER.bootstrap_on(listener)).config(&config)
}

fn work_and_be_refused_as(principal: &str, fixture: &Fixture, library: Library, access: &Access) {
    let mut client = Client::start_with(library, &fixture.proxy.bootstrap(), access);
    client.init(&fixture.name, &[]).unwrap();
    client.begin().unwrap();
    send_to_each(fixture, &mut client, "secured");
    client.commit().unwrap();
    client.subscribe(&fixture.name, &fixture.name);
    assert_reads(&mut client, &on_each("secured"));
    assert_untroubled(fixture, &client.peers());

    client.init(RANDOM_ID, &[]).unwrap_err();
    assert_eq!(fixture.proxy.event("refusal")["principal"], principal);
}

fn the_proxy_knows_a_client_by_its_sasl_login(library: Library) {
    let login = format!(
        "[login]\nmechanism = 'SCRAM-SHA-512'\nusername = '{PROXY_USER}'\npassword_env = 'PASSWORD'"
    );
    for mechanism in MECHANISMS {
        let fixture = enforcing_with(launch_on(SASL, &login).env("PASSWORD", PASSWORD), "");
        let access = Access::default().tls(&AUTHORITY);
        let access = access.sasl(mechanism, USER, PASSWORD);

        work_and_be_refused_as(USER, &fixture, library, &access);
    }
}
slow_scenario!(the_proxy_knows_a_client_by_its_sasl_login);

fn the_proxy_knows_a_client_by_its_certificate(library: Library) {
    let certificate = |user: &str| AUTHORITY.client(&format!("/CN={user}"));
    let (root, own) = (AUTHORITY.root(), certificate(PROXY_USER).toml());
    let more = format!(
        "client_ca = '{root}'\n[upstream_identity]\nper_client = 'clients'\n[login]\n{own}"
    );
    let launch = launch_on(MUTUAL, &more);
    certificate(USER).copy_to(&launch.folder.join("clients"), USER);
    let fixture = enforcing_with(launch, "");
    let access = Access::default().tls(&AUTHORITY);
    let access = access.certificate(&certificate(USER));

    work_and_be_refused_as(&format!("CN={USER}"), &fixture, library, &access);
}
slow_scenario!(the_proxy_knows_a_client_by_its_certificate);
