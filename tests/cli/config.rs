//! `fencepost config check`, and a config that changes under a running proxy.

use std::fs;
use std::path::Path;

use serde_json::json;
use testbed::{Authority, Launch, unused_address, wait_until};

use crate::{BINARY, folder_with, run_in};

const UPSTREAM: &str = "version = 1\nupstream = 'SASL_PLAINTEXT://a.invalid:1, b.invalid:2,'\n";

#[test]
fn a_check_finds_what_would_stop_the_proxy_and_can_leave_the_named_files_shut() {
    for (keys, cause, is_in_the_keys) in [
        ("lisen = 'a:1'", "unknown field `lisen`", true),
        ("advertise = '0.0.0.0'", "stands for any", true),
        ("policy = 'absent.toml'", "cannot read absent.toml", false),
        (
            "tls.certificate = 'absent.pem'",
            "cannot read absent.pem",
            false,
        ),
        ("audit = 'absent/audit.log'", "cannot write to", false),
        ("admin_token_file = 'absent'", "--admin-token-file", false),
        (
            "command_config = 'absent.properties'",
            "cannot read absent.properties",
            false,
        ),
        (
            "login = { mechanism = 'PLAIN', username = 'u', password_env = 'ABSENT' }",
            "there is no secret",
            false,
        ),
    ] {
        let folder = folder_with(&[("c.toml", format!("{UPSTREAM}{keys}").as_bytes())]);
        let run = |arguments: &str| run_in(folder.path(), arguments, &[]);

        run("config check c.toml").assert(1, cause);
        run("run --config c.toml").assert(1, cause);
        let answer = run("config check c.toml --keys-only --json").json();
        assert_eq!(answer["valid"], !is_in_the_keys, "{keys}: {answer}");
    }
}

#[test]
fn a_good_config_passes_and_its_check_writes_nothing() {
    let own = Authority::new("clients").server().toml();
    let text = format!("{UPSTREAM}audit = 'audit.log'\nadvertise = 'other.test'\n[tls]\n{own}");
    let folder = folder_with(&[("c.toml", text.as_bytes())]);

    let checked = run_in(folder.path(), "config check --config c.toml --json", &[]);

    let warning = "tls.certificate does not name the advertised host other.test";
    let expected = json!({"valid": true, "errors": [], "warnings": [warning]});
    assert_eq!((checked.code, checked.json()), (0, expected));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_clients_properties_given_as_the_config_are_sent_to_their_flag() {
    let text = b"security.protocol=SASL_SSL\nsasl.password=hunter2\n";
    let folder = folder_with(&[("client.properties", text)]);

    let ended = run_in(folder.path(), "scan --config client.properties", &[]);

    ended.assert(2, "give such a file with --command-config");
}

#[test]
fn status_names_a_changed_key_until_it_is_put_back() {
    let launch = Launch::new(Path::new(BINARY), &unused_address());
    let proxy = launch.config("threads = 1\nlog_level = 'info'").spawn();
    proxy.event("cluster_unreachable");
    proxy.command(&["ready"]).assert(1, "not ready");
    let write = |text: &str| fs::write(proxy.folder().join("config.toml"), text).unwrap();
    let status = || proxy.api("status")["attention"].to_string();

    write("version = 1\nthreads = 2\nlog_level = 'info'\nlimits.max_connections = 9");
    wait_until("the change to show", || {
        status().contains("not in force: `limits`")
    });
    assert!(status().contains("`threads`") && !status().contains("log_level"));
    proxy
        .command(&["status", "--all"])
        .assert(1, "restart fencepost to apply it");
    let logged = proxy.events("config_changed").len();
    proxy.signal("HUP");
    wait_until("SIGHUP's answer", || {
        proxy.events("config_changed").len() > logged
    });

    write("version = 1\nthreads = 'two'");
    wait_until("the fault to show", || {
        status().contains("a restart would fail: config.toml:2")
    });

    let asked = proxy.command(&["status", "--all", "--config=config.toml"]);
    asked.assert(1, "a restart would fail");

    write("version = 1\n# The same, in another order.\nlog_level = 'info'\nthreads = 1");
    wait_until("the warning to go", || !status().contains("config_changed"));
}
