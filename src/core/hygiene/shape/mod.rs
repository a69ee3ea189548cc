//! What a transactional id's spelling tells.

mod framework;
mod random;
mod stem;

pub use framework::{
    APACHE_FLINK, KAFKA_STREAMS, always_commits_late, flink_parts, framework, late_committer,
    streams_application,
};
pub use random::{POD_SUFFIX, RandomPart, random_part};
pub use stem::{stable_id, stem};
