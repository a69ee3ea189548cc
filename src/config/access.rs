//! How to reach the cluster, which the proxy, `fencepost scan` and `fencepost abort` all need.

use std::path::{Path, PathBuf};

use fencepost_core::base::HostPort;
use toml::Spanned;

use super::bootstrap::Bootstrap;
use super::file::File;
use super::{
    BrokerSide, ConfigError, Limits, Login, Mechanism, Revision, Sasl, SharedIdentity, TlsFiles,
};

const NO_TOKEN: &str = "it has no token endpoint with a client id and a secret, and fencepost runs no callback \
    handler. Add a --config file whose [login] has the `mechanism` OAUTHBEARER and a `token_command`";

#[derive(Clone, Debug, clap::Args)]
pub struct ClusterFlags {
    /// Brokers to discover the cluster from, as in bootstrap.servers
    #[arg(
        long,
        visible_alias = "bootstrap-server",
        env = "FENCEPOST_UPSTREAM",
        value_name = "HOST:PORT,..."
    )]
    upstream: Vec<Bootstrap>,
    /// A Kafka client's properties file, Java's or librdkafka's, with the login and TLS for the brokers
    #[arg(long, env = "FENCEPOST_COMMAND_CONFIG", value_name = "FILE")]
    pub(super) command_config: Option<PathBuf>,
    /// A TOML file with any of the proxy's settings, and TLS, logins and limits
    #[arg(long, env = "FENCEPOST_CONFIG", value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// A policy file, or a folder of them. The proxy reloads it on change and on SIGHUP [default:
    /// the recommended policy, in observe mode]
    #[arg(long, env = "FENCEPOST_POLICY", value_name = "FILE|DIR")]
    policy: Option<PathBuf>,
    /// The file of `--command-config` is taken as present and good, without being opened.
    #[arg(skip)]
    pub(super) skips_client: bool,
}

impl ClusterFlags {
    pub fn config(&self) -> Option<&Path> {
        self.config.as_deref()
    }

    pub(super) fn folder(&self) -> &Path {
        File::folder(self.config.as_deref())
    }

    /// The list in a client's properties comes last, because it may lead to the proxy itself.
    fn bootstrap(&self, file: &mut File, revision: &Revision) -> Result<Bootstrap, ConfigError> {
        let lists = [
            self.upstream.iter().cloned().collect(),
            file.upstream.take().map(|key| key.0).unwrap_or_default(),
        ];
        if let Some(list) = lists.into_iter().find(|list| !list.brokers.is_empty()) {
            return Ok(list);
        }
        let (path, client) = revision.client.as_ref().ok_or(ConfigError::NoUpstream)?;
        let list = client.bootstrap.clone().ok_or(ConfigError::NoUpstream)?;
        list.ok_or_else(|| {
            ConfigError::Client(
                path.clone(),
                "`bootstrap.servers` must be a list of HOST:PORT".into(),
            )
        })
    }
}

pub struct Access {
    pub upstream: Vec<HostPort>,
    pub assume_fencing: bool,
    pub tls: TlsFiles,
    pub login: Login,
    pub policy: Option<PathBuf>,
    pub limits: Limits,
}

impl Access {
    /// Loads the settings for a command, which serves no clients and so ignores the keys for
    /// serving them.
    pub fn load(flags: &ClusterFlags) -> Result<Self, ConfigError> {
        let (mut file, revision) = Revision::read(flags)?;
        (file.tls, file.upstream_identity, file.admin_tls) = (None, None, None);
        Self::take(flags, &mut file, &revision)
    }

    pub(super) fn take(
        flags: &ClusterFlags,
        file: &mut File,
        revision: &Revision,
    ) -> Result<Self, ConfigError> {
        let bootstrap = flags.bootstrap(file, revision)?;
        let mut tls = TlsFiles {
            clients: file.tls.take().map(Spanned::into_inner),
            brokers: file.upstream_tls.take(),
            admin: file.admin_tls.take(),
            identity: file
                .upstream_identity
                .take()
                .map(Spanned::into_inner)
                .unwrap_or_default(),
        };
        let mut login = file.login.take().unwrap_or_default();
        let mut policy = file.policy.take();
        let paths = tls.paths().into_iter().chain(login.paths());
        for path in paths.chain(&mut policy) {
            *path = flags.folder().join(&path);
        }
        // A client's properties replace what they give, and never turn TLS off.
        if let Some((path, client)) = revision.client.clone() {
            if let Some(mut given) = client.tls {
                if given.ca.is_empty() {
                    given.ca = tls.brokers.map(|own| own.ca).unwrap_or_default();
                }
                tls.brokers = Some(given);
            }
            if client.lacks_token {
                let is_by_token = |sasl: &Sasl| sasl.mechanism == Mechanism::OAuthBearer;
                if !login.sasl.as_ref().is_some_and(is_by_token) {
                    return Err(ConfigError::Client(path, NO_TOKEN.to_owned()));
                }
                login.certificate = client.login.certificate.or(login.certificate);
            } else if client.login != Login::default() {
                login = client.login;
            }
        }
        tls.brokers = (tls.brokers).or_else(|| bootstrap.asks_for_tls.then(BrokerSide::default));
        let shows_a_certificate = login.certificate.is_some()
            || tls.identity.per_client.is_some()
            || matches!(tls.identity.shared, Some(SharedIdentity::Certificate(_)));
        if shows_a_certificate && tls.brokers.is_none() {
            return Err(ConfigError::Conflict(
                "a certificate for brokers, in [login] or [upstream_identity], needs an [upstream_tls] section, \
                even if empty",
            ));
        }
        Ok(Self {
            upstream: bootstrap.brokers,
            assume_fencing: file.assume_fencing,
            tls,
            login,
            policy: flags.policy.clone().or(policy),
            limits: file.limits,
        })
    }
}
