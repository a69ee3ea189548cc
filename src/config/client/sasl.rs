//! The SASL login that a client's properties describe.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::jaas::Jaas;
use super::properties::Properties;
use super::tls::pem_text;
use crate::config::login::is_http_url;
use crate::config::{Hidden, KeyFile, Mechanism, Sasl, SaslSecret, Secret, TokenEndpoint};

/// Returns `None` if the token would come from code that only Kafka's client has, such as a callback handler.
pub(super) fn login(keys: &Properties) -> Result<Option<Sasl>, String> {
    let jaas = keys.get(&["sasl.jaas.config"]).map(Jaas::parse);
    let jaas = jaas.transpose()?.unwrap_or_default();
    let name = keys.get(&["sasl.mechanism", "sasl.mechanisms"]);
    match name.unwrap_or("GSSAPI").to_uppercase().parse() {
        Ok(Mechanism::OAuthBearer) => by_token(keys, &jaas),
        Ok(mechanism) => by_password(mechanism, keys, &jaas).map(Some),
        // MSK takes the same identity by OAUTHBEARER.
        Err(_) if name == Some("AWS_MSK_IAM") => Ok(None),
        Err(_) => Err(
            "`sasl.mechanism` must be PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER. \
            Its default, GSSAPI, is not supported for fencepost's own login"
                .to_owned(),
        ),
    }
}

fn by_password(mechanism: Mechanism, keys: &Properties, jaas: &Jaas) -> Result<Sasl, String> {
    let username = jaas.get(&["username"]).or(keys.get(&["sasl.username"]));
    let password = jaas.get(&["password"]).or(keys.get(&["sasl.password"]));
    let (username, password) = username.zip(password).ok_or(format!(
        "a login with {} needs a username and a password: in `sasl.jaas.config`, or in `sasl.username` and \
        `sasl.password`",
        mechanism.name()
    ))?;
    // This marks the name and the password as a delegation token's.
    let token_auth = jaas.get(&["tokenauth"]).filter(|value| is_true(value));
    Ok(Sasl {
        mechanism,
        username: username.to_owned(),
        secret: SaslSecret::Stored(given(password)),
        extensions: BTreeMap::from_iter(token_auth.map(|_| ("tokenauth".into(), "true".into()))),
    })
}

/// The options that begin with `oauth.` are those of Strimzi's login handler.
fn by_token(keys: &Properties, jaas: &Jaas) -> Result<Option<Sasl>, String> {
    let url = keys.get(&["sasl.oauthbearer.token.endpoint.url"]);
    let url = url.or(jaas.get(&["oauth.token.endpoint.uri"]));
    let file = url.and_then(|url| url.strip_prefix("file:"));
    let secret = if let Some(token) = jaas.get(&["oauth.access.token"]) {
        SaslSecret::Stored(given(token))
    } else if let Some(path) = file.or(jaas.get(&["oauth.access.token.location"])) {
        SaslSecret::Stored(Secret::File(path.trim_start_matches("//").into()))
    } else if let Some(endpoint) = url.and_then(|url| endpoint(url, keys, jaas)) {
        if !is_http_url(&endpoint.url) {
            return Err(
                "the token endpoint's address must begin with https://, http:// or file:".into(),
            );
        }
        SaslSecret::Endpoint(endpoint)
    } else {
        return Ok(None);
    };
    let listed = keys.get(&["sasl.oauthbearer.extensions"]).unwrap_or("");
    let extensions = (listed.split(',').filter_map(|pair| pair.split_once('=')))
        .chain(jaas.with_prefix("extension_"))
        .chain(jaas.with_prefix("oauth.sasl.extension."))
        .map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
    Ok(Some(Sasl {
        mechanism: Mechanism::OAuthBearer,
        username: String::new(),
        secret,
        extensions: extensions.collect(),
    }))
}

/// Returns `None` for any grant but client credentials.
fn endpoint(url: &str, keys: &Properties, jaas: &Jaas) -> Option<TokenEndpoint> {
    let client_id = keys.get(&[
        "sasl.oauthbearer.client.credentials.client.id",
        "sasl.oauthbearer.client.id",
    ]);
    let client_id = client_id.or(jaas.get(&["clientId", "oauth.client.id"]));
    let secret = keys.get(&[
        "sasl.oauthbearer.client.credentials.client.secret",
        "sasl.oauthbearer.client.secret",
    ]);
    let secret = secret.or(jaas.get(&["clientSecret", "oauth.client.secret"]));
    let (client_id, secret) = client_id.zip(secret)?;
    let scope = keys.get(&["sasl.oauthbearer.scope"]);
    Some(TokenEndpoint {
        url: url.to_owned(),
        ca: endpoint_trust(keys, jaas),
        client_id: client_id.to_owned(),
        client_secret: given(secret),
        scope: (scope.or(jaas.get(&["scope", "oauth.scope"]))).map(str::to_owned),
        encodes_credentials: (keys.get(&["sasl.oauthbearer.header.urlencode"]))
            .is_some_and(is_true),
    })
}

fn endpoint_trust(keys: &Properties, jaas: &Jaas) -> Option<KeyFile> {
    let inline = jaas.get(&[
        "ssl.truststore.certificates",
        "oauth.ssl.truststore.certificates",
    ]);
    let inline = inline.map(|text| ("sasl.jaas.config", text));
    if let Some((name, text)) = inline.or(keys.entry(&["https.ca.pem"])) {
        return Some(pem_text(name, text));
    }
    let path = jaas.get(&["ssl.truststore.location", "oauth.ssl.truststore.location"]);
    let path = path.or(keys.get(&["https.ca.location"]).filter(|ca| *ca != "probe"))?;
    let password = jaas.get(&["ssl.truststore.password", "oauth.ssl.truststore.password"]);
    Some(KeyFile {
        password: password.map(given),
        ..PathBuf::from(path).into()
    })
}

fn given(secret: &str) -> Secret {
    Secret::Given(Hidden(secret.to_owned()))
}

fn is_true(value: &str) -> bool {
    value.eq_ignore_ascii_case("true")
}
