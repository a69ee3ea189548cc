//! `--command-config`, with files that Kafka's own tools and librdkafka take too.

use std::fs;
use std::process::Command;

use testbed::{Access, Certificate, Client, Ended, Launch, Library, openssl, scratch, tool};

use super::own_login::{ABORTS, abandon, name_with};
use crate::fixture::acls::{Right, entitle};
use crate::fixture::secured::{PASSWORD, SECURED, launch, topic};
use crate::fixture::{await_attention, binary};

const SCRAM: &str = r#"sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
    username="fencepost" \
    password="hunter2-\u2168";
"#;

fn saved(text: &str) -> String {
    let file = scratch("client-").join("client.properties");
    fs::write(&file, text).unwrap();
    file.display().to_string()
}

fn scan(bootstrap: &str, file: &str) -> Ended {
    let flags = ["--bootstrap-server", bootstrap, "--command-config", file];
    let ended = Ended::after(Command::new(binary()).arg("scan").args(flags));
    assert!(!format!("{ended:?}").contains("hunter2"), "{ended:?}");
    ended
}

/// Kafka's own tool and `scan` both reach the cluster with this file.
pub fn assert_java_and_scan_take(bootstrap: &str, text: &str) {
    let file = saved(text);
    let flags = [
        "cluster-id",
        "--bootstrap-server",
        bootstrap,
        "--config",
        &file,
    ];
    assert!(tool("ClusterTool", &flags, "").contains("Cluster ID: "));
    scan(bootstrap, &file).assert(0, "Brokers: ");
}

/// Makes stores in the certificate's folder as keytool does, and gives the keys that name them.
fn keytool_stores(own: &Certificate) -> String {
    let (folder, root) = (own.folder.display(), SECURED.authority.root());
    openssl(
        &own.folder,
        "pkcs12 -export -in tls.pem -out made.p12 -passout pass:hunter2",
        &[],
    );
    for arguments in [
        "-importkeystore -srckeystore made.p12 -srcstorepass hunter2 -destkeystore keystore.jks"
            .to_owned(),
        format!("-importcert -noprompt -file {root} -keystore truststore.jks"),
    ] {
        let mut keytool = Command::new("keytool");
        keytool
            .args(arguments.split(' '))
            .args(["-storepass", "hunter2"]);
        Ended::after(keytool.current_dir(&own.folder)).assert(0, "");
    }
    format!(
        "ssl.truststore.location={folder}/truststore.jks\nssl.truststore.password=hunter2
        ssl.keystore.location={folder}/keystore.jks\nssl.keystore.password=hunter2\nssl.key.password=hunter2\n"
    )
}

fn encrypted_key(own: &Certificate) -> String {
    let words = "pkcs8 -topk8 -in tls.key -passout pass:hunter2 -out locked.key";
    openssl(&own.folder, words, &[]);
    own.folder.join("locked.key").display().to_string()
}

#[test]
fn javas_file_with_keytools_stores_works_for_mutual_tls_and_for_a_password() {
    let stores = keytool_stores(&SECURED.authority.client("/CN=fencepost"));
    let others = "acks=all\nrequest.timeout.ms=20000\n";
    for (listener, keys) in [
        ("MTLS", "security.protocol=SSL\n".to_owned()),
        ("EXPIRING", format!("security.protocol=SASL_SSL\n{SCRAM}")),
    ] {
        let bootstrap = SECURED.cluster.bootstrap_on(listener);
        assert_java_and_scan_take(&bootstrap, &format!("{others}{stores}{keys}"));
    }

    let wrong = format!("security.protocol=SSL\n{stores}ssl.keystore.password=hunter22");
    let refused = scan(&SECURED.cluster.bootstrap_on("MTLS"), &saved(&wrong));
    refused.assert(2, "keystore.jks does not open with its password");
}

#[test]
fn javas_file_may_hold_the_pem_blocks_themselves() {
    let own = SECURED.authority.client("/CN=fencepost");
    let inline = |path: String| {
        fs::read_to_string(path)
            .unwrap()
            .trim()
            .replace('\n', " \\\n")
    };
    let text = format!(
        "security.protocol=SSL\nssl.truststore.type=PEM\nssl.keystore.type=PEM
        ssl.truststore.certificates={}\nssl.keystore.certificate.chain={}\nssl.keystore.key={}",
        inline(SECURED.authority.root()),
        inline(own.chain()),
        inline(own.key()),
    );

    assert_java_and_scan_take(&SECURED.cluster.bootstrap_on("MTLS"), &text);
}

