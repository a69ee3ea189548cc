//! Changes to the cluster and restarts of the proxy, under a load of real clients.
//!
//! A cluster and a load are slow to start, so each test makes several changes in a row.

mod brokers;
mod checker;
mod guarded_cluster;
mod idlers;
mod journal;
mod load;
mod restarts;
mod workers;
