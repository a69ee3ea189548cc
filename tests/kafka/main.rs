//! Everything that is proved against real Apache Kafka, by feature. It is one program, so that the
//! tests share clusters. `scripts/test` leaves out `browser`, `clients` and `frameworks` unless it
//! is given `--all`.

#[macro_use]
extern crate testbed;

#[macro_use]
mod fixture;

mod aborts;
mod admission;
mod browser;
mod change_under_load;
mod clients;
mod facts;
mod frameworks;
mod heartbeat;
mod late;
mod on_call;
mod policy;
mod relay;
mod release;
mod replicas;
mod security;
