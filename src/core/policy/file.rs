//! A policy file as it is written.
//!
//! The field names here are the policy's keys. The doc comments on these types and fields go into
//! the output of `policy schema`, so write them for the person who edits a policy.

use std::num::NonZeroU32;
use std::ops::Range;
use std::time::Duration;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::date::Date;
use super::glob::{Glob, IdPattern};
use super::matcher::Matcher;
use super::origin::Origin;
use super::value::{Key, Line, Written};
use super::{
    AbortScope, DuplicateIds, LateRequests, Mode, OverTimeout, Preset, RandomIds, Rate, RatePer,
    Rule, Source, Trigger,
};

/// One file of a fencepost policy.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "fencepost policy")]
pub(super) struct File {
    /// The version of this format.
    #[serde(rename = "version")]
    #[schemars(with = "u8", extend("const" = 1))]
    _version: IgnoredAny,
    /// Past this many aborts a minute, stragglers wait, and the oldest goes first. The default is
    /// 500.
    #[serde(default)]
    pub max_aborts_per_minute: Key<NonZeroU32>,
    /// Limits the new producer ids of all tenants together. The tenants that have taken the most
    /// wait first.
    #[serde(default)]
    pub cluster_producer_id_rate: Key<Written<Option<Vec<Rate>>>>,
    /// This applies where no rule matches, and rules inherit from it. At most one file may have
    /// it.
    #[serde(default)]
    pub default: Key<Section>,
    /// The first rule that matches a producer applies to it.
    #[serde(default, deserialize_with = "rules")]
    #[schemars(with = "Vec<Section>")]
    pub rule: Vec<Spanned<Section>>,
}

/// Reads the list of rules. For the common mistake of `[rule]` in place of `[[rule]]`, the error
/// asks for double brackets, where serde would say only "expected a sequence".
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
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table of policy keys")]
pub(super) struct Section {
    /// The rule's name in logs and metrics. Every rule needs one of its own.
    pub name: Key<Written<Line>>,
    /// The producers that the rule applies to. A producer must meet every condition.
    pub r#match: Key<Match>,
    /// The team that owns these producers. It is shown with each refusal.
    owner: Key<Written<Line>>,
    /// A line or a link that is shown with refusals.
    help: Key<Written<Line>>,
    /// The last day of an exception. After it the rule still applies, but causes a warning.
    pub expires: Key<Date>,
    /// Sets the keys that a framework needs. The rule must have a `match`.
    pub preset: Key<Preset>,
    /// Whether Kafka Streams, Connect and Flink get their presets with no rule. The default is true.
    detect_frameworks: Key<bool>,
    /// `observe` decides and reports as `enforce` does, and changes nothing.
    mode: Key<Mode>,
    /// The mode for aborts alone. The default is `mode`.
    abort_mode: Key<Mode>,
    /// Whether to admit an id with a random part, which will differ when the producer restarts.
    random_ids: Key<RandomIds>,
    /// The id must match one of these patterns. `{principal}` stands for the principal.
    allowed_ids: Key<Written<Option<Vec<IdPattern>>>>,
    /// Whether a producer may take an id from a live one.
    duplicate_ids: Key<DuplicateIds>,
    /// How long after its last request a producer still counts as live. The default is 20s.
    holder_ttl: Key<Written<Duration>>,
    /// Limits new producer ids. A producer needs one if its transactional id is absent or new.
    producer_id_rate: Key<Written<Option<Vec<Rate>>>>,
    /// Limits the transactional ids that the cluster has never seen.
    transactional_id_rate: Key<Written<Option<Vec<Rate>>>>,
    /// Which of the rule's clients share a budget. Anonymous clients are told apart by address.
    rate_per: Key<RatePer>,
    /// A larger `transaction.timeout.ms` is refused, or lowered: see `over_timeout`.
    max_transaction_timeout: Key<Written<Option<Duration>>>,
    /// `clamp` lowers a larger timeout, so that the broker aborts. The rule must have a `match`.
    pub over_timeout: Key<OverTimeout>,
    /// `stop`, the default, keeps a request that its client has given up from ending or joining the next
    /// transaction. Only transaction protocol v1 needs that.
    late_requests: Key<LateRequests>,
    /// Aborts a transaction this long after its producer disconnects.
    abort_disconnected_after: Key<Written<Option<Duration>>>,
    /// Aborts a transaction this long after its producer freezes, or its host is lost.
    abort_silent_after: Key<Written<Option<Duration>>>,
    /// Aborts a transaction this long after its last write. The rule must have a `match`.
    abort_no_writes_after: Key<Written<Option<Duration>>>,
    /// Aborts a transaction this long after it opens, even if it is busy. The rule must have a
    /// `match`.
    abort_open_after: Key<Written<Option<Duration>>>,
    /// Lets the rule abort or clamp a producer that may commit late, as Flink does, and so lose
    /// data.
    pub accept_data_loss: Key<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "keys such as `match.transactional_id`"
)]
pub(super) struct Match {
    /// Patterns over the client's principal, without `User:`. A client with none is `ANONYMOUS`.
    pub principal: Key<Written<Vec<Glob>>>,
    /// Patterns over `transactional.id`. A producer without one never matches.
    pub transactional_id: Key<Written<Vec<Glob>>>,
    /// Patterns over `client.id`.
    client_id: Key<Written<Vec<Glob>>>,
    /// The client's IP address or network.
    source: Key<Written<Vec<IpNet>>>,
}

