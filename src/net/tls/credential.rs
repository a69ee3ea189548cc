//! A certificate chain and its key.

use std::sync::Arc;

use rustls::sign::CertifiedKey;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::file::{FromFiles, TlsFile};
use super::{PROVIDER, TlsFileError, subject};

pub struct Credential {
    pub(super) key: Arc<CertifiedKey>,
    pub subject: String,
    /// When the certificate expires, in seconds of Unix time.
    pub(super) expires: i64,
}

/// The chain is in the first file, and the key in the last.
impl FromFiles for Credential {
    fn from_files(files: &[TlsFile]) -> Result<Self, TlsFileError> {
        let (chain_file, key_file) = (&files[0], &files[files.len() - 1]);
        let mut chain = chain_file.chain()?;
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
            let key = &key_file.name;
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
