//! Parses PEM files into keys and trusted roots. No error message quotes a file's contents.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::RootCertStore;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::{PROVIDER, subject};
use crate::config::{ConfigError, read_bytes};

const JAVA_KEY_STORES: [[u8; 4]; 2] = [[0xfe, 0xed, 0xfe, 0xed], [0xce; 4]];
/// PKCS#12 and DER both begin with an ASN.1 sequence.
const ASN1_SEQUENCE: u8 = 0x30;

#[derive(Debug, thiserror::Error)]
pub enum PemError {
    #[error(transparent)]
    Unreadable(#[from] ConfigError),
    #[error("{} {}", .0.display(), .1)]
    Unusable(PathBuf, String),
    #[error("the config file has a PEM block where the path of a file belongs")]
    Inline,
    #[error("the system trusts no certificate authority: install its CA bundle, or name a file")]
    NoSystemRoots,
}

#[derive(Hash)]
pub(super) struct PemFile {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl PemFile {
    pub fn read(path: &Path) -> Result<Self, PemError> {
        // Kafka's own `ssl.keystore.key` takes the PEM text itself, so people paste that here.
        if path.to_string_lossy().contains("-----BEGIN") {
            return Err(PemError::Inline);
        }
        let (path, bytes) = (path.to_owned(), read_bytes(path)?);
        Ok(Self { path, bytes })
    }

    fn fault(&self, cause: impl Into<String>) -> PemError {
        PemError::Unusable(self.path.clone(), cause.into())
    }

    /// Returns the file's text without byte order marks, each of which would hide the block that
    /// follows it.
    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).replace('\u{feff}', "")
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, PemError> {
        match CertificateDer::pem_slice_iter(self.text().as_bytes()).collect() {
            Ok::<Vec<_>, _>(found) if !found.is_empty() => Ok(found),
            Ok(_) => Err(self.lacks("certificate")),
            Err(_) => Err(self.damaged()),
        }
    }

    fn private_key(&self) -> Result<PrivateKeyDer<'static>, PemError> {
        PrivateKeyDer::from_pem_slice(self.text().as_bytes()).map_err(|error| match error {
            pem::Error::NoItemsFound => self.lacks("private key"),
            _ => self.damaged(),
        })
    }

    fn damaged(&self) -> PemError {
        let cause = "has a PEM block that is cut short, or whose lines were changed";
        self.encrypted().unwrap_or_else(|| self.fault(cause))
    }

    fn encrypted(&self) -> Option<PemError> {
        let name = self.path.display();
        self.text().contains("ENCRYPTED").then(|| {
            self.fault(format!(
                "holds an encrypted key. Decrypt it: openssl pkey -in {name} -out plain.key"
            ))
        })
    }

    fn lacks(&self, what: &str) -> PemError {
        let name = self.path.display();
        let cause = if JAVA_KEY_STORES
            .iter()
            .any(|magic| self.bytes.starts_with(magic))
        {
            format!(
                "is a Java key store, and fencepost reads PEM. Convert it: keytool \
                -importkeystore -srckeystore {name} -destkeystore store.p12 -deststoretype PKCS12 \
                && openssl pkcs12 -in store.p12 -nodes -out store.pem"
            )
        } else if matches!(self.bytes[..], [ASN1_SEQUENCE, 0x80..=0xff, ..]) {
            format!(
                "is PKCS#12 or DER, and fencepost reads PEM. Convert it: openssl pkcs12 -in {name} \
                -nodes -out store.pem, or for DER: openssl x509 (or pkey) -inform DER -in {name}"
            )
        } else if what == "private key" {
            format!("holds no PEM {what}: name the file that does with `key`")
        } else {
            format!("holds no PEM {what}")
        };
        let encrypted = self.encrypted().filter(|_| what != "certificate");
        encrypted.unwrap_or_else(|| self.fault(cause))
    }
}

/// A value that is built from PEM files, and is built again when they change.
pub(super) trait FromPem: Sized {
    fn from_files(files: &[PemFile]) -> Result<Self, PemError>;
}

/// A certificate chain and its key.
pub struct Credential {
    pub(super) key: Arc<CertifiedKey>,
    pub subject: String,
    /// When the certificate expires, in seconds of Unix time.
    pub(super) expires: i64,
}

/// The chain is in the first file, and the key in the last.
impl FromPem for Credential {
    fn from_files(files: &[PemFile]) -> Result<Self, PemError> {
        let (chain_file, key_file) = (&files[0], &files[files.len() - 1]);
        let mut chain = chain_file.certificates()?;
        let key = PROVIDER
            .key_provider
            .load_private_key(key_file.private_key()?);
        let key = key.map_err(|_| {
            key_file.fault(
                "holds a key of a kind that is not supported: use RSA of 2048 to 8192 bits, \
                ECDSA on P-256, P-384 or P-521, or Ed25519",
            )
        })?;
        let parsed = chain.iter().map(|der| X509Certificate::from_der(der));
        let parsed = parsed.map(|result| result.map(|(_, certificate)| certificate));
        let parsed: Result<Vec<_>, _> = parsed.collect();
        let parsed = parsed.map_err(|_| chain_file.fault("holds a damaged certificate"))?;
        // An export from a key store can have the chain in any order.
        let public = key.public_key();
        let is_own = |certificate: &X509Certificate<'_>| {
            public.as_deref() == Some(certificate.public_key().raw)
        };
        let own = parsed.iter().position(is_own).ok_or_else(|| {
            let key = key_file.path.display();
            chain_file.fault(format!("holds no certificate for the key in {key}"))
        })?;
        let validity = parsed[own].validity();
        if !validity.is_valid() {
            let (from, to) = (validity.not_before, validity.not_after);
            return Err(chain_file.fault(format!("is valid only from {from} to {to}")));
        }
        let (subject, expires) = (subject::of(&parsed[own]), validity.not_after.timestamp());
        chain[..=own].rotate_right(1);
        Ok(Self {
            key: Arc::new(CertifiedKey::new(chain, key)),
            subject,
            expires,
        })
    }
}

/// The authorities that a peer's certificate may come from.
pub struct Roots {
    pub certificates: Vec<CertificateDer<'static>>,
    pub(super) store: Arc<RootCertStore>,
}

impl Roots {
    /// Loads the roots from a file, or the system's roots if there is no path.
    pub fn load(path: Option<&Path>) -> Result<Self, PemError> {
        Self::from_files(path.map(PemFile::read).transpose()?.as_slice())
    }
}

/// With no file, the system's roots are used.
impl FromPem for Roots {
    fn from_files(files: &[PemFile]) -> Result<Self, PemError> {
        let certificates = match files.first() {
            Some(file) => file.certificates()?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut store = RootCertStore::empty();
        let (added, damaged) = store.add_parsable_certificates(certificates.iter().cloned());
        match files.first() {
            Some(file) if damaged > 0 => Err(file.fault("holds a damaged certificate")),
            None if added == 0 => Err(PemError::NoSystemRoots),
            _ => Ok(Self {
                certificates,
                store: Arc::new(store),
            }),
        }
    }
}