impl Section {
    /// Builds the rule for this section. The section's own keys win over those of its preset, which
    /// win over those of `inherited`.
    pub fn resolve(&self, source: &Source, inherited: &Rule) -> Rule {
        let mut rule = inherited.clone();
        let origin = |span| match *self.name {
            Some(_) => Origin::Rule(source.location(span)),
            None => Origin::Default(source.location(span)),
        };
        macro_rules! set {
            ($($key:ident: $value:pat => $field:expr,)+) => {
                // A key that the list below leaves out makes this pattern fail to compile.
                let Self { $($key: _,)+ r#match: _, accept_data_loss: _ } = self;
                $(
                    if let Some(key) = &*self.$key {
                        let $value = key.get_ref().clone();
                        rule.$key = $field;
                        rule.origins.insert(stringify!($key), origin(key.span()));
                    }
                )+
            };
        }
        // A rule that observes does not inherit enforced aborts.
        if self.mode.get() == Some(&Mode::Observe) {
            rule.abort_mode = None;
            rule.origins.remove("abort_mode");
        }
        if let Some(preset) = &*self.preset {
            rule.apply_preset(*preset.get_ref(), &source.location(preset.span()));
        }
        set! {
            name: Written(Line(name)) => name,
            owner: Written(Line(owner)) => Some(owner),
            help: Written(Line(help)) => Some(help),
            expires: date => Some(date),
            preset: preset => Some(preset),
            detect_frameworks: choice => choice,
            mode: mode => mode,
            abort_mode: mode => Some(mode),
            random_ids: choice => choice,
            allowed_ids: Written(patterns) => patterns.unwrap_or_default(),
            duplicate_ids: choice => choice,
            holder_ttl: Written(ttl) => ttl,
            producer_id_rate: Written(rates) => rates.unwrap_or_default(),
            transactional_id_rate: Written(rates) => rates.unwrap_or_default(),
            rate_per: choice => choice,
            max_transaction_timeout: Written(limit) => limit,
            over_timeout: choice => choice,
            late_requests: choice => choice,
            abort_disconnected_after: Written(after) => after,
            abort_silent_after: Written(after) => after,
            abort_no_writes_after: Written(after) => after,
            abort_open_after: Written(after) => after,
        }
        let is_inherited =
            |trigger: &Trigger| rule.has_trigger(*trigger) && self.span_of(*trigger).is_none();
        rule.inherited_triggers = Trigger::ALL.into_iter().filter(is_inherited).collect();
        rule.matcher = self.r#match.get().map(Match::resolve).unwrap_or_default();
        rule.abort_scope = match self.accept_data_loss.get() {
            Some(true) => AbortScope::Everyone,
            _ if rule.matcher.selects_by_id() => AbortScope::Named,
            _ => AbortScope::Proven,
        };
        rule
    }

    /// Where this section sets the threshold of `trigger`, if it does.
    pub fn span_of(&self, trigger: Trigger) -> Option<Range<usize>> {
        match trigger {
            Trigger::Disconnected => self.abort_disconnected_after.span(),
            Trigger::Silent => self.abort_silent_after.span(),
            Trigger::NoWrites => self.abort_no_writes_after.span(),
            Trigger::Open => self.abort_open_after.span(),
        }
    }

    /// The name and the position of each of this section's keys that lets `rule` end a transaction
    /// early. `rule` must have been resolved from this section.
    pub fn abort_or_clamp_keys(
        &self,
        rule: &Rule,
    ) -> impl Iterator<Item = (&'static str, Range<usize>)> {
        let triggers = Trigger::ALL
            .into_iter()
            .filter(|trigger| rule.has_trigger(*trigger));
        let aborts = triggers.filter_map(|trigger| Some((trigger.key(), self.span_of(trigger)?)));
        let clamp = self.over_timeout.span().filter(|_| rule.may_clamp());
        aborts.chain(clamp.map(|span| ("over_timeout = \"clamp\"", span)))
    }
}

impl Match {
    fn resolve(&self) -> Matcher {
        fn entries<T: Clone>(key: &Key<Written<Vec<T>>>) -> Vec<T> {
            key.get().map_or(Vec::new(), |key| key.0.clone())
        }
        Matcher {
            principal: entries(&self.principal),
            transactional_id: entries(&self.transactional_id),
            client_id: entries(&self.client_id),
            source: entries(&self.source),
        }
    }
}
