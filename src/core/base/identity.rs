//! Who a client is.

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Who a client logged in as, without Kafka's `User:` prefix.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Principal {
    /// It did not log in, or did so in a way that shows no name, such as Kerberos.
    Anonymous,
    Named(Arc<str>),
}

impl Principal {
    pub const PREFIX: &str = "User:";

    pub fn from_name(name: &str) -> Self {
        if name == Self::Anonymous.name() {
            Self::Anonymous
        } else {
            Self::Named(name.into())
        }
    }

    /// For a name that a person may have copied from an ACL.
    pub fn without_prefix(name: &str) -> &str {
        name.strip_prefix(Self::PREFIX).unwrap_or(name)
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Anonymous => "ANONYMOUS",
            Self::Named(name) => name,
        }
    }
}

/// What a client says of itself as it logs in. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LoginClaim {
    /// A user, an API key, a delegation token's id or a certificate's subject.
    Name(String),
    /// The middle part of a JSON Web Token, still encoded.
    TokenPayload(String),
}

/// All that tells one client from another. Neighbours on one host can share it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub principal: Principal,
    pub source: IpAddr,
    pub client_id: Arc<str>,
}

impl Identity {
    /// As much of a client id as is matched, kept and shown.
    pub fn client_id(bytes: &[u8]) -> Cow<'_, str> {
        const MAX_BYTES: usize = 512;
        String::from_utf8_lossy(bytes.get(..MAX_BYTES).unwrap_or(bytes))
    }
}

/// A principal, or the address of an anonymous client.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tenant {
    Principal(Arc<str>),
    Source(IpAddr),
}

impl Tenant {
    pub fn of(client: &Identity) -> Self {
        match &client.principal {
            Principal::Named(name) => Self::Principal(Arc::clone(name)),
            Principal::Anonymous => Self::Source(client.source),
        }
    }
}

impl fmt::Display for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Principal(name) => name.fmt(f),
            Self::Source(address) => address.fmt(f),
        }
    }
}
