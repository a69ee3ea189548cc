//! The one cluster that the scenarios share. It has three brokers, so that a producer can ask for
//! Metadata on a connection that is not its own.

use std::sync::LazyLock;

use testbed::{Cluster, LossyNetwork};

/// A listener that is reached through [`NETWORK`].
pub const LOSSY: &str = "LOSSY";

pub static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    // For port 0, a broker advertises the port that it has bound.
    let host = LossyNetwork::HOST;
    let advertised = format!("advertised.listeners=PLAINTEXT://127.0.0.1:0,{LOSSY}://{host}:0");
    Cluster::plan(3, 2)
        .with_listener(LOSSY, "PLAINTEXT", "127.0.0.1")
        .with_properties(&advertised)
        .start()
});

pub static NETWORK: LazyLock<LossyNetwork> =
    LazyLock::new(|| LossyNetwork::before((0..3).map(|node| CLUSTER.address_on(LOSSY, node))));
