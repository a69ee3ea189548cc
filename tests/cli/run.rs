//! Mistakes in flags and files, and a start with no cluster.

use std::fs;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Duration;

use testbed::{Launch, free_ports, unused_address, wait_until};

use crate::{BINARY, Ended, folder_with, run_in};

#[test]
fn each_mistake_gets_one_message_that_names_its_cause() {
    let folder = folder_with(&[
        ("utf16.toml", b"\xff\xfev\0"),
        ("huge.toml", &vec![b'#'; 5 << 20]),
        (
            "key.toml",
            b"version = 1\ntls.certificate = '-----BEGIN PRIVATE KEY-----hunter2'",
        ),
        (
            "login.toml",
            b"version = 1\nlogin = { mechanism = 'OAUTHBEARER', token_file = 'hunter2' }",
        ),
        ("typo.toml", b"version = 1\n[limits]\nmax_conections = 1"),
    ]);
    fs::create_dir(folder.path().join("empty")).unwrap();
    let busy = TcpListener::bind("127.0.0.1:0").unwrap();
    let (busy, free) = (busy.local_addr().unwrap(), free_ports(1));
    let run = format!("run --upstream {}", unused_address());
    let abort = format!("abort --upstream {}", unused_address());
    for (arguments, code, cause) in [
        (
            "policy check absent.toml".to_owned(),
            1,
            "cannot read absent.toml: No such file",
        ),
        ("policy check utf16.toml".to_owned(), 1, "UTF-8"),
        (
            "policy check huge.toml".to_owned(),
            1,
            "larger than 4194304 bytes",
        ),
        (
            "policy check empty".to_owned(),
            1,
            "empty holds no *.toml file",
        ),
        ("run".to_owned(), 1, "give --upstream"),
        (
            "abort --id a".to_owned(),
            1,
            "with no proxy, give the id and --upstream",
        ),
        (abort.clone(), 2, "--id"),
        (
            "abort a --policy p.toml".to_owned(),
            1,
            "goes by its own policy",
        ),
        (format!("{abort} a --note why"), 1, "is not audited"),
        (
            format!("{abort} --topic t"),
            1,
            "only a running proxy can choose",
        ),
        (format!("{abort} --id a --partition 0"), 2, "cannot be used"),
        (format!("{abort} --id="), 2, "from 1 to 32767 bytes"),
        (format!("{abort} --topic t/u --partition 0"), 2, "249"),
        (format!("{abort} --id a"), 1, "cannot reach the cluster"),
        ("run --upstream kafka".to_owned(), 2, "expected HOST:PORT"),
        (format!("{run} --log-format xml"), 2, "text, json"),
        (
            format!("{run} --state-topic __consumer_offsets"),
            2,
            "Kafka's own",
        ),
        (format!("{run} --state-topic a/b"), 2, "a topic's name"),
        (
            format!("{run} --advertise proxy/9092"),
            2,
            "not a host name",
        ),
        (
            format!("{run} --listen 0.0.0.0:{free}"),
            1,
            "give --advertise",
        ),
        (
            format!("{run} --config key.toml"),
            1,
            "a PEM block where the path",
        ),
        (
            format!("{run} --config login.toml"),
            1,
            "key names: No such file",
        ),
        (format!("{run} --config typo.toml"), 1, "typo.toml:3"),
        (
            format!(
                "{run} --admin 127.0.0.1:{free} --listen 127.0.0.1:{} --audit absent/audit.log",
                free_ports(1)
            ),
            1,
            "cannot write to absent/audit.log (--audit): No such file",
        ),
        (
            format!("{run} --admin {busy}"),
            1,
            "(--admin): Address already in use",
        ),
        (
            format!("{run} --admin 127.0.0.1:{free} --listen {busy}"),
            1,
            "(--listen): Address already in use",
        ),
        (
            format!("{run} --admin 127.0.0.1:{free} --listen 127.0.0.1:{free}"),
            1,
            "already in use",
        ),
    ] {
        let Ended {
            code: actual,
            stderr,
            ..
        } = run_in(folder.path(), &arguments, &[]);
        assert!(!stderr.contains("hunter2"), "{stderr}");
        assert_eq!(actual, code, "{arguments}: {stderr}");
        assert!(
            stderr.starts_with("error: ") && stderr.contains(cause),
            "{arguments}: {stderr}"
        );
        assert_eq!(
            stderr.matches("error: ").count(),
            1,
            "{arguments}: {stderr}"
        );
    }
}

#[test]
fn a_flag_wins_over_a_variable_and_that_over_the_config_file() {
    let upstream = unused_address();
    let config = format!("version = 1\nupstream = '{upstream}'\npolicy = 'from-file'");
    let folder = folder_with(&[("config.toml", config.as_bytes())]);
    let variable = [("FENCEPOST_POLICY", "from-variable")];
    for (flag, variables, winner) in [
        ("", &[][..], "from-file"),
        ("", &variable, "from-variable"),
        (" --policy from-flag", &variable, "from-flag"),
    ] {
        let ended = run_in(
            folder.path(),
            &format!("run --config config.toml{flag}"),
            variables,
        );
        assert!(
            ended.stderr.contains(&format!("cannot read {winner}")),
            "{}",
            ended.stderr
        );
    }
}

#[test]
fn a_low_soft_limit_on_open_files_is_raised() {
    let script = format!("#!/bin/sh\nulimit -S -n 20\nexec {BINARY} \"$@\"\n");
    let folder = folder_with(&[("run", script.as_bytes())]);
    let limited = folder.path().join("limited");
    // A copy made by another process, so that no thread of this one holds it open for writing.
    let mut install = Command::new("install");
    install.arg(folder.path().join("run")).arg(&limited);
    assert!(install.status().unwrap().success());
    let proxy = Launch::new(&limited, &unused_address()).spawn();
    let admin = proxy.event("started")["admin"].as_str().unwrap().to_owned();

    let _idle = [(); 40].map(|()| TcpStream::connect(&admin).unwrap());

    assert_eq!(proxy.get("/healthz").unwrap().0, 200);
}

#[test]
fn an_upstream_that_is_down_or_not_kafka_is_named_once_and_waited_for() {
    let web_server = TcpListener::bind("127.0.0.1:0").unwrap();
    let (web, down) = (web_server.local_addr().unwrap(), free_ports(1));
    thread::spawn(move || {
        for mut stream in web_server.incoming().map(Result::unwrap) {
            let _ = stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n");
            let _ = std::io::copy(&mut stream, &mut std::io::sink());
        }
    });
    let upstream = format!("{web},127.0.0.1:{down}");
    let mut proxy = Launch::new(Path::new(BINARY), &upstream).spawn();

    let why = proxy.event("cluster_unreachable")["why"].to_string();

    assert!(
        why.contains(&format!("{web} does not answer as a Kafka listener")),
        "{why}"
    );
    assert!(
        why.contains(&format!("127.0.0.1:{down}: Connection refused")),
        "{why}"
    );
    thread::sleep(Duration::from_secs(2));
    assert_eq!(proxy.events("cluster_unreachable").len(), 1);
    assert_eq!(proxy.get("/readyz").unwrap().0, 503);
    proxy.signal("TERM");
    wait_until("the exit", || proxy.has_ended());
    proxy.event("stopped");
}
