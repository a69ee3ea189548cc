//! The runbook for blocked consumers, word for word, with only the ACLs that the manual gives.

use std::process::Command;
use std::time::Duration;

use testbed::{
    Access, Client, Cluster, Ended, Launch, Library, PATIENCE, Proxy, tool, wait_for, wait_until,
};

use super::abort_command::LOGIN;
use crate::fixture::acls::entitle_in;
use crate::fixture::secured::{PASSWORD, own_cluster};
use crate::fixture::{audit, binary};
use crate::on_call::unwrapped;

const RUNBOOK: &str = include_str!("../../../docs/runbook.md");
const LOGINS: &str = include_str!("../../../docs/reference/logins.md");
const POLICY: &str = "[[rule]]\nname = 'payments'\nmatch.principal = 'ada'\nowner = '#payments'";

/// The first shell block after a heading.
fn commands_under(heading: &str, page: &'static str) -> &'static str {
    let section = page.split_once(heading).unwrap().1;
    section
        .split("```")
        .nth(1)
        .unwrap()
        .strip_prefix("sh\n")
        .unwrap()
}

/// Has a shell read the script, and runs each of its calls of `kafka-acls.sh` as the cluster's super user.
fn grant(cluster: &Cluster, script: &str) {
    let script = script.replace("kafka-acls.sh", "show");
    let script = format!("show() {{ printf '%s\\t' \"$@\"; echo; }}\n{script}");
    let calls = Ended::after(Command::new("sh").args(["-c", &script])).stdout;
    for call in calls.lines() {
        let (mut words, own) = (
            Vec::from_iter(call.split_terminator('\t')),
            cluster.bootstrap(),
        );
        assert_eq!(words[0], "--bootstrap-server");
        words[1] = &own;
        tool("AclCommand", &words, "");
    }
}

fn proxy_before(cluster: &Cluster) -> Proxy {
    let launch = Launch::new(binary(), &cluster.bootstrap_on("SASL")).env("SECRET", PASSWORD);
    let launch = launch.env("USER", "sam").flags(&["--audit", "audit.log"]);
    launch.config(LOGIN).policy(POLICY).ready()
}

/// Gives a client of `user` that has committed one record.
fn producer(bootstrap: &str, library: Library, user: &str, id: &str) -> Client {
    let access = Access::default().sasl("PLAIN", user, PASSWORD);
    let mut client = Client::start_with(library, bootstrap, &access);
    client.init(id, &[]).unwrap();
    client.transact("shop", "committed").unwrap();
    client
}

#[test]
fn two_commands_take_blocked_consumers_to_moving_ones() {
    let cluster = own_cluster();
    cluster.create_topic("shop", 1);
    ["ada", "bob"]
        .iter()
        .for_each(|user| entitle_in(&cluster, user, "shop"));
    grant(&cluster, commands_under("### Least ACLs", LOGINS));
    let proxy = proxy_before(&cluster);
    let (through, direct) = (proxy.bootstrap(), cluster.bootstrap_on("SASL"));
    let ids = ["shop-killed", "shop-frozen", "shop-direct"];
    let mut stuck = [
        producer(&through, Library::Java, "ada", ids[0]),
        producer(&through, Library::Librdkafka, "ada", ids[1]),
        producer(&direct, Library::Librdkafka, "bob", ids[2]),
    ];
    let mut healthy = producer(&through, Library::Java, "bob", "shop-healthy");
    let access = Access::default().sasl("PLAIN", "bob", PASSWORD);
    let mut consumer = Client::start_with(Library::Librdkafka, &through, &access);
    consumer.subscribe("shop-billing", "shop");
    assert_eq!(consumer.poll_values(4, PATIENCE), ["committed"; 4]);
    for client in &mut stuck {
        client
            .begin()
            .and_then(|()| client.send("shop", 0, "stuck"))
            .unwrap();
    }
    healthy.transact("shop", "behind").unwrap();
    healthy.begin().unwrap();
    stuck
        .iter()
        .zip(["KILL", "STOP", "KILL"])
        .for_each(|(client, signal)| client.signal(signal));
    let mut written = 0;
    wait_until("the alert's gauge", || {
        healthy.send("shop", 0, "healthy").unwrap();
        written += 1;
        assert_eq!(consumer.poll(1, Duration::from_millis(500)).len(), 0);
        proxy.metric("fencepost_blocking_transactions", "") == 3.0
    });
    assert_eq!(
        proxy.metric("fencepost_blocking_transactions", "owner=\"#payments\""),
        2.0
    );

    let lines = Vec::from_iter(commands_under("## Consumers are blocked", RUNBOOK).lines());
    let [status, abort] = <[&str; 2]>::try_from(lines)
        .unwrap()
        .map(|line| proxy.shell(line, "y\n"));

    println!("{}\n{}", status.stdout, abort.stdout);
    status.assert(1, "ada (#payments)");
    let incident = status.stdout.split("\n\n").next().unwrap();
    assert!(
        unwrapped(incident)
            .starts_with("CRITICAL read_committed consumers are blocked by 3 transactions")
    );
    assert!(incident.ends_with(&format!("fencepost abort --blocking {}", ids.join(" "))));
    assert_eq!(
        ["shop-0", "Z (in "].map(|words| incident.matches(words).count()),
        [3, 3]
    );
    assert!(!status.stdout.contains("lacks") && !status.stdout.contains("shop-healthy"));
    ids.iter()
        .for_each(|id| abort.assert(0, &format!("Aborted {id}.")));
    assert_eq!(consumer.poll_values(1, PATIENCE), ["behind"]);
    healthy.commit().unwrap();
    assert_eq!(
        consumer.poll_values(written, PATIENCE),
        vec!["healthy"; written]
    );
    for id in ids {
        proxy.command(&["why", id]).assert(
            0,
            "sam at 127.0.0.1 ran `fencepost abort`, with the token `admin`",
        );
    }
    wait_until("the audit log", || {
        audit::lines(&proxy, "abort_by_hand").len() == 3
    });
    proxy
        .command(&["transactions", "--group", "shop-billing"])
        .assert(0, "No open transaction was found.");
    proxy.command(&["status"]).assert(0, "ready");
}

#[test]
fn each_missing_right_comes_with_a_command_that_grants_it() {
    let cluster = own_cluster();
    cluster.create_topic("shop", 1);
    entitle_in(&cluster, "ada", "shop");
    let proxy = proxy_before(&cluster);
    let mut client = producer(&proxy.bootstrap(), Library::Librdkafka, "ada", "shop-it's");
    client.subscribe("shop-billing", "shop");
    client.poll(1, PATIENCE);
    client.checkpoint().unwrap();
    client
        .begin()
        .and_then(|()| client.send("shop", 0, "open"))
        .unwrap();
    let mut granted = Vec::<String>::new();

    let aborted = wait_for("the abort", || {
        let ended = proxy.command(&["abort", "--group", "shop-billing", "--even-if-alive", "-y"]);
        let text = format!("{}{}", ended.stdout, ended.stderr);
        for command in text
            .split('`')
            .filter(|part| part.starts_with("kafka-acls.sh "))
        {
            if !granted.iter().any(|earlier| earlier == command) {
                grant(&cluster, command);
                granted.push(command.to_owned());
            }
        }
        (ended.code == 0).then_some(ended)
    });

    aborted.assert(0, "Aborted shop-it's.");
    for right in [
        "Describe --group shop-billing",
        "Write --transactional-id \"shop-it's\"",
    ] {
        assert!(
            granted.iter().any(|command| command.ends_with(right)),
            "{granted:#?}"
        );
    }
}
