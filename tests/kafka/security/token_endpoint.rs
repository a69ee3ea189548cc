//! The proxy's own tokens from an OAuth endpoint. The endpoint is scripted, and the brokers are real.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;
use testbed::{Authority, Launch, wait_until};

use super::own_login::{ABORTS, abandon, name_with};
use crate::fixture::acls::Right;
use crate::fixture::sasl::unsigned_token;
use crate::fixture::secured::{SECURED, launch};
use crate::fixture::tunnel::first_certificate;

const SECRET: &str = "the client's+secret/é=%";
/// The client id and the secret, each form-encoded as RFC 6749 asks in section 2.3.1.
const CREDENTIALS: &str = "urn%3Afencepost:the+client%27s%2Bsecret%2F%C3%A9%3D%25";

#[derive(Default)]
struct State {
    /// Each request in lower case, and when it came.
    requests: Vec<(String, Instant)>,
    lifetime_s: i64,
    refusing: bool,
}

struct Endpoint {
    url: String,
    authority: Authority,
    state: Arc<Mutex<State>>,
}

impl Endpoint {
    fn start(lifetime_s: i64) -> Self {
        let (authority, state) = (Authority::new("issuer"), Arc::<Mutex<State>>::default());
        state.lock().unwrap().lifetime_s = lifetime_s;
        let own = authority.server();
        let key = PrivateKeyDer::from_pem_file(own.key()).unwrap();
        let config = ServerConfig::builder_with_provider(Arc::new(default_provider()));
        let config = config.with_safe_default_protocol_versions().unwrap();
        let config = config.with_no_client_auth();
        let config = config.with_single_cert(vec![first_certificate(&own.chain())], key);
        let (config, shared) = (Arc::new(config.unwrap()), Arc::clone(&state));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}/token", listener.local_addr().unwrap());
        thread::spawn(move || {
            for stream in listener.incoming().map(Result::unwrap) {
                let session = ServerConnection::new(Arc::clone(&config)).unwrap();
                let _ = serve(StreamOwned::new(session, stream), &shared);
            }
        });
        Self {
            url,
            authority,
            state,
        }
    }

    fn launch(&self, trusted: &Authority) -> Launch {
        let (url, root) = (&self.url, trusted.root());
        let login = format!(
            "[login]
            mechanism = 'OAUTHBEARER'
            token_url = '{url}'
            token_ca = '{root}'
            client_id = 'urn:fencepost'
            client_secret_env = 'SECRET'
            scope = 'kafka all'"
        );
        let launch = launch("SASL").config(&login).policy(ABORTS);
        let launch = launch.env("SECRET", SECRET).env("NO_PROXY", "127.0.0.1");
        launch.flags(&["--log-level", "trace"])
    }

    fn requests(&self) -> Vec<(String, Instant)> {
        self.state.lock().unwrap().requests.clone()
    }
}

fn serve(stream: impl Read + Write, state: &Mutex<State>) -> io::Result<()> {
    let (mut stream, mut request) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut request)? > 2 {}
    let mut request = request.to_lowercase();
    let mut lines = request.lines();
    let length = lines.find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    (stream.by_ref().take(length.unwrap_or(0))).read_to_string(&mut request)?;
    let mut state = state.lock().unwrap();
    state.requests.push((request, Instant::now()));
    let token = unsigned_token(json!({"sub": "fencepost"}), state.lifetime_s);
    let (status, body) = match state.refusing {
        true => (401, json!({"error": format!("{SECRET} is wrong")})),
        false => (
            200,
            json!({"access_token": token, "expires_in": state.lifetime_s}),
        ),
    };
    let (body, stream) = (body.to_string(), stream.get_mut());
    let length = body.len();
    write!(
        stream,
        "HTTP/1.1 {status} -\r\ncontent-length: {length}\r\n\r\n{body}"
    )?;
    stream.flush()
}

#[test]
fn a_token_is_renewed_before_it_expires_and_aborts_go_on() {
    let name = name_with(&SECURED.cluster, "fencepost", Right::Write);
    let endpoint = Endpoint::start(8);
    let proxy = endpoint.launch(&endpoint.authority).ready();
    wait_until("the first to expire", || endpoint.requests().len() > 2);

    let line = abandon(&SECURED.cluster, &proxy, &name);

    assert_eq!(line["outcome"], "aborted", "{line}");
    let requests = endpoint.requests();
    let ((first, at), (_, renewed_at)) = (&requests[0], &requests[1]);
    assert!((4..8).contains(&renewed_at.duration_since(*at).as_secs()));
    let basic = BASE64_STANDARD.encode(CREDENTIALS);
    assert!(first.contains(&basic.to_lowercase()), "{first}");
    assert!(first.ends_with("grant_type=client_credentials&scope=kafka+all"));
    let log = proxy.log();
    assert!([SECRET, &basic, "eyJ"].iter().all(|it| !log.contains(it)));
    assert_eq!(proxy.events("locked_out").first(), None);
}

#[test]
fn an_endpoint_that_refuses_is_named_without_its_words_and_is_asked_again() {
    let endpoint = Endpoint::start(600);
    endpoint.state.lock().unwrap().refusing = true;
    let proxy = endpoint.launch(&endpoint.authority).ready();
    for event in ["locked_out", "token_unavailable"] {
        let why = proxy.event(event)["why"].to_string();
        assert!(why.contains("token_url") && why.contains("401"), "{why}");
    }

    endpoint.state.lock().unwrap().refusing = false;

    proxy.event("let_in");
    assert!(!proxy.log().contains(SECRET));
}

#[test]
fn an_endpoint_that_is_not_trusted_is_sent_no_secret() {
    let endpoint = Endpoint::start(600);

    let proxy = endpoint.launch(&Authority::new("stranger")).ready();

    let why = proxy.event("locked_out")["why"].to_string();
    assert!(why.contains("certificate"), "{why}");
    assert!(endpoint.requests().is_empty());
}
