//! A day of the calendar, in UTC.

use std::borrow::Cow;
use std::fmt;
use std::time::SystemTime;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize, Serializer};
use toml::value::Datetime;

/// A day from 1970 on, which is written and printed as `YYYY-MM-DD`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Date(toml::value::Date);

impl From<SystemTime> for Date {
    fn from(time: SystemTime) -> Self {
        let datetime = humantime::format_rfc3339(time)
            .to_string()
            .parse::<Datetime>();
        let date = datetime.ok().and_then(|datetime| datetime.date);
        Self(date.expect("an RFC 3339 time is a TOML datetime"))
    }
}

/// A policy may write a date with quotes or without.
impl TryFrom<toml::Value> for Date {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let datetime = match value {
            toml::Value::String(text) => text.parse().ok(),
            other => other.as_datetime().copied(),
        };
        match datetime {
            Some(Datetime {
                date: Some(date),
                time: None,
                ..
            }) if date.year >= 1970 => Ok(Self(date)),
            _ => Err("expected a date as year, month and day, such as 2027-03-31"),
        }
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Date {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl JsonSchema for Date {
    fn schema_name() -> Cow<'static, str> {
        "Date".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date", "pattern": r"^\d{4}-\d{2}-\d{2}$"})
    }
}
