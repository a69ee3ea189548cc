//! The proxy's own login. The config names where its secrets are, and never holds one.

use std::collections::BTreeMap;
use std::path::PathBuf;

use fencepost_core::policy::value::{Value, Written};
use serde::Deserialize;
use serde::de::SeqAccess;
use strum::{EnumString, IntoStaticStr};

use super::{KeyFile, KeyPair, Secret};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, EnumString, IntoStaticStr)]
pub enum Mechanism {
    #[serde(rename = "PLAIN")]
    #[strum(serialize = "PLAIN")]
    Plain,
    #[serde(rename = "SCRAM-SHA-256")]
    #[strum(serialize = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "SCRAM-SHA-512")]
    #[strum(serialize = "SCRAM-SHA-512")]
    ScramSha512,
    #[serde(rename = "OAUTHBEARER")]
    #[strum(serialize = "OAUTHBEARER")]
    OAuthBearer,
}

impl Mechanism {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Where to get tokens with OAuth's client credentials grant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenEndpoint {
    pub url: String,
    pub ca: Option<KeyFile>,
    pub client_id: String,
    pub client_secret: Secret,
    pub scope: Option<String>,
    /// RFC 6749, section 2.3.1, has the id and the secret form-encoded. Kafka's clients leave that out by default.
    pub encodes_credentials: bool,
}

/// A program that prints a token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenCommand {
    pub program: String,
    pub arguments: Vec<String>,
    /// The config file's folder, in which the program runs.
    pub folder: PathBuf,
}

impl TokenCommand {
    fn from_words(words: Vec<String>) -> Option<Self> {
        let mut words = words.into_iter();
        Some(Self {
            program: words.next()?,
            arguments: words.collect(),
            folder: ".".into(),
        })
    }
}

impl Value for TokenCommand {
    const EXPECTED: &str = "a command line, or a list of a program and its arguments";

    fn from_text(text: &str) -> Result<Self, String> {
        let command = shlex::split(text).and_then(Self::from_words);
        command.ok_or_else(|| "the command is empty, or has a quote that does not end".to_owned())
    }

    fn from_list<'de, A: SeqAccess<'de>>(list: A) -> Result<Self, A::Error> {
        let command = Self::from_words(Vec::from_list(list)?);
        command.ok_or_else(|| serde::de::Error::invalid_length(0, &Self::EXPECTED))
    }
}

/// Where a login's password or token comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SaslSecret {
    Stored(Secret),
    Endpoint(TokenEndpoint),
    Command(TokenCommand),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sasl {
    pub mechanism: Mechanism,
    /// This is empty under OAUTHBEARER.
    pub username: String,
    pub secret: SaslSecret,
    pub extensions: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Section")]
pub struct Login {
    pub sasl: Option<Sasl>,
    pub certificate: Option<KeyPair>,
}

/// `[login]`. These field names are its keys.
#[derive(Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Section {
    mechanism: Option<Mechanism>,
    username: Option<String>,
    password_file: Option<PathBuf>,
    password_env: Option<String>,
    token_file: Option<PathBuf>,
    token_env: Option<String>,
    token_command: Option<Written<TokenCommand>>,
    token_url: Option<String>,
    token_ca: Option<KeyFile>,
    client_id: Option<String>,
    client_secret_file: Option<PathBuf>,
    client_secret_env: Option<String>,
    scope: Option<String>,
    extensions: Option<BTreeMap<String, String>>,
    certificate: Option<KeyFile>,
    key: Option<KeyFile>,
}

impl TryFrom<Section> for Login {
    type Error = String;

    fn try_from(mut keys: Section) -> Result<Self, String> {
        let certificate = keys.certificate.take().map(|certificate| KeyPair {
            certificate,
            key: keys.key.take(),
        });
        let sasl = keys
            .mechanism
            .take()
            .map(|mechanism| keys.take_sasl(mechanism));
        let sasl = sasl.transpose()?;
        if keys != Section::default() || sasl.is_none() && certificate.is_none() {
            return Err(format!("[login] takes only these together: {FORMS}"));
        }
        Ok(Self { sasl, certificate })
    }
}

const FORMS: &str = "`certificate` and `key`; a PLAIN or SCRAM `mechanism`, `username` and \
    `password_*`; or the `mechanism` OAUTHBEARER, `extensions`, and one of `token_file`, `token_env` and \
    `token_command`, or else `token_url`, `token_ca`, `client_id`, `client_secret_*` and `scope`";

impl Section {
    /// Takes the keys that go with the mechanism. Any key that is left over is a mistake.
    fn take_sasl(&mut self, mechanism: Mechanism) -> Result<Sasl, String> {
        let needs = |what: &str| format!("a login with {} needs {what}", mechanism.name());
        let secret = |name: &str, file: &mut Option<PathBuf>, variable: &mut Option<String>| {
            Secret::from_keys(file.take(), variable.take())
                .ok_or_else(|| needs(&format!("one of `{name}_file` and `{name}_env`")))
        };
        if mechanism != Mechanism::OAuthBearer {
            let username = self.username.take().ok_or_else(|| needs("`username`"))?;
            let password = secret("password", &mut self.password_file, &mut self.password_env)?;
            return Ok(Sasl {
                mechanism,
                username,
                secret: SaslSecret::Stored(password),
                extensions: BTreeMap::new(),
            });
        }
        let secret = if let Some(Written(command)) = self.token_command.take() {
            SaslSecret::Command(command)
        } else if let Some(url) = self.token_url.take() {
            if !is_http_url(&url) {
                return Err("`token_url` must be an https:// or http:// address".into());
            }
            let (file, variable) = (&mut self.client_secret_file, &mut self.client_secret_env);
            SaslSecret::Endpoint(TokenEndpoint {
                url,
                ca: self.token_ca.take(),
                client_id: self.client_id.take().ok_or_else(|| needs("`client_id`"))?,
                client_secret: secret("client_secret", file, variable)?,
                scope: self.scope.take(),
                encodes_credentials: true,
            })
        } else {
            let token = secret("token", &mut self.token_file, &mut self.token_env);
            SaslSecret::Stored(token.map_err(|error| error + ", `token_command` or `token_url`")?)
        };
        Ok(Sasl {
            mechanism,
            username: String::new(),
            secret,
            extensions: self.extensions.take().unwrap_or_default(),
        })
    }
}

pub(super) fn is_http_url(url: &str) -> bool {
    let parsed = url.parse::<ureq::http::Uri>();
    parsed.is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")))
}

impl Login {
    pub(super) fn paths(&mut self) -> Vec<&mut PathBuf> {
        let mut paths = Vec::from_iter(self.certificate.iter_mut().flat_map(KeyPair::paths));
        match self.sasl.as_mut().map(|sasl| &mut sasl.secret) {
            Some(SaslSecret::Stored(secret)) => paths.extend(secret.path()),
            Some(SaslSecret::Endpoint(endpoint)) => {
                paths.extend(endpoint.ca.iter_mut().flat_map(KeyFile::paths));
                paths.extend(endpoint.client_secret.path());
            }
            Some(SaslSecret::Command(command)) => paths.push(&mut command.folder),
            None => {}
        }
        paths
    }
}
