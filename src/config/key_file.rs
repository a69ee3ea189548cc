//! Where certificates or a key are kept, and the password that opens them.

use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserializer, MapAccess, Visitor};

use super::{Hidden, Secret};

/// A PEM file or a PKCS#12 store. The config file gives a path, or a table that also says where the password is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyFile {
    pub contents: Contents,
    pub password: Option<Secret>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Contents {
    At(PathBuf),
    /// PEM text, which is the value of this key in the file of `--command-config`.
    Inline(&'static str, Hidden),
}

impl KeyFile {
    pub(super) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let own = match &mut self.contents {
            Contents::At(path) => Some(path),
            Contents::Inline(..) => None,
        };
        own.into_iter()
            .chain(self.password.as_mut().and_then(Secret::path))
    }
}

impl From<PathBuf> for KeyFile {
    fn from(path: PathBuf) -> Self {
        Self {
            contents: Contents::At(path),
            password: None,
        }
    }
}

impl fmt::Display for KeyFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.contents {
            Contents::At(path) => path.display().fmt(f),
            Contents::Inline(key, _) => write!(f, "`{key}`"),
        }
    }
}

impl<'de> Deserialize<'de> for KeyFile {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(KeyFileVisitor)
    }
}

/// These field names are keys in the config file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    file: PathBuf,
    password_file: Option<PathBuf>,
    password_env: Option<String>,
}

struct KeyFileVisitor;

impl<'de> Visitor<'de> for KeyFileVisitor {
    type Value = KeyFile;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a path, or { file = "FILE", password_file = "FILE" }"#)
    }

    fn visit_str<E: de::Error>(self, path: &str) -> Result<KeyFile, E> {
        Ok(PathBuf::from(path).into())
    }

    fn visit_map<A: MapAccess<'de>>(self, keys: A) -> Result<KeyFile, A::Error> {
        let table = Table::deserialize(MapAccessDeserializer::new(keys))?;
        let password = Secret::from_keys(table.password_file, table.password_env);
        let neither = || de::Error::custom("give one of `password_file` and `password_env`");
        Ok(KeyFile {
            contents: Contents::At(table.file),
            password: Some(password.ok_or_else(neither)?),
        })
    }
}
