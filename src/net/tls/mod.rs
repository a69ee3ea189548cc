//! TLS towards clients and towards brokers, with certificates that are replaced while it runs.
//!
//! Each handshake takes the files' latest good contents, and an open connection keeps what it had.
//! No session is resumed, so a certificate that has been withdrawn cannot come back that way.

mod advice;
mod brokers;
mod clients;
mod identities;
mod pem;
mod subject;
mod watched;

use std::sync::{Arc, LazyLock};

pub use advice::{advice, is_alert};
pub use brokers::{BrokerTls, Upstream};
pub use clients::{ClientTls, Greeted};
use identities::Identities;
pub use pem::{Credential, PemError, Roots};
use rustls::crypto::CryptoProvider;
use watched::Watched;

use crate::config::{KeyPair, Shared, TlsFiles};
use crate::observe::Reporter;

pub static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::aws_lc_rs::default_provider()));

pub struct Tls {
    pub clients: Option<ClientTls>,
    pub brokers: Option<BrokerTls>,
    own: Option<Watched<Credential>>,
    per_client: Option<Identities>,
    shared: Option<Watched<Credential>>,
    /// Whether a client with a certificate may go on without an upstream one of its own.
    shares: bool,
}

/// A client proved who it is, and the brokers could not be told.
pub struct NoIdentity(pub String);

impl Tls {
    /// A bad file is fatal, unless it is only one client's.
    pub fn load(files: &TlsFiles, own: Option<&KeyPair>) -> Result<Self, PemError> {
        let shared = match &files.identity.shared {
            Some(Shared::Certificate(pair)) => Some(pair),
            Some(Shared::NoCertificate) | None => None,
        };
        let per_client = files.identity.per_client.as_deref();
        Ok(Self {
            clients: files.clients.as_ref().map(ClientTls::load).transpose()?,
            brokers: files.brokers.as_ref().map(BrokerTls::load).transpose()?,
            own: own.map(Watched::pair).transpose()?,
            per_client: per_client.map(Identities::open).transpose()?,
            shared: shared.map(Watched::pair).transpose()?,
            shares: files.identity.shared.is_some(),
        })
    }

    /// For the proxy's own connections, and no others.
    pub fn own_identity(&self) -> Option<Arc<Credential>> {
        self.own.as_ref().map(Watched::current)
    }

    /// What brokers are shown for a client, by the subject of its certificate if it has one.
    pub fn identity_for(
        &self,
        subject: Option<&str>,
    ) -> Result<Option<Arc<Credential>>, NoIdentity> {
        let own = subject.and_then(|subject| self.per_client.as_ref()?.get(subject));
        if let Some(subject) = subject.filter(|_| own.is_none() && !self.shares) {
            return Err(NoIdentity(subject.to_owned()));
        }
        Ok(own.or_else(|| self.shared.as_ref().map(Watched::current)))
    }

    /// Whether there is a folder of clients' upstream certificates, with none in it.
    pub fn lacks_identities(&self) -> bool {
        let folder = self.per_client.as_ref();
        folder.is_some_and(|folder| folder.first_expiry().is_none())
    }

    /// Reads every file again. It blocks.
    pub fn reload(&self, reporter: &Reporter) {
        let server = self.clients.as_ref().map(|side| &side.credential);
        let credentials = [
            ("server", server),
            ("login", self.own.as_ref()),
            ("shared", self.shared.as_ref()),
        ];
        let mut faults = Vec::new();
        for (purpose, watched) in credentials {
            if let Some(watched) = watched {
                faults.extend(watched.reload(reporter));
                reporter.set_certificate_expiry(purpose, Some(watched.current().expires));
            }
        }
        let roots = [
            self.clients.as_ref().and_then(|side| side.roots.as_ref()),
            self.brokers.as_ref().map(|side| &side.roots),
        ];
        let roots = roots.into_iter().flatten();
        faults.extend(roots.filter_map(|roots| roots.reload(reporter)));
        if let Some(identities) = &self.per_client {
            faults.extend(identities.reload(reporter));
            reporter.set_certificate_expiry("per_client", identities.first_expiry());
        }
        reporter.set_certificates_rejected(&faults);
    }
}
