//! What is measured. Each suite starts what it needs, if any of its cases is wanted.

mod abuse;
mod bystander;
mod heartbeats;
mod ids;
mod kafka;
mod memory;
pub mod own;
mod scale;
mod soak;
mod sockets;
mod stub;

use std::time::Duration;

use crate::bench::Bench;

pub fn run(bench: &mut Bench) -> anyhow::Result<()> {
    if let Some(minutes) = bench.options.soak {
        return soak::run(bench, Duration::from_secs(60 * minutes));
    }
    if let Some(direct) = bench.options.own.direct.clone() {
        return own::run(bench, &direct);
    }
    let suites = [
        kafka::run,
        stub::run,
        sockets::run,
        scale::run,
        memory::run,
        heartbeats::run,
        abuse::run,
    ];
    suites.iter().try_for_each(|run| run(bench))
}
