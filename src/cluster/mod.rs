//! The proxy's own dealings with the cluster, on connections that no client shares.

mod abort;
mod client;
mod queries;
mod topology;

pub use abort::Aborter;
pub use client::{Client, ClientError};
pub use topology::Topology;
