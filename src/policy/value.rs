//! Values that are written as strings: alone, in lists, or switched `"off"`.

use std::fmt;
use std::marker::PhantomData;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use ipnet::IpNet;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};

/// Also catches `5M`, which would be five months.
const LONGEST_DURATION: Duration = Duration::from_secs(30 * 86_400);
const PERIODS: [(&str, u64); 4] = [("s", 1), ("m", 60), ("h", 3_600), ("d", 86_400)];

pub trait Value: Sized {
    /// Completes "expected ...".
    const EXPECTED: &str;

    fn from_text(text: &str) -> Result<Self, String>;

    fn from_list<'de, A: SeqAccess<'de>>(_list: A) -> Result<Self, A::Error> {
        Err(de::Error::invalid_type(
            de::Unexpected::Seq,
            &Self::EXPECTED,
        ))
    }
}

/// A [`Value`] as a field of a file.
#[derive(Clone, Debug)]
pub struct Written<T>(pub T);

impl<'de, T: Value> Deserialize<'de> for Written<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer
            .deserialize_any(ValueVisitor(PhantomData))
            .map(Self)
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
}

/// A limit, or `"off"` to unset an inherited one.
impl<T: Value> Value for Option<T> {
    const EXPECTED: &str = T::EXPECTED;

    fn from_text(text: &str) -> Result<Self, String> {
        (text != "off").then(|| T::from_text(text)).transpose()
    }

    fn from_list<'de, A: SeqAccess<'de>>(list: A) -> Result<Self, A::Error> {
        T::from_list(list).map(Some)
    }
}

fn unexpected<T: Value>(text: &str) -> String {
    format!("invalid value {text:?}, expected {}", T::EXPECTED)
}

impl Value for Duration {
    const EXPECTED: &str = r#"a duration with its unit, such as "500ms", "3s" or "5m""#;

    fn from_text(text: &str) -> Result<Self, String> {
        let duration = humantime::parse_duration(text).map_err(|_| unexpected::<Self>(text))?;
        if !(Duration::from_millis(1)..=LONGEST_DURATION).contains(&duration) {
            return Err(format!("{text:?} is not between 1ms and 30d"));
        }
        Ok(duration)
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

/// A bucket of `count` that refills by `count` in each `period`.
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
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.period.as_secs();
        let unit = PERIODS.iter().find(|(_, period)| *period == seconds);
        write!(f, "{}/{}", self.count, unit.map_or("?", |(name, _)| name))
    }
}
