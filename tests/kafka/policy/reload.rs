//! A policy that changes under a running proxy.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use testbed::requests::{end, error, fresh_init, start, succeed};
use testbed::{Api, Library, Proxy, Raw, wait_until};

use crate::fixture::Fixture;

const REFUSED: i64 = 53;
const DELAYED: i64 = 14;

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!("version = 1\n{text}")).unwrap();
}

/// In one step, as git-sync and Kubernetes do it.
fn relink(link: &Path, target: &str) {
    let new = link.with_file_name("..new");
    symlink(target, &new).unwrap();
    fs::rename(new, link).unwrap();
}

/// Waits until so many policies have been in force, and gives the last one's hash.
fn await_loads(proxy: &Proxy, count: usize) -> String {
    wait_until("a reload", || proxy.events("policy_loaded").len() >= count);
    let loads = proxy.events("policy_loaded");
    assert_eq!(loads.len(), count);
    let hash = loads[count - 1]["policy_hash"].as_str().unwrap();
    assert_eq!(proxy.metric("fencepost_policy_info", hash), 1.0);
    hash.to_owned()
}

/// The answer to a start that is held for half a second at most.
fn ask(raw: &mut Raw, id: &str) -> i64 {
    let mut request = fresh_init(id);
    request["transactionTimeoutMs"] = 1_000.into();
    error(&raw.call(Api::InitProducerId, 4, &request))
}

#[test]
fn a_changed_file_applies_to_open_connections_and_keeps_budgets_holders_and_transactions() {
    let fixture = Fixture::new("[default]\ntransactional_id_rate = '2/h'");
    let (name, proxy) = (&fixture.name, &fixture.proxy);
    let [spent, third, fourth] = ["spent", "third", "fourth"].map(|id| format!("{name}-{id}"));
    let mut holder = fixture.client(Library::Java);
    holder.init(name, &[]).unwrap();
    holder.begin().unwrap();
    holder.send(name, 0, "before").unwrap();
    start(&mut fixture.raw_to_coordinator(&spent), &spent);
    let mut open = fixture.raw_to_coordinator("foreign");
    assert_eq!(ask(&mut open, "foreign"), DELAYED);
    let first = await_loads(proxy, 1);

    let keys = "transactional_id_rate = '3/h'\nduplicate_ids = 'reject'\nholder_ttl = '10m'";
    let text = format!("[default]\nallowed_ids = 'test*'\n{keys}");
    write(&proxy.folder().join("policy.toml"), &text);
    let second = await_loads(proxy, 2);

    assert_ne!(first, second);
    assert_eq!(ask(&mut open, "foreign"), REFUSED);
    assert_eq!(proxy.event("refusal")["policy_hash"], second);
    start(&mut fixture.raw_to_coordinator(&third), &third);
    assert_eq!(
        ask(&mut fixture.raw_to_coordinator(&fourth), &fourth),
        DELAYED
    );
    assert_eq!(ask(&mut fixture.raw_to_coordinator(name), name), DELAYED);
    holder.send(name, 0, "after").unwrap();
    holder.commit().unwrap();
}

#[test]
fn a_transaction_is_aborted_only_if_the_policies_before_and_after_a_reload_both_say_so() {
    let aborts = |ids: &str| {
        format!(
            "[[rule]]\nname = 'r'\nmatch.transactional_id = {ids}\nabort_no_writes_after = '4s'"
        )
    };
    let fixture = Fixture::new(&aborts("['*-before', '*-both']"));
    let ids = ["before", "after", "both"].map(|id| format!("{}-{id}", fixture.name));
    let [before, after, _both] = ids.each_ref().map(|id| fixture.open_transaction(id));

    write(
        &fixture.proxy.folder().join("policy.toml"),
        &aborts("['*-after', '*-both']"),
    );
    fixture.proxy.signal("HUP");
    await_loads(&fixture.proxy, 2);

    assert_eq!(fixture.proxy.event("abort")["transactional_id"], ids[2]);
    sleep(Duration::from_secs(5));
    for (id, (mut raw, producer)) in ids.iter().zip([before, after]) {
        succeed(&mut raw, Api::EndTxn, 3, &end(id, producer, true));
    }
    assert_eq!(fixture.proxy.events("abort").len(), 1);
}

