//! A framework that the proxy has recognised from its requests, and the rule that then applies.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use strum::EnumCount;

use super::origin::Origin;
use super::{MatchedRule, Preset, Rule};

/// These names are values in the audit log and the admin API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Framework {
    KafkaStreams,
    KafkaConnect,
    Flink,
}

impl Framework {
    pub const fn title(self) -> &'static str {
        match self {
            Self::KafkaStreams => "Kafka Streams",
            Self::KafkaConnect => "Kafka Connect",
            Self::Flink => "Flink",
        }
    }
}

/// What has shown that a producer is a framework's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recognition {
    StreamsThread,
    /// With `exactly_once` version 1, each task has an id that moves with it.
    StreamsTask,
    ConnectTask,
    ConnectFencing,
    ConnectCluster,
    FlinkReuse,
    FlinkTimeout,
}

impl Recognition {
    pub fn framework(self) -> Framework {
        match self {
            Self::StreamsThread | Self::StreamsTask => Framework::KafkaStreams,
            Self::ConnectTask | Self::ConnectFencing | Self::ConnectCluster => {
                Framework::KafkaConnect
            }
            Self::FlinkReuse | Self::FlinkTimeout => Framework::Flink,
        }
    }

    pub fn preset(self) -> Preset {
        match (self, self.framework()) {
            (Self::StreamsTask, _) => Preset::Rebalancing,
            (_, Framework::KafkaStreams) => Preset::KafkaStreams,
            (_, Framework::KafkaConnect) => Preset::KafkaConnect,
            (_, Framework::Flink) => Preset::Flink,
        }
    }
}

/// A rule's form for each preset. Each is made when it is first needed, and all producers share it.
#[derive(Clone, Debug, Default)]
pub(super) struct PresetForms([OnceLock<Arc<Rule>>; Preset::COUNT]);

impl MatchedRule {
    /// Gives the producer its framework's preset, unless the rule insists on declarations.
    pub(crate) fn recognising(mut self, recognition: Option<Recognition>) -> Self {
        self.recognition = recognition.filter(|_| self.rule.detect_frameworks);
        if let Some(preset) = self.recognition.map(Recognition::preset)
            && self.rule.preset != Some(preset)
            && !self.rule.is_flink()
        {
            let form = &self.rule.preset_forms.0[preset as usize];
            self.rule = Arc::clone(form.get_or_init(|| Arc::new(self.rule.recognising(preset))));
        }
        self
    }
}

impl Rule {
    /// The keys that the rule sets itself still win, as they do over a declared preset.
    ///
    /// Flink keeps its budgets, since nobody has said that its ids may pile up. The abort keys stay
    /// too, because a producer that may commit late is spared in any case.
    fn recognising(&self, preset: Preset) -> Self {
        let mut declared = self.clone();
        declared.apply_preset(preset, "");
        let mut rule = Self {
            preset: Some(preset),
            preset_forms: PresetForms::default(),
            ..self.clone()
        };
        rule.origins.insert("preset", Origin::Recognised);
        macro_rules! take {
            ($($key:ident),+) => {$(
                let is_own = matches!(self.origins.get(stringify!($key)), Some(Origin::Rule(_)));
                if !is_own && rule.$key != declared.$key {
                    rule.$key = declared.$key;
                    rule.origins.insert(stringify!($key), Origin::Recognised);
                }
            )+};
        }
        take!(random_ids, duplicate_ids, max_transaction_timeout);
        rule
    }
}
