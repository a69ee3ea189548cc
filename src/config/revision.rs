//! What the config files held when they were read, so that a later change can be named.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::client::ClientSettings;
use super::file::File;
use super::{ClusterFlags, ConfigError};

#[derive(Clone, Debug)]
pub struct Revision {
    flags: ClusterFlags,
    keys: toml::Table,
    /// The file of `--command-config`, and what it says.
    pub(super) client: Option<(PathBuf, ClientSettings)>,
    /// This is false if either file is a pipe, which can be read only once.
    can_be_read_again: bool,
}

impl Revision {
    pub(super) fn read(flags: &ClusterFlags) -> Result<(File, Self), ConfigError> {
        let mut file = File::read(flags.config())?;
        let named = (file.command_config.take()).map(|path| flags.folder().join(path));
        let path = flags.command_config.clone().or(named);
        let can_be_read_again = (flags.config().into_iter())
            .chain(path.as_deref())
            .all(|path| path.is_file());
        let read = |path: &Path| match flags.skips_client {
            true => Ok(ClientSettings::unread()),
            false => ClientSettings::read(path),
        };
        let client = path.as_deref().map(read).transpose()?;
        let revision = Self {
            flags: flags.clone(),
            keys: std::mem::take(&mut file.as_written),
            client: path.zip(client),
            can_be_read_again,
        };
        Ok((file, revision))
    }

    /// Reads the files again, and names what has changed. A new comment or a new order of keys is no change.
    pub fn changes(&self) -> Result<Vec<String>, ConfigError> {
        if !self.can_be_read_again {
            return Ok(Vec::new());
        }
        let (_, now) = Self::read(&self.flags)?;
        let keys = BTreeSet::from_iter(self.keys.keys().chain(now.keys.keys())).into_iter();
        let keys = keys.filter(|key| self.keys.get(*key) != now.keys.get(*key));
        let client = now.client.as_ref().filter(|_| now.client != self.client);
        let client = client.map(|(path, _)| format!("the settings in {}", path.display()));
        Ok(keys.map(|key| format!("`{key}`")).chain(client).collect())
    }
}
