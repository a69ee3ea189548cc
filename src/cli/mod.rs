//! The commands, and what they print.

mod abort;
mod policy;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::{self, ConfigError, Flags, Settings};
use crate::policy::{Diagnostic, Policy};
use crate::report::audit::HistoryError;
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
    /// See what a policy will do, before it does it
    Policy(policy::Arguments),
    /// Abort one open transaction, or a hanging one, straight against the cluster
    Abort(Box<abort::Arguments>),
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Service(#[from] ServiceError),
    #[error(transparent)]
    History(#[from] HistoryError),
    #[error("{0}")]
    Other(String),
}

impl Failure {
    fn diagnostic(&self) -> Option<&Diagnostic> {
        match self {
            Self::Config(ConfigError::Invalid(diagnostic)) => Some(diagnostic),
            _ => None,
        }
    }

    fn print(&self) {
        match self.diagnostic() {
            Some(diagnostic) => eprintln!("{diagnostic}"),
            None => eprintln!("error: {self}"),
        }
    }
}

pub fn main() -> ExitCode {
    let done = match Cli::parse().command {
        Command::Run(flags) => run(*flags),
        Command::Policy(arguments) => return arguments.run(),
        Command::Abort(arguments) => arguments.run(),
    };
    match done.inspect_err(Failure::print) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}

fn run(flags: Flags) -> Result<(), Failure> {
    let settings = Settings::load(flags)?;
    let policy = settings.policy.as_deref();
    let policy = policy.map(|path| config::load_policy(path, &settings.limits));
    let policy = policy.transpose()?.unwrap_or_else(Policy::built_in);
    Ok(service::run(settings, policy)?)
}
