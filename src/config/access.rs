//! How to reach the cluster, which the proxy, `fencepost scan` and `fencepost abort` all need.

use std::path::{Path, PathBuf};

use fencepost_core::base::HostPort;
use toml::Spanned;

use super::file::File;
use super::{ConfigError, Limits, Login, TlsFiles};

#[derive(Debug, clap::Args)]
pub struct ClusterFlags {
    /// Brokers to discover the cluster from
    #[arg(
        long,
        env = "FENCEPOST_UPSTREAM",
        value_name = "HOST:PORT,...",
        value_delimiter = ','
    )]
    upstream: Vec<HostPort>,
    /// A TOML file with any of the proxy's settings, and TLS, logins and limits
    #[arg(long, env = "FENCEPOST_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// A policy file, or a folder of them. The proxy reloads it on change and on SIGHUP [default:
    /// the recommended policy, in observe mode]
    #[arg(long, env = "FENCEPOST_POLICY", value_name = "FILE|DIR")]
    policy: Option<PathBuf>,
}

pub struct Access {
    pub upstream: Vec<HostPort>,
    pub assume_fencing: bool,
    pub tls: TlsFiles,
    pub login: Login,
    pub policy: Option<PathBuf>,
    pub limits: Limits,
}

impl ClusterFlags {
    pub(super) fn read_file(&self) -> Result<File, ConfigError> {
        File::read(self.config.as_deref())
    }

    pub fn config(&self) -> Option<&Path> {
        self.config.as_deref()
    }

    pub(super) fn folder(&self) -> &Path {
        File::folder(self.config.as_deref())
    }
}

impl Access {
    /// Loads the settings for a command, which serves no clients and so ignores the keys for
    /// serving them.
    pub fn load(flags: &ClusterFlags) -> Result<Self, ConfigError> {
        let mut file = flags.read_file()?;
        (file.tls, file.upstream_identity, file.admin_tls) = (None, None, None);
        Self::take(flags, &mut file)
    }

    pub(super) fn take(flags: &ClusterFlags, file: &mut File) -> Result<Self, ConfigError> {
        let upstream = Some(flags.upstream.clone()).filter(|given| !given.is_empty());
        let upstream = upstream.or(file.upstream.take().map(|key| key.0));
        let upstream = upstream.filter(|brokers| !brokers.is_empty());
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
        let mut login = file
            .login
            .take()
            .map(Spanned::into_inner)
            .unwrap_or_default();
        let mut policy = file.policy.take();
        let paths = tls.paths().into_iter().chain(login.paths());
        for path in paths.chain(&mut policy) {
            *path = flags.folder().join(&path);
        }
        Ok(Self {
            upstream: upstream.ok_or(ConfigError::NoUpstream)?,
            assume_fencing: file.assume_fencing,
            tls,
            login,
            policy: flags.policy.clone().or(policy),
            limits: file.limits,
        })
    }
}
