//! Who a client is.

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::TransactionalId;

/// Who a client logged in as, without Kafka's `User:` prefix.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Principal {
    /// The client did not log in, or used a mechanism from which the proxy cannot read a name, such
    /// as Kerberos.
    Anonymous,
    Named(Arc<str>),
}

impl Principal {
    /// What Kafka's ACLs write before a user's name.
    pub const PREFIX: &str = "User:";

    pub fn from_name(name: &str) -> Self {
        if name == Self::Anonymous.name() {
            Self::Anonymous
        } else {
            Self::Named(name.into())
        }
    }

    /// Removes `User:` from the start of a name, which a person may have copied from an ACL.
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

/// Who a client says that it is when it logs in. A claim contains no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LoginClaim {
    /// A user, an API key, a delegation token's id or a certificate's subject.
    Name(String),
    /// The middle part of a JSON Web Token, still encoded.
    TokenPayload(String),
}

/// Everything by which the proxy can tell clients apart. Two processes on one host can have the
/// same identity.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub principal: Principal,
    /// The IP address that the client connects from.
    pub source: IpAddr,
    pub client_id: Arc<str>,
}

impl Identity {
    /// Decodes the first 512 bytes of a `client.id`. The proxy matches, stores and shows only
    /// these.
    pub fn client_id(bytes: &[u8]) -> Cow<'_, str> {
        const MAX_BYTES: usize = 512;
        String::from_utf8_lossy(bytes.get(..MAX_BYTES).unwrap_or(bytes))
    }
}

/// Whom a client's usage is counted against: its principal, or its address if it is anonymous.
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

/// Who takes a token from a budget. These field names are keys in the state topic.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Spender {
    pub tenant: Tenant,
    pub source: IpAddr,
    /// The first word of the transactional id, or else of the client id. The rest of either may
    /// differ for each producer.
    pub application: Arc<str>,
}

impl Spender {
    pub fn new(client: &Identity, id: Option<&TransactionalId>) -> Self {
        const MAX_WORD_BYTES: usize = 32;
        let name = id.map_or(&*client.client_id, TransactionalId::as_str);
        let letters = name.bytes().take_while(u8::is_ascii_alphabetic);
        Self {
            tenant: Tenant::of(client),
            source: client.source,
            application: name[..letters.take(MAX_WORD_BYTES).count()].into(),
        }
    }
}
