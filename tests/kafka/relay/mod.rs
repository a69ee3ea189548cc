//! Carrying Kafka's protocol: frames, versions, addresses, the brokers that come and go, and stopping.

mod addresses;
mod advertised;
mod balancers;
mod exactly_once;
mod frames;
mod membership;
mod share_responses;
mod shutdown;
mod versions;
