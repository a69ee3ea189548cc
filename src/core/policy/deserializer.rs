//! Deserializes a parsed TOML document, with error messages for the person who wrote it.
//!
//! `toml`'s own deserializer turns every error into text at once. This one has its own error type,
//! to which serde hands an unknown key together with the valid keys, so it can suggest one of them.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use serde::de::value::SeqDeserializer;
use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, Error as _, Expected, IntoDeserializer,
    MapAccess, Unexpected, Visitor,
};
use serde_spanned::de::{SpannedDeserializer, is_spanned};
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::typo;

/// A TOML document that has been parsed.
pub(super) struct Document<'de> {
    text: &'de str,
    root: Spanned<DeTable<'de>>,
}

impl<'de> Document<'de> {
    pub fn parse(text: &'de str) -> Result<Self, Error> {
        let root = DeTable::parse(text)?;
        Ok(Self { text, root })
    }

    /// Deserializes the value of one top-level key.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Error> {
        let (text, value) = (self.text, self.root.get_ref().get(key).cloned());
        value
            .map(|value| Node { text, value }.deserialize_seed(PhantomData))
            .transpose()
    }

    pub fn deserialize<T: DeserializeOwned>(self) -> Result<T, Error> {
        let Self { text, root } = self;
        let value = Spanned::new(root.span(), DeValue::Table(root.into_inner()));
        T::deserialize(Node { text, value })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Error {
    pub message: String,
    /// The bytes of the key or the value that is at fault.
    pub span: Option<Range<usize>>,
}

impl Error {
    /// Sets the span, unless a more deeply nested value has already set it.
    fn or_at(mut self, span: Range<usize>) -> Self {
        self.span.get_or_insert(span);
        self
    }
}

impl From<toml::de::Error> for Error {
    fn from(error: toml::de::Error) -> Self {
        Self {
            message: error.message().to_owned(),
            span: error.span(),
        }
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self {
            message: message.to_string(),
            span: None,
        }
    }

    fn unknown_field(field: &str, valid: &'static [&'static str]) -> Self {
        match typo::suggestion("field", field, valid) {
            Some(message) => Self::custom(message),
            None => Self::custom(de::value::Error::unknown_field(field, valid)),
        }
    }

    fn unknown_variant(variant: &str, valid: &'static [&'static str]) -> Self {
        match typo::suggestion("variant", variant, valid) {
            Some(message) => Self::custom(message),
            None => Self::custom(de::value::Error::unknown_variant(variant, valid)),
        }
    }
}

/// One key or value of the document.
struct Node<'de> {
    /// The text of the whole document.
    text: &'de str,
    value: Spanned<DeValue<'de>>,
}

impl<'de> Node<'de> {
    /// Deserializes this node with `seed`, and points any error at the node.
    fn deserialize_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        let span = self.value.span();
        seed.deserialize(self).map_err(|error| error.or_at(span))
    }

    /// Reads an unsigned integer of at most `max`. The error for a `NonZero` type says what is
    /// allowed, where serde would say "a nonzero u32".
    fn unsigned<V: Visitor<'de>>(self, max: u64, visitor: V) -> Result<V::Value, Error> {
        let integer = self.value.get_ref().as_integer();
        let number = integer.and_then(|n| i128::from_str_radix(n.as_str(), n.radix()).ok());
        if number.is_some_and(|number| (1..=i128::from(max)).contains(&number)) {
            return self.deserialize_any(visitor);
        }
        let serde_expected = (&visitor as &dyn Expected).to_string();
        // Only a `NonZero` type refuses zero.
        let expected = match visitor.visit_u64::<Error>(0) {
            Ok(zero) if number == Some(0) => return Ok(zero),
            Ok(_) => &serde_expected,
            Err(_) => "a whole number, 1 or more, within range",
        };
        self.deserialize_any(Refuse { expected })
            .map(|never| match never {})
    }
}

