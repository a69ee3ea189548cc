//! A day of the calendar, in UTC.

use std::borrow::Cow;
use std::fmt;
use std::time::SystemTime;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// As `YYYY-MM-DD`, which sorts as dates do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(try_from = "toml::Value")]
pub struct Date(String);

impl From<SystemTime> for Date {
    fn from(time: SystemTime) -> Self {
        let mut text = humantime::format_rfc3339(time).to_string();
        text.truncate("YYYY-MM-DD".len());
        Self(text)
    }
}

/// With quotes or without.
impl TryFrom<toml::Value> for Date {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let text = match value {
            toml::Value::String(text) => text,
            other => other
                .as_datetime()
                .map_or(String::new(), |it| it.to_string()),
        };
        let midnight = humantime::parse_rfc3339(&format!("{text}T00:00:00Z"));
        let date = midnight.ok().map(Self::from).filter(|date| date.0 == text);
        date.ok_or("expected a date as year, month and day, such as 2027-03-31")
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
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
