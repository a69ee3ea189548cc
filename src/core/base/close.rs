//! Who ended a client's connection. Only a close by the client is evidence that a producer has
//! died.

use serde::{Deserialize, Serialize};

/// These names are values in the state topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CloseCause {
    ByClient,
    /// The client closed the connection, but a request had waited long enough for it to have given
    /// up.
    AfterWait,
    ByBroker,
    /// The client's host left the quick keepalive probes unanswered.
    Unreachable,
    /// This also stands for a cause that a later release has added.
    #[serde(other)]
    ByProxy,
}
