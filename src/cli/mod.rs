//! The commands, and what they print.

mod abort;
mod config;
mod on_call;
mod output;
mod policy;
mod progress;
mod scan;
mod typed;

use std::fmt::Display;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;
use fencepost_core::policy::{Diagnostic, Policy};
use output::Answer;
use typed::TypedFlags;

use crate::config::{Access, ConfigError, Flags, ServiceFlags, Settings, load_policy};
use crate::kafka::Connector;
use crate::observe::audit::AuditReadError;
use crate::observe::printable;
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
    /// Report on a cluster's ids, transactions and settings. It needs no proxy, and changes nothing
    Scan(Box<scan::Arguments>),
    /// Watch a cluster for blocking transactions and producer id growth, with the proxy's metrics and page, and
    /// with no clients
    Watch(Box<ServiceFlags>),
    /// Relay clients to a cluster, under a policy
    Run(Box<Flags>),
    /// See what a policy will do, before it does it
    Policy(policy::Arguments),
    /// Check a config file before a restart
    #[command(subcommand)]
    Config(Box<config::Command>),
    #[command(flatten)]
    OnCall(on_call::Command),
    /// Abort open transactions through a running proxy, or with --upstream straight against the cluster
    Abort(Box<abort::Arguments>),
    /// Print a script that completes these commands in a shell
    Completions { shell: Shell },
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Service(#[from] ServiceError),
    #[error(transparent)]
    AuditRecords(#[from] AuditReadError),
    /// No proxy answers at the admin address.
    #[error("{0}")]
    Unreachable(String),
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
    let matches = Cli::command().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let typed = TypedFlags::of(&matches);
    let done = match cli.command {
        Command::Run(flags) => serve(Settings::load(*flags), service::run),
        Command::Watch(flags) => serve(Settings::load_for_watching(*flags), service::watch),
        Command::Policy(arguments) => return arguments.run(),
        Command::Config(command) => return command.run(),
        Command::Scan(arguments) => return arguments.run(),
        Command::OnCall(command) => return command.run(&typed),
        Command::Abort(arguments) => arguments.run(&typed),
        Command::Completions { shell } => return output::print(completions(shell), false),
    };
    match done.inspect_err(Failure::print) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}

fn serve(
    settings: Result<Settings, ConfigError>,
    service: fn(Settings, Policy) -> Result<(), ServiceError>,
) -> Result<(), Failure> {
    let settings = settings?;
    let policy = policy_of(&settings)?;
    Ok(service(settings, policy)?)
}

fn policy_of(settings: &Settings) -> Result<Policy, ConfigError> {
    let path = settings.policy.as_deref();
    let policy = path.map(|path| load_policy(path, &settings.limits));
    Ok(policy.transpose()?.unwrap_or_else(Policy::built_in))
}

fn completions(shell: Shell) -> Result<Answer, Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "fencepost", &mut script);
    Ok(Answer {
        text: String::from_utf8(script).map_err(failure)?,
        json: Default::default(),
        passed: true,
    })
}

/// Connects to the cluster and runs `work`, for a command that needs no proxy.
fn with_cluster<T>(
    access: Access,
    work: impl AsyncFnOnce(Arc<Connector>) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let connector = Connector::new(access.upstream, &access.tls, &access.login);
    let mut connector = connector.map_err(failure)?;
    connector.assumes_fencing = access.assume_fencing;
    let connector = Arc::new(connector);
    let runtime = tokio::runtime::Runtime::new().map_err(failure)?;
    let done = runtime.block_on(async {
        let reached = connector.brokers().await;
        reached.map_err(|error| failure(format!("cannot reach the cluster: {error}")))?;
        work(connector).await
    });
    // A DNS lookup that hangs must not delay the exit.
    runtime.shutdown_background();
    done
}

fn failure(cause: impl Display) -> Failure {
    Failure::Other(printable(&cause.to_string()))
}
