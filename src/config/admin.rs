//! The admin port's address and token, which the proxy and its commands must agree on.

use std::collections::HashMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, io};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use fencepost_core::base::HostPort;

use super::file::File;
use super::{ConfigError, NamedToken, Secret, address};
use crate::atomic_file::stage;

const TOKEN_VARIABLE: &str = "FENCEPOST_ADMIN_TOKEN";
const TOKEN_BYTES: std::ops::RangeInclusive<usize> = 16..=1024;

#[derive(Debug, clap::Args)]
pub struct AdminFlags {
    /// Where the status page, the admin API, health and metrics are served [default:
    /// 127.0.0.1:19000]. A command uses TLS if the address begins with https://
    #[arg(long, env = "FENCEPOST_ADMIN", value_name = "HOST:PORT")]
    admin: Option<AdminAddress>,
    /// A file with the admin API's token [default: the token in FENCEPOST_ADMIN_TOKEN, or else
    /// `admin-token` in the state folder, which the proxy makes]
    #[arg(long, env = "FENCEPOST_ADMIN_TOKEN_FILE", value_name = "FILE")]
    admin_token_file: Option<PathBuf>,
    /// The folder in which the proxy keeps overrides [default: ~/.local/state/fencepost]
    #[arg(long, env = "FENCEPOST_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

/// An address, which may be written as in a browser.
#[derive(Clone, Debug)]
struct AdminAddress {
    address: HostPort,
    is_https: bool,
}

impl FromStr for AdminAddress {
    type Err = <HostPort as FromStr>::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let secure = text.strip_prefix("https://");
        let bare = secure.or(text.strip_prefix("http://")).unwrap_or(text);
        Ok(Self {
            address: bare.trim_end_matches('/').parse()?,
            is_https: secure.is_some(),
        })
    }
}

#[derive(Debug)]
pub struct AdminSettings {
    pub address: HostPort,
    pub is_https: bool,
    pub state_dir: PathBuf,
    pub token: Token,
    pub named_tokens: Vec<NamedToken>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token {
    Given(Secret),
    /// The proxy makes this token, for commands that run as the same user.
    Own(PathBuf),
}

impl AdminSettings {
    /// Loads the settings for a command that talks to a running proxy.
    pub fn load(flags: &AdminFlags, config: Option<&Path>) -> Result<Self, ConfigError> {
        Ok(Self::new(
            flags,
            &File::read_admin_keys(config)?,
            File::folder(config),
        ))
    }

    /// Combines the flags with the config file, whose relative paths start from `folder`.
    pub(super) fn new(flags: &AdminFlags, file: &File, folder: &Path) -> Self {
        let key = |path: &Option<PathBuf>| Some(folder.join(path.as_ref()?));
        let usual = || {
            env::home_dir()
                .unwrap_or_default()
                .join(".local/state/fencepost")
        };
        let state_dir = flags.state_dir.clone().or(key(&file.state_dir));
        let state_dir = state_dir.unwrap_or_else(usual);
        let variable = env::var_os(TOKEN_VARIABLE).map(|_| Secret::Variable(TOKEN_VARIABLE.into()));
        let given = flags
            .admin_token_file
            .clone()
            .map(Secret::File)
            .or(variable)
            .or(key(&file.admin_token_file).map(Secret::File));
        let flag = flags.admin.as_ref();
        let named_tokens = file.admin_tokens.iter();
        Self {
            address: address(&flag.map(|flag| flag.address.clone()), &file.admin, 19000),
            is_https: flag.is_some_and(|flag| flag.is_https),
            named_tokens: (named_tokens.map(|token| token.get_ref().within(folder))).collect(),
            token: given.map_or(Token::Own(state_dir.join("admin-token")), Token::Given),
            state_dir,
        }
    }

    /// Checks that each token that the operator gave can be used, and that no two are the same.
    pub fn check_tokens(&self) -> Result<(), String> {
        let own = match (self.token.read(), &self.token) {
            (Err(why), Token::Given(_)) => return Err(why),
            (read, _) => read.ok(),
        };
        let mut names = HashMap::<String, &str>::from_iter(own.map(|text| (text, Token::NAME)));
        for named in &self.named_tokens {
            if let Some(other) = names.insert(named.read()?, &named.name) {
                return Err(format!(
                    "the tokens `{other}` and `{}` are the same",
                    named.name
                ));
            }
        }
        Ok(())
    }

