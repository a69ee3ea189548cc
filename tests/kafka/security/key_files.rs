//! Certificates and keys as people have them.

use std::fs;
use std::path::Path;
use std::process::Command;

use testbed::{Authority, Certificate, Launch, openssl, scratch, wait_until};

use super::tls::{answers, connect};
use crate::fixture::secured::launch;
use crate::fixture::{binary, tunnel};

const TWO_FILES: &str = "[tls]\ncertificate = 'own.crt'\nkey = 'own.key'";

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

fn shell(folder: &Path, script: &str) {
    let output = Command::new("sh")
        .args(["-c", script])
        .current_dir(folder)
        .output();
    let output = output.unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
}

/// What the proxy says as it refuses to start with this one file.
fn complaint(file: &Path) -> String {
    complaint_of(&format!("'{}'", file.display()))
}

fn complaint_of(certificate: &str) -> String {
    let config = format!("[tls]\ncertificate = {certificate}");
    let mut proxy = Launch::new(binary(), &testbed::unused_address())
        .config(&config)
        .env("PASSWORD", "changeit")
        .spawn();
    wait_until("the proxy to give up", || proxy.has_ended());
    proxy.log()
}

fn assert_serves(authority: &Authority, file: &str) {
    let launch = launch("PLAINTEXT").file("own.pem", file);
    let proxy = launch.config("[tls]\ncertificate = 'own.pem'").ready();
    assert!(answers(&mut connect(&proxy, authority).raw));
}

#[test]
fn every_usual_kind_of_key_serves() {
    let authority = Authority::new("clients");
    for (new_key, label) in [
        ("genrsa -traditional -out tls.key 2048", "BEGIN RSA PRIVATE"),
        ("genpkey -algorithm RSA -out tls.key", "BEGIN PRIVATE"),
        (
            "ecparam -genkey -name prime256v1 -out tls.key",
            "BEGIN EC PARAMETERS",
        ),
        (
            "ecparam -genkey -name secp384r1 -noout -out tls.key",
            "BEGIN EC PRIVATE",
        ),
        (
            "ecparam -genkey -name secp521r1 -noout -out tls.key",
            "BEGIN EC PRIVATE",
        ),
        ("genpkey -algorithm ed25519 -out tls.key", "BEGIN PRIVATE"),
    ] {
        let (own, launch) = (authority.server_with(new_key, 2), launch("PLAINTEXT"));
        assert!(read(own.key()).contains(label));
        own.copy_to(&launch.folder, "own");
        let proxy = launch.config(TWO_FILES).ready();
        assert!(answers(&mut connect(&proxy, &authority).raw), "{new_key}");
    }
}

#[test]
fn a_chain_serves_however_it_was_saved() {
    let root = Authority::new("root");
    let own = root.intermediate("intermediate").server();
    let (chain, key) = (read(own.chain()), read(own.key()));
    let (leaf, issuer) = chain.split_at(chain.rfind("-----BEGIN").unwrap());
    for file in [
        format!("{chain}{key}"),
        format!("{key}{chain}").replace('\n', "\r\n"),
        format!("{}{issuer}{leaf}{key}", read(root.root())),
        format!("\u{feff}{leaf}\u{feff}{issuer}\u{feff}{key}"),
        format!("Z\u{fc}rich\n\n{chain}\n# its key\n{}", key.trim_end()),
    ] {
        assert_serves(&root, &file);
    }
}

fn locked(file: &Path) -> String {
    format!(
        "{{ file = '{}', password_env = 'PASSWORD' }}",
        file.display()
    )
}

fn assert_serves_locked(authority: &Authority, file: &Path) {
    let config = format!("[tls]\ncertificate = {}", locked(file));
    let proxy = launch("PLAINTEXT")
        .env("PASSWORD", "changeit")
        .config(&config)
        .ready();
    assert!(answers(&mut connect(&proxy, authority).raw), "{file:?}");
}

