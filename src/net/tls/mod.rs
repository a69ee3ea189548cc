//! TLS towards clients and towards brokers, with certificates that can be replaced while the proxy
//! runs.
//!
//! Each handshake uses the files' latest good contents, and an open connection keeps what it had.
//! No session is resumed, so a certificate that has been withdrawn cannot come back that way.

mod advice;
mod brokers;
mod clients;
mod credential;
mod file;
mod https;
mod identities;
mod peer;
mod roots;
mod subject;
#[cfg(test)]
mod tests;
mod watched;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

pub use advice::{advice, is_alert};
pub use brokers::{BrokerTls, Upstream};
pub use clients::{ClientTls, TlsSession};
pub use credential::Credential;
pub use file::TlsFileError;
pub use https::https_config;
use identities::Identities;
pub use roots::Roots;
use rustls::crypto::CryptoProvider;
use watched::{BAD_FILE, Watched};

use crate::config::{KeyPair, SharedIdentity, TlsFiles};
use crate::observe::{Observers, Severity};

pub static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::aws_lc_rs::default_provider()));

pub struct Tls {
    pub clients: Option<ClientTls>,
    pub brokers: Option<BrokerTls>,
    pub admin: Option<ClientTls>,
    own: Option<Watched<Credential>>,
    per_client: Option<Identities>,
    shared: Option<Watched<Credential>>,
    /// Whether a client with a certificate may connect even if it has no upstream certificate of
    /// its own.
    has_shared_identity: bool,
}

/// A client presented a certificate with this subject, and the proxy has none to present to brokers
/// for it.
pub struct NoIdentity(pub String);

impl Tls {
    /// Loads the certificates. A bad file is an error, unless it is in the per-client folder.
    pub fn load(files: &TlsFiles, own: Option<&KeyPair>) -> Result<Self, TlsFileError> {
        let shared = match &files.identity.shared {
            Some(SharedIdentity::Certificate(pair)) => Some(pair),
            Some(SharedIdentity::NoCertificate) | None => None,
        };
        let per_client = files.identity.per_client.as_deref();
        Ok(Self {
            clients: files.clients.as_ref().map(ClientTls::load).transpose()?,
            brokers: files.brokers.as_ref().map(BrokerTls::load).transpose()?,
            admin: files.admin.as_ref().map(ClientTls::with_pair).transpose()?,
            own: own.map(Watched::pair).transpose()?,
            per_client: per_client.map(Identities::open).transpose()?,
            shared: shared.map(Watched::pair).transpose()?,
            has_shared_identity: files.identity.shared.is_some(),
        })
    }

    /// Returns the certificate of `[login]`, which is used only on the proxy's own connections.
    pub fn own_identity(&self) -> Option<Arc<Credential>> {
        self.own.as_ref().map(Watched::current)
    }

    /// Returns the certificate to present to brokers for a client. `subject` is that of the
    /// client's own certificate, if it has one.
    pub fn identity_for(
        &self,
        subject: Option<&str>,
    ) -> Result<Option<Arc<Credential>>, NoIdentity> {
        let own = subject.and_then(|subject| self.per_client.as_ref()?.get(subject));
        if let Some(subject) = subject.filter(|_| own.is_none() && !self.has_shared_identity) {
            return Err(NoIdentity(subject.to_owned()));
        }
        Ok(own.or_else(|| self.shared.as_ref().map(Watched::current)))
    }

    /// Returns whether a per-client folder is configured and has no usable certificate.
    pub fn lacks_identities(&self) -> bool {
        let folder = self.per_client.as_ref();
        folder.is_some_and(|folder| folder.first_expiry().is_none())
    }

    /// Reads every certificate file again, and returns what is wrong with those that cannot be used. This blocks.
    pub fn read_again(&self) -> Vec<String> {
        let mut faults = Vec::from_iter(
            self.credentials()
                .filter_map(|(_, credential)| credential.reload()),
        );
        let roots = [
            self.clients.as_ref().and_then(|side| side.roots.as_ref()),
            self.brokers.as_ref().map(|side| &side.roots),
        ];
        faults.extend(roots.into_iter().flatten().filter_map(Watched::reload));
        faults.extend(self.per_client.iter().flat_map(Identities::reload));
        faults
    }

    /// Does [`Self::read_again`], and reports the result.
    pub fn reload(&self, observers: &Observers) {
        let faults = self.read_again();
        for (purpose, expiry) in self.expiries() {
            observers.metrics.set_certificate_expiry(purpose, expiry);
        }
        observers.metrics.set_certificates_rejected(faults.len());
        observers.health.raise_while(
            &faults,
            Severity::Warning,
            "certificate_rejected",
            |faults| format!("{BAD_FILE}: {faults}"),
            "mend the file, or put the old one back",
        );
    }

    /// Returns the purpose of each certificate in use, and its expiry in seconds of Unix time. The
    /// per-client folder counts as one, with its earliest expiry, or with `None` while it is empty.
    pub fn expiries(&self) -> BTreeMap<&'static str, Option<i64>> {
        let own = self
            .credentials()
            .map(|(purpose, credential)| (purpose, Some(credential.current().expires)));
        let per_client = self
            .per_client
            .as_ref()
            .map(|folder| ("per_client", folder.first_expiry()));
        own.chain(per_client).collect()
    }

    fn credentials(&self) -> impl Iterator<Item = (&'static str, &Watched<Credential>)> {
        let server = self.clients.as_ref().map(|side| &side.credential);
        let all = [
            ("server", server),
            ("admin", self.admin.as_ref().map(|side| &side.credential)),
            ("login", self.own.as_ref()),
            ("shared", self.shared.as_ref()),
        ];
        all.into_iter()
            .filter_map(|(purpose, credential)| Some((purpose, credential?)))
    }
}
