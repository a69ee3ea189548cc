//! The on-call commands with no proxy to ask, their tokens, and completions.

use std::fs;
use std::path::Path;
use std::process::Command;

use testbed::{Launch, free_ports};

use crate::{BINARY, Ended, folder_with, run_in};

#[test]
fn with_nothing_to_ask_each_exits_with_2_and_gives_scripts_the_cause_too() {
    let (folder, nobody) = (folder_with(&[]), format!("127.0.0.1:{}", free_ports(1)));
    for (command, cause) in [
        ("status --admin", "is a proxy running"),
        ("transactions --admin", "is a proxy running"),
        ("why id --admin", "is a proxy running"),
        ("override --all --for 1h --admin", "is a proxy running"),
        ("scan --upstream", "cannot reach the cluster"),
    ] {
        let ended = run_in(folder.path(), &format!("{command} {nobody} --json"), &[]);
        ended.assert(2, cause);
        assert!(
            ended.json()["errors"][0]["message"]
                .to_string()
                .contains(&nobody)
        );
    }
}

#[test]
fn a_proxy_that_still_waits_for_its_cluster_takes_an_override_with_a_token_that_was_replaced() {
    let upstream = format!("127.0.0.1:{}", free_ports(1));
    let launch = Launch::new(Path::new(BINARY), &upstream).file("token", "the-first-of-two-tokens");
    let proxy = launch.config("admin_token_file = 'token'").spawn();
    proxy.event("cluster_unreachable");
    proxy.command(&["status"]).assert(1, "NOT READY");

    fs::write(proxy.folder().join("token"), "the-second-of-two-tokens\n").unwrap();

    let words = "override --all --for 1h --config config.toml";
    proxy
        .command(&Vec::from_iter(words.split(' ')))
        .assert(0, "UNTIL");
    let admin = proxy.admin_url().replace("http://", "");
    let variables = [
        ("FENCEPOST_ADMIN", &*admin),
        ("FENCEPOST_ADMIN_TOKEN", "the-first-of-two-tokens"),
    ];
    run_in(proxy.folder(), words, &variables).assert(2, "that is not the admin token");
}

#[test]
fn a_token_that_is_given_and_unusable_stops_the_start_and_is_not_shown() {
    for (token, cause) in [
        ("hunter2", "from 16 to 1,024"),
        ("", "no secret in FENCEPOST_ADMIN_TOKEN"),
    ] {
        let launch = Launch::new(Path::new(BINARY), "127.0.0.1:1");
        let mut proxy = launch.env("FENCEPOST_ADMIN_TOKEN", token).spawn();
        assert_eq!(proxy.exit_code(), Some(1));
        assert!(proxy.log().contains(cause) && !proxy.log().contains("hunter2"));
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = r#"eval "$("$0" completions bash)"
        try() { COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _fencepost "$1" "${!#}" "${@: -2:1}"; echo "${COMPREPLY[*]}"; }
        try fencepost tr; try fencepost override --ab"#;
    let ended = Ended::after(Command::new("bash").args(["-c", script, BINARY]));
    assert_eq!(ended.stdout, "transactions\n--aborts\n", "{ended:?}");
}
