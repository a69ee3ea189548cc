//! What can be told from the text of a transactional id: whether part of it is random, which
//! framework made it, and which pattern it shares with the same application's other ids.

mod framework;
mod random;
mod stem;

pub use framework::{
    APACHE_FLINK, KAFKA_STREAMS, always_commits_late, flink_parts, framework,
    late_committing_framework, streams_application,
};
pub use random::{POD_SUFFIX, RandomPart, random_part};
pub use stem::{stem, suggest_stable_id};
