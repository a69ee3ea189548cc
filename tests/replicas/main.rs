//! Three replicas behind HAProxy, with real brokers and clients.

mod aborts;
mod admission;
mod on_call;
mod outages;
mod restarts;
mod scene;
mod topic;
mod traffic;