#[test]
fn librdkafkas_file_works_with_an_encrypted_key_a_store_or_a_password() {
    let own = SECURED.authority.client("/CN=ada");
    openssl(
        &own.folder,
        "pkcs12 -export -in tls.pem -out own.p12 -passout pass:hunter2",
        &[],
    );
    let (chain, key) = (own.chain(), encrypted_key(&own));
    let (name, store) = (topic(), own.folder.join("own.p12").display().to_string());
    ["ada", "CN=ada"]
        .iter()
        .for_each(|user| entitle(user, &name));
    for (listener, keys) in [
        (
            "MTLS",
            format!(
                "security.protocol=ssl\nssl.certificate.location={chain}\nssl.key.location={key}\nssl.key.password=hunter2"
            ),
        ),
        (
            "MTLS",
            format!(
                "security.protocol=ssl\nssl.keystore.location={store}\nssl.keystore.password=hunter2"
            ),
        ),
        (
            "EXPIRING",
            format!(
                "security.protocol=sasl_ssl\nsasl.mechanisms=PLAIN\nsasl.username=ada\nsasl.password={PASSWORD}"
            ),
        ),
    ] {
        let keys = format!("{keys}\nssl.ca.location={}", SECURED.authority.root());
        let access = keys.lines().fold(Access::default(), Access::setting);
        let bootstrap = SECURED.cluster.bootstrap_on(listener);
        let mut client = Client::start_with(Library::Librdkafka, &bootstrap, &access);
        client.init(&name, &[]).unwrap();

        let file = saved(&format!("bootstrap.servers={bootstrap}\n{keys}"));
        let mut scan = Command::new(binary());
        Ended::after(scan.args(["scan", "--command-config", &file])).assert(0, "Brokers: 2");
    }
}

#[test]
fn a_list_that_names_tls_turns_it_on() {
    let list = SECURED.cluster.bootstrap_on("TLS").replace(',', ", SSL://");
    let mut scan = Command::new(binary());
    scan.args(["scan", "--bootstrap-server", &format!("SSL://{list},")]);

    let ended = Ended::after(scan.env("SSL_CERT_FILE", SECURED.authority.root()));

    ended.assert(0, "Brokers: 2");
}

#[test]
fn the_proxy_aborts_with_that_login_and_names_a_change_to_the_file() {
    let name = name_with(&SECURED.cluster, "fencepost", Right::Write);
    let text = format!("security.protocol=SASL_PLAINTEXT\n{SCRAM}");
    let launch = launch("SASL")
        .file("client.properties", &text)
        .policy(ABORTS);
    let proxy = launch
        .flags(&["--command-config=client.properties", "--log-level=trace"])
        .ready();

    let line = abandon(&SECURED.cluster, &proxy, &name);
    fs::write(
        proxy.folder().join("client.properties"),
        text.replace("hunter2", "hunter22"),
    )
    .unwrap();

    assert_eq!(line["outcome"], "aborted", "{line}");
    await_attention(
        &proxy,
        "config_changed",
        "the settings in client.properties",
    );
    assert!(!proxy.log().contains("hunter2"));
}

#[test]
fn the_watcher_and_a_direct_abort_take_the_file() {
    let name = name_with(&SECURED.cluster, "fencepost", Right::Write);
    let mut client = Client::start(Library::Librdkafka, &SECURED.cluster.bootstrap());
    client.init(&name, &[]).unwrap();
    client.begin().unwrap();
    client.send(&name, 0, "abandoned").unwrap();
    client.kill();
    let bootstrap = SECURED.cluster.bootstrap_on("SASL");
    let file = saved(&format!(
        "bootstrap.servers={bootstrap}\nsecurity.protocol=SASL_PLAINTEXT\n{SCRAM}"
    ));

    let watcher = Launch::watcher(binary(), &bootstrap)
        .flags(&["--command-config", &file])
        .ready();
    testbed::wait_until("the watcher to list it", || {
        watcher
            .command(&["transactions", "--json"])
            .stdout
            .contains(&format!("\"{name}\""))
    });
    let aborted = watcher.command(&["abort", &name, "--yes", "--command-config", &file]);

    assert_eq!(aborted.code, 0, "{aborted:?}");
    assert_eq!(
        SECURED.cluster.describe(&name)["transactionState"],
        "CompleteAbort"
    );
}
