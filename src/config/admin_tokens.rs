//! `[[admin_tokens]]`: further tokens for the admin API, each with a name and fewer rights.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fencepost_core::base::Principal;
use fencepost_core::policy::value::{Value, Written};
use fencepost_core::policy::{Diagnostic, Glob, Source};
use serde::Deserialize;
use toml::Spanned;

use super::admin::checked_token;
use super::{Secret, Token};

/// Each token's file is read at each request.
const MAX_TOKENS: usize = 200;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Section")]
pub struct NamedToken {
    pub name: Arc<str>,
    secret: Secret,
    pub may_change: bool,
    /// `None` stands for all entries, and for the proxy's own affairs.
    pub scope: Option<Arc<TokenScope>>,
}

/// A token may read the entries of these principals, and those under the rules of these owners.
#[derive(Debug)]
pub struct TokenScope {
    pub principals: Vec<Glob>,
    pub owners: Vec<String>,
}

/// These field names are keys in the config file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    name: String,
    token_file: Option<PathBuf>,
    token_env: Option<String>,
    #[serde(default)]
    may_change: bool,
    principals: Option<Written<Vec<String>>>,
    owners: Option<Written<Vec<String>>>,
}

impl TryFrom<Section> for NamedToken {
    type Error = String;

    fn try_from(keys: Section) -> Result<Self, String> {
        let secret = Secret::from_keys(keys.token_file, keys.token_env)
            .ok_or("an admin token needs one of `token_file` and `token_env`")?;
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte);
        if !(1..=100).contains(&keys.name.len()) || !keys.name.bytes().all(is_plain) {
            return Err(
                "a token's name has from 1 to 100 letters, digits and signs of -_.@".into(),
            );
        }
        let is_limited = keys.principals.is_some() || keys.owners.is_some();
        if keys.may_change && is_limited {
            return Err("a token with `may_change` can turn all enforcement off, so it takes no `principals` or `owners`".into());
        }
        let pattern = |text: &String| Glob::from_text(Principal::without_prefix(text));
        let principals = keys.principals.iter().flat_map(|list| &list.0);
        let scope = TokenScope {
            principals: principals.map(pattern).collect::<Result<_, _>>()?,
            owners: keys.owners.map(|list| list.0).unwrap_or_default(),
        };
        Ok(Self {
            name: keys.name.into(),
            secret,
            may_change: keys.may_change,
            scope: is_limited.then(|| Arc::new(scope)),
        })
    }
}

impl NamedToken {
    pub(super) fn check_all(tokens: &[Spanned<Self>], source: &Source) -> Result<(), Diagnostic> {
        for (place, token) in tokens.iter().enumerate() {
            let name = &token.get_ref().name;
            let is_taken = (tokens[..place].iter()).any(|earlier| earlier.get_ref().name == *name);
            let cause = if place == MAX_TOKENS {
                format!("there are more than {MAX_TOKENS} admin tokens, the limit")
            } else if is_taken || **name == *Token::NAME {
                format!("another token has the name `{name}`")
            } else {
                continue;
            };
            return Err(source.error(token.span(), &cause));
        }
        Ok(())
    }

    /// Returns this token, with a relative path starting from `folder`.
    pub(super) fn within(&self, folder: &Path) -> Self {
        let mut token = self.clone();
        if let Some(path) = token.secret.path() {
            *path = folder.join(&path);
        }
        token
    }

    /// Reads the token. This is done at each use, so that its file can be replaced.
    pub fn read(&self) -> Result<String, String> {
        let token = self.secret.read().and_then(checked_token);
        token.map_err(|why| format!("the token `{}` is unusable: {why}", self.name))
    }
}
