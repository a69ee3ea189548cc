//! Which certificates the trust vouches for. OpenSSL gives its own verdict on each.

use std::fs;
use std::process::Command;

use rustls::pki_types::{CertificateDer, UnixTime};
use testbed::{Authority, Certificate, NEW_KEY};
use webpki::KeyUsage;

use super::Roots;
use super::file::TlsFile;
use super::peer::PeerCertificate;
use crate::config::KeyFile;

const HOST: &str = "b1.kafka.test";
const NAMED: &str = "/O=shop/CN=b1.kafka.test";
const MARKED: &str = "basicConstraints=critical,CA:TRUE";
const UNMARKED: &str = "basicConstraints=CA:FALSE";

fn file(path: &str) -> KeyFile {
    std::path::PathBuf::from(path).into()
}

fn chain_of(own: &Certificate) -> Vec<CertificateDer<'static>> {
    TlsFile::read(&file(&own.chain())).unwrap().chain().unwrap()
}

fn verify(trusted: &str, chain: &[CertificateDer<'_>]) -> Result<(), rustls::Error> {
    let roots = Roots::load(Some(&file(trusted))).unwrap();
    let own = PeerCertificate::of_host(&chain[0], &HOST.try_into().unwrap())?;
    Ok(roots.verify(&own, &chain[1..], KeyUsage::server_auth(), UnixTime::now())?)
}

#[track_caller]
fn assert_verdict(trusted: &str, own: &Certificate, is_accepted: bool) {
    let verdict = verify(trusted, &chain_of(own));
    assert_eq!(verdict.is_ok(), is_accepted, "{verdict:?}");
    let mut openssl = Command::new("openssl");
    openssl.args("verify -no-CApath -no-CAstore -partial_chain -purpose sslserver".split(' '));
    openssl.args(["-verify_hostname", HOST, "-CAfile", trusted]);
    let output = openssl
        .args(["-untrusted", &own.chain(), &own.chain()])
        .output();
    let output = output.unwrap();
    assert_eq!(output.status.success(), is_accepted, "{output:?}");
}

#[test]
fn a_host_is_in_the_common_name_only_if_no_dns_name_is_listed() {
    let root = Authority::new("root");
    for (subject, extensions, is_accepted) in [
        (NAMED, "", true),
        (NAMED, UNMARKED, true),
        (NAMED, MARKED, true),
        ("/CN=B1.Kafka.Test", "", true),
        ("/CN=*.kafka.test", "", true),
        (NAMED, "subjectAltName=critical,IP:127.0.0.1", true),
        ("/CN=A broker", "subjectAltName=DNS:b1.kafka.test", true),
        (NAMED, "subjectAltName=DNS:b2.kafka.test", false),
        ("/CN=b2.kafka.test", "", false),
        ("/CN=*.test", "", false),
        ("/O=b1.kafka.test", "", false),
        (NAMED, "extendedKeyUsage=clientAuth", false),
        (NAMED, "1.2.3.4=critical,ASN1:NULL", false),
    ] {
        println!("{subject} {extensions}");
        let own = root.issue(subject, NEW_KEY, extensions, 2);
        assert_verdict(&root.root(), &own, is_accepted);
    }
}

#[test]
fn an_ip_address_in_the_common_name_does_not_count() {
    let own = Authority::new("root").version_1("/CN=127.0.0.1");

    let host = "127.0.0.1".try_into().unwrap();

    assert!(PeerCertificate::of_host(&chain_of(&own)[0], &host).is_err());
}

#[test]
fn a_version_1_certificate_needs_its_issuers_signature_and_its_dates() {
    let root = Authority::new("root");
    let impostor = Authority::new("root");
    let middle = root.intermediate("middle");

    assert_verdict(&root.root(), &middle.version_1(NAMED), true);
    assert_verdict(&root.root(), &impostor.version_1(NAMED), false);
    assert_verdict(
        &root.root(),
        &impostor.intermediate("middle").version_1(NAMED),
        false,
    );
    assert_verdict(&root.root(), &root.issue(NAMED, NEW_KEY, "", -1), false);
}

#[test]
fn a_change_to_any_byte_of_a_certificate_is_refused() {
    let root = Authority::new("root");
    for extensions in ["", &format!("{MARKED}\nsubjectAltName=IP:127.0.0.1")] {
        let good = chain_of(&root.issue(NAMED, NEW_KEY, extensions, 2)).remove(0);
        verify(&root.root(), std::slice::from_ref(&good)).unwrap();
        for place in 0..good.len() {
            for bit in [0x01, 0x80] {
                let mut bytes = good.to_vec();
                bytes[place] ^= bit;
                let verdict = verify(&root.root(), &[bytes.into()]);
                assert!(verdict.is_err(), "byte {place}, bit {bit}");
            }
        }
    }
}

#[test]
fn a_certificate_that_is_no_authoritys_vouches_for_no_other() {
    let root = Authority::new("root");
    for extensions in ["", UNMARKED, "subjectAltName=DNS:eve.test"] {
        let eve = root.issue("/CN=eve", NEW_KEY, extensions, 2);
        let forged = Authority::with_key_of(&eve).version_1(NAMED);
        assert_verdict(&root.root(), &forged, false);
        assert_verdict(&eve.chain(), &forged, false);
    }
    for extensions in [UNMARKED, &format!("{MARKED}\nkeyUsage=digitalSignature")] {
        let eve = Certificate::self_signed("/CN=eve", extensions, 2);
        let forged = Authority::with_key_of(&eve).issue(NAMED, NEW_KEY, UNMARKED, 2);
        assert_verdict(&eve.chain(), &forged, false);
    }
}

#[test]
fn an_issuers_constraints_hold_for_a_common_name() {
    let root = Authority::new("root");
    for (constraint, is_accepted) in [
        ("nameConstraints=critical,permitted;DNS:kafka.test", true),
        ("nameConstraints=critical,permitted;DNS:other.test", false),
        ("nameConstraints=critical,excluded;DNS:kafka.test", false),
    ] {
        let middle = root.issue("/CN=middle", NEW_KEY, &format!("{MARKED}\n{constraint}"), 2);
        let own = Authority::with_key_of(&middle).version_1(NAMED);
        assert_verdict(&root.root(), &own, is_accepted);
    }
    let last = root.issue("/CN=last", NEW_KEY, &format!("{MARKED},pathlen:0"), 2);
    let own = Authority::with_key_of(&last)
        .intermediate("beyond")
        .version_1(NAMED);
    fs::write(
        own.chain(),
        [own.chain(), last.chain()]
            .map(|it| fs::read(it).unwrap())
            .concat(),
    )
    .unwrap();
    assert_verdict(&root.root(), &own, false);
}

#[test]
fn a_trusted_certificate_vouches_for_itself_under_its_name_and_within_its_dates() {
    for extensions in ["", MARKED, UNMARKED] {
        let own = Certificate::self_signed(NAMED, extensions, 2);
        assert_verdict(&own.chain(), &own, true);
        assert_verdict(
            &own.chain(),
            &Certificate::self_signed(NAMED, extensions, 2),
            false,
        );
        let misnamed = Certificate::self_signed("/CN=b2.kafka.test", extensions, 2);
        assert_verdict(&misnamed.chain(), &misnamed, false);
        let expired = Certificate::self_signed(NAMED, extensions, -1);
        assert_verdict(&expired.chain(), &expired, false);
    }
    let issued = Authority::new("not trusted").version_1(NAMED);
    assert_verdict(&issued.chain(), &issued, true);
}

#[test]
fn a_self_signed_version_1_certificate_is_an_authoritys() {
    let root = Certificate::self_signed("/CN=root", "", 2);

    assert_verdict(
        &root.chain(),
        &Authority::with_key_of(&root).version_1(NAMED),
        true,
    );
}
