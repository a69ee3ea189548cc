//! Three replicas behind HAProxy.

mod aborts;
mod admission;
mod on_call;
mod outages;
mod restarts;
mod topic;
mod traffic;