    /// Returns the token that a command may send to `address`. The token in the state folder
    /// belongs to a proxy on this host, so it is never sent to another host.
    pub fn token_to_send(&self) -> Result<String, String> {
        let token = self.token.read()?;
        match &self.token {
            Token::Own(path) if !is_this_host(&self.address) => Err(format!(
                "{} is sent only to this host's addresses",
                path.display()
            )),
            _ => Ok(token),
        }
    }

    /// Returns the path of the overrides file. It is named after the listen address, which differs
    /// between proxies that share a folder and stays the same across a restart.
    pub fn overrides_file(&self, listen: &HostPort) -> PathBuf {
        let name = format!("overrides-{}-{}.json", listen.host, listen.port);
        self.state_dir.join(name.replace(':', "_"))
    }
}

impl Token {
    /// What the audit log calls this token.
    pub const NAME: &str = "admin";
    /// A command sends its first request without the token, and with this header if it has one. The
    /// proxy then asks for the token without reporting that the request was denied.
    pub const ON_REQUEST_HEADER: &str = "fencepost-token-on-request";
    /// The proxy's 401 response begins with these words. A command sends the token only to a server
    /// that answers with them.
    pub const DEMAND: &str = "it takes the admin token";

    /// Reads the token. This is done at each use, so that its file can be replaced.
    pub fn read(&self) -> Result<String, String> {
        let token = match self {
            Self::Own(path) => Secret::File(path.clone()).read_from(&path.display().to_string()),
            Self::Given(file @ Secret::File(_)) => file.read_from("the file of --admin-token-file"),
            Self::Given(variable) => variable.read_from(TOKEN_VARIABLE),
        }?;
        checked_token(token)
    }

    /// Creates the proxy's own token, unless its file already exists.
    pub fn provide(&self) -> Result<(), String> {
        match self {
            Self::Own(path) if !path.exists() => {
                create(path).map_err(|cause| format!("cannot write {}: {cause}", path.display()))
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn checked_token(text: String) -> Result<String, String> {
    let token = text.trim();
    if !TOKEN_BYTES.contains(&token.len()) || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("an admin token has from 16 to 1,024 ASCII letters, digits and signs".into());
    }
    Ok(token.to_owned())
}

fn is_this_host(address: &HostPort) -> bool {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let is_own = |address: SocketAddr| {
        let ip = address.ip().to_canonical();
        ip.is_loopback()
            || ip.is_unspecified()
            || interfaces.iter().any(|interface| interface.ip() == ip)
    };
    let resolved = (address.host.as_str(), address.port).to_socket_addrs();
    resolved.is_ok_and(|mut addresses| addresses.all(is_own))
}

/// Writes a random token that only its owner may read. If two proxies start together, the first
/// one's token stays.
fn create(path: &Path) -> io::Result<()> {
    let mut random = [0; 24];
    aws_lc_rs::rand::fill(&mut random).map_err(|_| io::Error::other("no random bytes"))?;
    let file = stage(path, &BASE64.encode(random))?;
    match file.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No connection is made. The address 192.0.2.1 is reserved for documentation.
    #[test]
    fn the_proxys_own_token_stays_on_this_host_and_a_given_one_may_leave() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("admin-token");
        create(&path).unwrap();
        let (own, given) = (Token::Own(path.clone()), Token::Given(Secret::File(path)));
        let to_send = |token: &Token, host: &str| {
            let mut address: HostPort = "localhost:19000".parse().unwrap();
            address.host = host.to_owned();
            let settings = AdminSettings {
                address,
                is_https: false,
                named_tokens: Vec::new(),
                state_dir: folder.path().to_owned(),
                token: token.clone(),
            };
            settings.token_to_send()
        };

        for host in ["localhost", "127.0.0.2", "::1", "0.0.0.0"] {
            assert_eq!(to_send(&own, host), own.read(), "{host}");
        }
        for interface in if_addrs::get_if_addrs().unwrap() {
            assert_eq!(to_send(&own, &interface.ip().to_string()), own.read());
        }
        let withheld = to_send(&own, "192.0.2.1").unwrap_err();
        assert!(withheld.contains("only to this host"), "{withheld}");
        assert_eq!(to_send(&given, "192.0.2.1"), own.read());
    }
}
