//! The words for a recognised framework.

use serde::{Deserialize, Serialize};

use crate::policy::{Framework, Preset, Recognition};

/// These field names are keys in the JSON of `policy explain` and of the admin API.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recognised {
    pub framework: Framework,
    pub preset: Preset,
    pub evidence: String,
}

impl From<Recognition> for Recognised {
    fn from(recognition: Recognition) -> Self {
        let evidence = match recognition {
            Recognition::StreamsThread => {
                "its id is APPLICATION-UUID-THREAD, and its client id names that StreamThread"
            }
            Recognition::StreamsTask => {
                "its client id names a StreamThread, and the task in its id"
            }
            Recognition::ConnectTask => {
                "its client id is connector-producer-CONNECTOR-TASK, and its id names that task"
            }
            Recognition::ConnectFencing => {
                "it fences a connector's task, as its own client id or the task's shows"
            }
            Recognition::ConnectCluster => "its id begins with connect-cluster-",
            Recognition::FlinkReuse => {
                "its ids are PREFIX-SUBTASK-NUMBER, and one of its producers has started more than \
                once"
            }
            Recognition::FlinkTimeout => {
                "its ids are PREFIX-SUBTASK-NUMBER, and it asks for Flink's default transaction \
                timeout of an hour"
            }
        };
        Self {
            framework: recognition.framework(),
            preset: recognition.preset(),
            evidence: evidence.to_owned(),
        }
    }
}

impl std::fmt::Display for Recognised {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}, because {}", self.framework.title(), self.evidence)
    }
}
