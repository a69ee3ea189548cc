//! The config file's values that are written as strings.

use std::sync::Arc;
use std::time::Duration;

use fencepost_core::policy::value::{Value, Written, parse_duration};
use serde::{Deserialize, Deserializer};

use super::addresses::Advertise;
use super::group::parse_state_topic;

pub(super) fn written<'de, D: Deserializer<'de>, T: Value>(input: D) -> Result<T, D::Error> {
    Written::deserialize(input).map(|Written(value)| value)
}

pub(super) fn pause<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    written(input).map(|Pause(duration)| duration)
}

/// A duration that may be zero.
struct Pause(Duration);

impl Value for Pause {
    const EXPECTED: &str = Duration::EXPECTED;

    fn from_text(text: &str) -> Result<Self, String> {
        match parse_duration(text) {
            Some(Duration::ZERO) => Ok(Self(Duration::ZERO)),
            _ => Duration::from_text(text).map(Self),
        }
    }
}

pub(super) struct TopicName(pub Arc<str>);

impl Value for TopicName {
    const EXPECTED: &str = "a topic's name";

    fn from_text(text: &str) -> Result<Self, String> {
        Ok(Self(parse_state_topic(text)?))
    }
}

impl Value for Advertise {
    const EXPECTED: &str = "a host name or an IP address, with or without a port";

    fn from_text(text: &str) -> Result<Self, String> {
        text.parse()
    }
}
