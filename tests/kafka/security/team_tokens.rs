//! Named tokens of the admin API: what each may read and change, and what the audit log says of it.

use std::fs;

use serde_json::{Value, json};
use testbed::requests::{error, fresh_init, open, start};
use testbed::{Api, Proxy, http, wait_for};

use crate::fixture::acls::entitle;
use crate::fixture::sasl::log_in;
use crate::fixture::secured::{SECURED, launch_as, topic};
use crate::fixture::{audit, new_uuid};
use crate::on_call::api::off_loopback;
use crate::on_call::{RANDOM_IDS, each};

const TOKENS: &str =
    "[[admin_tokens]]\nname = 'team'\ntoken_file = 'team'\nprincipals = ['User:ad?']
    [[admin_tokens]]\nname = 'reader'\ntoken_file = 'reader'
    [[admin_tokens]]\nname = 'sam'\ntoken_env = 'TOKEN_OF_SAM'\nmay_change = true";

fn secret(name: &str) -> String {
    format!("0123456789abcdef-{}", name.len())
}

fn call(proxy: &Proxy, token: &str, method: &str, route: &str) -> (u16, String) {
    let (url, bearer) = (
        format!("{}/v1/{route}", proxy.admin_url()),
        format!("Bearer {}", secret(token)),
    );
    http(method, &url, &[("authorization", &bearer)], "").unwrap()
}

#[test]
fn a_team_reads_only_its_own_entries_and_only_a_token_that_may_change_does() {
    let name = topic();
    let launch = off_loopback(launch_as("ANONYMOUS", TOKENS)).env("TOKEN_OF_SAM", &secret("sam"));
    let launch = ["team", "reader", "sam"]
        .iter()
        .fold(launch, |launch, it| launch.file(it, &secret(it)));
    let proxy = launch
        .policy(RANDOM_IDS)
        .flags(&["--audit", "audit.log"])
        .ready();
    let _connections = ["ada", "bob"].map(|user| {
        entitle(user, &name);
        let (id, random) = (
            format!("{name}-{user}"),
            format!("{name}-{user}-{}", new_uuid()),
        );
        let connect = |id: &str| log_in(&proxy.address(SECURED.cluster.coordinator_of(id)), user);
        assert_eq!(
            error(&connect(&random).call(Api::InitProducerId, 4, &fresh_init(&random))),
            53
        );
        let mut raw = connect(&id);
        let producer = start(&mut raw, &id);
        open(&mut raw, &id, producer, &name);
        raw
    });
    let run = |token: &str, words: &str| {
        proxy.shell(&format!("fencepost {words} --admin-token-file {token}"), "")
    };
    run("sam", "override --principal bob --for 1h --by someone").assert(0, "bob");

    let by_topic = format!("transactions?topic={name}");
    for route in [
        "status",
        &by_topic,
        "verdicts",
        "producer-ids",
        "why?about=*",
    ] {
        let [own, all] = ["team", "reader"].map(|token| call(&proxy, token, "GET", route).1);
        assert!(
            own.contains("ada") && !own.contains("bob"),
            "{route}: {own}"
        );
        assert!(all.contains("ada") && all.contains("bob"), "{route}: {all}");
    }
    let read = |route: &str| {
        call(&proxy, "team", "GET", route)
            .1
            .parse::<Value>()
            .unwrap()
    };
    assert!(
        read(&by_topic)["gaps"]
            .to_string()
            .contains("may not read 1 transaction of other principals")
    );
    assert_eq!(read("overrides")["overrides"], json!([]));
    let [other, absent] = ["bob", "nobody"].map(|user| read(&format!("why?id={name}-{user}")));
    for field in ["summary", "holder", "coordinator", "story"] {
        assert_eq!(other[field], absent[field]);
    }

    let abort = format!("abort {name}-ada --yes");
    for token in ["team", "reader"] {
        run(token, &abort).assert(1, "that token may only read");
        for words in [
            "override --all --for 1h",
            "override --principal bob --lift",
            "dismiss other",
        ] {
            run(token, words).assert(2, "that token may only read");
        }
    }
    run("sam", &abort).assert(0, "Aborted");
    let aborted = wait_for("the audit log", || {
        audit::lines(&proxy, "abort_by_hand").pop()
    });
    assert_eq!([&aborted["token"], &aborted["principal"]], ["sam", "ada"]);
    let set = &audit::lines(&proxy, "override")[0];
    assert_eq!([&set["token"], &set["by"]], ["sam", "someone at 127.0.0.1"]);
    for event in ["admin_read", "admin_denied"] {
        assert!(
            each(&json!(audit::lines(&proxy, event)), "token").contains(&&json!("team")),
            "{event}"
        );
    }

    fs::write(proxy.folder().join("team"), "").unwrap();
    assert_eq!(call(&proxy, "team", "GET", "status").0, 401);
    assert!(!proxy.log().contains("0123456789abcdef"));
}
