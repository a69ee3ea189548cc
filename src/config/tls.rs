//! The config's sections on TLS. These field names are their keys.

use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserializer, MapAccess, Visitor};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyPair {
    pub certificate: PathBuf,
    /// This is `None` if the key is in the certificate's file.
    pub key: Option<PathBuf>,
}

impl KeyPair {
    pub(super) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.certificate].into_iter().chain(&mut self.key)
    }
}

/// `[tls]`, which sets up TLS towards clients.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClientSide {
    pub certificate: PathBuf,
    pub key: Option<PathBuf>,
    pub client_ca: Option<PathBuf>,
    pub client_certificates: Option<Demand>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Demand {
    Required,
    Optional,
}

/// `[upstream_tls]`, which sets up TLS towards brokers.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BrokerSide {
    /// The trusted authorities. `None` means the system's.
    pub ca: Option<PathBuf>,
    pub verify_hostname: bool,
}

impl Default for BrokerSide {
    fn default() -> Self {
        Self {
            ca: None,
            verify_hostname: true,
        }
    }
}

/// `[upstream_identity]`, which says what certificate the proxy presents to brokers for a client.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UpstreamIdentity {
    pub per_client: Option<PathBuf>,
    pub shared: Option<SharedIdentity>,
}

/// What the proxy presents for clients that have no upstream certificate of their own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SharedIdentity {
    NoCertificate,
    Certificate(KeyPair),
}

impl<'de> Deserialize<'de> for SharedIdentity {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(SharedIdentityVisitor)
    }
}

struct SharedIdentityVisitor;

impl<'de> Visitor<'de> for SharedIdentityVisitor {
    type Value = SharedIdentity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#""none", or { certificate = "FILE", key = "FILE" }"#)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<SharedIdentity, E> {
        let other = || E::invalid_value(de::Unexpected::Str(text), &self);
        (text == "none")
            .then_some(SharedIdentity::NoCertificate)
            .ok_or_else(other)
    }

    fn visit_map<A: MapAccess<'de>>(self, keys: A) -> Result<SharedIdentity, A::Error> {
        KeyPair::deserialize(MapAccessDeserializer::new(keys)).map(SharedIdentity::Certificate)
    }
}

#[derive(Clone, Debug, Default)]
pub struct TlsFiles {
    pub clients: Option<ClientSide>,
    pub brokers: Option<BrokerSide>,
    pub identity: UpstreamIdentity,
    /// `[admin_tls]`.
    pub admin: Option<KeyPair>,
}

impl TlsFiles {
    pub(super) fn paths(&mut self) -> Vec<&mut PathBuf> {
        let mut paths = Vec::new();
        if let Some(side) = &mut self.clients {
            paths.push(&mut side.certificate);
            paths.extend(side.key.iter_mut().chain(&mut side.client_ca));
        }
        paths.extend(self.brokers.as_mut().and_then(|side| side.ca.as_mut()));
        paths.extend(self.admin.iter_mut().flat_map(KeyPair::paths));
        paths.extend(&mut self.identity.per_client);
        if let Some(SharedIdentity::Certificate(pair)) = &mut self.identity.shared {
            paths.extend(pair.paths());
        }
        paths
    }
}
