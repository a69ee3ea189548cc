//! The trust and the certificate that a client's properties describe.

use std::path::{Path, PathBuf};

use regex::Regex;

use super::properties::Properties;
use crate::config::{BrokerSide, Contents, Hidden, KeyFile, KeyPair, visible_entries};

const HOSTNAME_CHECK: &str = "ssl.endpoint.identification.algorithm";

pub(super) fn trust(keys: &Properties) -> Result<BrokerSide, String> {
    if keys.get(&["ssl.crl.location"]).is_some() {
        return Err(
            "fencepost reads no revocation lists, so it cannot honour `ssl.crl.location`".into(),
        );
    }
    let inline = inline(keys, &["ssl.truststore.certificates", "ssl.ca.pem"]);
    let location = keys.get(&["ssl.truststore.location", "ssl.ca.location"]);
    let ca = match location.map(Path::new) {
        // librdkafka's `probe` stands for the system's authorities.
        _ if inline.is_some() || location == Some("probe") => Vec::from_iter(inline),
        Some(folder) if folder.is_dir() => hashed_files(folder)?,
        Some(path) => vec![KeyFile {
            password: keys.secret(&["ssl.truststore.password"]),
            ..path.to_owned().into()
        }],
        None => Vec::new(),
    };
    let is_off = |value: &str| value.eq_ignore_ascii_case("none");
    let is_off = keys.is_blank(HOSTNAME_CHECK) || keys.get(&[HOSTNAME_CHECK]).is_some_and(is_off);
    Ok(BrokerSide {
        ca,
        verify_hostname: !is_off,
    })
}

pub(super) fn certificate(keys: &Properties) -> Result<Option<KeyPair>, String> {
    let file = |names: &[&'static str]| Some(KeyFile::from(PathBuf::from(keys.get(names)?)));
    let chain = ["ssl.keystore.certificate.chain", "ssl.certificate.pem"];
    let chain = inline(keys, &chain).or(file(&["ssl.certificate.location"]));
    let key = inline(keys, &["ssl.keystore.key", "ssl.key.pem"]).or(file(&["ssl.key.location"]));
    let store = file(&["ssl.keystore.location"]);
    let (mut certificate, mut key) = match (chain.or(store), key) {
        (Some(certificate), key) => (certificate, key),
        (None, Some(_)) => return Err("it gives a key with no certificate".into()),
        (None, None) => return Ok(None),
    };
    match &mut key {
        Some(key) => key.password = keys.secret(&["ssl.key.password"]),
        None => certificate.password = keys.secret(&["ssl.keystore.password", "ssl.key.password"]),
    }
    Ok(Some(KeyPair { certificate, key }))
}

fn inline(keys: &Properties, names: &[&'static str]) -> Option<KeyFile> {
    keys.entry(names).map(|(name, text)| pem_text(name, text))
}

/// A value is one line, so the PEM blocks in it must get their line ends back.
pub(super) fn pem_text(name: &'static str, text: &str) -> KeyFile {
    let marker = Regex::new("-----(BEGIN|END) [A-Z0-9 ]+-----").expect("the pattern is valid");
    let text = marker.replace_all(text, "\n$0\n").replace(r"\n", "\n");
    KeyFile {
        contents: Contents::Inline(name, Hidden(text)),
        password: None,
    }
}

/// In a folder, OpenSSL trusts only the files that are named by a hash and a number, such as `5ed36f99.0`.
fn hashed_files(folder: &Path) -> Result<Vec<KeyFile>, String> {
    let mut paths = visible_entries(folder).map_err(|error| error.to_string())?;
    let number = |path: &Path| path.extension()?.to_str()?.parse::<u8>().ok();
    paths.retain(|path| number(path).is_some() && path.is_file());
    if paths.is_empty() {
        let folder = folder.display();
        return Err(format!(
            "the folder {folder} has no certificate named by its hash: name a file, or run openssl rehash"
        ));
    }
    Ok(paths.into_iter().map(KeyFile::from).collect())
}
