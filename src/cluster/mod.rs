//! The proxy's own dealings with the cluster, on connections that no client shares.

mod abort;
mod checklist;
mod checkup;
mod client;
mod connector;
mod coordinator;
mod discovery;
mod groups;
mod inspector;
mod leftovers;
mod login;
mod open;
mod partitions;
mod pass;
mod queries;
mod registry;
mod scan;
mod topology;

pub use abort::Aborter;
pub use checklist::{Configs, TransactionLog};
pub use checkup::check_up;
use client::Client;
pub use client::ClientError;
pub use connector::{Connector, SetupError};
pub use coordinator::Line;
pub use discovery::{Discovery, Survey};
pub use groups::Readers;
pub use inspector::{InspectionError, Inspector};
pub use leftovers::follow_leftovers;
use login::SaslLogin;
pub use open::Partial;
pub use pass::News;
pub use registry::Registry;
pub use scan::scan_for_hanging;
pub use topology::{NodeState, Topology};
