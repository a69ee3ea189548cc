//! The proxy's own Kafka client: its login, the cluster's topology and the admin calls. No client
//! shares its connections.

pub mod acl;
mod borrowed;
mod broker_configs;
mod client;
mod configs;
mod connector;
mod coordinator;
mod groups;
mod id_lookup;
mod inspector;
mod login;
mod open_transactions;
mod partition_scan;
mod partitions;
mod queries;
mod state_topic;
mod throttle;
mod topology;
mod visibility;

pub use acl::Acl;
pub use borrowed::{brokers_over, demands_sasl};
pub use broker_configs::{TransactionLog, broker_configs, transaction_log};
pub use client::{Client, ClientError, LISTING_TIMEOUT};
pub use configs::Configs;
pub use connector::{Connector, SetupError, first_to_answer};
pub use coordinator::CoordinatorClient;
pub use groups::{ConsumedPartitions, consumed_by_group, consumed_from_topic};
pub use id_lookup::IdLookup;
pub use inspector::{COORDINATORS_TOPIC, InspectionError, Inspector, RECHECK_PAUSE};
use login::SaslLogin;
pub use open_transactions::Partial;
pub use partition_scan::{PassEvent, PassReport, scan_partitions};
pub use state_topic::{StateTopic, TopicCheck, TopicError};
pub use throttle::Throttle;
pub use topology::{NodeState, Topology};
