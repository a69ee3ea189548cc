//! The config's sections on TLS. These field names are their keys.

use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserializer, MapAccess, Visitor};

use super::KeyFile;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyPair {
    pub certificate: KeyFile,
    /// This is `None` if the key is in the certificate's file.
    pub key: Option<KeyFile>,
}

impl KeyPair {
    pub(super) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let files = [&mut self.certificate].into_iter().chain(&mut self.key);
        files.flat_map(KeyFile::paths)
    }
}

/// `[tls]`, which sets up TLS towards clients.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClientSide {
    pub certificate: KeyFile,
    pub key: Option<KeyFile>,
    pub client_ca: Option<KeyFile>,
    pub client_certificates: Option<Demand>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Demand {
    Required,
    Optional,
}

/// `[upstream_tls]`, which sets up TLS towards brokers.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BrokerSide {
    /// The trusted authorities. With no file, they are the system's.
    #[serde(deserialize_with = "one_file")]
    pub ca: Vec<KeyFile>,
    pub verify_hostname: bool,
}

fn one_file<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<KeyFile>, D::Error> {
    Ok(vec![KeyFile::deserialize(input)?])
}

impl Default for BrokerSide {
    fn default() -> Self {
        Self {
            ca: Vec::new(),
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
        let mut files = Vec::from_iter(self.brokers.iter_mut().flat_map(|side| &mut side.ca));
        if let Some(side) = &mut self.clients {
            files.push(&mut side.certificate);
            files.extend(side.key.iter_mut().chain(&mut side.client_ca));
        }
        let mut paths = Vec::from_iter(files.into_iter().flat_map(KeyFile::paths));
        paths.extend(self.admin.iter_mut().flat_map(KeyPair::paths));
        paths.extend(&mut self.identity.per_client);
        if let Some(SharedIdentity::Certificate(pair)) = &mut self.identity.shared {
            paths.extend(pair.paths());
        }
        paths
    }
}