#[test]
fn a_bad_file_leaves_the_last_good_policy_and_a_date_only_warns() {
    let good = "[default]\nallowed_ids = 'test*'";
    let fixture = Fixture::new(good);
    let (proxy, file) = (&fixture.proxy, fixture.proxy.folder().join("policy.toml"));
    let (hash, mut raw) = (await_loads(proxy, 1), fixture.raw_to_coordinator("foreign"));
    let rejected = || proxy.metric("fencepost_policy_rejected", "");

    write(&file, "[default]\nalowed_ids = 'off'");
    let line = proxy.event("policy_rejected");
    assert_eq!(
        [&line["at"], &line["policy_hash"]],
        ["policy.toml:3", &hash]
    );
    assert!(
        line["why"]
            .to_string()
            .contains("did you mean `allowed_ids`")
    );
    fs::remove_file(&file).unwrap();
    wait_until("the loss", || proxy.events("policy_rejected").len() == 2);
    assert_eq!((rejected(), ask(&mut raw, "foreign")), (1.0, REFUSED));

    // As an editor on Windows saves it.
    let saved = format!("\u{feff}version = 1\n{good}").replace('\n', "\r\n");
    fs::write(&file, saved).unwrap();
    assert_eq!(proxy.event("policy_unchanged")["policy_hash"], hash);
    assert_eq!(rejected(), 0.0);

    let exception = "[[rule]]\nname = 'old \"one\"'\nmatch.source = '127.0.0.1'
        allowed_ids = 'off'\nexpires = 2020-01-01";
    write(&file, &format!("{good}\n{exception}"));
    assert_eq!(proxy.event("policy_warning")["reason"], "expired");
    let id = format!("foreign-{}", fixture.name);
    start(&mut fixture.raw_to_coordinator(&id), &id);
    assert_eq!(proxy.metric("fencepost_policy_expired_rules", ""), 1.0);
    let granted = proxy.metric("fencepost_producer_ids_granted_total", r#""old \"one\"""#);
    assert_eq!(granted, 1.0);
}

#[test]
fn sighup_reloads_and_does_not_end_a_proxy_that_has_no_policy_file() {
    let fixture = Fixture::new("");
    let mut plain = fixture.launch().ready();
    plain.signal("HUP");
    // The files are as they were, so only the signal can draw this.
    fixture.proxy.signal("HUP");
    fixture.proxy.event("policy_unchanged");
    assert_eq!(plain.get("/healthz").unwrap().0, 200);
    assert!(!plain.has_ended());
}

/// Each revision has files that no other has, so a mixture would have another number of rules.
fn swapped_links_give_whole_revisions_only(link: &str, policy: &str) {
    const FILES: usize = 30;
    let fixture = Fixture::new("");
    let launch = fixture.launch().flags(&["--policy", policy]);
    let link = launch.folder.join(link);
    let publish = |revision: usize| {
        let folder = |revision: usize| link.with_file_name(format!("..{revision}"));
        let inner = if policy.ends_with("policy") {
            "policy"
        } else {
            ""
        };
        for file in 0..FILES {
            let rule = format!("[[rule]]\nname = '{revision}-{file}'\nmatch.client_id = '{file}'");
            let path = folder(revision)
                .join(inner)
                .join(format!("{revision}-{file}.toml"));
            write(&path, &rule);
        }
        relink(&link, &format!("..{revision}"));
        let _ = fs::remove_dir_all(folder(revision - 1));
    };
    publish(1);
    let proxy = launch.ready();
    publish(2);
    await_loads(&proxy, 2);

    for revision in 3..200 {
        proxy.signal("HUP");
        publish(revision);
    }

    wait_until("more reloads", || proxy.events("policy_loaded").len() > 5);
    for load in proxy.events("policy_loaded") {
        assert_eq!(load["rules"], FILES, "{load}");
    }
}
cases!(swapped_links_give_whole_revisions_only:
    by_git_sync("git/current", "git/current/policy"), by_kubernetes("volume/..data", "volume"));
