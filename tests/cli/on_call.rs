//! The on-call commands with no cluster to ask, their tokens, a state folder that fails, and completions.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::json;
use testbed::{Launch, Proxy, free_ports, wait_until};

use crate::{BINARY, Ended, folder_with, run_in};

const TOKEN: &str = "a-token-only-for-tests";

/// Starts an HTTP server that gives every request the same answer. Returns its address, and the
/// head of each request.
fn web_server(status: u16, body: &'static str) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (sender, heads) = mpsc::channel();
    thread::spawn(move || {
        for stream in listener.incoming() {
            let (mut stream, mut head) = (BufReader::new(stream.unwrap()), String::new());
            while stream.read_line(&mut head).unwrap() > 2 {}
            sender.send(head).unwrap();
            let length = body.len();
            let headers = format!("connection: close\r\ncontent-length: {length}");
            let response = format!("HTTP/1.1 {status} -\r\n{headers}\r\n\r\n{body}");
            stream.get_mut().write_all(response.as_bytes()).unwrap();
            // A close on an unread body would reset the connection.
            let _ = stream.read_to_end(&mut Vec::new());
        }
    });
    (address, heads)
}

/// A proxy whose state folder is `state`, and whose token is elsewhere.
fn launch_with_state() -> Launch {
    let launch = Launch::new(Path::new(BINARY), &format!("127.0.0.1:{}", free_ports(1)));
    let launch = launch.env("FENCEPOST_ADMIN_TOKEN", TOKEN);
    launch.flags(&["--state-dir", "state"])
}

fn started(launch: Launch) -> Proxy {
    let proxy = launch.spawn();
    wait_until("the admin port", || proxy.get("/healthz").is_some());
    proxy
}

/// Puts a file in the state folder's place, which fails each write as a full disk does, even for root.
fn break_state(folder: &Path) {
    fs::rename(folder.join("state"), folder.join("aside")).unwrap();
    fs::write(folder.join("state"), "").unwrap();
}

fn mend_state(folder: &Path) {
    fs::remove_file(folder.join("state")).unwrap();
    fs::rename(folder.join("aside"), folder.join("state")).unwrap();
}

fn is_state_unusable(proxy: &Proxy) -> bool {
    let attention = &proxy.api("status")["attention"];
    attention.to_string().contains("state_unusable")
}

/// A proxy that has lifted its one override, and could not save that.
fn with_an_unsaved_lift() -> Proxy {
    let proxy = started(launch_with_state());
    let set = proxy.command(&["override", "--all", "--for", "1h"]);
    set.assert(0, "UNTIL");
    break_state(proxy.folder());
    let lifted = proxy.command(&["override", "--all", "--lift"]);
    lifted.assert(0, "will not survive a restart");
    assert!(is_state_unusable(&proxy));
    proxy
}

#[test]
fn a_lift_that_could_not_be_saved_is_saved_once_the_disk_works() {
    let proxy = with_an_unsaved_lift();

    mend_state(proxy.folder());

    wait_until("the save", || !is_state_unusable(&proxy));
    assert_eq!(proxy.events("state_unusable").len(), 1);
    let proxy = started(proxy.stop("KILL"));
    assert_eq!(proxy.api("overrides")["overrides"], json!([]));
}

#[test]
fn a_lift_that_could_not_be_saved_is_saved_as_the_proxy_stops() {
    let proxy = with_an_unsaved_lift();
    // The proxy gets no time to try again before it is told to stop.
    proxy.signal("STOP");
    mend_state(proxy.folder());
    proxy.signal("TERM");

    let proxy = started(proxy.stop("CONT"));

    assert_eq!(proxy.api("overrides")["overrides"], json!([]));
}

#[test]
fn a_file_that_could_not_be_read_at_the_start_is_read_later_and_undoes_no_change() {
    let proxy = started(launch_with_state());
    for scope in ["--all", "--aborts"] {
        let set = proxy.command(&["override", scope, "--for", "1h"]);
        set.assert(0, "UNTIL");
    }
    let launch = proxy.stop("KILL");
    break_state(&launch.folder);
    let proxy = started(launch);
    for change in ["--all --for 1h", "--all --lift", "--rule default --for 1h"] {
        let words = Vec::from_iter(["override"].into_iter().chain(change.split(' ')));
        let changed = proxy.command(&words);
        changed.assert(0, "will not survive a restart");
    }

    mend_state(proxy.folder());

    wait_until("the save", || !is_state_unusable(&proxy));
    let proxy = started(proxy.stop("KILL"));
    let overrides = proxy.api("overrides")["overrides"].take();
    let scopes = overrides.as_array().unwrap().iter().map(|it| &it["scope"]);
    assert_eq!(Vec::from_iter(scopes), ["rule", "aborts"]);
}

#[test]
fn no_token_goes_to_a_server_that_does_not_ask_for_the_admin_token() {
    let folder = folder_with(&[("admin-token", TOKEN.as_bytes())]);
    for (status, body) in [
        (200, r#"{"overrides": [], "warnings": []}"#),
        (401, r#"{"error": "log in first"}"#),
    ] {
        let (address, heads) = web_server(status, body);
        for command in ["status", "override --all --for 1h", "override --all --lift"] {
            for variables in [&[][..], &[("FENCEPOST_ADMIN_TOKEN", TOKEN)]] {
                let words = format!("{command} --admin {address}");
                run_in(folder.path(), &words, variables);
                let heads = Vec::from_iter(heads.try_iter());
                assert!(heads.len() == 1 && !heads[0].contains(TOKEN), "{heads:?}");
            }
        }
    }
}

#[test]
fn a_command_that_has_the_token_is_not_logged_as_denied_and_one_that_lacks_it_is() {
    let launch = Launch::new(Path::new(BINARY), &format!("127.0.0.1:{}", free_ports(1)));
    let proxy = started(launch);

    let set = proxy.command(&["override", "--all", "--for", "1h"]);

    set.assert(0, "UNTIL");
    proxy.event("override");
    assert!(proxy.events("admin_denied").is_empty());
    let stranger = proxy.command(&["override", "--all", "--lift", "--state-dir", "elsewhere"]);
    stranger.assert(2, "FENCEPOST_ADMIN_TOKEN");
    proxy.event("admin_denied");
}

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
        let launch = Launch::new(Path::new(BINARY), &testbed::unused_address());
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
