//! The keys and values of a Kafka client's properties file. No error quotes a value.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use java_properties::{LineContent, PropertiesIter};
use regex::Regex;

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
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
            match line.map(|line| line.consume_content()) {
                Ok(LineContent::KVPair(key, value)) => drop(pairs.insert(key, value)),
                Ok(LineContent::Comment(_)) => {}
                // The library also looks for escapes in comments, and takes no surrogate pair.
                Err(error) => {
                    let number = error.line_number().unwrap_or(1);
                    if text.lines().nth(number - 1).is_none_or(applies) {
                        return Err(format!(
                            r"line {number} has a bad \u escape: write a backslash as \\"
                        ));
                    }
                }
            }
        }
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

    /// Finds a value for the login or TLS that cannot be what its author meant.
    pub fn check_values(&self) -> Result<(), String> {
        let has_providers = self.get(&["config.providers"]).is_some();
        let next_key = Regex::new(r"(ssl|sasl)\.[a-z.]+\s*[=:]").expect("the pattern is valid");
        let used = BTreeMap::from_iter(self.0.iter().filter(|(key, _)| applies(key)));
        for (key, value) in used {
            let fault = if has_providers && value.contains("${") {
                "comes from a config provider, and fencepost runs none: write the value itself"
            } else if value.contains(char::REPLACEMENT_CHARACTER) {
                r"is not UTF-8: write its other letters as escapes, such as \u00e4"
            } else if key != "sasl.jaas.config" && next_key.is_match(value) {
                "runs on into the next line: remove the backslash at its end"
            } else {
                continue;
            };
            return Err(format!("the value of `{key}` {fault}"));
        }
        Ok(())
    }
}

/// Returns whether a key, or a line that begins with one, is of a kind that fencepost reads.
fn applies(line: &str) -> bool {
    let kinds = ["bootstrap.", "https.", "sasl.", "security.", "ssl."];
    kinds.iter().any(|kind| line.trim_start().starts_with(kind))
}
