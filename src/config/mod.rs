//! A deployment's settings. Flags take precedence over `FENCEPOST_*` variables, and those over the
//! config file.

mod access;
mod addresses;
mod admin;
mod admin_tokens;
mod bootstrap;
mod client;
mod file;
mod files;
mod group;
mod key_file;
mod limits;
mod log;
mod login;
mod pacing;
mod policy_files;
mod revision;
mod secret;
#[cfg(test)]
mod tests;
mod tls;
mod values;

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use access::{Access, ClusterFlags};
pub use addresses::{Addresses, NoPort};
use addresses::{Advertise, Layout};
pub use admin::{AdminFlags, AdminSettings, Token};
pub use admin_tokens::{NamedToken, TokenScope};
use fencepost_core::base::{HostPort, NodeId};
use fencepost_core::policy::Diagnostic;
pub use fencepost_core::policy::Principals;
use fencepost_core::policy::value::Written;
use file::File;
pub use files::{read_bytes, visible_entries};
pub use group::GroupSettings;
use ipnet::IpNet;
pub use key_file::{Contents, KeyFile};
pub use limits::{Limits, Sockets};
pub use log::{Format, Level};
pub use login::{Login, Mechanism, Sasl, SaslSecret, TokenCommand, TokenEndpoint};
pub use pacing::{Scan, Shutdown};
pub use policy_files::{CASES_FOLDER, load_policy, read_toml_files, stray_files};
pub use revision::Revision;
pub use secret::{Hidden, Secret};
pub use tls::{BrokerSide, ClientSide, Demand, KeyPair, SharedIdentity, TlsFiles};

/// The value of `--audit` that stands for standard output.
pub const STANDARD_OUTPUT: &str = "-";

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
    #[error("{} is larger than {} bytes, the limit, unless the config file raises limits.max_policy_bytes", .0.display(), .1)]
    PolicyTooLarge(PathBuf, usize),
    #[error("{} holds no *.toml file", .0.display())]
    EmptyFolder(PathBuf),
    #[error("{} holds more than {} *.toml files, the limit", .0.display(), policy_files::MAX_FILES)]
    TooManyFiles(PathBuf),
    #[error("{} led to another folder each time that it was read", .0.display())]
    Unsteady(PathBuf),
    #[error("cannot use {} (--command-config): {}", .0.display(), .1)]
    Client(PathBuf, String),
    #[error("{} has a Kafka client's keys: give such a file with --command-config, and not with --config", .0.display())]
    NotToml(PathBuf),
    #[error(
        "no brokers to connect to: give --upstream HOST:PORT, or `upstream` in the config file"
    )]
    NoUpstream,
    #[error(
        "clients cannot connect to the address {0:?}, which stands for any: give --advertise with one that they can"
    )]
    NothingToAdvertise(String),
    #[error("{0}")]
    Conflict(&'static str),
}

/// The flags of `fencepost run`.
#[derive(Debug, clap::Args)]
pub struct Flags {
    #[command(flatten)]
    service: ServiceFlags,
    /// The clients' bootstrap address. Node n is served on this port + 1 + n
    /// [default: 127.0.0.1:19092]
    #[arg(long, env = "FENCEPOST_LISTEN", value_name = "HOST:PORT")]
    listen: Option<HostPort>,
    /// Where clients are told to connect. A port is that of --listen as they reach it. With {node}
    /// in the host, all nodes share one TLS port [default: the host of --listen]
    #[arg(long, env = "FENCEPOST_ADVERTISE", value_name = "HOST[:PORT]")]
    advertise: Option<Advertise>,
    /// The node id that is served on the port after --listen [default: 0]
    #[arg(long, env = "FENCEPOST_FIRST_NODE_ID", value_name = "ID", value_parser = clap::value_parser!(i32).range(0..))]
    first_node_id: Option<i32>,
    /// The topic through which replicas share what they see. It is created if it is missing
    /// [default: none, for a proxy that is alone]
    #[arg(long, env = "FENCEPOST_STATE_TOPIC", value_name = "NAME", value_parser = group::parse_state_topic)]
    state_topic: Option<Arc<str>>,
}

impl Flags {
    pub fn set_config(&mut self, path: PathBuf) {
        self.service.cluster.config = Some(path);
    }

    /// Leaves the file of `--command-config` unread, so that a check opens only the config file.
    pub fn skip_command_config(&mut self) {
        self.service.cluster.skips_client = true;
    }
}

/// The flags of `fencepost watch`, which `fencepost run` has too.
#[derive(Debug, clap::Args)]
pub struct ServiceFlags {
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    admin: AdminFlags,
    /// A file to add a JSON line to for each producer's start, straggler, override and change of
    /// policy. `-` is standard output
    #[arg(long, env = "FENCEPOST_AUDIT", value_name = "FILE")]
    audit: Option<PathBuf>,
    /// How log lines are written to standard error [default: text]
    #[arg(long, env = "FENCEPOST_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<Format>,
    /// The least important lines to write [default: info]
    #[arg(long, env = "FENCEPOST_LOG_LEVEL", value_name = "LEVEL")]
    log_level: Option<Level>,
}

