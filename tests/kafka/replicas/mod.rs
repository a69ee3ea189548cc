//! Three replicas behind HAProxy.

mod aborts;
mod admission;
mod cut_off;
mod on_call;
mod outages;
mod restarts;
mod shipped;
mod topic;
mod traffic;
mod upgrade;
