//! The proxy's own dealings with the cluster, on connections that no client shares.

mod abort;
mod client;
mod connector;
mod coordinator;
mod discovery;
mod inspector;
mod leftovers;
mod login;
mod partitions;
mod queries;
mod registry;
mod scan;
mod topology;

pub use abort::Aborter;
use client::Client;
pub use client::ClientError;
pub use connector::{Connector, SetupError};
pub use coordinator::Line;
pub use discovery::{Discovery, Survey};
pub use inspector::{InspectionError, Inspector};
pub use leftovers::follow_leftovers;
use login::SaslLogin;
pub use registry::Registry;
pub use scan::Scanner;
pub use topology::Topology;
