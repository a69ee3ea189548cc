//! Who may call the admin API, and what it makes of bad requests.

use std::fs;
use std::io::{self, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;
use testbed::http;

use crate::fixture::Fixture;
use crate::fixture::clusters::LAX_PAIR;

const READS: [&str; 7] = [
    "status",
    "transactions",
    "why?id=a",
    "verdicts",
    "findings",
    "producer-ids",
    "overrides",
];
const CHANGE: &str = r#"{"scope": "all", "for": "1h"}"#;
const JSON: (&str, &str) = ("content-type", "application/json");

fn call(
    fixture: &Fixture,
    method: &str,
    route: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> (u16, String) {
    let url = format!("{}/v1/{route}", fixture.proxy.admin_url());
    http(method, &url, headers, body).unwrap()
}

fn bearer(fixture: &Fixture) -> String {
    format!("Bearer {}", fixture.proxy.token())
}

/// It listens on every address, and is called on loopback alone.
pub fn off_loopback(launch: testbed::Launch) -> testbed::Launch {
    let admin = format!("0.0.0.0:{}", launch.port - 1);
    launch.env("FENCEPOST_ADMIN", &admin)
}

#[test]
fn on_loopback_only_a_change_takes_the_token() {
    let fixture = Fixture::on(&LAX_PAIR, "");
    for route in READS {
        assert_eq!(call(&fixture, "GET", route, &[], "").0, 200, "{route}");
    }
    let bearer = bearer(&fixture);
    for offered in [
        JSON,
        ("authorization", &bearer[..bearer.len() - 1]),
        ("cookie", &bearer),
    ] {
        assert_eq!(
            call(&fixture, "POST", "overrides", &[JSON, offered], CHANGE).0,
            401
        );
        assert_eq!(
            call(&fixture, "DELETE", "overrides?scope=all", &[offered], "").0,
            401
        );
    }
    assert_eq!(fixture.proxy.api("overrides")["overrides"], json!([]));
    assert_eq!(
        fixture.audited("admin_denied", 1)[0]["route"],
        "/v1/overrides"
    );

    let allowed = call(
        &fixture,
        "POST",
        "overrides",
        &[JSON, ("authorization", &bearer)],
        CHANGE,
    );

    assert_eq!(allowed.0, 200, "{allowed:?}");
    let file = fs::metadata(fixture.proxy.folder().join("admin-token")).unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_refusal_reaches_a_client_whose_body_comes_late() {
    let fixture = Fixture::on(&LAX_PAIR, "");
    let mut stream = TcpStream::connect(fixture.proxy.admin_url().replace("http://", "")).unwrap();
    let head = "POST /v1/overrides HTTP/1.1\r\nconnection: close\r\ncontent-length: 3\r\n\r\n";
    for part in [head, "{", " ", "}"] {
        stream.write_all(part.as_bytes()).unwrap();
        sleep(Duration::from_millis(100));
    }
    assert!(
        io::read_to_string(stream)
            .unwrap()
            .starts_with("HTTP/1.1 401")
    );
}

#[test]
fn off_loopback_each_read_takes_it_too_and_is_audited_but_probes_and_metrics_do_not() {
    let fixture = Fixture::with(&LAX_PAIR, "", off_loopback);
    for route in READS {
        assert_eq!(call(&fixture, "GET", route, &[], "").0, 401, "{route}");
        let allowed = call(
            &fixture,
            "GET",
            route,
            &[("authorization", &bearer(&fixture))],
            "",
        );
        assert_eq!(allowed.0, 200, "{route}");
    }
    assert_eq!(
        fixture.audited("admin_read", READS.len())[0]["peer"],
        "127.0.0.1"
    );
    for route in ["/", "/healthz", "/readyz", "/metrics"] {
        assert_eq!(fixture.proxy.get(route).unwrap().0, 200, "{route}");
    }
    fixture
        .proxy
        .command(&["override"])
        .assert(0, "No override");
    let stranger = fixture
        .proxy
        .command(&["status", "--state-dir", "elsewhere"]);
    stranger.assert(2, "FENCEPOST_ADMIN_TOKEN");
}

#[test]
fn a_bad_request_gets_its_cause_and_changes_nothing() {
    let fixture = Fixture::on(&LAX_PAIR, "");
    let headers = [JSON, ("authorization", &bearer(&fixture))];
    let long = json!({"scope": "all", "for": "1h", "note": "x".repeat(1_001)}).to_string();
    for (route, body, status, cause) in [
        ("verdicts?limit=0", "", 400, "from 1 to 1000"),
        ("findings?limit=1001", "", 400, "from 1 to 1000"),
        ("producer-ids?after=7", "", 400, "the last page's `next`"),
        ("transactions?topics=a", "", 400, "unknown field `topics`"),
        ("transactions?topic=a&group=b", "", 400, "not both"),
        ("why", "", 400, "give one of `id`"),
        ("why?id=", "", 400, "from 1 to 32767 bytes"),
        ("transaction", "", 404, "no such route"),
        ("overrides", "{", 400, "EOF"),
        (
            "overrides",
            r#"{"scope": "all"}"#,
            422,
            "missing field `for`",
        ),
        (
            "overrides",
            r#"{"scope": "all", "for": "1h", "rule": "a"}"#,
            422,
            "unknown field `rule`",
        ),
        (
            "overrides",
            r#"{"scope": "all", "name": "a", "for": "1h"}"#,
            400,
            "take a `name`",
        ),
        (
            "overrides",
            r#"{"scope": "principal", "name": "User:", "for": "1h"}"#,
            400,
            "take a `name`",
        ),
        ("overrides", &long, 400, "at most 1000 bytes"),
        ("overrides", &" ".repeat(16_385), 413, "length limit"),
    ] {
        let method = if body.is_empty() { "GET" } else { "POST" };
        let (code, answer) = call(&fixture, method, route, &headers, body);
        let error = answer.parse::<serde_json::Value>().unwrap()["error"].to_string();
        assert!(
            code == status && error.contains(cause),
            "{route}: {code} {answer}"
        );
    }
    assert_eq!(fixture.proxy.api("overrides")["overrides"], json!([]));
}
