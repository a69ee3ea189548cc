//! The kinds of value that policy files and config files write as strings. A key may also take a
//! list of such values, or the word `"off"`.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::ops::{Deref, Range};
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};
use toml::Spanned;

use crate::base::HostPort;

/// The limit on any duration. It also catches `5M`, which means five months and not five minutes.
const LONGEST_DURATION: Duration = Duration::from_secs(30 * 86_400);
const MAX_LINE_CHARS: usize = 200;
/// The units that a rate may have, each with its length in seconds.
const PERIODS: [(&str, u64); 4] = [("s", 1), ("m", 60), ("h", 3_600), ("d", 86_400)];

/// A type that a file writes as a string. Wrap it in [`Written`] to use it as a field.
pub trait Value: Sized {
    /// Describes a valid value, in words that complete the error message "expected ...".
    const EXPECTED: &str;

    /// Parses the value. An error is a complete message for the file's author.
    fn from_text(text: &str) -> Result<Self, String>;

    /// Reads the value from a TOML array. By default an array is an error.
    fn from_list<'de, A: SeqAccess<'de>>(_list: A) -> Result<Self, A::Error> {
        Err(de::Error::invalid_type(
            de::Unexpected::Seq,
            &Self::EXPECTED,
        ))
    }

    /// The JSON Schema of the value.
    fn schema() -> Schema {
        json_schema!({"type": "string"})
    }
}

/// The value of an optional key, with its position in the file.
#[derive(serde::Deserialize)]
#[serde(transparent)]
pub struct Key<T>(Option<Spanned<T>>);

impl<T> Key<T> {
    pub fn get(&self) -> Option<&T> {
        self.0.as_ref().map(Spanned::get_ref)
    }

    pub fn span(&self) -> Option<Range<usize>> {
        self.0.as_ref().map(Spanned::span)
    }
}

impl<T> Default for Key<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Deref for Key<T> {
    type Target = Option<Spanned<T>>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T: JsonSchema> JsonSchema for Key<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// Gives a [`Value`] the `Deserialize` and `JsonSchema` impls that a field of a file needs.
#[derive(Clone, Debug, PartialEq)]
pub struct Written<T>(pub T);

impl<'de, T: Value> Deserialize<'de> for Written<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer
            .deserialize_any(ValueVisitor(PhantomData))
            .map(Self)
    }
}

impl<T: Value> JsonSchema for Written<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<T>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        T::schema()
    }
}

struct ValueVisitor<T>(PhantomData<T>);

impl<'de, T: Value> Visitor<'de> for ValueVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(T::EXPECTED)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        T::from_text(text).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<T, A::Error> {
        T::from_list(list)
    }
}

/// One value, or a list of them.
impl<T: Value> Value for Vec<T> {
    const EXPECTED: &str = T::EXPECTED;

    fn from_text(text: &str) -> Result<Self, String> {
        Ok(vec![T::from_text(text)?])
    }

    fn from_list<'de, A: SeqAccess<'de>>(list: A) -> Result<Self, A::Error> {
        let values = Vec::<Written<T>>::deserialize(SeqAccessDeserializer::new(list))?;
        if values.is_empty() {
            return Err(de::Error::invalid_length(0, &"at least one value"));
        }
        Ok(values.into_iter().map(|value| value.0).collect())
    }

    fn schema() -> Schema {
        let list = json_schema!({"type": "array", "items": T::schema(), "minItems": 1});
        json_schema!({"anyOf": [T::schema(), list]})
    }
}

/// A limit, or `"off"` to unset an inherited one.
impl<T: Value> Value for Option<T> {
    const EXPECTED: &str = T::EXPECTED;

