use std::path::PathBuf;

use super::*;
use crate::config::{
    Contents, Hidden, KeyFile, Mechanism, Sasl, SaslSecret, Secret, TokenEndpoint,
};

const SASL: &str = "security.protocol=SASL_PLAINTEXT\n";

fn parse(text: &str) -> ClientSettings {
    ClientSettings::parse(text.as_bytes()).unwrap()
}

fn sasl(text: &str) -> Sasl {
    parse(&format!("{SASL}{text}")).login.sasl.unwrap()
}

fn given(text: &str) -> Secret {
    Secret::Given(Hidden(text.to_owned()))
}

#[test]
fn a_jaas_line_gives_the_password_that_java_would_send() {
    for (options, password) in [
        (r#"username="ada" password="a b;c=d#e";"#, "a b;c=d#e"),
        (r#"username='ada' password='a"b//c';"#, r#"a"b//c"#),
        (r#"username=ada password=plain-word_1"#, "plain-word_1"),
        ("\\\n  username = \"ada\" \\\n  password = \"x\" ;", "x"),
        (r#"/* old */ username="ada" password="x"; // new"#, "x"),
        // One level of escapes is the file's, and one is the JAAS line's.
        (r#"username="ada" password="a\\\\b\\"c\\101";"#, r#"a\b"cA"#),
        (r#"username="ada" password="\u2168é";"#, "\u{2168}é"),
    ] {
        let login = sasl(&format!(
            "sasl.mechanism: SCRAM-SHA-512\nsasl.jaas.config=org.example.Module required {options}"
        ));
        assert_eq!(
            (login.mechanism, &*login.username),
            (Mechanism::ScramSha512, "ada")
        );
        assert_eq!(
            login.secret,
            SaslSecret::Stored(given(password)),
            "{options}"
        );
    }
}

#[test]
fn in_librdkafkas_file_a_backslash_stands_for_itself() {
    let login = sasl(
        "sasl.password=a\\u12=\\\nsasl.username=ada\nsasl.mechanisms=PLAIN\n#sasl.password=old",
    );

    assert_eq!(login.username, "ada");
    assert_eq!(login.secret, SaslSecret::Stored(given(r"a\u12=\")));
}

#[test]
fn a_file_gives_the_same_settings_however_it_was_saved() {
    for keys in [
        "sasl.username=ada\nsasl.password=é",
        "sasl.jaas.config=Module required \\\n username='ada' password='é';",
    ] {
        let clean = format!("security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nacks=all\n{keys}");
        let utf16 = format!("\u{feff}{clean}");
        for saved in [
            format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n")).into_bytes(),
            utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            [b"# Z\xfcrich\n\n", clean.as_bytes(), b"  \n"].concat(),
            format!("#ssl.truststore.location=C:\\users\nclient.id=\\ud83d\\ude00\n{clean}")
                .into_bytes(),
            clean.replace("l=SASL_SSL", "l = sasl_ssl ").into_bytes(),
        ] {
            assert_eq!(ClientSettings::parse(&saved), Ok(parse(&clean)));
        }
    }
}

#[test]
fn each_clients_keys_give_the_same_token_endpoint() {
    let url = "sasl.oauthbearer.token.endpoint.url=https://issuer.invalid/token";
    for keys in [
        format!(
            "{url}\nsasl.jaas.config=Module required clientId='c' clientSecret='s' scope='k' extension_pool='p';"
        ),
        format!(
            "{url}\nsasl.oauthbearer.client.credentials.client.id=c\nsasl.oauthbearer.scope=k
            sasl.oauthbearer.client.credentials.client.secret=s\nsasl.jaas.config=Module required extension_pool=p;"
        ),
        format!(
            "{url}\nsasl.oauthbearer.method=oidc\nsasl.oauthbearer.client.id=c\nsasl.oauthbearer.client.secret=s
            sasl.oauthbearer.scope=k\nsasl.oauthbearer.extensions=pool=p"
        ),
        "sasl.jaas.config=Module required oauth.token.endpoint.uri='https://issuer.invalid/token' \
        oauth.client.id='c' oauth.client.secret='s' oauth.scope='k' oauth.sasl.extension.pool='p';"
            .to_owned(),
    ] {
        let login = sasl(&format!("sasl.mechanism=OAUTHBEARER\n{keys}"));
        let endpoint = TokenEndpoint {
            url: "https://issuer.invalid/token".into(),
            ca: None,
            client_id: "c".into(),
            client_secret: given("s"),
            scope: Some("k".into()),
            encodes_credentials: false,
        };
        assert_eq!(login.secret, SaslSecret::Endpoint(endpoint), "{keys}");
        assert_eq!(login.extensions, [("pool".into(), "p".into())].into());
    }
}

#[test]
fn a_token_endpoints_trust_may_be_in_the_file_itself() {
    let keys =
        "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=https://issuer.invalid
        sasl.oauthbearer.client.id=c\nsasl.oauthbearer.client.secret=s";
    for (line, key) in [
        ("https.ca.pem=PEM", "https.ca.pem"),
        (
            "sasl.jaas.config=M required oauth.ssl.truststore.certificates=PEM;",
            "sasl.jaas.config",
        ),
    ] {
        let SaslSecret::Endpoint(endpoint) = sasl(&format!("{keys}\n{line}")).secret else {
            panic!("{line}");
        };
        assert_eq!(
            endpoint.ca.unwrap().contents,
            Contents::Inline(key, Hidden("PEM".into()))
        );
    }
}

#[test]
fn a_file_address_for_the_endpoint_is_a_tokens_file() {
    for url in ["file:/run/token", "file:///run/token"] {
        let keys = format!("sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url={url}");
        assert_eq!(
            sasl(&keys).secret,
            SaslSecret::Stored(Secret::File("/run/token".into()))
        );
    }
}

#[test]
fn the_host_is_checked_unless_the_file_turns_that_off() {
    for (line, is_checked) in [
        ("", true),
        ("ssl.endpoint.identification.algorithm=https", true),
        ("enable.ssl.certificate.verification=false", true),
        ("ssl.endpoint.identification.algorithm=", false),
        ("ssl.endpoint.identification.algorithm=none", false),
    ] {
        let tls = parse(&format!("security.protocol=SSL\n{line}"))
            .tls
            .unwrap();
        assert_eq!(
            (tls.verify_hostname, tls.ca),
            (is_checked, vec![]),
            "{line}"
        );
    }
}

#[test]
fn keys_that_the_protocol_does_not_use_are_passed_over() {
    let settings = parse("sasl.mechanism=GSSAPI\nssl.key.location=absent\nbootstrap.servers=a");

    assert_eq!((settings.tls, settings.login), (None, Login::default()));
    assert_eq!(settings.bootstrap, Some("a:9092".parse().ok()));
}

#[test]
fn a_folder_of_authorities_gives_only_the_files_that_openssl_would_trust() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["5ed36f99.0", "5ed36f99.r0", "loose.pem"] {
        std::fs::write(folder.path().join(name), "").unwrap();
    }

    let keys = format!(
        "security.protocol=ssl\nssl.ca.location={}",
        folder.path().display()
    );

    let expected = KeyFile::from(folder.path().join("5ed36f99.0"));
    assert_eq!(parse(&keys).tls.unwrap().ca, [expected]);
}

#[test]
fn each_fault_is_named_and_no_value_is_shown() {
    let plain = format!("{SASL}sasl.mechanism=PLAIN\n");
    let oauth = format!("{SASL}sasl.mechanism=OAUTHBEARER\n");
    for (text, cause) in [
        ("security.protocol=hunter2".to_owned(), "must be PLAINTEXT"),
        ("version = 1".to_owned(), "give it with --config"),
        (
            "a=b\nssl.key.password=hunter2\\u12".to_owned(),
            "line 2 has a bad",
        ),
        (SASL.to_owned(), "GSSAPI"),
        (format!("{plain}sasl.password=hunter2"), "needs a username"),
        (
            format!("{plain}sasl.jaas.config=hunter2"),
            "must have the form",
        ),
        (
            format!("{plain}sasl.jaas.config=M required password=\"hunter2;"),
            "must have the form",
        ),
        (
            format!("{plain}config.providers=env\nsasl.password=${{env:hunter2}}"),
            "a config provider",
        ),
        (
            format!(
                "{oauth}sasl.oauthbearer.token.endpoint.url=hunter2\nsasl.jaas.config=M required clientId=a clientSecret=b"
            ),
            "https://",
        ),
        (
            "ssl.keystore.location=a\\\nssl.key.password=hunter2".to_owned(),
            "runs on into",
        ),
        ("sasl.password=hunter2\u{fffd}".to_owned(), "is not UTF-8"),
        (
            "security.protocol=SSL\nssl.key.pem=hunter2".to_owned(),
            "no certificate",
        ),
        (
            "security.protocol=SSL\nssl.crl.location=hunter2".to_owned(),
            "revocation",
        ),
    ] {
        let error = ClientSettings::parse(text.as_bytes()).unwrap_err();
        assert!(
            error.contains(cause) && !error.contains("hunter2"),
            "{text}: {error}"
        );
    }
}

#[test]
fn debug_output_hides_passwords_and_keys() {
    let settings = parse(
        "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.username=ada\nsasl.password=hunter2
        ssl.certificate.location=own.crt\nssl.key.pem=hunter2\nssl.key.password=hunter2",
    );

    assert!(!format!("{settings:?}").contains("hunter2"));
    let pair = settings.login.certificate.unwrap();
    assert_eq!(
        pair.certificate.contents,
        Contents::At(PathBuf::from("own.crt"))
    );
    assert_eq!(pair.key.unwrap().password, Some(given("hunter2")));
}
