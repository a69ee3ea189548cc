//! The proxy's own tokens from a script, against real brokers.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use testbed::{Ended, scratch, wait_until};

use super::own_login::{ABORTS, abandon, name_with};
use crate::fixture::acls::Right;
use crate::fixture::binary;
use crate::fixture::sasl::unsigned_token;
use crate::fixture::secured::{SECURED, launch};

const LOGIN: &str = "[login]\nmechanism = 'OAUTHBEARER'\ntoken_command = 'sh sign \"the user\"'";
/// Prints an unsigned JWT that lasts for six seconds, and notes each run.
const SIGNER: &str = r#"
    echo "$1" >>runs
    encode() { printf %s "$1" | base64 | tr -d '=\n' | tr '+/' '-_'; }
    now=$(date +%s)
    echo "$(encode '{"alg":"none"}').$(encode "{\"sub\":\"fencepost\",\"iat\":$((now - 1)),\"exp\":$((now + 6))}")."
"#;

/// Runs `scan` from another folder than the config's.
fn scan_with(folder: &Path, script: &str) -> Ended {
    let upstream = SECURED.cluster.address_on("SASL", 0);
    let config = folder.join("config.toml");
    fs::write(
        &config,
        format!("version = 1\nupstream = '{upstream}'\n{LOGIN}"),
    )
    .unwrap();
    fs::write(folder.join("sign"), script).unwrap();
    Ended::after(
        Command::new(binary())
            .args(["scan", "--config"])
            .arg(config),
    )
}

#[test]
fn the_command_runs_again_before_its_token_expires_and_aborts_go_on() {
    let name = name_with(&SECURED.cluster, "fencepost", Right::Write);
    let launch = launch("SASL")
        .config(LOGIN)
        .file("sign", SIGNER)
        .policy(ABORTS);
    let proxy = launch.flags(&["--log-level", "trace"]).ready();
    let runs = || fs::read_to_string(proxy.folder().join("runs")).unwrap();
    wait_until("the first token to expire", || runs().lines().count() > 2);

    let line = abandon(&SECURED.cluster, &proxy, &name);

    assert_eq!(line["outcome"], "aborted", "{line}");
    assert!(runs().lines().all(|line| line == "the user"));
    assert_eq!(proxy.events("locked_out").first(), None);
    assert!(!proxy.log().contains("eyJ"));
}

#[test]
fn it_may_print_an_oauth_answer() {
    let token = unsigned_token(json!({"sub": "fencepost"}), 600);
    let answer = json!({"access_token": token, "expires_in": 600});

    scan_with(&scratch("signer-"), &format!("echo '{answer:#}'")).assert(0, "Brokers: 2");
}

#[test]
fn each_failure_is_named_without_what_it_printed() {
    for (script, cause) in [
        ("echo hunter2; echo hunter2 >&2; exit 3", "exit status: 3"),
        ("echo signing; echo hunter2", "the token and nothing else"),
        ("true", "the token and nothing else"),
        (r#"echo '{"token": "hunter2"}'"#, "no `access_token`"),
        ("yes hunter2", "128 KiB or more"),
    ] {
        let ended = scan_with(&scratch("signer-"), script);
        ended.assert(2, cause);
        ended.assert(2, "token_command");
        assert!(!ended.stderr.contains("hunter2"), "{ended:?}");
    }
}

#[test]
fn a_command_that_hangs_is_ended_with_its_children() {
    let folder = scratch("signer-");

    let ended = scan_with(&folder, "sleep 90 & echo $! >child; wait");

    ended.assert(2, "did not end within 10s");
    let child = fs::read_to_string(folder.join("child")).unwrap();
    wait_until("its child to end", || {
        let state = Ended::after(Command::new("ps").args(["-o", "stat=", "-p", child.trim()]));
        state.code != 0 || state.stdout.starts_with('Z')
    });
}
