//! A broker that stores nothing and clients that make no records, so that a proxy between them is
//! most of the work. Both speak well-formed Kafka, and the proxy does all that it would for real ones.

mod broker;
mod client;
mod crowd;

use std::io;
use std::sync::{Arc, LazyLock};

pub use broker::Broker;
pub use client::{Client, Producer, Subscription, padding};
pub use crowd::{CONNECTING_AT_ONCE, Crowd, Task};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use testbed::{Authority, Certificate};
use tokio::io::{AsyncBufRead, AsyncBufReadExt};
use tokio::runtime::{Builder, Runtime};
use tokio_rustls::{TlsAcceptor, TlsConnector};

const BUFFER_BYTES: usize = 64 * 1024;

/// The clients run on whichever thread waits for them.
pub static CLIENTS: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build();
    runtime.expect("cannot start a runtime")
});

/// A runtime that goes on by itself, until it is dropped.
pub fn background() -> io::Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(1).enable_all().build()
}

/// One certificate, for the broker and both proxies.
pub struct Tls {
    pub certificate: Certificate,
    pub connector: TlsConnector,
    acceptor: TlsAcceptor,
}

impl Tls {
    pub fn new() -> anyhow::Result<Self> {
        let authority = Authority::new("bench");
        let (certificate, mut roots) = (authority.server(), RootCertStore::empty());
        roots.add(CertificateDer::from_pem_file(authority.root())?)?;
        let chain = vec![CertificateDer::from_pem_file(certificate.chain())?];
        let key = PrivateKeyDer::from_pem_file(certificate.key())?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let client = ClientConfig::builder_with_provider(Arc::clone(&provider));
        let client = client
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let server = ServerConfig::builder_with_provider(provider);
        let server = server
            .with_safe_default_protocol_versions()?
            .with_no_client_auth();
        Ok(Self {
            certificate,
            connector: Arc::new(client.with_no_client_auth()).into(),
            acceptor: Arc::new(server.with_single_cert(chain, key)?).into(),
        })
    }
}

async fn skip(from: &mut (impl AsyncBufRead + Unpin), mut count: usize) -> io::Result<()> {
    while count > 0 {
        let taken = from.fill_buf().await?.len().min(count);
        if taken == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        from.consume(taken);
        count -= taken;
    }
    Ok(())
}
