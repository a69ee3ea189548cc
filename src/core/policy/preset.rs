//! The presets, which relax a rule as far as a framework needs. `docs/reference/frameworks.md`
//! gives the reasons.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumCount, IntoStaticStr};

use super::origin::Origin;
use super::{DuplicateIds, RandomIds, Rule};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    Serialize,
    JsonSchema,
    EnumCount,
    IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Preset {
    /// Allows ids of the form `application-UUID-thread`.
    KafkaStreams,
    /// Allows takeovers, and a transaction timeout of 90s.
    KafkaConnect,
    /// Turns off every inherited check but `allowed_ids`, and other rules' aborts.
    Flink,
    /// Allows takeovers, for a framework with one id for each partition or task.
    Rebalancing,
}

impl Preset {
    /// The transaction timeout that Connect asks for as it fences its tasks.
    pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(90);

    /// The word that a policy writes for this value.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Rule {
    /// Sets the keys that `preset` stands for. `location` is the `FILE:LINE` of the `preset` key.
    pub(super) fn apply_preset(&mut self, preset: Preset, location: &str) {
        macro_rules! set {
            ($($key:ident = $value:expr),+) => {{$(
                self.$key = $value;
                self.origins.insert(stringify!($key), Origin::Preset(location.to_owned()));
            )+}};
        }
        let too_short = |limit: Duration| limit < Preset::CONNECT_TIMEOUT;
        match preset {
            // This preset sets no key. The check for random ids reads `Rule::preset` itself.
            Preset::KafkaStreams => {}
            Preset::KafkaConnect if self.max_transaction_timeout.is_some_and(too_short) => set!(
                duplicate_ids = DuplicateIds::Allow,
                max_transaction_timeout = Some(Preset::CONNECT_TIMEOUT)
            ),
            Preset::KafkaConnect | Preset::Rebalancing => set!(duplicate_ids = DuplicateIds::Allow),
            // Flink starts producers at every checkpoint, fences its own ids to recover, and sets
            // long timeouts on purpose.
            Preset::Flink => set!(
                random_ids = RandomIds::Allow,
                duplicate_ids = DuplicateIds::Allow,
                producer_id_rate = Vec::new(),
                transactional_id_rate = Vec::new(),
                max_transaction_timeout = None,
                abort_disconnected_after = None,
                abort_silent_after = None
            ),
        }
    }
}
