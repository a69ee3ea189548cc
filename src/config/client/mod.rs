//! `--command-config`: a Kafka client's properties file, with Java's keys or librdkafka's. It gives the proxy's own
//! login, and TLS towards brokers. As in Kafka's tools, its paths start from the working folder.

mod jaas;
mod properties;
mod sasl;
#[cfg(test)]
mod tests;
mod tls;

use std::path::Path;

use properties::Properties;

use super::bootstrap::Bootstrap;
use super::{BrokerSide, ConfigError, Login, read_bytes};

/// librdkafka takes an address with no port.
const USUAL_PORT: u16 = 9092;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ClientSettings {
    /// A bad list is `Some(None)`. It is an error only where it is used, since Kafka's tools replace it with their flag.
    pub bootstrap: Option<Option<Bootstrap>>,
    pub tls: Option<BrokerSide>,
    pub login: Login,
    /// The file asks for a token, and gives fencepost no way to get one.
    pub lacks_token: bool,
}

impl ClientSettings {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        Self::parse(&read_bytes(path)?).map_err(|why| ConfigError::Client(path.to_owned(), why))
    }

    /// Stands for a file that a check may not open. It gives all that such a file could give.
    pub fn unread() -> Self {
        Self {
            bootstrap: Some("unread.invalid:9092".parse().ok()),
            tls: Some(BrokerSide::default()),
            login: Login::default(),
            lacks_token: false,
        }
    }

    fn parse(bytes: &[u8]) -> Result<Self, String> {
        let keys = Properties::parse(bytes)?;
        if keys.get(&["version"]) == Some("1") {
            return Err("this is fencepost's own config file: give it with --config".into());
        }
        keys.check_values()?;
        let protocol = keys.get(&["security.protocol"]).unwrap_or("PLAINTEXT");
        let (has_sasl, has_tls) = match &*protocol.to_uppercase() {
            "PLAINTEXT" => (false, false),
            "SSL" => (false, true),
            "SASL_PLAINTEXT" => (true, false),
            "SASL_SSL" => (true, true),
            _ => {
                let choices = "PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL";
                return Err(format!("`security.protocol` must be {choices}"));
            }
        };
        let bootstrap = keys.get(&["bootstrap.servers", "metadata.broker.list"]);
        let certificate = has_tls.then(|| tls::certificate(&keys)).transpose()?;
        let sasl = has_sasl.then(|| sasl::login(&keys)).transpose()?;
        Ok(Self {
            bootstrap: bootstrap.map(|list| Bootstrap::parse(list, Some(USUAL_PORT)).ok()),
            lacks_token: sasl == Some(None),
            tls: has_tls.then(|| tls::trust(&keys)).transpose()?,
            login: Login {
                sasl: sasl.flatten(),
                certificate: certificate.flatten(),
            },
        })
    }
}
