//! `fencepost watch`, in front of nobody.

use std::net::TcpStream;

use serde_json::json;
use testbed::{Launch, Library, crash, crowd, wait_for, wait_until};

use crate::fixture::{Fixture, await_attention, binary, clusters, new_uuid};
use crate::on_call::each;

const CONFIG: &str = "[scan]\ninterval = '1s'
    [[admin_tokens]]\nname = 'carts'\ntoken_file = 'carts'\nowners = ['#carts']";
const TOKEN: &str = "0123456789abcdef";
const POLICY: &str = "[[rule]]\nname = 'carts'\nmatch.transactional_id = 'cart-*'\nowner = '#carts'
    abort_open_after = '1s'";

#[test]
fn it_finds_blocking_and_hanging_transactions_and_new_producer_ids_and_changes_nothing_unasked() {
    let cluster = clusters::lax(1);
    crowd::start(&cluster.address(0), &["cart-old".to_owned()], None);
    let launch = Launch::watcher(binary(), &cluster.bootstrap())
        .config(CONFIG)
        .file("carts", TOKEN);
    let mut fixture = Fixture::start(&cluster, launch, POLICY);
    let (watcher, name) = (&fixture.proxy, &fixture.name);
    watcher.event("scanned");
    assert!(TcpStream::connect(watcher.bootstrap()).is_err());
    watcher
        .command(&["status"])
        .assert(0, "ready and only watching");

    crash(fixture.begin(fixture.direct_client(Library::Java), "cart-dead", &[]));
    let mut busy = fixture.begin(fixture.direct_client(Library::Librdkafka), "busy", &[]);
    let (hanging, _) = fixture.hang("lost");
    crowd::start(
        &cluster.address(0),
        &[(); 5].map(|()| format!("cart-{}", new_uuid())),
        None,
    );
    let mut careless = fixture.direct_client(Library::Librdkafka);
    for _ in 0..3 {
        careless.new_producer(&["enable.idempotence=true"]);
        careless.send(name, 1, "plain").unwrap();
    }

    wait_until("the alert's gauge", || {
        busy.send(name, 0, "more").unwrap();
        watcher.metric("fencepost_blocking_transactions", "owner=\"#carts\"") == 1.0
    });
    assert_eq!(watcher.metric("fencepost_blocking_transactions", ""), 1.0);
    assert_eq!(watcher.metric("fencepost_hanging_transactions", ""), 1.0);
    await_attention(
        watcher,
        "blocking",
        "fencepost abort --blocking cart-dead\"",
    );
    await_attention(watcher, "hanging", &format!("--producer-id {hanging}"));
    let (url, bearer) = (
        watcher.admin_url() + "/v1/status",
        format!("Bearer {TOKEN}"),
    );
    let (_, of_owner) = testbed::http("GET", &url, &[("authorization", &bearer)], "").unwrap();
    assert!(
        of_owner.contains("cart-dead") && !of_owner.contains("--producer-id"),
        "{of_owner}"
    );
    let tenants = watcher.api("producer-ids?limit=2")["items"].take();
    assert_eq!(
        each(&tenants, "tenant"),
        ["ids like cart-*", &format!("writers to {name}")]
    );
    assert_eq!(each(&tenants, "total"), [5, 3]);
    assert_eq!(
        watcher.metric("fencepost_producer_ids_granted_total", "#carts"),
        6.0
    );
    watcher
        .command(&["override", "--all", "--for", "1h"])
        .assert(2, "watch");
    assert_eq!(fixture.state("cart-dead"), "Ongoing");

    busy.commit().unwrap();
    let status = watcher.api("status");
    for command in each(&status["attention"], "command")
        .iter()
        .filter_map(|it| it.as_str())
    {
        watcher.shell(command, "y\n").assert(0, "Aborted");
    }
    wait_for("nothing to be open", || {
        (watcher.api("transactions")["items"] == json!([])).then_some(())
    });
    assert_eq!(
        cluster.last_stable_offset(name, 0),
        cluster.end_offset(name, 0)
    );
    watcher.signal("TERM");
    assert_eq!(fixture.proxy.exit_code(), Some(0));
}
