//! The proxy's own dealings with the cluster, on connections that no client shares.

mod abort;
mod client;
mod discovery;
mod queries;
mod topology;

pub use abort::Aborter;
use client::{Client, ClientError};
pub use discovery::Discovery;
pub use topology::Topology;
