//! A policy file as it is written. These field names are the policy's keys.

use std::num::NonZeroU32;
use std::time::Duration;

use ipnet::IpNet;
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::glob::{Glob, IdPattern};
use super::rule::Matcher;
use super::value::Written;
use super::{DuplicateIds, Mode, Preset, RandomIds, Rate, RatePer, Rule};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    pub max_aborts_per_minute: Option<Spanned<NonZeroU32>>,
    pub default: Option<Spanned<Section>>,
    #[serde(default, deserialize_with = "rules")]
    pub rule: Vec<Spanned<Section>>,
}

/// Names the usual slip, `[rule]` for `[[rule]]`, which serde would call "expected a sequence".
fn rules<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<Spanned<Section>>, D::Error> {
    struct Rules;
    impl<'de> serde::de::Visitor<'de> for Rules {
        type Value = Vec<Spanned<Section>>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("rules, each under `[[rule]]` with double brackets")
        }

        fn visit_seq<A: serde::de::SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
            Vec::deserialize(serde::de::value::SeqAccessDeserializer::new(list))
        }
    }
    input.deserialize_seq(Rules)
}

/// `[default]` or one `[[rule]]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of policy keys")]
pub(super) struct Section {
    pub name: Option<Spanned<String>>,
    pub r#match: Option<Spanned<Match>>,
    pub preset: Option<Spanned<Preset>>,
    mode: Option<Mode>,
    random_ids: Option<RandomIds>,
    allowed_ids: Option<Written<Option<Vec<IdPattern>>>>,
    duplicate_ids: Option<DuplicateIds>,
    holder_ttl: Option<Written<Duration>>,
    producer_id_rate: Option<Written<Option<Vec<Rate>>>>,
    transactional_id_rate: Option<Written<Option<Vec<Rate>>>>,
    rate_per: Option<RatePer>,
    max_transaction_timeout: Option<Written<Option<Duration>>>,
    pub abort_disconnected_after: Option<Spanned<Written<Option<Duration>>>>,
    pub accept_data_loss: Option<Spanned<bool>>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "keys such as `match.transactional_id`"
)]
pub(super) struct Match {
    pub principal: Option<Spanned<Written<Vec<Glob>>>>,
    pub transactional_id: Option<Spanned<Written<Vec<Glob>>>>,
    client_id: Option<Spanned<Written<Vec<Glob>>>>,
    source: Option<Spanned<Written<Vec<IpNet>>>>,
}

impl Section {
    /// Its own keys win over its preset's, and those over the inherited ones.
    pub fn resolve(&self, inherited: &Rule) -> Rule {
        fn own<T: Clone>(key: &Option<Written<T>>, inherited: T) -> T {
            key.as_ref().map_or(inherited, |value| value.0.clone())
        }
        fn own_list<T: Clone>(key: &Option<Written<Option<Vec<T>>>>, inherited: Vec<T>) -> Vec<T> {
            own(key, Some(inherited)).unwrap_or_default()
        }
        let base = match &self.preset {
            Some(preset) => inherited.clone().with_preset(*preset.get_ref()),
            None => inherited.clone(),
        };
        let name = self.name.as_ref().map(|name| name.get_ref().as_str());
        let matcher = self.r#match.as_ref().map(|keys| keys.get_ref().resolve());
        let abort = self.abort_disconnected_after.as_ref();
        Rule {
            name: name.map_or(base.name, Into::into),
            matcher: matcher.unwrap_or_default(),
            preset: base.preset,
            mode: self.mode.unwrap_or(base.mode),
            random_ids: self.random_ids.unwrap_or(base.random_ids),
            allowed_ids: own_list(&self.allowed_ids, base.allowed_ids),
            duplicate_ids: self.duplicate_ids.unwrap_or(base.duplicate_ids),
            holder_ttl: own(&self.holder_ttl, base.holder_ttl),
            producer_id_rate: own_list(&self.producer_id_rate, base.producer_id_rate),
            transactional_id_rate: own_list(
                &self.transactional_id_rate,
                base.transactional_id_rate,
            ),
            rate_per: self.rate_per.unwrap_or(base.rate_per),
            max_transaction_timeout: own(
                &self.max_transaction_timeout,
                base.max_transaction_timeout,
            ),
            abort_disconnected_after: abort.and_then(|after| after.get_ref().0),
        }
    }
}

impl Match {
    fn resolve(&self) -> Matcher {
        fn entries<T: Clone>(key: &Option<Spanned<Written<Vec<T>>>>) -> Vec<T> {
            key.as_ref()
                .map_or(Vec::new(), |key| key.get_ref().0.clone())
        }
        Matcher {
            principal: entries(&self.principal),
            transactional_id: entries(&self.transactional_id),
            client_id: entries(&self.client_id),
            source: entries(&self.source),
        }
    }
}
