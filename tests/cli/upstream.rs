//! An `--upstream` that is not Kafka: each kind of server gets an error that says what it did.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::thread;

use testbed::{Ended, Launch, cases, framed};

use crate::{BINARY, repository};

/// No error, an offer of Metadata v1 alone, no throttle and no tags.
const GREETING: &[u8] = b"\0\0\x02\0\x03\0\x01\0\x01\0\0\0\0\0\0";
/// As the length of an array, 2^31-1.
const ENDLESS: &[u8] = b"\x7f\xff\xff\xff";
const ENDLESS_COMPACT: &[u8] = b"\x80\x80\x80\x80\x08";
const OVERRUN: &str = "would: a field runs past the end of its frame";

/// What a server does with a connection.
type Serve = fn(&mut TcpStream) -> io::Result<()>;

/// It lasts as long as the tests.
fn server(serve: Serve) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            thread::spawn(move || serve(&mut stream));
        }
    });
    address
}

/// Then waits for the client to close, so that no reset overtakes the bytes.
fn say(stream: &mut TcpStream, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes)?;
    io::copy(stream, &mut io::sink()).map(drop)
}

/// Reads a request, and gives its correlation id.
fn listen(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut size = [0; 4];
    stream.read_exact(&mut size)?;
    let mut request = vec![0; u32::from_be_bytes(size) as usize];
    stream.read_exact(&mut request)?;
    Ok(request[4..8].to_vec())
}

/// Answers a request with each body in turn.
fn answer(stream: &mut TcpStream, bodies: &[&[u8]]) -> io::Result<()> {
    for body in bodies {
        let correlation = listen(stream)?;
        stream.write_all(&framed(&[&correlation, *body].concat()))?;
    }
    say(stream, b"")
}

fn echo(stream: &mut TcpStream) -> io::Result<()> {
    io::copy(&mut stream.try_clone()?, stream).map(drop)
}

/// Declares the largest response that is allowed, and closes.
fn break_off(stream: &mut TcpStream) -> io::Result<()> {
    let correlation = listen(stream)?;
    stream.write_all(&[&b"\x10\0\0\0"[..], &correlation].concat())
}

fn the_error_names_the_address_and_the_cause(serve: Serve, cause: &str) {
    let address = server(serve).to_string();
    let mut proxy = Launch::new(Path::new(BINARY), &address).spawn();
    // With too little memory for a buffer of the size that any of these servers declares.
    let mut abort = Command::new("sh");
    abort.args(["-c", "ulimit -d 200000; exec \"$@\"", "sh", BINARY]);
    abort.args(["abort", "--id", "a", "--upstream", &address]);
    abort.env("FENCEPOST_ADMIN", testbed::unused_address());
    abort.env("TOKIO_WORKER_THREADS", "2");

    let aborted = Ended::after(abort.current_dir(repository()));
    let event = proxy.event("cluster_unreachable");

    for why in [&aborted.stderr, event["why"].as_str().unwrap()] {
        assert!(why.contains(&address) && why.contains(cause), "{why}");
    }
    aborted.assert(1, "error: cannot reach the cluster");
    assert_eq!(proxy.get("/readyz").unwrap().0, 503);
    assert!(!proxy.has_ended());
}

cases!(the_error_names_the_address_and_the_cause:
    silence(|it| super::say(it, b""), "sent no response within 5s"),
    a_close_at_once(|_| Ok(()), "closed the connection"),
    a_close_in_mid_response(super::break_off, "closed the connection"),
    an_ssh_greeting(|it| super::say(it, b"SSH-2.0-x\r\n"), "text that begins with `SSH-`"),
    an_smtp_greeting(|it| super::say(it, b"220 mail ESMTP\r\n"), "text that begins with `220 `"),
    a_tls_alert(|it| super::say(it, b"\x15\x03\x03\0\x02\x02\x32"), "speaks TLS"),
    an_echo(super::echo, "it sends the request back"),
    a_huge_size(|it| super::say(it, super::ENDLESS), "a response of 2147483647 bytes"),
    a_negative_size(|it| super::say(it, b"\xff\xff\xff\xfe"), "a response of -2 bytes"),
    an_empty_frame(|it| super::say(it, &[0; 4]), "a response of 0 bytes"),
    another_protocols_frame(
        |it| super::say(it, &testbed::framed(b"\0\0\0\x01ok")),
        "lacks the request's correlation id"
    ),
    zeroes(|it| super::answer(it, &[&[0; 64]]), "does not fit the request"),
    an_endless_array(
        |it| super::answer(it, &[&[b"\0\0", super::ENDLESS_COMPACT].concat()]),
        super::OVERRUN
    ),
    an_endless_array_after_a_good_greeting(
        |it| super::answer(it, &[super::GREETING, super::ENDLESS]),
        super::OVERRUN
    ),
    a_broker_that_is_too_old(
        |it| super::answer(it, &[b"\0\x23\0\0\0\x01\0\x12\0\0\0\x02"]),
        "no version of ApiVersions that fencepost can use"
    )
);
