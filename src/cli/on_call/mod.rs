//! The commands that ask a running proxy, through its admin API.

mod overrides;
mod remote;
mod status;
pub(super) mod transactions;
mod why;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Subcommand};
pub(super) use remote::{AdminClient, RemoteFlags};

use super::output::{self, Answer, Text};
use super::{Failure, TypedFlags};
use crate::admin::model::Dismissal;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show a running proxy's brokers and policy, and what needs attention. Exit with 1 if any is
    /// critical
    Status {
        /// List warnings and notices even while something is critical
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Exit with 0 if a running proxy is ready for clients, as a container's health check
    Ready {
        #[command(flatten)]
        common: Common,
    },
    /// List the open transactions, oldest first, with their owners and what they hold back
    Transactions {
        #[command(flatten)]
        filter: transactions::Filter,
        #[command(flatten)]
        common: Common,
    },
    /// Tell what has happened to a producer, such as who fenced it, and what to change
    Why {
        #[command(flatten)]
        subject: why::Subject,
        #[command(flatten)]
        common: Common,
    },
    /// Put a principal, a rule or everything in observe mode, or pause aborts, for a while. With no
    /// flag, list the overrides in force
    Override {
        #[command(flatten)]
        change: overrides::Change,
        #[command(flatten)]
        common: Common,
    },
    /// Stop waiting for a missing replica that will never be back, so that aborts go on. Be sure that
    /// it serves no clients
    Dismiss {
        /// The replica's name, as `status` gives it
        name: String,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Args)]
pub(super) struct Common {
    /// Print one JSON object, for scripts
    #[arg(long)]
    json: bool,
    /// The proxy's config file, for its `admin`, `admin_token_file` and `state_dir`
    #[arg(long, env = "FENCEPOST_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    remote: RemoteFlags,
}

impl Command {
    pub fn run(self, typed: &TypedFlags<'_>) -> ExitCode {
        match self {
            Self::Status { all, common } => {
                common.ask(|proxy| status::status(proxy, all, &typed.to_the_proxy()))
            }
            Self::Ready { common } => common.ask(ready),
            Self::Transactions { filter, common } => common.ask(|proxy| filter.list(proxy)),
            Self::Why { subject, common } => common.ask(|proxy| subject.explain(proxy)),
            Self::Override { change, common } => common.ask(|proxy| change.make(proxy)),
            Self::Dismiss { name, common } => common.ask(|proxy| dismiss(proxy, name)),
        }
    }
}

fn ready(proxy: &AdminClient) -> Result<Answer, Failure> {
    let is_ready = proxy.is_ready()?;
    Ok(Answer {
        text: if is_ready { "ready\n" } else { "not ready\n" }.to_owned(),
        json: serde_json::json!({"ready": is_ready}),
        passed: is_ready,
    })
}

fn dismiss(proxy: &AdminClient, name: String) -> Result<Answer, Failure> {
    let dismissal: Dismissal = proxy.post("replicas/dismiss", Dismissal { name })?;
    let mut text = Text::default();
    text.heading(&format!("The replica {} is dismissed.", dismissal.name));
    Ok(Answer::new(text, &dismissal))
}

impl Common {
    fn ask(self, question: impl FnOnce(&AdminClient) -> Result<Answer, Failure>) -> ExitCode {
        let proxy = AdminClient::new(&self.remote, self.config.as_deref());
        output::print(proxy.and_then(|proxy| question(&proxy)), self.json)
    }
}
