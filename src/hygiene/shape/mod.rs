//! What a transactional id's spelling tells.

mod random;

pub use random::{RandomPart, random_part};
