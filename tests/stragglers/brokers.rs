//! The one cluster that the scenarios share. It has three brokers, so that a producer can ask for
//! Metadata on a connection that is not its own.

use std::sync::LazyLock;

use testbed::{Cluster, LossyNetwork};

/// A listener that is reached through [`NETWORK`].
pub const LOSSY: &str = "LOSSY";

pub static CLUSTER: LazyLock<Cluster> =
    LazyLock::new(|| Cluster::plan(3, 2).with_lossy_listener(LOSSY).start());

pub static NETWORK: LazyLock<LossyNetwork> =
    LazyLock::new(|| LossyNetwork::before((0..3).map(|node| CLUSTER.address_on(LOSSY, node))));
