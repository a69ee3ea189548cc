//! What can be told from the text of a transactional id: whether part of it is random, which
//! framework made it, and which pattern it shares with the same application's other ids.

mod framework;
mod parts;
mod random;
mod recognition;
mod stem;

pub use framework::{
    APACHE_FLINK, KAFKA_STREAMS, always_commits_late, flink_parts, framework,
    late_committing_framework, split_flink_id, streams_application,
};
pub use parts::random_parts;
pub use random::{POD_SUFFIX, RandomPart, random_part};
pub use recognition::{is_admin_client, recognise, streams_thread};
pub use stem::{split_counter, stem, suggest_stable_id};
