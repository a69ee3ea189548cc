//! The certificates that the proxy trusts, and the check of a peer's certificate against them.

use std::sync::Arc;

use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::{CertificateError, DistinguishedName, OtherError, RootCertStore};
use webpki::{EndEntityCert, KeyUsage};
use x509_parser::prelude::{FromDer, X509Certificate, X509Version};

use super::TlsFileError;
use super::file::{FromFiles, TlsFile};
use super::peer::PeerCertificate;
use crate::config::KeyFile;

#[derive(Debug)]
pub struct Roots {
    /// Each of these vouches for itself.
    pub certificates: Vec<CertificateDer<'static>>,
    /// Only these may vouch for others. Java and OpenSSL draw the same line.
    authorities: RootCertStore,
    /// A client is told these names, and picks its certificate by them.
    pub(super) subjects: Vec<DistinguishedName>,
}

impl Roots {
    /// Loads the roots from a file, or the system's roots if there is none.
    pub fn load(file: Option<&KeyFile>) -> Result<Self, TlsFileError> {
        Self::from_files(file.map(TlsFile::read).transpose()?.as_slice())
    }

    /// Checks that the peer's certificate is one of the roots, or that a chain leads from it to an authority.
    pub(super) fn verify(
        &self,
        peer: &PeerCertificate<'_>,
        intermediates: &[CertificateDer<'_>],
        usage: KeyUsage,
        now: UnixTime,
    ) -> Result<(), CertificateError> {
        if self.certificates.contains(peer.original()) {
            return peer.check_dates(now);
        }
        let (own, algorithms) = (EndEntityCert::try_from(peer.stand_in()), peer.algorithms());
        let algorithms = Vec::from_iter(algorithms.iter().map(|algorithm| algorithm as _));
        let anchors = &self.authorities.roots;
        let verified = own.and_then(|own| {
            own.verify_for_usage(&algorithms, anchors, intermediates, now, usage, None, None)
                .map(drop)
        });
        verified.map_err(|error| match error {
            webpki::Error::CertExpired { .. } => CertificateError::Expired,
            webpki::Error::CertNotValidYet { .. } => CertificateError::NotValidYet,
            webpki::Error::UnknownIssuer => CertificateError::UnknownIssuer,
            webpki::Error::InvalidSignatureForPublicKey => CertificateError::BadSignature,
            other => CertificateError::Other(OtherError(Arc::new(other))),
        })
    }

    /// Returns `None` if the certificate is damaged.
    fn add(&mut self, der: CertificateDer<'static>) -> Option<()> {
        let (_, parsed) = X509Certificate::from_der(&der).ok()?;
        if is_authority(&parsed)? {
            self.authorities.add(der.clone()).ok()?;
        }
        self.subjects
            .push(parsed.subject().as_raw().to_vec().into());
        self.certificates.push(der);
        Some(())
    }
}

/// With no file, the system's roots are used.
impl FromFiles for Roots {
    fn from_files(files: &[TlsFile]) -> Result<Self, TlsFileError> {
        let mut roots = Self {
            certificates: Vec::new(),
            authorities: RootCertStore::empty(),
            subjects: Vec::new(),
        };
        for file in files {
            let added = file
                .trusted()?
                .into_iter()
                .try_for_each(|der| roots.add(der));
            added.ok_or_else(|| file.fault("holds a damaged certificate"))?;
        }
        if files.is_empty() {
            for der in rustls_native_certs::load_native_certs().certs {
                roots.add(der);
            }
        }
        if roots.certificates.is_empty() {
            return Err(TlsFileError::NoSystemRoots);
        }
        Ok(roots)
    }
}

/// A version 1 certificate cannot be marked, so it is an authority's if it is its own issuer.
fn is_authority(certificate: &X509Certificate<'_>) -> Option<bool> {
    if certificate.version() == X509Version::V1 {
        return Some(certificate.subject().as_raw() == certificate.issuer().as_raw());
    }
    let may_sign = (certificate.key_usage().ok()?).map(|usage| usage.value.key_cert_sign());
    Some(match certificate.basic_constraints().ok()? {
        Some(constraints) => constraints.value.ca && may_sign != Some(false),
        None => may_sign == Some(true),
    })
}
