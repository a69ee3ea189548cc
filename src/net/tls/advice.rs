//! Tells the operator what to change when a TLS handshake fails.

use std::io;

use fencepost_core::base::Side;
use rustls::{CertificateError, Error};

/// Returns whether the peer refused the handshake with a TLS alert.
pub fn is_alert(error: &io::Error) -> bool {
    let inner = error.get_ref().and_then(|inner| inner.downcast_ref());
    matches!(inner, Some(Error::AlertReceived(_)))
}

/// Returns the fix for a TLS error with `peer`. Returns `None` if the error comes from the network
/// and not from TLS.
pub fn advice(peer: Side, error: &io::Error) -> Option<&'static str> {
    let error = error.get_ref()?.downcast_ref::<Error>()?;
    Some(match (peer, error) {
        (_, Error::InvalidCertificate(CertificateError::Other(_))) => {
            "reissue its certificate, for this use, with SHA-256 or better, and from an issuer that is marked as an \
            authority"
        }
        (_, Error::InvalidCertificate(CertificateError::Expired)) => "renew its certificate",
        (_, Error::InvalidCertificate(CertificateError::NotValidYet)) => {
            "check this machine's clock"
        }
        (
            Side::Broker,
            Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. }),
        ) => {
            "put the broker's advertised host among its certificate's subject alternative names, \
            or set upstream_tls.verify_hostname = false, or in --command-config an empty \
            ssl.endpoint.identification.algorithm"
        }
        (Side::Broker, Error::InvalidCertificate(_)) => {
            "set upstream_tls.ca, or the trust store in --command-config, to the authority that issued the broker's \
            certificate"
        }
        (Side::Client, Error::InvalidCertificate(_)) => {
            "give the client a certificate for client authentication, issued by tls.client_ca"
        }
        (Side::Client, Error::NoCertificatesPresented) => {
            "give the client a certificate issued by tls.client_ca, or set \
            tls.client_certificates = \"optional\""
        }
        (Side::Client, Error::AlertReceived(_)) => {
            "check that the client trusts the issuer of tls.certificate, and that this names the \
            host that the client dials"
        }
        (Side::Broker, Error::AlertReceived(_)) => {
            "check that the broker trusts the certificate that it is shown: that of \
            [upstream_identity] for a client, and that of [login] for the proxy"
        }
        _ => "check that it speaks TLS 1.2 or 1.3, with an AEAD cipher and forward secrecy",
    })
}
