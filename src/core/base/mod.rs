//! The value types and small tools that every other module uses.

mod address;
mod identity;
mod kafka;
mod lru_table;
mod protocol;
mod quota;
pub mod text;
mod time;

pub use address::{HostPort, parse_host};
pub use identity::{Identity, LoginClaim, Principal, Tenant};
pub use kafka::{
    Epoch, MAX_TOPIC_BYTES, NodeId, OFFSETS_TOPIC, Partition, Producer, ProducerId, Topic,
    TransactionalId, parse_topic,
};
pub use lru_table::LruTable;
pub use protocol::{BrokerError, Outcome, Remedy, Side, TxnOperation};
pub use quota::{Quota, Share};
pub use time::{Joint, Moment, Stamp};
