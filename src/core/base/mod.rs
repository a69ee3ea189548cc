//! The value types and small tools that every other module uses.

mod address;
mod close;
mod identity;
mod instance_id;
mod kafka;
mod library;
mod lru_table;
mod membership;
mod protocol;
mod quota;
mod slots;
mod sparse;
pub mod text;
mod time;

pub use address::{HostPort, parse_host};
pub use close::CloseCause;
pub use identity::{Identity, LoginClaim, Principal, Spender, Tenant};
pub use instance_id::InstanceId;
pub use kafka::{
    Epoch, MAX_TOPIC_BYTES, NodeId, OFFSETS_TOPIC, Partition, Producer, ProducerId, Topic,
    TransactionalId, parse_topic,
};
pub use library::Library;
pub use lru_table::LruTable;
pub use membership::Membership;
pub use protocol::{
    BrokerError, ClientReaction, Destination, OrderedRequest, RequestOutcome, Side, TxnOperation,
};
pub use quota::{Quota, Reservation};
pub(crate) use slots::{Slots, shards_for, shrink};
pub(crate) use sparse::{is_default, sparse};
pub use time::{AtomicMoment, Moment};
