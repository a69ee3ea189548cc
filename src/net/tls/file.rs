//! Finds the certificates and the key in a PEM file or a PKCS#12 store. No error message quotes a file's contents.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use p12_keystore::error::Error as StoreError;
use p12_keystore::{KeyStore, KeyStoreEntry, Pkcs12Archive, Pkcs12ImportPolicy, PrivateKeyChain};
use pkcs8::pkcs5::Error::NoPbes1CryptSupport;
use pkcs8::{EncryptedPrivateKeyInfoRef, SecretDocument};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};

use crate::config::{ConfigError, Contents, KeyFile, read_bytes};

const JAVA_KEY_STORES: [[u8; 4]; 2] = [[0xfe, 0xed, 0xfe, 0xed], [0xce; 4]];
/// PKCS#12 and DER both begin with an ASN.1 sequence.
const ASN1_SEQUENCE: u8 = 0x30;
const ENCRYPTED_KEY: [&str; 2] = [
    "-----BEGIN ENCRYPTED PRIVATE KEY-----",
    "-----END ENCRYPTED PRIVATE KEY-----",
];
const GIVE_A_PASSWORD: &str = "give it in --command-config, as ssl.truststore.password, ssl.keystore.password or \
    ssl.key.password, or in the config file as { file = \"FILE\", password_file = \"FILE\" }";

#[derive(Debug, thiserror::Error)]
pub enum TlsFileError {
    #[error(transparent)]
    Unreadable(#[from] ConfigError),
    #[error("{0} {1}")]
    Unusable(String, String),
    #[error("the config file has a PEM block where the path of a file belongs")]
    Inline,
    #[error("the system trusts no certificate authority: install its CA bundle, or name a file")]
    NoSystemRoots,
}

/// A value that is built from files, and is built again when they change.
pub(super) trait FromFiles: Sized {
    fn from_files(files: &[TlsFile]) -> Result<Self, TlsFileError>;
}

/// A file's contents at one time. Its format is told from them, since a `.jks` file is often PKCS#12.
#[derive(Hash)]
pub(super) struct TlsFile {
    pub name: String,
    bytes: Vec<u8>,
    password: Option<String>,
}

impl TlsFile {
    pub fn read(file: &KeyFile) -> Result<Self, TlsFileError> {
        let name = file.to_string();
        let bytes = match &file.contents {
            // Kafka's own `ssl.keystore.key` takes the PEM text itself, so people paste that here.
            Contents::At(_) if name.contains("-----BEGIN") => return Err(TlsFileError::Inline),
            Contents::At(path) => read_bytes(path)?,
            Contents::Inline(_, text) => text.0.clone().into_bytes(),
        };
        let password = file.password.as_ref().map(|password| password.read());
        let password = (password.transpose()).map_err(|why| {
            TlsFileError::Unusable(name.clone(), format!("lacks its password: {why}"))
        })?;
        Ok(Self {
            name,
            bytes,
            password,
        })
    }

    pub fn fault(&self, cause: impl Into<String>) -> TlsFileError {
        TlsFileError::Unusable(self.name.clone(), cause.into())
    }

    /// Returns the certificates that the file vouches for. As in Java, a key's own certificate counts, and the rest
    /// of its chain does not.
    pub fn trusted(&self) -> Result<Vec<CertificateDer<'static>>, TlsFileError> {
        if !self.is_binary() {
            return self.pem_certificates();
        }
        let store = self.open_store(Pkcs12Archive::from_pkcs12)?;
        let trusted = (store.certs.iter())
            .filter(|bag| bag.trusted || bag.local_key_id.is_some() || store.keys.is_empty());
        match Vec::from_iter(trusted.map(|bag| bag.cert.as_der().to_vec().into())) {
            found if found.is_empty() => Err(self.fault("holds no certificate")),
            found => Ok(found),
        }
    }