#[test]
fn a_pkcs12_store_or_an_encrypted_key_serves_with_its_password() {
    let root = Authority::new("root");
    let Certificate { folder } = root.intermediate("intermediate").server();
    let export = "openssl pkcs12 -export -in tls.pem -out own";
    let encrypt = "cat tls.crt >own && openssl pkcs8 -topk8 -in tls.key >>own";
    for make in [
        export.to_owned(),
        format!("{export} -legacy"),
        format!("{encrypt} -v2 aes256"),
        format!("{encrypt} -v2 des3"),
    ] {
        shell(&folder, &format!("{make} -passout pass:changeit"));
        assert_serves_locked(&root, &folder.join("own"));
        assert!(
            complaint(&folder.join("own")).contains("own needs a password"),
            "{make}"
        );
        shell(&folder, &format!("{make} -passout pass:another"));
        let said = complaint_of(&locked(&folder.join("own")));
        assert!(
            said.contains("own does not open with its password"),
            "{make}: {said}"
        );
    }
}

#[test]
fn a_jks_store_is_named_with_a_conversion_that_works() {
    let authority = Authority::new("clients");
    let Certificate { folder } = authority.server();
    let export = "pkcs12 -export -in tls.pem -out own.p12 -passout pass:changeit";
    openssl(&folder, export, &[]);
    let passwords = "-srcstorepass changeit -deststorepass changeit";
    let to_jks = "keytool -importkeystore -srckeystore own.p12 -destkeystore own.jks";
    shell(&folder, &format!("{to_jks} -deststoretype JKS {passwords}"));

    let said = complaint(&folder.join("own.jks"));

    assert!(said.contains("is a Java key store"), "{said}");
    let (_, command) = said.split_once("Convert it: ").unwrap();
    // These are the passwords that a person would be asked for.
    shell(&folder, &format!("{} {passwords}", command.trim_end()));
    assert_serves_locked(&authority, &folder.join("store.p12"));
}

#[test]
fn an_unusable_file_is_named_with_its_fault_and_never_quoted() {
    let authority = Authority::new("clients");
    let own = authority.server();
    let (chain, key) = (read(own.chain()), read(own.key()));
    let encrypted = |form: &str| {
        let words = format!("{form} -in tls.key -passout pass:changeit -out locked");
        openssl(&own.folder, &words, &[]);
        read(own.folder.join("locked"))
    };
    let weak = authority.server_with("genrsa -out tls.key 1024", 2);
    let cases = [
        (key.clone(), "holds no PEM certificate"),
        (chain.clone(), "holds no PEM private key"),
        (
            chain.clone() + &encrypted("ec -aes128"),
            "encrypted in an old way",
        ),
        (
            chain.clone() + &encrypted("pkcs8 -topk8 -v1 PBE-SHA1-3DES"),
            "encrypted in an old way",
        ),
        (chain.clone() + &key[..key.len() - 30], "cut short"),
        (
            chain.clone() + &key.replace('\n', "\\n"),
            "lines were changed",
        ),
        (
            chain.clone() + &read(authority.server().key()),
            "no certificate for the key",
        ),
        (read(weak.both()), "RSA of 2048"),
    ];
    for (text, cause) in cases {
        let file = own.folder.join("bad.pem");
        fs::write(&file, text).unwrap();
        let said = complaint(&file);
        assert!(said.contains("bad.pem") && said.contains(cause), "{said}");
        assert!(!said.contains(key.lines().nth(2).unwrap()), "{said}");
    }
}

#[test]
fn the_development_certificates_work_with_the_config_that_comes_with_them() {
    let folder = scratch("development-");
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("certs/make");
    shell(
        &folder,
        &format!("'{}' --out made payments", script.display()),
    );
    let made = folder.join("made");
    let config = made.join("fencepost.toml");
    let launch = launch("PLAINTEXT").flags(&["--config", config.to_str().unwrap()]);
    let proxy = launch.flags(&["--log-level", "debug"]).ready();

    let own = Certificate {
        folder: made.join("payments"),
    };
    let root = made.join("ca.crt").display().to_string();
    let tunnel = tunnel::open(&proxy.bootstrap(), "127.0.0.1", &root, Some(&own));

    assert!(answers(&mut tunnel.unwrap().raw));
    assert_eq!(proxy.event("connected")["principal"], "payments");
}
