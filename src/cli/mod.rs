//! The commands, and what they print.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::{self, ConfigError, Flags, Settings};
use crate::policy::Policy;
use crate::service::{self, ServiceError};

/// A Kafka protocol proxy that enforces transactional hygiene
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Relay clients to a cluster, under a policy
    Run(Box<Flags>),
    /// Work with policy files
    #[command(subcommand)]
    Policy(PolicyCommand),
}

#[derive(Subcommand)]
enum PolicyCommand {
    /// Exit with 0 if a policy is valid, and else with 1 and the file, line and cause
    Check {
        /// A policy file, or a folder of them
        #[arg(value_name = "FILE|DIR")]
        path: PathBuf,
    },
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Service(#[from] ServiceError),
}

pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Run(flags) => run(*flags),
        Command::Policy(PolicyCommand::Check { path }) => check(&path),
    };
    match result {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Config(ConfigError::Invalid(diagnostic))) => eprintln!("{diagnostic}"),
        Err(failure) => eprintln!("error: {failure}"),
    }
    ExitCode::FAILURE
}

fn run(flags: Flags) -> Result<(), Failure> {
    let settings = Settings::load(flags)?;
    let (policy, warnings) = match &settings.policy {
        Some(path) => config::load_policy(path)?,
        None => (Policy::built_in(), Vec::new()),
    };
    Ok(service::run(settings, policy, &warnings)?)
}

fn check(path: &Path) -> Result<(), Failure> {
    let (policy, warnings) = config::load_policy(path)?;
    for warning in &warnings {
        eprintln!("{warning}\n");
    }
    let (rules, warnings) = (
        count(policy.rules().len(), "rule"),
        count(warnings.len(), "warning"),
    );
    // The exit code is the answer, even if nobody reads this line.
    let _ = writeln!(
        io::stdout(),
        "{} is valid: {rules}, {warnings}",
        path.display()
    );
    Ok(())
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