impl<'de> Deserializer<'de> for Node<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let (text, span) = (self.text, self.value.span());
        let result = match self.value.into_inner() {
            DeValue::String(string) => visitor.visit_str(&string),
            DeValue::Array(array) => {
                let nodes = array.into_iter().map(|value| Node { text, value });
                visitor.visit_seq(SeqDeserializer::new(nodes))
            }
            DeValue::Table(table) => visitor.visit_map(Entries {
                text,
                entries: table.into_iter(),
                value: None,
            }),
            scalar => ValueDeserializer::from(Spanned::new(span.clone(), scalar))
                .deserialize_any(visitor)
                .map_err(Error::from),
        };
        result.map_err(|error| error.or_at(span))
    }

    /// TOML has no null, so a value that is present is always `Some`.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if is_spanned(name) {
            let span = self.value.span();
            return visitor.visit_map(SpannedDeserializer::new(self, span));
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let span = self.value.span();
        let word: &str = match self.value.get_ref() {
            DeValue::String(word) => word,
            DeValue::Table(table) => {
                if let [key] = table.keys().collect::<Vec<_>>()[..]
                    && !variants.contains(&key.get_ref().as_ref())
                {
                    return Err(Error::unknown_variant(key.get_ref(), variants).or_at(key.span()));
                }
                let table = ValueDeserializer::from(self.value);
                return Ok(table.deserialize_enum(name, variants, visitor)?);
            }
            // Reading `random_ids = true` as the word "true" makes the error list the valid words.
            _ => &self.text[span.clone()],
        };
        let result: Result<_, Error> = visitor.visit_enum(word.into_deserializer());
        result.map_err(|error| error.or_at(span))
    }

    fn deserialize_u8<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.unsigned(u8::MAX.into(), visitor)
    }

    fn deserialize_u16<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.unsigned(u16::MAX.into(), visitor)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.unsigned(u32::MAX.into(), visitor)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.unsigned(u64::MAX, visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u128 f32 f64 char str string bytes byte_buf
        seq map unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Error> for Node<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// The entries of a table that are still to be read. Every key is read as a string.
struct Entries<'de> {
    text: &'de str,
    entries: <DeTable<'de> as IntoIterator>::IntoIter,
    /// The value of the key that was read last.
    value: Option<Spanned<DeValue<'de>>>,
}

impl<'de> MapAccess<'de> for Entries<'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some((key, value)) = self.entries.next() else {
            return Ok(None);
        };
        self.value = Some(value);
        let key = Node {
            text: self.text,
            value: Spanned::new(key.span(), DeValue::String(key.into_inner())),
        };
        key.deserialize_seed(seed).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let value = self
            .value
            .take()
            .expect("serde reads a key before its value");
        let text = self.text;
        Node { text, value }.deserialize_seed(seed)
    }
}

/// A visitor that refuses every value, so that serde describes the value that it found.
struct Refuse<'a> {
    expected: &'a str,
}

impl Visitor<'_> for Refuse<'_> {
    type Value = std::convert::Infallible;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.expected)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        Err(E::invalid_value(Unexpected::Signed(number), &self))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        Err(E::invalid_value(Unexpected::Unsigned(number), &self))
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroU8;

    use super::*;

    fn from_str<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
        Document::parse(text)?.deserialize()
    }

    #[derive(Debug, Default, serde::Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Example {
        port: u16,
        threads: Option<NonZeroU8>,
        mode: Option<crate::policy::Mode>,
        expires: Option<Spanned<crate::policy::Date>>,
        children: Vec<Example>,
        dates: Vec<crate::policy::Date>,
    }

    #[test]
    fn an_error_with_no_suggestion_has_the_message_and_the_span_that_toml_gives() {
        for text in [
            "port = 0",
            "port = 0x10",
            "port = -1",
            "port = 65536",
            "port = '1'",
            "port = ",
            "zzz = 1",
            "mode = 'zzz'",
            "mode = {}",
            "mode = { zzz = 1 }",
            "expires = 2027-03-31",
            "expires = 7",
            "dates = [2027-03-31, 'soon']",
            "[[children]]\n[[children]]\nport = []",
            "[children]",
        ] {
            let parts = |error: Error| (error.message, error.span);
            let expected = toml::from_str::<Example>(text).err().map(Error::from);
            let found = from_str::<Example>(text).err();
            assert_eq!(found.map(parts), expected.map(parts), "{text}");
        }
    }

    #[test]
    fn a_number_that_may_not_be_zero_is_asked_for_in_plain_words() {
        for (value, found) in [
            ("0", "invalid value: integer `0`"),
            ("256", "invalid value: integer `256`"),
            ("'2'", "invalid type: string \"2\""),
        ] {
            let error = from_str::<Example>(&format!("threads = {value}")).unwrap_err();
            let expected = format!("{found}, expected a whole number, 1 or more, within range");
            assert_eq!(error.message, expected);
        }
    }
}
