//! Real frameworks through the recommended policy, each with the one rule that declares it.

#[macro_use]
extern crate testbed;

mod connect;
mod flink;
mod scene;
mod spring;
mod streams;
