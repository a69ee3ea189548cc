//! What fencepost costs, beside direct connections, HAProxy and nginx. docs/internals/performance.md has the method.

mod bench;
mod budget;
mod case;
mod compare;
mod figure;
mod gauge;
mod interrupt;
mod java;
mod peers;
mod proxies;
mod report;
mod stub;
mod suites;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Parser;

use crate::bench::Bench;

/// Runs the same work directly, through HAProxy and through fencepost, in turns
#[derive(Parser)]
#[command(name = "scripts/bench", args_override_self = true)]
struct Options {
    /// Only the cases whose name has all of these words, such as "kafka produce TLS". May be repeated
    #[arg(long, value_name = "WORDS")]
    only: Vec<String>,
    /// How often each route takes its turn at a case
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rounds: u32,
    /// The length of a turn at full speed. One at a fixed rate is twice as long
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 500, value_parser = clap::value_parser!(u64).range(10..=30_000))]
    turn: u64,
    /// Kafka's `transaction.version`. Below 2, the Java client speaks transaction protocol v1
    #[arg(long, default_value_t = 2, conflicts_with = "direct", value_parser = clap::value_parser!(u8).range(0..=2))]
    transaction_version: u8,
    /// Run a soak of this length in place of the comparisons
    #[arg(long, value_name = "MINUTES", conflicts_with_all = ["only", "direct"], value_parser = clap::value_parser!(u64).range(1..=1440))]
    soak: Option<u64>,
    /// Where the table, the JSON and the plot are written
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The binary to measure
    #[arg(long, value_name = "FILE")]
    fencepost: PathBuf,
    /// With a hundredth of the connections and ids and little warming up, to see that it all runs
    #[arg(long, hide = true)]
    small: bool,
    #[command(flatten, next_help_heading = "On your own cluster")]
    own: suites::own::Flags,
}

fn main() -> ExitCode {
    match run(Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            // A shell gives this code to a program that a signal has ended.
            interrupt::signal().map_or(ExitCode::FAILURE, |signal| (128 + signal).into())
        }
    }
}

fn run(options: Options) -> anyhow::Result<()> {
    let folder = options.out.clone();
    let cannot_write = || format!("cannot write to {}", folder.display());
    std::fs::create_dir_all(&folder).with_context(cannot_write)?;
    let mut bench = Bench::new(options)?;
    let ended = suites::run(&mut bench);
    // What was measured before a failure is kept.
    if !bench.figures.is_empty() {
        report::write(&bench, &folder).with_context(cannot_write)?;
    }
    ended?;
    ensure!(!bench.figures.is_empty(), "no case has the words of --only");
    Ok(())
}
