//! The proxy's own login. The config names where its secrets are, and never holds one.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use strum::IntoStaticStr;

use super::ConfigError;
use super::files::read_text;
use super::tls::KeyPair;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, IntoStaticStr)]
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

/// Where a secret is kept. It is read at each use, so that its file can be replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Secret {
    File(PathBuf),
    Variable(String),
}

impl Secret {
    pub fn read(&self) -> Result<String, String> {
        // Errors name neither the path nor the variable, since people write the secret itself there
        // by mistake.
        self.read_from(match self {
            Self::File(_) => "the file that the `*_file` key names",
            Self::Variable(_) => "the environment variable that the `*_env` key names",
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
        };
        // Editors add a byte order mark, and `echo` adds a line end.
        let secret = text.trim_start_matches('\u{feff}');
        match secret.trim_end_matches(['\r', '\n']) {
            "" => Err(format!("there is no secret in {place}")),
            secret => Ok(secret.to_owned()),
        }
    }
}

/// Where to get tokens with OAuth's client credentials grant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenEndpoint {
    pub url: String,
    pub ca: Option<PathBuf>,
    pub client_id: String,
    pub scope: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sasl {
    pub mechanism: Mechanism,
    /// This is empty under OAUTHBEARER.
    pub username: String,
    /// A password or a token. With an `endpoint`, it is the OAuth client secret.
    pub secret: Secret,
    pub endpoint: Option<TokenEndpoint>,
    pub extensions: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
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
    token_url: Option<String>,
    token_ca: Option<PathBuf>,
    client_id: Option<String>,
    client_secret_file: Option<PathBuf>,
    client_secret_env: Option<String>,
    scope: Option<String>,
    extensions: Option<BTreeMap<String, String>>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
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
    `password_*`; or the `mechanism` OAUTHBEARER, `extensions`, and either `token_file` or \
    `token_env`, or else `token_url`, `token_ca`, `client_id`, `client_secret_*` and `scope`";

impl Section {
    /// Takes the keys that go with the mechanism. Any key that is left over is a mistake.
    fn take_sasl(&mut self, mechanism: Mechanism) -> Result<Sasl, String> {
        let needs = |what: &str| format!("a login with {} needs {what}", mechanism.name());
        let secret = |name: &str, file: &mut Option<PathBuf>, variable: &mut Option<String>| match (
            file.take(),
            variable.take(),
        ) {
            (Some(path), None) => Ok(Secret::File(path)),
            (None, Some(name)) => Ok(Secret::Variable(name)),
            _ => Err(needs(&format!("one of `{name}_file` and `{name}_env`"))),
        };
        if mechanism != Mechanism::OAuthBearer {
            return Ok(Sasl {
                mechanism,
                username: self.username.take().ok_or_else(|| needs("`username`"))?,
                secret: secret("password", &mut self.password_file, &mut self.password_env)?,
                endpoint: None,
                extensions: BTreeMap::new(),
            });
        }
        let (secret, endpoint) = match self.token_url.take() {
            Some(url) => {
                let endpoint = TokenEndpoint {
                    url: check_url(url)?,
                    ca: self.token_ca.take(),
                    client_id: self.client_id.take().ok_or_else(|| needs("`client_id`"))?,
                    scope: self.scope.take(),
                };
                let (file, variable) = (&mut self.client_secret_file, &mut self.client_secret_env);
                (secret("client_secret", file, variable)?, Some(endpoint))
            }
            None => {
                let token = secret("token", &mut self.token_file, &mut self.token_env);
                (token.map_err(|error| error + ", or `token_url`")?, None)
            }
        };
        Ok(Sasl {
            mechanism,
            username: String::new(),
            secret,
            endpoint,
            extensions: self.extensions.take().unwrap_or_default(),
        })
    }
}

fn check_url(url: String) -> Result<String, String> {
    let parsed = url.parse::<ureq::http::Uri>().ok();
    let valid = parsed.is_some_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    valid
        .then_some(url)
        .ok_or("`token_url` must be an https:// or http:// address".into())
}

impl Login {
    pub(super) fn paths(&mut self) -> Vec<&mut PathBuf> {
        let mut paths: Vec<_> = self
            .certificate
            .iter_mut()
            .flat_map(KeyPair::paths)
            .collect();
        if let Some(sasl) = &mut self.sasl {
            paths.extend(
                sasl.endpoint
                    .as_mut()
                    .and_then(|endpoint| endpoint.ca.as_mut()),
            );
            if let Secret::File(path) = &mut sasl.secret {
                paths.push(path);
            }
        }
        paths
    }
}
