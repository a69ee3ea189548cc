//! A peer's certificate, in a form that webpki takes.
//!
//! Java and OpenSSL accept three kinds of certificate from a peer that webpki does not: X.509 version 1, one that is
//! marked as an authority, and one whose host is in its common name alone. So webpki is given a stand-in, which says
//! the same in the form that it knows. Where it checks the issuer's signature on the stand-in, the signature on the
//! original is checked. webpki still makes every other check, and the rest of the chain gets no such allowance.

use rustls::client::danger::HandshakeSignatureValid;
use rustls::client::verify_server_name;
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, DnsName, InvalidSignature, ServerName,
    SignatureVerificationAlgorithm, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error};
use x509_parser::asn1_rs::{Any, Length, ToDer};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::PROVIDER;

// These tags and values are from RFC 5280.
const OCTET_STRING: u8 = 0x04;
const SEQUENCE: u8 = 0x30;
const DNS_NAME: u8 = 0x82;
const VERSION: u8 = 0xa0;
const EXTENSIONS: u8 = 0xa3;
const VERSION_3: &[u8] = &[VERSION, 3, 2, 1, 2];
const ALTERNATIVE_NAMES: &[u8] = &[6, 3, 0x55, 0x1d, 17];
const BASIC_CONSTRAINTS: &[u8] = &[6, 3, 0x55, 0x1d, 19];

pub(super) struct PeerCertificate<'a> {
    original: &'a CertificateDer<'a>,
    parsed: X509Certificate<'a>,
    stand_in: CertificateDer<'static>,
    /// The part of the stand-in that a signature would cover.
    stand_in_body: Vec<u8>,
}

impl<'a> PeerCertificate<'a> {
    /// Reads the certificate of a peer whose host is not checked.
    pub fn new(original: &'a CertificateDer<'a>) -> Result<Self, CertificateError> {
        Self::build(original, false).ok_or(CertificateError::BadEncoding)
    }

    /// Also checks that the certificate names `host`. Its common name counts only if it lists no DNS name, and the
    /// issuers' name constraints then apply to it.
    pub fn of_host(original: &'a CertificateDer<'a>, host: &ServerName<'_>) -> Result<Self, Error> {
        let peer = Self::build(original, true).ok_or(CertificateError::BadEncoding)?;
        verify_server_name(&ParsedCertificate::try_from(&peer.stand_in)?, host)?;
        Ok(peer)
    }

    fn build(original: &'a CertificateDer<'a>, is_host: bool) -> Option<Self> {
        let (_, parsed) = X509Certificate::from_der(original).ok()?;
        let [body, algorithm, signature] = children(original)?[..] else {
            return None;
        };
        // No signature covers the outer tag and length.
        if encode(SEQUENCE, &[body, algorithm, signature].concat())? != original.as_ref() {
            return None;
        }
        let mut fields = children(body)?;
        fields.retain(|field| !field.starts_with(&[VERSION]));
        let mut extensions = Vec::new();
        if let Some(list) = fields.pop_if(|field| field.starts_with(&[EXTENSIONS])) {
            for extension in children(contents(list)?)? {
                if !contents(extension)?.starts_with(BASIC_CONSTRAINTS) {
                    extensions.push(extension.to_vec());
                }
            }
        }
        if let Some(host) = host_in_common_name(&parsed).filter(|_| is_host) {
            add_name_if_none(&mut extensions, host)?;
        }
        let mut body = [VERSION_3, &fields.concat()].concat();
        if !extensions.is_empty() {
            body.extend(encode(
                EXTENSIONS,
                &encode(SEQUENCE, &extensions.concat())?,
            )?);
        }
        let body = encode(SEQUENCE, &body)?;
        Some(Self {
            original,
            parsed,
            stand_in: encode(SEQUENCE, &[&body, algorithm, signature].concat())?.into(),
            stand_in_body: body,
        })
    }

