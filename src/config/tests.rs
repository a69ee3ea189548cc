use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use clap::Parser;
use fencepost_core::base::LoginClaim;

use super::*;

#[derive(Parser)]
struct Run {
    #[command(flatten)]
    flags: Flags,
}

fn load(config: &Path) -> Result<Settings, ConfigError> {
    Settings::load(Run::parse_from(["run", "--config", config.to_str().unwrap()]).flags)
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/v1/{name}"))
}

fn pair(name: &str) -> KeyPair {
    KeyPair {
        certificate: fixture(&format!("{name}.crt")).into(),
        key: Some(fixture(&format!("{name}.key")).into()),
    }
}

fn written(text: &str) -> Result<Settings, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("version = 1\nupstream = 'a:1'\n{text}")).unwrap();
    load(file.path()).map_err(|error| error.to_string())
}

fn advertised(settings: &Settings, node: i32) -> String {
    let place = settings.addresses.place(NodeId(node)).unwrap();
    format!("{:?} {}", place.port, place.advertised)
}

#[test]
fn a_version_1_config_opens_whole() {
    let settings = load(&fixture("config.toml")).unwrap();

    let own = [&settings.addresses.listen, &settings.admin.address];
    let addresses = settings.upstream.iter().chain(own).map(ToString::to_string);
    assert_eq!(
        addresses.collect::<Vec<_>>().join(" "),
        "kafka-1.invalid:9092 [::1]:9092 0.0.0.0:29092 127.0.0.1:29000"
    );
    assert_eq!(
        advertised(&settings, 1001),
        "Some(29093) fencepost.invalid:29093"
    );
    assert_eq!(settings.policy, Some(fixture("policy")));
    assert_eq!(settings.admin.state_dir, fixture("state"));
    let token = Token::Given(Secret::File(fixture("admin-token")));
    assert_eq!(settings.admin.token, token);
    assert_eq!(settings.log_format, Format::Json);
    assert_eq!(settings.threads.get(), 3);
    let group = settings.group.as_ref().unwrap();
    let timing = [group.gone_after.unwrap(), group.catch_up].map(|duration| duration.as_secs());
    assert_eq!((&*group.topic, timing), ("fencepost-state", [120, 3]));
    let limits = Limits {
        max_connections: 5_000,
        max_connections_per_source: 500,
        first_request_timeout: Duration::from_secs(60),
        handshake_timeout: Duration::from_secs(5),
        head_timeout: Duration::from_secs(10),
        max_request_bytes: 2 << 20,
        max_long_heads: 8,
        max_requests_in_flight: 64,
        max_held_requests: 100,
        max_buffer_bytes: 1 << 20,
        max_whole_response_bytes: 64 << 20,
        max_tracked_ids: 50_000,
        max_holders: 4_000,
        max_budgets: 3_000,
        max_policy_bytes: 8 << 20,
        max_policy_rules: 20_000,
    };
    let sockets = Sockets {
        receive_buffer_bytes: NonZeroU32::new(128 << 10),
        send_buffer_bytes: NonZeroU32::new(256 << 10),
        splice: false,
    };
    assert_eq!((settings.limits, settings.sockets), (limits, sockets));
}

#[test]
fn the_balancer_is_at_the_advertised_address_unless_the_file_names_another() {
    let balancer = |text: &str| written(text).unwrap().balancer_address.to_string();
    let advertise = "advertise = 'proxy.invalid:9092'";

    assert_eq!(balancer(advertise), "proxy.invalid:9092");
    let both = format!("{advertise}\nbalancer_address = 'haproxy:19092'");
    assert_eq!(balancer(&both), "haproxy:19092");
}

