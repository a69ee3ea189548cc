//! The keys and values of a Kafka client's properties file. No error quotes a value.

use std::collections::HashMap;
use std::io::Read;

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use java_properties::PropertiesIter;

use crate::config::{Hidden, Secret};

/// A file with one of these keys, and none of [`ONLY_JAVAS`], is librdkafka's.
const ONLY_LIBRDKAFKAS: [&str; 8] = [
    "metadata.broker.list",
    "sasl.mechanisms",
    "sasl.password",
    "sasl.oauthbearer.method",
    "ssl.ca.location",
    "ssl.ca.pem",
    "ssl.key.location",
    "ssl.key.pem",
];
const ONLY_JAVAS: [&str; 3] = [
    "sasl.jaas.config",
    "ssl.truststore.location",
    "ssl.keystore.type",
];

pub(super) struct Properties(HashMap<String, String>);

impl Properties {
    /// Java's files have escapes and continued lines. In librdkafka's, a backslash stands for itself.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let mut text = String::new();
        (DecodeReaderBytesBuilder::new().encoding(Some(UTF_8)))
            .bom_override(true)
            .build(bytes)
            .read_to_string(&mut text)
            .map_err(|error| error.to_string())?;
        let pairs = text.lines().filter_map(|line| line.split_once('='));
        let pairs = pairs.map(|(key, value)| (key.trim().to_owned(), value.to_owned()));
        let literal = Self(pairs.collect());
        if literal.get(&ONLY_LIBRDKAFKAS).is_some() && literal.get(&ONLY_JAVAS).is_none() {
            return Ok(literal);
        }
        let mut pairs = HashMap::new();
        PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8)
            .read_into(|key, value| drop(pairs.insert(key, value)))
            .map_err(|error| {
                let line = error.line_number().unwrap_or_default();
                format!(r"line {line} has a bad \u escape: write a backslash as \\")
            })?;
        Ok(Self(pairs))
    }

    /// Returns whether the file has the key with no value, which for some keys differs from leaving it out.
    pub fn is_blank(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|value| value.trim().is_empty())
    }

    /// Returns the first of `keys` that has a value, and that value.
    pub fn entry(&self, keys: &[&'static str]) -> Option<(&'static str, &str)> {
        let entry = |key: &&'static str| Some((*key, self.0.get(*key)?.trim()));
        let mut entries = keys.iter().filter_map(entry);
        entries.find(|(_, value)| !value.is_empty())
    }

    pub fn get(&self, keys: &[&'static str]) -> Option<&str> {
        self.entry(keys).map(|(_, value)| value)
    }

    pub fn secret(&self, keys: &[&'static str]) -> Option<Secret> {
        Some(Secret::Given(Hidden(self.get(keys)?.to_owned())))
    }

    /// Returns a key for the login or TLS whose value one of Java's config providers would fill in.
    pub fn key_for_a_provider(&self) -> Option<&str> {
        self.get(&["config.providers"])?;
        let applies = |key: &str| key.starts_with("sasl.") || key.starts_with("ssl.");
        let keys = self.0.iter().filter(|(_, value)| value.contains("${"));
        keys.map(|(key, _)| &**key).filter(|key| applies(key)).min()
    }
}
