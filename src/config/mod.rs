//! How a deployment is set up. Flags win over `FENCEPOST_*` variables, and those over the file.

mod files;

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

pub use files::load_policy;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::domain::{HostPort, NodeId, parse_host};
use crate::policy::Diagnostic;
use crate::policy::value::{Value, Written};
use crate::report::log::Format;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    Invalid(#[from] Diagnostic),
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable {
        path: PathBuf,
        cause: std::io::Error,
    },
    #[error("{} is larger than {} MiB, the limit", .0.display(), files::MAX_FILE_BYTES >> 20)]
    TooLarge(PathBuf),
    #[error("{} holds no *.toml file", .0.display())]
    EmptyFolder(PathBuf),
    #[error(
        "no brokers to connect to: give --upstream HOST:PORT, or `upstream` in the config file"
    )]
    NoUpstream,
    #[error("clients cannot connect to {0}: give --advertise with a name or address that they can")]
    NothingToAdvertise(String),
}

/// The flags of `fencepost run`.
#[derive(Debug, clap::Args)]
pub struct Flags {
    /// Brokers to discover the cluster from
    #[arg(
        long,
        env = "FENCEPOST_UPSTREAM",
        value_name = "HOST:PORT,...",
        value_delimiter = ','
    )]
    upstream: Vec<HostPort>,
    /// The clients' bootstrap address. Node n is served on this port + 1 + n
    /// [default: 127.0.0.1:19092]
    #[arg(long, env = "FENCEPOST_LISTEN", value_name = "HOST:PORT")]
    listen: Option<HostPort>,
    /// The host that clients are told to connect to [default: that of --listen]
    #[arg(long, env = "FENCEPOST_ADVERTISE", value_name = "HOST", value_parser = parse_host)]
    advertise: Option<String>,
    /// The node id that is served on the port after --listen [default: 0]
    #[arg(long, env = "FENCEPOST_FIRST_NODE_ID", value_name = "ID", value_parser = clap::value_parser!(i32).range(0..))]
    first_node_id: Option<i32>,
    /// Where /healthz, /readyz and /metrics are served [default: 127.0.0.1:19000]
    #[arg(long, env = "FENCEPOST_ADMIN", value_name = "HOST:PORT")]
    admin: Option<HostPort>,
    /// A policy file, or a folder of them [default: the recommended policy, in observe mode]
    #[arg(long, env = "FENCEPOST_POLICY", value_name = "FILE|DIR")]
    policy: Option<PathBuf>,
    /// How log lines are written to standard error [default: text]
    #[arg(long, env = "FENCEPOST_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<Format>,
    /// A TOML file with any of these settings, and limits
    #[arg(long, env = "FENCEPOST_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

/// The config file as it is written. These field names are its keys.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    upstream: Option<Written<Vec<HostPort>>>,
    listen: Option<Written<HostPort>>,
    advertise: Option<Written<Host>>,
    first_node_id: Option<u32>,
    admin: Option<Written<HostPort>>,
    policy: Option<PathBuf>,
    log_format: Option<Format>,
    limits: Limits,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[serde(deserialize_with = "positive")]
    pub max_connections: usize,
    #[serde(deserialize_with = "positive")]
    pub max_request_bytes: usize,
    #[serde(deserialize_with = "positive")]
    pub max_tracked_ids: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_connections: 20_000,
            // The broker's own default, `socket.request.max.bytes`.
            max_request_bytes: 100 * 1024 * 1024,
            max_tracked_ids: 1_000_000,
        }
    }
}

fn positive<'de, D: serde::Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    NonZeroUsize::deserialize(input).map(NonZeroUsize::get)
}

struct Host(String);

impl Value for Host {
    const EXPECTED: &str = "a host name or an IP address";

    fn from_text(text: &str) -> Result<Self, String> {
        parse_host(text).map(Self)
    }
}

impl Value for HostPort {
    const EXPECTED: &str = r#"an address such as "kafka-1:9092""#;

    fn from_text(text: &str) -> Result<Self, String> {
        text.parse()
    }
}

#[derive(Debug)]
pub struct Settings {
    pub upstream: Vec<HostPort>,
    pub listen: HostPort,
    pub advertise: String,
    pub first_node: NodeId,
    pub admin: HostPort,
    pub policy: Option<PathBuf>,
    pub log_format: Format,
    pub limits: Limits,
}

impl Settings {
    pub fn load(flags: Flags) -> Result<Self, ConfigError> {
        let file: File = match &flags.config {
            Some(path) => files::read(path)?.parse()?,
            None => File::default(),
        };
        let address = |flag: Option<HostPort>, key: Option<Written<HostPort>>, port: u16| {
            let host = "127.0.0.1".to_owned();
            flag.or(key.map(|key| key.0))
                .unwrap_or(HostPort { host, port })
        };
        let listen = address(flags.listen, file.listen, 19092);
        let advertise = flags.advertise.or(file.advertise.map(|key| key.0.0));
        let advertise = advertise.unwrap_or_else(|| listen.host.clone());
        if advertise
            .parse()
            .is_ok_and(|ip: IpAddr| ip.is_unspecified())
        {
            return Err(ConfigError::NothingToAdvertise(advertise));
        }
        let upstream = Some(flags.upstream).filter(|given| !given.is_empty());
        let upstream = upstream.or(file.upstream.map(|key| key.0));
        let first_node = file
            .first_node_id
            .map(|id| id.try_into().unwrap_or(i32::MAX));
        // So that the two can be kept together, and run from anywhere.
        let config_folder = flags.config.as_deref().and_then(Path::parent);
        let policy = config_folder
            .zip(file.policy)
            .map(|(folder, path)| folder.join(path));
        Ok(Self {
            upstream: upstream.ok_or(ConfigError::NoUpstream)?,
            listen,
            advertise,
            first_node: NodeId(flags.first_node_id.or(first_node).unwrap_or(0)),
            admin: address(flags.admin, file.admin, 19000),
            policy: flags.policy.or(policy),
            log_format: flags.log_format.or(file.log_format).unwrap_or_default(),
            limits: file.limits,
        })
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Run {
        #[command(flatten)]
        flags: Flags,
    }

    #[test]
    fn a_version_1_config_opens_whole() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1");
        let config = folder.join("config.toml");
        let run = Run::parse_from(["run", "--config", config.to_str().unwrap()]);

        let settings = Settings::load(run.flags).unwrap();

        let addresses = (settings.upstream.iter()).chain([&settings.listen, &settings.admin]);
        assert_eq!(
            addresses.map(ToString::to_string).collect::<Vec<_>>(),
            [
                "kafka-1.invalid:9092",
                "[::1]:9092",
                "0.0.0.0:29092",
                "127.0.0.1:29000"
            ]
        );
        assert_eq!(settings.advertise, "fencepost.invalid");
        assert_eq!(settings.first_node, NodeId(1001));
        assert_eq!(settings.policy, Some(folder.join("policy")));
        assert_eq!(settings.log_format, Format::Json);
        let Limits {
            max_connections,
            max_request_bytes,
            max_tracked_ids,
        } = settings.limits;
        assert_eq!(
            [max_connections, max_request_bytes, max_tracked_ids],
            [5_000, 2 << 20, 50_000]
        );
    }
}
