//! A producer's place in a consumer group.

use serde::{Deserialize, Serialize};

use super::TransactionalId;

/// What a holder's offset commits have shown of it. These names are values in the state topic.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Membership {
    #[default]
    None,
    /// The holder commits offsets with its group's generation, so its group fences it if need be.
    Member,
    /// The holder is a member, and has committed a partition whose number is not in its id. So the
    /// id does not move with a partition.
    Instance,
}

impl Membership {
    /// Judges a commit of these partitions' offsets that has a generation.
    pub fn of(id: &TransactionalId, partitions: &[i32]) -> Self {
        let numbers = || id.as_str().split(|c: char| !c.is_ascii_digit());
        let is_named = |partition: &i32| numbers().any(|number| number.parse() == Ok(*partition));
        match partitions.iter().all(is_named) {
            true => Self::Member,
            false => Self::Instance,
        }
    }
}