    pub fn chain(&self) -> Result<Vec<CertificateDer<'static>>, TlsFileError> {
        if !self.is_binary() {
            return self.pem_certificates();
        }
        let entry = self.key_entry()?;
        let chain = entry.certs().iter().map(|link| link.as_der().to_vec());
        Ok(chain.map(CertificateDer::from).collect())
    }

    pub fn private_key(&self) -> Result<PrivateKeyDer<'static>, TlsFileError> {
        let pkcs8 = |der: &[u8]| PrivatePkcs8KeyDer::from(der.to_vec()).into();
        if self.is_binary() {
            return Ok(pkcs8(self.key_entry()?.key().as_der()));
        }
        let text = self.text();
        if let Some((_, rest)) = text.split_once(ENCRYPTED_KEY[0]) {
            return Ok(pkcs8(self.decrypt(rest)?.as_bytes()));
        }
        PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|error| match error {
            pem::Error::NoItemsFound => {
                self.lacks("private key: name the file that does with `key`")
            }
            _ => self.damaged(),
        })
    }

    fn is_binary(&self) -> bool {
        matches!(self.bytes[..], [ASN1_SEQUENCE, 0x80..=0xff, ..])
    }

    fn open_store<T>(
        &self,
        open: fn(&[u8], &str) -> Result<T, StoreError>,
    ) -> Result<T, TlsFileError> {
        let password = self.password.as_deref().unwrap_or_default();
        open(&self.bytes, password).map_err(|error| match error {
            StoreError::MacError(_) | StoreError::UnpadError => self.locked(),
            error => self.fault(format!(
                "is not a PKCS#12 store that can be read ({error}). If it is DER, convert it: \
                openssl x509 (or pkey) -inform DER -in {}",
                self.name
            )),
        })
    }

    fn key_entry(&self) -> Result<PrivateKeyChain, TlsFileError> {
        let store = self.open_store(|bytes, password| {
            KeyStore::from_pkcs12(bytes, password, Pkcs12ImportPolicy::Strict)
        })?;
        let keys = store.entries().filter_map(|(_, entry)| match entry {
            KeyStoreEntry::PrivateKeyChain(key) => Some(key),
            _ => None,
        });
        match Vec::from_iter(keys)[..] {
            [only] => Ok(only.clone()),
            [] => Err(self.fault("holds no private key with its certificate")),
            _ => Err(self.fault("holds several private keys: give a store that has only one")),
        }
    }

    /// `rest` is the text after the first line of an encrypted PKCS#8 key.
    fn decrypt(&self, rest: &str) -> Result<SecretDocument, TlsFileError> {
        let (body, _) = rest
            .split_once(ENCRYPTED_KEY[1])
            .ok_or_else(|| self.damaged())?;
        let der = BASE64.decode(String::from_iter(body.split_whitespace()));
        let der = der.map_err(|_| self.damaged())?;
        let key = EncryptedPrivateKeyInfoRef::try_from(&der[..]).map_err(|_| self.old_cipher())?;
        let password = self.password.as_ref().ok_or_else(|| self.locked())?;
        key.decrypt(password).map_err(|error| match error {
            pkcs8::Error::EncryptedPrivateKey(NoPbes1CryptSupport) => self.old_cipher(),
            _ => self.locked(),
        })
    }

    /// Returns the file's text without byte order marks, each of which would hide the block that
    /// follows it.
    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).replace('\u{feff}', "")
    }

    fn pem_certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsFileError> {
        match CertificateDer::pem_slice_iter(self.text().as_bytes()).collect() {
            Ok::<Vec<_>, _>(found) if !found.is_empty() => Ok(found),
            Ok(_) => Err(self.lacks("certificate")),
            Err(_) => Err(self.damaged()),
        }
    }

    fn locked(&self) -> TlsFileError {
        match self.password {
            Some(_) => self.fault("does not open with its password"),
            None => self.fault(format!("needs a password: {GIVE_A_PASSWORD}")),
        }
    }

    fn old_cipher(&self) -> TlsFileError {
        self.fault(format!(
            "holds a key that is encrypted in an old way. Convert it: openssl pkey -in {} -aes256 -out new.key",
            self.name
        ))
    }

    fn damaged(&self) -> TlsFileError {
        if self.text().contains("Proc-Type: 4,ENCRYPTED") {
            return self.old_cipher();
        }
        self.fault("has a PEM block that is cut short, or whose lines were changed")
    }

    fn lacks(&self, what: &str) -> TlsFileError {
        if !(JAVA_KEY_STORES.iter()).any(|magic| self.bytes.starts_with(magic)) {
            return self.fault(format!("holds no PEM {what}"));
        }
        self.fault(format!(
            "is a Java key store (JKS), and fencepost reads PKCS#12 and PEM. Convert it: keytool \
            -importkeystore -srckeystore {} -destkeystore store.p12 -deststoretype PKCS12",
            self.name
        ))
    }
}