#[derive(Debug)]
pub struct Settings {
    /// The command is `fencepost watch`, which serves no clients.
    pub is_watching: bool,
    pub revision: Revision,
    pub upstream: Vec<HostPort>,
    pub assume_fencing: bool,
    /// Whether clients are offered telemetry, as a heartbeat.
    pub client_telemetry: bool,
    pub addresses: Addresses,
    /// Connections from these networks must begin with a PROXY header.
    pub balancers: Vec<IpNet>,
    /// The address at which the proxy reaches its own balancer.
    pub balancer_address: HostPort,
    pub admin: AdminSettings,
    pub policy: Option<PathBuf>,
    pub audit: Option<PathBuf>,
    /// This is `None` for a proxy that has no replicas.
    pub group: Option<GroupSettings>,
    pub log_format: Format,
    pub log_level: Level,
    pub tls: TlsFiles,
    pub login: Login,
    pub principals: Arc<Principals>,
    pub shutdown: Shutdown,
    /// The number of threads that relay connections.
    pub threads: NonZeroUsize,
    pub limits: Limits,
    pub sockets: Sockets,
    pub scan: Scan,
}

impl Settings {
    pub fn load(flags: Flags) -> Result<Self, ConfigError> {
        let (file, revision) = Revision::read(&flags.service.cluster)?;
        Self::new(flags, file, revision)
    }

    /// Leaves out what is for serving clients, so that a proxy's config file can be given as it is.
    pub fn load_for_watching(service: ServiceFlags) -> Result<Self, ConfigError> {
        let (mut file, revision) = Revision::read(&service.cluster)?;
        (file.tls, file.upstream_identity, file.state_topic) = (None, None, None);
        (file.listen, file.advertise, file.proxy_protocol_from) = (None, None, None);
        let flags = Flags {
            service,
            listen: None,
            advertise: None,
            first_node_id: None,
            state_topic: None,
        };
        Ok(Self {
            is_watching: true,
            ..Self::new(flags, file, revision)?
        })
    }

    fn new(flags: Flags, mut file: File, revision: Revision) -> Result<Self, ConfigError> {
        let addresses = addresses(&flags, &file)?;
        let (state_topic, flags) = (flags.state_topic, flags.service);
        let admin = AdminSettings::new(&flags.admin, &file, flags.cluster.folder());
        if admin.is_https && file.admin_tls.is_none() {
            return Err(ConfigError::Conflict(
                "https:// in --admin needs an [admin_tls] section in the config file",
            ));
        }
        let audit = file
            .audit
            .take()
            .map(|path| match path == Path::new(STANDARD_OUTPUT) {
                true => path,
                false => flags.cluster.folder().join(path),
            });
        let topic = state_topic.or(file.state_topic.take().map(|key| key.0.0));
        let group = topic.map(|topic| GroupSettings::new(topic, file.replicas, &admin.address));
        let Access {
            upstream,
            assume_fencing,
            tls,
            login,
            policy,
            limits,
        } = Access::take(&flags.cluster, &mut file, &revision)?;
        Ok(Self {
            is_watching: false,
            revision,
            upstream,
            assume_fencing,
            client_telemetry: file.client_telemetry.unwrap_or(true),
            balancer_address: file
                .balancer_address
                .map_or_else(|| addresses.bootstrap(), |key| key.0),
            addresses,
            balancers: file.proxy_protocol_from.map_or(Vec::new(), |key| key.0),
            admin,
            policy,
            audit: flags.audit.or(audit),
            group,
            log_format: flags.log_format.or(file.log_format).unwrap_or_default(),
            log_level: flags.log_level.or(file.log_level).unwrap_or_default(),
            tls,
            login,
            principals: Arc::new(file.principals),
            shutdown: file.shutdown,
            limits,
            threads: file.threads.map_or_else(cores, Into::into),
            sockets: file.sockets,
            scan: file.scan,
        })
    }
}

/// Loads only `[limits]`, for a command that needs nothing else from the config file.
pub fn load_limits(config: Option<&Path>) -> Result<Limits, ConfigError> {
    Ok(File::read(config)?.limits)
}

/// Returns the number of cores, within any limit that a container sets.
fn cores() -> NonZeroUsize {
    std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
}

fn address(flag: &Option<HostPort>, key: &Option<Written<HostPort>>, port: u16) -> HostPort {
    let given = flag.as_ref().or(key.as_ref().map(|key| &key.0));
    let host = "127.0.0.1".to_owned();
    given.cloned().unwrap_or(HostPort { host, port })
}

fn addresses(flags: &Flags, file: &File) -> Result<Addresses, ConfigError> {
    let listen = address(&flags.listen, &file.listen, 19092);
    let advertise = flags.advertise.clone();
    let advertise = advertise.or_else(|| Some(file.advertise.clone()?.0));
    let advertise = advertise.unwrap_or_else(|| Advertise {
        host: listen.host.clone(),
        port: None,
    });
    if advertise
        .host
        .parse()
        .is_ok_and(|ip: IpAddr| ip.is_unspecified())
    {
        return Err(ConfigError::NothingToAdvertise(advertise.host));
    }
    if advertise.is_by_name() && file.tls.is_none() {
        return Err(ConfigError::Conflict(
            "{node} in --advertise needs a [tls] section: only a TLS hello names the node",
        ));
    }
    let first_node = file.first_node_id.map(i32::try_from).transpose();
    let first_node = first_node
        .map_err(|_| ConfigError::Conflict("`first_node_id` must be from 0 to 2147483647"))?;
    let chosen = [
        (flags.first_node_id.or(first_node)).map(|first| Layout::Offset(NodeId(first))),
        file.listed_nodes(),
        advertise.is_by_name().then_some(Layout::ByName),
    ];
    let mut chosen = chosen.into_iter().flatten();
    let layout = chosen.next().unwrap_or(Layout::Offset(NodeId(0)));
    if chosen.next().is_some() {
        return Err(ConfigError::Conflict(
            "first_node_id, `nodes` and {node} in --advertise each say where every node is \
            served: give only one",
        ));
    }
    Ok(Addresses {
        listen,
        advertise,
        layout,
    })
}
