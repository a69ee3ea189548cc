//! The proxy's own dealings with the cluster, on connections that no client shares.

mod abort;
mod client;
mod connector;
mod coordinator;
mod discovery;
mod login;
mod queries;
mod registry;
mod topology;

pub use abort::Aborter;
use client::{Client, ClientError};
pub use connector::Connector;
pub use coordinator::Line;
pub use discovery::{Discovery, Survey};
pub use login::SaslLogin;
pub use registry::Registry;
pub use topology::Topology;