#[test]
fn a_version_1_config_with_tls_and_a_password_opens_whole() {
    let settings = load(&fixture("config-secured.toml")).unwrap();

    assert_eq!(
        advertised(&settings, 1001),
        "Some(29101) fencepost.invalid:10452"
    );
    assert_eq!(advertised(&settings, 7), "Some(29102) seven.invalid:9093");
    assert_eq!(format!("{:?}", settings.balancers), "[10.0.0.0/8, ::1/128]");
    assert_eq!(settings.log_level, Level::Debug);
    let (clients, brokers) = (settings.tls.clients.unwrap(), settings.tls.brokers.unwrap());
    let (certificate, key) = (clients.certificate, clients.key);
    assert_eq!(KeyPair { certificate, key }, pair("proxy"));
    assert_eq!(clients.client_ca, Some(fixture("clients-ca.crt").into()));
    assert_eq!(clients.client_certificates, Some(Demand::Optional));
    assert_eq!(brokers.ca, [PathBuf::from("/etc/cluster-ca.crt").into()]);
    assert!(!brokers.verify_hostname);
    let identity = settings.tls.identity;
    assert_eq!(identity.per_client, Some(fixture("identities")));
    assert_eq!(
        identity.shared,
        Some(SharedIdentity::Certificate(pair("shared")))
    );
    assert_eq!(settings.login.certificate, Some(pair("login")));
    let sasl = settings.login.sasl.unwrap();
    assert_eq!(
        (sasl.mechanism, &*sasl.username),
        (Mechanism::ScramSha512, "fencepost")
    );
    assert_eq!(
        sasl.secret,
        SaslSecret::Stored(Secret::File(fixture("password")))
    );
    // The token's claims are {"sub":"x","azp":"payments"}.
    let token = LoginClaim::TokenPayload("eyJzdWIiOiJ4IiwiYXpwIjoicGF5bWVudHMifQ".into());
    for claim in [
        LoginClaim::Name("KEY123".into()),
        LoginClaim::Name("CN=payments".into()),
        token,
    ] {
        assert_eq!(
            settings.principals.resolve(claim).unwrap().name(),
            "payments"
        );
    }
    let Shutdown {
        notice,
        spread,
        timeout,
    } = settings.shutdown;
    assert_eq!(
        [notice, spread, timeout],
        [0, 10, 60].map(Duration::from_secs)
    );
}

#[test]
fn a_version_1_config_with_one_port_and_oauth_opens_whole() {
    let settings = load(&fixture("config-oauth.toml")).unwrap();

    assert_eq!(advertised(&settings, 3), "None b-3.fencepost.invalid:19092");
    assert_eq!(
        settings.tls.identity.shared,
        Some(SharedIdentity::NoCertificate)
    );
    let sasl = settings.login.sasl.unwrap();
    let endpoint = TokenEndpoint {
        url: "https://issuer.invalid/token".into(),
        ca: Some(fixture("issuer-ca.crt").into()),
        client_secret: Secret::Variable("CLIENT_SECRET".into()),
        encodes_credentials: true,
        client_id: "fencepost".into(),
        scope: Some("kafka".into()),
    };
    assert_eq!(sasl.secret, SaslSecret::Endpoint(endpoint));
    assert_eq!(sasl.extensions["logicalCluster"], "lkc-1");
}

#[test]
fn each_secret_may_be_in_a_file_or_in_a_variable() {
    for (keys, name) in [
        ("mechanism = 'PLAIN'\nusername = 'u'", "password"),
        ("mechanism = 'OAUTHBEARER'", "token"),
        (
            "mechanism = 'OAUTHBEARER'\ntoken_url = 'http://a'\nclient_id = 'c'",
            "client_secret",
        ),
    ] {
        for (place, secret) in [
            ("file", Secret::File("/S".into())),
            ("env", Secret::Variable("/S".into())),
        ] {
            let settings = written(&format!("[login]\n{keys}\n{name}_{place} = '/S'"));
            let found = match settings.unwrap().login.sasl.unwrap().secret {
                SaslSecret::Stored(found) => found,
                SaslSecret::Endpoint(endpoint) => endpoint.client_secret,
                command => panic!("{command:?}"),
            };
            assert_eq!(found, secret);
        }
    }
}

