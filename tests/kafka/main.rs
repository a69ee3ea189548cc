//! Everything that is proved against real Apache Kafka. One program, so that tests share clusters.

#[macro_use]
extern crate testbed;

macro_rules! with_each_client {
    ($test:ident) => {
        cases!($test: java(testbed::Library::Java), librdkafka(testbed::Library::Librdkafka));
    };
}

macro_rules! at_each_version {
    ($test:ident) => {
        cases!($test: transaction_version_2(2), transaction_version_0(0));
    };
}

macro_rules! with_each_client_at_each_version {
    ($test:ident) => {
        cases!($test:
            java_at_2(testbed::Library::Java, 2), java_at_0(testbed::Library::Java, 0),
            librdkafka_at_2(testbed::Library::Librdkafka, 2), librdkafka_at_0(testbed::Library::Librdkafka, 0));
    };
}

mod addresses;
mod admission;
mod audit;
mod budgets;
mod by_hand;
mod duplicates;
mod exactly_once;
mod facts;
mod hanging;
mod healthy;
mod membership;
mod network;
mod races;
mod recoveries;
mod relay;
mod reload;
mod scene;
mod share_responses;
mod shutdown;
mod stragglers;
mod survivors;
mod triggers;
mod unseen;
mod versions;
