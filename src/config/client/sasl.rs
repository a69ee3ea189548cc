//! The SASL login that a client's properties describe.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::jaas::Jaas;
use super::properties::Properties;
use crate::config::login::is_http_url;
use crate::config::{Hidden, KeyFile, Mechanism, Sasl, SaslSecret, Secret, TokenEndpoint};

const USE_A_COMMAND: &str = "use `token_command` or `token_file` in the config file's [login]";

pub(super) fn login(keys: &Properties) -> Result<Sasl, String> {
    let jaas = keys.get(&["sasl.jaas.config"]).map(Jaas::parse);
    let jaas = jaas.transpose()?.unwrap_or_default();
    let name = keys.get(&["sasl.mechanism", "sasl.mechanisms"]);
    match name.unwrap_or("GSSAPI").to_uppercase().parse() {
        Ok(Mechanism::OAuthBearer) => by_token(keys, &jaas),
        Ok(mechanism) => by_password(mechanism, keys, &jaas),
        Err(_) if name == Some("AWS_MSK_IAM") => Err(format!(
            "fencepost cannot log in with AWS_MSK_IAM. MSK takes the same identity by OAUTHBEARER: {USE_A_COMMAND}"
        )),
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
fn by_token(keys: &Properties, jaas: &Jaas) -> Result<Sasl, String> {
    let url = keys.get(&["sasl.oauthbearer.token.endpoint.url"]);
    let url = url.or(jaas.get(&["oauth.token.endpoint.uri"]));
    let file = url.and_then(|url| url.strip_prefix("file:"));
    let secret = if let Some(token) = jaas.get(&["oauth.access.token"]) {
        SaslSecret::Stored(given(token))
    } else if let Some(path) = file.or(jaas.get(&["oauth.access.token.location"])) {
        SaslSecret::Stored(Secret::File(path.trim_start_matches("//").into()))
    } else if let Some(url) = url {
        SaslSecret::Endpoint(endpoint(url, keys, jaas)?)
    } else {
        return Err(format!(
            "a login with OAUTHBEARER needs `sasl.oauthbearer.token.endpoint.url`. In place of a callback handler, \
            {USE_A_COMMAND}"
        ));
    };
    let listed = keys.get(&["sasl.oauthbearer.extensions"]).unwrap_or("");
    let extensions = (listed.split(',').filter_map(|pair| pair.split_once('=')))
        .chain(jaas.with_prefix("extension_"))
        .chain(jaas.with_prefix("oauth.sasl.extension."))
        .map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
    Ok(Sasl {
        mechanism: Mechanism::OAuthBearer,
        username: String::new(),
        secret,
        extensions: extensions.collect(),
    })
}

fn endpoint(url: &str, keys: &Properties, jaas: &Jaas) -> Result<TokenEndpoint, String> {
    if !is_http_url(url) {
        return Err(
            "the token endpoint's address must begin with https://, http:// or file:".into(),
        );
    }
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
    let (client_id, secret) = client_id.zip(secret).ok_or(format!(
        "the token endpoint needs a client id and a client secret. For any other grant, {USE_A_COMMAND}"
    ))?;
    let scope = keys.get(&["sasl.oauthbearer.scope"]);
    let ca = jaas.get(&["ssl.truststore.location", "oauth.ssl.truststore.location"]);
    let ca = ca.or(keys.get(&["https.ca.location"]).filter(|ca| *ca != "probe"));
    let ca_password = jaas.get(&["ssl.truststore.password", "oauth.ssl.truststore.password"]);
    Ok(TokenEndpoint {
        url: url.to_owned(),
        ca: ca.map(|path| KeyFile {
            password: ca_password.map(given),
            ..PathBuf::from(path).into()
        }),
        client_id: client_id.to_owned(),
        client_secret: given(secret),
        scope: (scope.or(jaas.get(&["scope", "oauth.scope"]))).map(str::to_owned),
        encodes_credentials: (keys.get(&["sasl.oauthbearer.header.urlencode"]))
            .is_some_and(is_true),
    })
}

fn given(secret: &str) -> Secret {
    Secret::Given(Hidden(secret.to_owned()))
}

fn is_true(value: &str) -> bool {
    value.eq_ignore_ascii_case("true")
}