#[test]
fn keys_that_cannot_work_together_are_named() {
    let mtls = "[tls]\ncertificate = 'a'\nclient_ca = 'b'";
    let node = |id: i32, port: u16| format!("[[nodes]]\nid = {id}\nport = {port}\n");
    for (text, cause) in [
        (mtls, "Say who that is in [upstream_identity]"),
        (&format!("{mtls}\n[upstream_identity]"), "Say who that is"),
        (
            &format!("{mtls}\n[upstream_identity]\nshared = true"),
            r#"expected "none", or"#,
        ),
        (
            &format!("{mtls}\n[upstream_identity]\nper_client = 'c'"),
            "needs an [upstream_tls]",
        ),
        ("[upstream_identity]\nper_client = 'c'", "needs `client_ca`"),
        (
            "[tls]\ncertificate = 'a'\nclient_certificates = 'required'",
            "needs `client_ca`",
        ),
        ("[login]\ncertificate = 'a'", "needs an [upstream_tls]"),
        ("[login]", "takes only these together"),
        ("[login]\nmechanism = 'GSSAPI'", "expected one of `PLAIN`"),
        (
            "[login]\nmechanism = 'PLAIN'\nusername = 'u'",
            "`password_file` and `password_env`",
        ),
        (
            "[login]\nmechanism = 'OAUTHBEARER'\ntoken_env = 'T'\nscope = 's'",
            "only these together",
        ),
        (
            "[login]\nmechanism = 'OAUTHBEARER'\ntoken_url = 'issuer'",
            "https://",
        ),
        ("advertise = 'b-{node}.example'", "needs a [tls] section"),
        (
            &format!("first_node_id = 1\n{}", node(1, 1)),
            "give only one",
        ),
        (&(node(1, 1) + &node(1, 2)), "node 1 is listed twice"),
        (&(node(1, 1) + &node(2, 1)), "node 1 has port 1 already"),
        (
            "[[principals.rewrite]]\nfrom = 'CN=(.*)'\nto = '$1_app'",
            "no group for `$1_app`",
        ),
        (
            "[[principals.rewrite]]\nfrom = 'CN=(.*'\nto = '$1'",
            "unclosed group",
        ),
        ("state_topic = '__transaction_state'", "Kafka's own"),
        ("[default]", "belongs in a policy"),
        ("first_node_id = 2147483648", "from 0 to 2147483647"),
        ("shutdown.timeout = '5s'", "must be longer than"),
    ] {
        let error = written(text).unwrap_err();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn a_login_with_kafkas_name_for_no_login_is_anonymous() {
    let principals = written("principals.names.guest = 'ANONYMOUS'")
        .unwrap()
        .principals;
    for name in ["ANONYMOUS", "guest"] {
        let principal = principals.resolve(LoginClaim::Name(name.into()));
        assert_eq!(principal, Some(fencepost_core::base::Principal::Anonymous));
    }
}

#[test]
fn a_replica_with_an_address_of_its_own_is_named_by_it() {
    let name = |admin: &str| {
        let settings = written(&format!("state_topic = 't'\nadmin = '{admin}'"));
        settings.unwrap().group.unwrap().name
    };
    assert_eq!(&*name("10.0.0.7:19000"), "10.0.0.7:19000");
    assert_eq!(name("0.0.0.0:19000"), name("127.0.0.1:19000"));
}

#[test]
fn a_secret_that_was_written_into_the_file_is_not_shown_in_its_error() {
    for line in [
        "password = 'hunter2'",
        "password = hunter2",
        "client_secret = \"hunter2",
        "sasl.jaas.config = 'Module required hunter2'",
    ] {
        let error = written(&format!("[login]\nmechanism = 'PLAIN'\n{line}")).unwrap_err();
        assert!(
            error.contains(":5") && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn a_clients_properties_replace_the_login_and_never_turn_tls_off() {
    let client = tempfile::NamedTempFile::new().unwrap();
    let keys = "bootstrap.servers=b:2\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN
        sasl.username=ada\nsasl.password=x";
    std::fs::write(&client, keys).unwrap();

    let settings = written(&format!(
        "command_config = {:?}\n[upstream_tls]\n[login]\nmechanism = 'OAUTHBEARER'\ntoken_env = 'T'",
        client.path()
    ));

    let settings = settings.unwrap();
    assert_eq!(settings.upstream, ["a:1".parse().unwrap()]);
    assert_eq!(settings.login.sasl.unwrap().username, "ada");
    assert_eq!(settings.tls.brokers, Some(BrokerSide::default()));
}

#[test]
fn a_token_command_is_a_line_or_a_list() {
    for command in [r#""sign --as 'a b'""#, "['sign', '--as', 'a b']"] {
        let keys = format!("[login]\nmechanism = 'OAUTHBEARER'\ntoken_command = {command}");
        let secret = written(&keys).unwrap().login.sasl.unwrap().secret;
        let expected = TokenCommand {
            program: "sign".into(),
            arguments: vec!["--as".into(), "a b".into()],
            folder: std::env::temp_dir(),
        };
        assert_eq!(secret, SaslSecret::Command(expected));
    }
}

#[test]
fn a_file_for_a_callback_handler_keeps_the_configs_token_command_and_its_trust() {
    for mechanism in ["OAUTHBEARER", "AWS_MSK_IAM"] {
        let client = tempfile::NamedTempFile::new().unwrap();
        let keys = format!("security.protocol=SASL_SSL\nsasl.mechanism={mechanism}");
        std::fs::write(&client, keys).unwrap();
        let config = format!(
            "command_config = {:?}\nupstream_tls.ca = '/ca'\n",
            client.path()
        );
        assert!(written(&config).unwrap_err().contains("`token_command`"));

        let settings = written(&format!(
            "{config}[login]\nmechanism = 'OAUTHBEARER'\ntoken_command = 'sign'"
        ));

        let settings = settings.unwrap();
        assert!(matches!(
            settings.login.sasl.unwrap().secret,
            SaslSecret::Command(_)
        ));
        assert_eq!(
            settings.tls.brokers.unwrap().ca,
            [PathBuf::from("/ca").into()]
        );
    }
}
