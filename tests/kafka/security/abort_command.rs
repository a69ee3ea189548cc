//! The ACLs that `fencepost abort` and the scan need, and what each says without them.

use std::fs;
use std::process::Command;

use testbed::requests::{produce_in, start, succeed};
use testbed::{Api, Cluster, Ended, Launch, Raw, scratch};

use crate::fixture::acls::{Resource, Right, allow, deny};
use crate::fixture::secured::{PASSWORD, lax_oldest};
use crate::fixture::{binary, new_topic};

pub const LOGIN: &str =
    "[login]\nmechanism = 'PLAIN'\nusername = 'fencepost'\npassword_env = 'SECRET'";

fn abort(cluster: &Cluster, arguments: &[&str]) -> Ended {
    let config = scratch("abort-").join("config.toml");
    let upstream = cluster.address_on("SASL", 0);
    fs::write(
        &config,
        format!("version = 1\nupstream = '{upstream}'\n{LOGIN}"),
    )
    .unwrap();
    let mut command = Command::new(binary());
    command.args(["abort", "--yes", "--config"]).arg(config);
    command.env("FENCEPOST_ADMIN", testbed::unused_address());
    Ended::after(command.args(arguments).env("SECRET", PASSWORD))
}

fn by_id_it_needs_write_on_that_id(cluster: &Cluster) {
    let name = new_topic(cluster);
    let raw = &mut Raw::connect(&cluster.address(cluster.coordinator_of(&name)));
    let producer = start(raw, &name);
    testbed::requests::open(raw, &name, producer, &name);

    abort(cluster, &["--id", &name])
        .assert(1, &format!("--operation Write --transactional-id {name}`"));
    allow(
        cluster,
        "fencepost",
        Right::Write,
        Resource::TransactionalId,
        &name,
    );
    abort(cluster, &["--id", &name]).assert(0, "Aborted");
}
cases!(by_id_it_needs_write_on_that_id:
    newest(&crate::fixture::secured::SECURED.cluster), oldest(&crate::fixture::secured::SECURED_OLDEST));

/// A listing omits the ids that a login may not describe, so their transactions would seem to hang.
#[test]
fn a_hanging_transaction_is_named_only_by_a_login_that_sees_every_id() {
    let cluster = lax_oldest();
    let (name, mut raw) = (new_topic(&cluster), Raw::connect(&cluster.address(0)));
    let write = produce_in(&cluster, &name, start(&mut raw, &name), &name, 0);
    succeed(&mut raw, Api::Produce, 9, &write);
    let launch = Launch::new(binary(), &cluster.bootstrap_on("SASL")).env("SECRET", PASSWORD);
    let proxy = launch
        .config(&format!("{LOGIN}\n[scan]\ninterval = '1s'"))
        .ready();
    let attempt = || abort(&cluster, &["--topic", &name, "--partition", "0"]);
    let grant = |right, resource, name| allow(&cluster, "fencepost", right, resource, name);

    attempt().assert(1, "lacks Read on the Topic");
    grant(Right::Read, Resource::Topic, &name);
    attempt().assert(1, "lacks Describe on the Topic `__transaction_state`");
    grant(Right::Describe, Resource::Topic, "__transaction_state");
    attempt().assert(1, "Describe on the cluster");
    grant(Right::Describe, Resource::Cluster, "kafka-cluster");
    attempt().assert(1, "Describe on the TransactionalId `*`");
    testbed::wait_until("the scan to say the same", || {
        proxy.log().contains("TransactionalId `*`")
    });
    assert_eq!(proxy.events("hanging").first(), None);

    grant(Right::Describe, Resource::TransactionalId, "*");
    assert_eq!(proxy.event("hanging")["topic"], name);
    attempt().assert(1, "lacks Alter on the cluster");
    grant(Right::Alter, Resource::Cluster, "kafka-cluster");
    attempt().assert(0, "nothing blocks");

    let write = produce_in(&cluster, &name, start(&mut raw, &name), &name, 0);
    succeed(&mut raw, Api::Produce, 9, &write);
    deny(
        &cluster,
        "fencepost",
        Right::Describe,
        Resource::TransactionalId,
        "secret-",
    );
    attempt().assert(1, "remove any ACL that denies it");
}
