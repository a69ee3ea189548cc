//! The proxy as a TLS client.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fencepost_core::base::HostPort;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, Resumption};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use webpki::KeyUsage;

use super::peer::PeerCertificate;
use super::{Credential, PROVIDER, Roots, TlsFileError, Watched};
use crate::config::BrokerSide;
use crate::net::{Stream, within};

/// This is how long a Kafka client allows at first for a whole connection to be set up.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The broker that a client is relayed to, and the certificate that the proxy presents there for
/// that client.
pub struct Upstream {
    pub address: HostPort,
    pub identity: Option<Arc<Credential>>,
}

pub struct BrokerTls {
    pub(super) roots: Watched<Roots>,
    verify_hostname: bool,
}

impl BrokerTls {
    pub(super) fn load(files: &BrokerSide) -> Result<Self, TlsFileError> {
        Ok(Self {
            roots: Watched::load(files.ca.clone())?,
            verify_hostname: files.verify_hostname,
        })
    }

    /// Runs the handshake, and also returns whether the broker asked for a certificate. Under TLS
    /// 1.3, the broker's rejection of a certificate arrives only with the first read, and often as
    /// a bare close.
    pub async fn connect(
        &self,
        broker: TcpStream,
        host: &str,
        identity: Option<&Credential>,
    ) -> (io::Result<Stream>, bool) {
        let offer = Arc::new(CertificateOffer {
            key: identity.map(|identity| Arc::clone(&identity.key)),
            asked: AtomicBool::new(false),
        });
        let handshake = async {
            let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
            let connector = TlsConnector::from(self.config(Arc::clone(&offer))?);
            let stream = connector.connect(name, broker).await?;
            Ok(Stream::Right(Box::new(stream.into())))
        };
        let stream = within(HANDSHAKE_TIMEOUT, handshake).await;
        (stream, offer.asked.load(Ordering::Relaxed))
    }

    fn config(&self, offer: Arc<CertificateOffer>) -> io::Result<Arc<ClientConfig>> {
        let verifier = Verifier {
            roots: self.roots.current(),
            verify_hostname: self.verify_hostname,
        };
        let mut config = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_client_cert_resolver(offer);
        config.resumption = Resumption::disabled();
        Ok(Arc::new(config))
    }
}

#[derive(Debug)]
struct CertificateOffer {
    key: Option<Arc<CertifiedKey>>,
    asked: AtomicBool,
}

impl ResolvesClientCert for CertificateOffer {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.asked.store(true, Ordering::Relaxed);
        self.key.clone()
    }

    fn has_certs(&self) -> bool {
        true
    }
}

/// Verifies a broker's certificate. The hostname check can be turned off, as it can in Kafka's clients.
#[derive(Debug)]
struct Verifier {
    roots: Arc<Roots>,
    verify_hostname: bool,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let own = match self.verify_hostname {
            true => PeerCertificate::of_host(own, name)?,
            false => PeerCertificate::new(own)?,
        };
        (self.roots).verify(&own, intermediates, KeyUsage::server_auth(), now)?;
        Ok(ServerCertVerified::assertion())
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
        let known = &PROVIDER.signature_verification_algorithms;
        known.supported_schemes()
    }
}
