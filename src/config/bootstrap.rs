//! A list of brokers, as people paste it from `bootstrap.servers`.

use std::str::FromStr;

use fencepost_core::base::HostPort;
use fencepost_core::policy::value::{Value, Written};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Deserialize, SeqAccess};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Bootstrap {
    pub brokers: Vec<HostPort>,
    /// An address began with `SSL://` or `SASL_SSL://`.
    pub asks_for_tls: bool,
}

impl Bootstrap {
    /// An address with no port gets `usual_port`, or else is an error.
    pub fn parse(text: &str, usual_port: Option<u16>) -> Result<Self, String> {
        let mut list = Self::default();
        let entries = text.split(|sign: char| sign == ',' || sign.is_whitespace());
        for entry in entries.filter(|entry| !entry.is_empty()) {
            // As in Java's client, the prefix may be any listener's name.
            let (listener, address) = entry.split_once("://").unwrap_or(("", entry));
            list.asks_for_tls |= matches!(&*listener.to_uppercase(), "SSL" | "SASL_SSL");
            list.brokers.push(match usual_port {
                Some(port) if !address.contains(':') => format!("{address}:{port}").parse()?,
                _ => address.parse()?,
            });
        }
        if list.brokers.is_empty() {
            return Err("expected HOST:PORT, such as kafka-1:9092".to_owned());
        }
        Ok(list)
    }
}

impl FromStr for Bootstrap {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text, None)
    }
}

impl FromIterator<Self> for Bootstrap {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.brokers.extend(part.brokers);
            all.asks_for_tls |= part.asks_for_tls;
        }
        all
    }
}

impl Value for Bootstrap {
    const EXPECTED: &str = HostPort::EXPECTED;

    fn from_text(text: &str) -> Result<Self, String> {
        text.parse()
    }

    fn from_list<'de, A: SeqAccess<'de>>(list: A) -> Result<Self, A::Error> {
        let parts = Vec::<Written<Self>>::deserialize(SeqAccessDeserializer::new(list))?;
        Ok(parts.into_iter().map(|part| part.0).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_however_it_was_pasted() {
        for (text, asks_for_tls) in [
            ("a:1,[::1]:2", false),
            (" a:1 , [::1]:2 ,", false),
            ("a:1 [::1]:2\r\n", false),
            ("PLAINTEXT://a:1,INTERNAL://[::1]:2", false),
            ("SASL_PLAINTEXT://a:1,,[::1]:2", false),
            ("SASL_SSL://a:1, SASL_SSL://[::1]:2", true),
            ("a:1,ssl://[::1]:2", true),
        ] {
            let brokers = ["a:1", "[::1]:2"].map(|it| it.parse().unwrap()).to_vec();
            let expected = Bootstrap {
                brokers,
                asks_for_tls,
            };
            assert_eq!(text.parse(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn a_list_with_no_address_or_no_port_is_an_error() {
        for text in ["", " , ", "SSL://", "a:1,b"] {
            let error = text.parse::<Bootstrap>().unwrap_err();
            assert!(error.contains("expected HOST:PORT"), "{text}: {error}");
        }
    }
}
