//! What the person on call uses, against real Apache Kafka: the commands, the findings, the admin
//! API, the status page and the dashboard.

#[macro_use]
extern crate testbed;

mod api;
mod findings;
mod monitoring;
mod overrides;
mod page;
mod scan;
mod scene;
mod status;
mod transactions;
mod why;