    fn from_text(text: &str) -> Result<Self, String> {
        let value = (text != "off").then(|| T::from_text(text)).transpose();
        value.map_err(|cause| format!(r#"{cause}; "off" turns it off"#))
    }

    fn from_list<'de, A: SeqAccess<'de>>(list: A) -> Result<Self, A::Error> {
        T::from_list(list).map(Some)
    }

    fn schema() -> Schema {
        json_schema!({"anyOf": [{"const": "off"}, T::schema()]})
    }
}

/// One short line of text with no control characters, which is safe to put in logs and error
/// messages.
#[derive(Clone, Debug)]
pub struct Line(pub Arc<str>);

impl Value for Line {
    const EXPECTED: &str = "one line of visible text";

    fn from_text(text: &str) -> Result<Self, String> {
        let fits = text.chars().count() <= MAX_LINE_CHARS;
        if !fits || text.trim().is_empty() || text.contains(char::is_control) {
            let expected = Self::EXPECTED;
            return Err(format!(
                "expected {expected}, of up to {MAX_LINE_CHARS} characters"
            ));
        }
        Ok(Self(text.into()))
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "minLength": 1, "maxLength": MAX_LINE_CHARS})
    }
}

fn unexpected<T: Value>(text: &str) -> String {
    format!("invalid value {text:?}, expected {}", T::EXPECTED)
}

/// Parses a duration such as "1m 30s".
///
/// `humantime` panics if the parts add up to exactly 2^64 seconds. Text with more than 11 digits is
/// therefore refused: even in years, that sum takes more digits.
pub fn parse_duration(text: &str) -> Option<Duration> {
    const MAX_DIGITS: usize = 11;
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    if digits > MAX_DIGITS {
        return None;
    }
    humantime::parse_duration(text).ok()
}

impl Value for Duration {
    const EXPECTED: &str = r#"a duration with its unit, such as "500ms", "3s" or "5m""#;

    fn from_text(text: &str) -> Result<Self, String> {
        let duration = parse_duration(text).ok_or_else(|| unexpected::<Self>(text))?;
        if !(Duration::from_millis(1)..=LONGEST_DURATION).contains(&duration) {
            let hint = if text.contains('M') {
                ": `M` is months, and `m` minutes"
            } else {
                ""
            };
            return Err(format!("{text:?} is not between 1ms and 30d{hint}"));
        }
        Ok(duration)
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": r"^ *([0-9][0-9. ]*[a-zµ]+ *)+$"})
    }
}

impl Value for HostPort {
    const EXPECTED: &str = r#"an address such as "kafka-1:9092""#;

    fn from_text(text: &str) -> Result<Self, String> {
        text.parse()
    }
}

impl Value for String {
    const EXPECTED: &str = "a name, or a list of them";

    fn from_text(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}

impl Value for IpNet {
    const EXPECTED: &str = r#"an IP address or a network, such as "10.2.0.0/16""#;

    fn from_text(text: &str) -> Result<Self, String> {
        let host = text.parse::<IpAddr>().map(Self::from);
        host.or_else(|_| text.parse())
            .map_err(|_| unexpected::<Self>(text))
    }
}

/// A rate limit: a bucket of `count` tokens, which refills by `count` tokens in each `period`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    pub count: NonZeroU32,
    pub period: Duration,
}

impl Value for Rate {
    const EXPECTED: &str = r#"a rate of 1 or more per s, m, h or d, such as "20/s""#;

    fn from_text(text: &str) -> Result<Self, String> {
        let rate = text.split_once('/').and_then(|(count, unit)| {
            let (_, seconds) = PERIODS.iter().find(|(name, _)| *name == unit.trim())?;
            Some(Self {
                count: count.trim().parse().ok()?,
                period: Duration::from_secs(*seconds),
            })
        });
        rate.ok_or_else(|| unexpected::<Self>(text))
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": "^ *0*[1-9][0-9]* */ *[smhd] *$"})
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.period.as_secs();
        let unit = PERIODS.iter().find(|(_, period)| *period == seconds);
        write!(f, "{}/{}", self.count, unit.map_or("?", |(name, _)| name))
    }
}
