//! The proxy as a TLS server.

use std::io;
use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{NoClientAuth, NoServerSessionStorage};
use rustls::sign::SingleCertAndKey;
use rustls::{DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use webpki::KeyUsage;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::peer::PeerCertificate;
use super::{Credential, PROVIDER, Roots, TlsFileError, Watched, subject};
use crate::config::{ClientSide, Demand, KeyPair};
use crate::net::Stream;

pub struct ClientTls {
    pub(super) credential: Watched<Credential>,
    pub(super) roots: Option<Watched<Roots>>,
    demand: Demand,
}

/// A client that has finished its TLS handshake.
pub struct TlsSession {
    pub stream: Stream,
    /// The host name that the client sent with SNI, in lower case.
    pub server_name: Option<String>,
    /// The subject of the client's certificate, which has been verified.
    pub subject: Option<String>,
}

impl ClientTls {
    pub(super) fn load(files: &ClientSide) -> Result<Self, TlsFileError> {
        let roots = files.client_ca.clone().map(|ca| Watched::load(vec![ca]));
        Ok(Self {
            credential: Watched::pair(&KeyPair {
                certificate: files.certificate.clone(),
                key: files.key.clone(),
            })?,
            roots: roots.transpose()?,
            demand: files.client_certificates.unwrap_or(Demand::Required),
        })
    }

    /// Sets up TLS for a port that asks for no client's certificate.
    pub(super) fn with_pair(pair: &KeyPair) -> Result<Self, TlsFileError> {
        Ok(Self {
            credential: Watched::pair(pair)?,
            roots: None,
            demand: Demand::Optional,
        })
    }

    /// Returns whether the certificate names `host`.
    pub fn covers(&self, host: &str) -> bool {
        let credential = self.credential.current();
        let own = credential.key.end_entity_cert().ok();
        own.zip(ServerName::try_from(host).ok())
            .is_some_and(|(own, name)| PeerCertificate::of_host(own, &name).is_ok())
    }

    pub async fn accept(&self, client: TcpStream) -> io::Result<TlsSession> {
        let stream = TlsAcceptor::from(self.config()?).accept(client).await?;
        let (_, session) = stream.get_ref();
        let client_certificate = session.peer_certificates().and_then(<[_]>::first);
        let client_certificate = client_certificate
            .map(|der| X509Certificate::from_der(der))
            .transpose();
        let client_certificate = client_certificate
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        Ok(TlsSession {
            server_name: session.server_name().map(str::to_owned),
            subject: client_certificate.map(|(_, certificate)| subject::of(&certificate)),
            stream: Stream::Right(Box::new(stream.into())),
        })
    }

    fn config(&self) -> io::Result<Arc<ServerConfig>> {
        let verifier: Arc<dyn ClientCertVerifier> = match &self.roots {
            None => Arc::new(NoClientAuth),
            Some(roots) => Arc::new(Verifier {
                roots: roots.current(),
                demand: self.demand,
            }),
        };
        let own = SingleCertAndKey::from(Arc::clone(&self.credential.current().key));
        let mut config = ServerConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(own));
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}

#[derive(Debug)]
struct Verifier {
    roots: Arc<Roots>,
    demand: Demand,
}

impl ClientCertVerifier for Verifier {
    fn client_auth_mandatory(&self) -> bool {
        self.demand == Demand::Required
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.roots.subjects
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        let own = PeerCertificate::new(own)?;
        (self.roots).verify(&own, intermediates, KeyUsage::client_auth(), now)?;
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        PeerCertificate::new(own)?.verify_tls12(message, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        PeerCertificate::new(own)?.verify_tls13(message, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        (PROVIDER.signature_verification_algorithms).supported_schemes()
    }
}
