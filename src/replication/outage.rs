//! What keeps this replica from using the state topic.

use tokio::time::Instant;

use crate::kafka::{ClientError, Throttle, TopicError};

pub enum Outage {
    Throttled(Throttle),
    NotCreated(String),
    Failed(String),
}

impl Outage {
    /// Returns the later of the last failure and the throttle, since the failure may be over.
    pub(super) fn latest(
        failure: Option<&(Instant, TopicError)>,
        throttle: Option<Throttle>,
    ) -> Option<Self> {
        let Some((failed_at, error)) = failure else {
            return throttle.map(Self::Throttled);
        };
        Some(match (error, throttle) {
            // A small throttle on each try must not hide the refusal that each try ends in.
            (_, Some(throttle)) if throttle.began > *failed_at && !error.is_refusal() => {
                Self::Throttled(throttle)
            }
            (TopicError::Client(ClientError::Throttled(throttle)), _) => {
                Self::Throttled(throttle.clone())
            }
            (TopicError::NotCreated(_), _) => Self::NotCreated(error.to_string()),
            _ => Self::Failed(error.to_string()),
        })
    }

    pub fn why(&self) -> String {
        match self {
            Self::Throttled(throttle) => throttle.to_string(),
            Self::NotCreated(why) | Self::Failed(why) => why.clone(),
        }
    }
}
