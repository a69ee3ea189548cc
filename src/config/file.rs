//! The config file as it is written, and the checks between its keys.

use std::collections::BTreeMap;
use std::num::{NonZeroU8, NonZeroU16};
use std::path::{Path, PathBuf};

use fencepost_core::base::{HostPort, NodeId};
use fencepost_core::policy::value::Written;
use fencepost_core::policy::{Diagnostic, Source};
use ipnet::IpNet;
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::addresses::{Advertise, Layout};
use super::bootstrap::Bootstrap;
use super::group::{LEAST_GONE_AFTER, Timing};
use super::tls::{BrokerSide, ClientSide, UpstreamIdentity};
use super::values::TopicName;
use super::{
    ConfigError, Format, KeyPair, Level, Limits, Login, NamedToken, Principals, Scan, Shutdown,
    Sockets, files,
};

/// An error never quotes a line that has one of these words, in case a secret was written there.
const SECRET_WORDS: &[&str] = &["pass", "secret", "token", "jaas", "private key"];

/// A file with one of these keys is a Kafka client's.
const CLIENT_KEYS: [&str; 2] = ["security.protocol", "bootstrap.servers"];

/// The config file. These field names are its keys.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct File {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    /// Every key, before it was interpreted.
    #[serde(skip)]
    pub as_written: toml::Table,
    pub upstream: Option<Written<Bootstrap>>,
    pub command_config: Option<PathBuf>,
    pub assume_fencing: bool,
    pub client_telemetry: Option<bool>,
    pub listen: Option<Written<HostPort>>,
    pub advertise: Option<Written<Advertise>>,
    pub first_node_id: Option<u32>,
    nodes: Option<Spanned<Vec<Spanned<Node>>>>,
    pub proxy_protocol_from: Option<Written<Vec<IpNet>>>,
    pub balancer_address: Option<Written<HostPort>>,
    pub admin: Option<Written<HostPort>>,
    pub admin_token_file: Option<PathBuf>,
    pub admin_tokens: Vec<Spanned<NamedToken>>,
    pub admin_tls: Option<KeyPair>,
    pub state_dir: Option<PathBuf>,
    pub state_topic: Option<Written<TopicName>>,
    pub policy: Option<PathBuf>,
    pub audit: Option<PathBuf>,
    pub log_format: Option<Format>,
    pub log_level: Option<Level>,
    pub tls: Option<Spanned<ClientSide>>,
    pub upstream_tls: Option<BrokerSide>,
    pub upstream_identity: Option<Spanned<UpstreamIdentity>>,
    pub login: Option<Login>,
    pub principals: Principals,
    pub shutdown: Shutdown,
    pub threads: Option<NonZeroU8>,
    pub limits: Limits,
    pub sockets: Sockets,
    pub scan: Scan,
    pub replicas: Timing,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Node {
    id: i32,
    port: NonZeroU16,
    advertise: Option<Written<Advertise>>,
}

impl File {
    /// Reads and checks the file. With no path, every key has its default.
    pub fn read(path: Option<&Path>) -> Result<Self, ConfigError> {
        let Some(path) = path else {
            return Ok(Self::default());
        };
        let source = Self::source(path)?;
        let file = Self {
            as_written: source.parse()?,
            ..source.parse()?
        };
        file.check_nodes(&source)?;
        file.check_identities(&source)?;
        NamedToken::check_all(&file.admin_tokens, &source)?;
        let Shutdown {
            notice,
            spread,
            timeout,
        } = file.shutdown;
        if notice + spread >= timeout {
            return Err(ConfigError::Conflict(
                "[shutdown] `timeout` must be longer than `notice` and `spread` together",
            ));
        }
        if (file.replicas.gone_after).is_some_and(|after| after < LEAST_GONE_AFTER) {
            return Err(ConfigError::Conflict(
                "[replicas] `gone_after` must be 5s or more",
            ));
        }
        Ok(file)
    }

