//! Where the admin port is and what its token is, which the proxy and its commands must agree on.

use std::path::{Path, PathBuf};
use std::{env, io};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;

use super::file::File;
use super::{ConfigError, Secret, address};
use crate::domain::HostPort;
use crate::staging::stage;

const TOKEN_VARIABLE: &str = "FENCEPOST_ADMIN_TOKEN";
const TOKEN_BYTES: std::ops::RangeInclusive<usize> = 16..=1024;

#[derive(Debug, clap::Args)]
pub struct AdminFlags {
    /// Where the status page, the admin API, health and metrics are served [default: 127.0.0.1:19000]
    #[arg(long, env = "FENCEPOST_ADMIN", value_name = "HOST:PORT")]
    admin: Option<HostPort>,
    /// A file with the admin API's token [default: the token in FENCEPOST_ADMIN_TOKEN, or else
    /// `admin-token` in the state folder, which the proxy makes]
    #[arg(long, env = "FENCEPOST_ADMIN_TOKEN_FILE", value_name = "FILE")]
    admin_token_file: Option<PathBuf>,
    /// The folder in which the proxy keeps overrides [default: ~/.local/state/fencepost]
    #[arg(long, env = "FENCEPOST_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

#[derive(Debug)]
pub struct AdminSettings {
    pub address: HostPort,
    pub state_dir: PathBuf,
    pub token: Token,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token {
    Given(Secret),
    /// Made by the proxy, for commands that run as its user.
    Own(PathBuf),
}

impl AdminSettings {
    /// For a command that talks to a running proxy.
    pub fn load(flags: &AdminFlags, config: Option<&Path>) -> Result<Self, ConfigError> {
        Ok(Self::new(flags, &File::read(config)?, File::folder(config)))
    }

    /// `folder` is the config file's.
    pub(super) fn new(flags: &AdminFlags, file: &File, folder: &Path) -> Self {
        let key = |path: &Option<PathBuf>| Some(folder.join(path.as_ref()?));
        let usual = || (env::home_dir().unwrap_or_default()).join(".local/state/fencepost");
        let state_dir = flags.state_dir.clone().or(key(&file.state_dir));
        let state_dir = state_dir.unwrap_or_else(usual);
        let variable = env::var_os(TOKEN_VARIABLE).map(|_| Secret::Variable(TOKEN_VARIABLE.into()));
        let given = (flags.admin_token_file.clone().map(Secret::File))
            .or(variable)
            .or(key(&file.admin_token_file).map(Secret::File));
        Self {
            address: address(&flags.admin, &file.admin, 19000),
            token: given.map_or(Token::Own(state_dir.join("admin-token")), Token::Given),
            state_dir,
        }
    }

    /// Proxies that share a folder differ in where they listen, and a successor does not.
    pub fn overrides_file(&self, listen: &HostPort) -> PathBuf {
        let name = format!("overrides-{}-{}.json", listen.host, listen.port);
        self.state_dir.join(name.replace(':', "_"))
    }
}

impl Token {
    /// At each use, so that a file can be replaced.
    pub fn read(&self) -> Result<String, String> {
        let token = match self {
            Self::Own(path) => Secret::File(path.clone()).read_from(&path.display().to_string()),
            Self::Given(file @ Secret::File(_)) => file.read_from("the file of --admin-token-file"),
            Self::Given(variable) => variable.read_from(TOKEN_VARIABLE),
        }?;
        let token = token.trim();
        if !TOKEN_BYTES.contains(&token.len()) || !token.bytes().all(|it| it.is_ascii_graphic()) {
            return Err(
                "an admin token has from 16 to 1,024 ASCII letters, digits and signs".into(),
            );
        }
        Ok(token.to_owned())
    }

    /// Makes the proxy's own, unless it is there.
    pub fn provide(&self) -> Result<(), String> {
        match self {
            Self::Own(path) if !path.exists() => {
                create(path).map_err(|cause| format!("cannot write {}: {cause}", path.display()))
            }
            _ => Ok(()),
        }
    }
}

/// Only its owner may read it. Of two proxies that start together, one's stands.
fn create(path: &Path) -> io::Result<()> {
    let mut random = [0; 24];
    aws_lc_rs::rand::fill(&mut random).map_err(|_| io::Error::other("no random bytes"))?;
    let file = stage(path, &BASE64.encode(random))?;
    match file.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error),
        _ => Ok(()),
    }
}
