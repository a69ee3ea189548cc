//! Passwords and tokens, and where they are kept.

use std::fmt;
use std::path::PathBuf;

use super::ConfigError;
use super::files::read_text;

/// Text that no `Debug` output shows.
#[derive(Clone, PartialEq, Eq)]
pub struct Hidden(pub String);

impl fmt::Debug for Hidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

/// Where a secret is kept. It is read at each use, so that its file can be replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Secret {
    File(PathBuf),
    Variable(String),
    /// The secret itself, from the file of `--command-config`.
    Given(Hidden),
}

impl Secret {
    /// Returns the secret that a pair of `*_file` and `*_env` keys names, if exactly one is set.
    pub(super) fn from_keys(file: Option<PathBuf>, variable: Option<String>) -> Option<Self> {
        file.map(Self::File).xor(variable.map(Self::Variable))
    }

    pub(super) fn path(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::File(path) => Some(path),
            Self::Variable(_) | Self::Given(_) => None,
        }
    }

    pub fn read(&self) -> Result<String, String> {
        // Errors name neither the path nor the variable, since people write the secret itself there
        // by mistake.
        self.read_from(match self {
            Self::File(_) => "the file that the `*_file` key names",
            Self::Variable(_) => "the environment variable that the `*_env` key names",
            Self::Given(_) => "the file of --command-config",
        })
    }

    /// Reads the secret. Errors refer to its location as `place`.
    pub(super) fn read_from(&self, place: &str) -> Result<String, String> {
        let text = match self {
            Self::File(path) => read_text(path).map_err(|error| match error {
                ConfigError::Unreadable { cause, .. } => format!("cannot read {place}: {cause}"),
                other => other.to_string(),
            })?,
            Self::Variable(name) => std::env::var(name).unwrap_or_default(),
            Self::Given(Hidden(text)) => text.clone(),
        };
        // Editors add a byte order mark, and `echo` adds a line end.
        let secret = text.trim_start_matches('\u{feff}');
        match secret.trim_end_matches(['\r', '\n']) {
            "" => Err(format!("there is no secret in {place}")),
            secret => Ok(secret.to_owned()),
        }
    }
}