    pub fn original(&self) -> &CertificateDer<'a> {
        self.original
    }

    pub fn stand_in(&self) -> &CertificateDer<'static> {
        &self.stand_in
    }

    /// Returns the algorithms with which to verify the stand-in's chain.
    pub fn algorithms(&self) -> Vec<OnTheOriginal<'_>> {
        let known = PROVIDER.signature_verification_algorithms.all.iter();
        let wrapped = known.map(|algorithm| OnTheOriginal {
            algorithm: *algorithm,
            stand_in_body: &self.stand_in_body,
            original_body: self.parsed.tbs_certificate.as_ref(),
        });
        wrapped.collect()
    }

    pub fn check_dates(&self, now: UnixTime) -> Result<(), CertificateError> {
        let (validity, now) = (self.parsed.validity(), now.as_secs().cast_signed());
        if now < validity.not_before.timestamp() {
            return Err(CertificateError::NotValidYet);
        }
        if now > validity.not_after.timestamp() {
            return Err(CertificateError::Expired);
        }
        Ok(())
    }

    /// Checks that the peer holds the certificate's key.
    pub fn verify_tls12(
        &self,
        message: &[u8],
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let known = &PROVIDER.signature_verification_algorithms;
        verify_tls12_signature(message, &self.stand_in, signature, known)
    }

    pub fn verify_tls13(
        &self,
        message: &[u8],
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let known = &PROVIDER.signature_verification_algorithms;
        verify_tls13_signature(message, &self.stand_in, signature, known)
    }
}

/// An algorithm that checks the original's signature when it is asked for the stand-in's.
#[derive(Debug)]
pub(super) struct OnTheOriginal<'a> {
    algorithm: &'static dyn SignatureVerificationAlgorithm,
    stand_in_body: &'a [u8],
    original_body: &'a [u8],
}

impl SignatureVerificationAlgorithm for OnTheOriginal<'_> {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let signed = match message == self.stand_in_body {
            true => self.original_body,
            false => message,
        };
        self.algorithm.verify_signature(key, signed, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}

/// Java takes the last common name, and takes no IP address from it.
fn host_in_common_name<'a>(certificate: &'a X509Certificate<'_>) -> Option<&'a str> {
    let name = certificate.subject().iter_common_name().last()?;
    let name = name.as_str().ok()?;
    DnsName::try_from(name.strip_prefix("*.").unwrap_or(name)).ok()?;
    Some(name)
}

/// Adds `host` to the subject alternative names, unless they have a DNS name.
fn add_name_if_none(extensions: &mut Vec<Vec<u8>>, host: &str) -> Option<()> {
    let is_names =
        |der: &Vec<u8>| contents(der).is_some_and(|der| der.starts_with(ALTERNATIVE_NAMES));
    let mut names = Vec::new();
    if let Some(place) = extensions.iter().position(is_names) {
        let listed = children(contents(children(&extensions[place])?.last()?)?)?;
        if listed.iter().any(|name| name.starts_with(&[DNS_NAME])) {
            return Some(());
        }
        names = listed.concat();
        extensions.remove(place);
    }
    names.extend(encode(DNS_NAME, host.as_bytes())?);
    let value = encode(OCTET_STRING, &encode(SEQUENCE, &names)?)?;
    extensions.push(encode(SEQUENCE, &[ALTERNATIVE_NAMES, &value].concat())?);
    Some(())
}

/// Returns a DER value without its tag and length.
fn contents(value: &[u8]) -> Option<&[u8]> {
    let (rest, parsed) = Any::from_der(value).ok()?;
    rest.is_empty().then_some(parsed.data)
}

/// Returns the values within a DER value, each with its tag and length.
fn children(value: &[u8]) -> Option<Vec<&[u8]>> {
    let (mut found, mut left) = (Vec::new(), contents(value)?);
    while !left.is_empty() {
        let (rest, _) = Any::from_der(left).ok()?;
        found.push(&left[..left.len() - rest.len()]);
        left = rest;
    }
    Some(found)
}

fn encode(tag: u8, contents: &[u8]) -> Option<Vec<u8>> {
    let length = Length::Definite(contents.len()).to_der_vec().ok()?;
    Some([&[tag], &length[..], contents].concat())
}