    /// Reads only the keys that lead a command to the proxy, so that a mistake in any other does not keep people from it.
    pub fn read_admin_keys(path: Option<&Path>) -> Result<Self, ConfigError> {
        #[derive(Deserialize)]
        struct AdminKeys {
            admin: Option<Written<HostPort>>,
            admin_token_file: Option<PathBuf>,
            state_dir: Option<PathBuf>,
        }
        let Some(path) = path else {
            return Ok(Self::default());
        };
        let keys: AdminKeys = Self::source(path)?.parse()?;
        Ok(Self {
            admin: keys.admin,
            admin_token_file: keys.admin_token_file,
            state_dir: keys.state_dir,
            ..Self::default()
        })
    }

    fn source(path: &Path) -> Result<Source, ConfigError> {
        let text = files::read_text(path)?;
        let is_clients = |line: &str| CLIENT_KEYS.iter().any(|key| line.starts_with(key));
        if text.lines().any(is_clients) {
            return Err(ConfigError::NotToml(path.to_owned()));
        }
        // A command's arguments may be on lines of their own, so then no line is quoted.
        let hidden = if text.contains("token_command") {
            &[""]
        } else {
            SECRET_WORDS
        };
        Ok(Source::new(path.display().to_string(), text).hiding(hidden))
    }

    /// Returns the folder that the config file's relative paths start from, so that it can be moved
    /// with the files that it names.
    pub fn folder(path: Option<&Path>) -> &Path {
        path.and_then(Path::parent).unwrap_or(Path::new(""))
    }

    pub fn listed_nodes(&self) -> Option<Layout> {
        let nodes = self.nodes.as_ref()?.get_ref().iter().map(Spanned::get_ref);
        let entry = |node: &Node| {
            let own = node.advertise.clone().map(|own| own.0);
            (NodeId(node.id), (node.port.get(), own))
        };
        Some(Layout::Listed(nodes.map(entry).collect()))
    }

    fn check_nodes(&self, source: &Source) -> Result<(), Diagnostic> {
        let mut ports = BTreeMap::new();
        for entry in self.nodes.iter().flat_map(Spanned::get_ref) {
            let Node { id, port, .. } = entry.get_ref();
            let cause = if *id < 0 {
                "a node's id is 0 or more".to_owned()
            } else if ports.values().any(|other| other == id) {
                format!("node {id} is listed twice")
            } else if let Some(other) = ports.insert(*port, *id) {
                format!("node {other} has port {port} already")
            } else {
                continue;
            };
            return Err(source.error(entry.span(), &cause));
        }
        Ok(())
    }

    fn check_identities(&self, source: &Source) -> Result<(), Diagnostic> {
        let side = self.tls.as_ref().map(Spanned::get_ref);
        let ends_mtls = side.is_some_and(|side| side.client_ca.is_some());
        let identity = self.upstream_identity.as_ref().map(Spanned::get_ref);
        let per_client = identity.is_some_and(|identity| identity.per_client.is_some());
        let shared = identity.and_then(|identity| identity.shared.as_ref());
        let (at_tls, at_identity) = (
            self.tls.as_ref().map(Spanned::span),
            self.upstream_identity.as_ref().map(Spanned::span),
        );
        let faults = [
            (
                side.is_some_and(|side| side.client_certificates.is_some()) && !ends_mtls,
                &at_tls,
                "`client_certificates` needs `client_ca`, to check them against",
            ),
            (
                ends_mtls && !per_client && shared.is_none(),
                &at_tls,
                "with `client_ca`, brokers no longer see clients' certificates, and their ACLs \
                would apply to whoever the proxy presents. Say who that is in \
                [upstream_identity]: `per_client`, a folder with a certificate for each subject, \
                or `shared`, to give all clients the same rights",
            ),
            (
                per_client && !ends_mtls,
                &at_identity,
                "`per_client` needs `client_ca` in [tls], or no client has a subject",
            ),
        ];
        match faults.into_iter().find(|(holds, ..)| *holds) {
            Some((_, at, cause)) => Err(source.error(at.clone().unwrap_or_default(), cause)),
            None => Ok(()),
        }
    }
}
