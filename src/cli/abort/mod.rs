//! `fencepost abort`: ends one transaction by hand, straight against the cluster.

mod coordinated;
mod hanging;
mod loss;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use fencepost_core::base::{Partition, ProducerId, TransactionalId, parse_topic};
use loss::{Sources, Target};

use super::on_call::AdminClient;
use super::{Failure, failure, with_cluster};
use crate::config::{Access, AdminFlags, AdminSettings, ClusterFlags, load_policy};
use crate::observe::printable;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true))]
pub(super) struct Arguments {
    /// The transactional.id whose open transaction to abort
    #[arg(long, visible_alias = "transactional-id", group = "target", allow_hyphen_values = true,
        value_parser = str::parse::<TransactionalId>, conflicts_with_all = ["partition", "producer_id"])]
    id: Option<TransactionalId>,
    /// For a hanging transaction, which no coordinator knows: the topic that it blocks
    #[arg(long, group = "target", requires = "partition", value_parser = parse_topic)]
    topic: Option<Arc<str>>,
    /// The partition that it blocks
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// Which one, if several hang there
    #[arg(long, value_name = "NUMBER")]
    producer_id: Option<i64>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    admin: AdminFlags,
}

// The checks that an abort must pass before it is sent. A doc comment here would become the
// command's help.
#[derive(clap::Args)]
struct Consent {
    /// Show what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    /// Abort even if the producer may commit late, as Flink does. Such a job then loses what it
    /// wrote in that transaction
    #[arg(long)]
    accept_data_loss: bool,
    /// This is `None` if `--accept-data-loss` was given.
    #[arg(skip)]
    sources: Option<Sources>,
}

impl Arguments {
    pub fn run(self) -> Result<(), Failure> {
        let proxy = AdminClient::new(AdminSettings::load(&self.admin, self.cluster.config())?);
        let access = Access::load(self.cluster)?;
        let load = |path: &Path| load_policy(path, &access.limits);
        let policy = access.policy.as_deref().map(load).transpose()?;
        let consent = Consent {
            sources: (!self.consent.accept_data_loss).then_some(Sources { policy, proxy }),
            ..self.consent
        };
        with_cluster(access, async |connector| {
            match (self.id, self.topic.zip(self.partition)) {
                (Some(id), _) => coordinated::abort(connector, id, &consent).await,
                (None, Some((topic, index))) => {
                    let (partition, producer) =
                        (Partition { topic, index }, self.producer_id.map(ProducerId));
                    hanging::abort(connector, &partition, producer, &consent).await
                }
                (None, None) => Err(failure("give --id, or --topic and --partition")),
            }
        })
    }
}

impl Consent {
    /// Runs the checks, and asks the operator. Returns false for a dry run.
    fn obtain(&self, target: Option<Target<'_>>) -> Result<bool, Failure> {
        if let Some(sign) = self
            .sources
            .as_ref()
            .and_then(|sources| sources.sign_of_late_commit(target))
        {
            return Err(failure(format!(
                "{sign}. Such a job counts on this transaction being committed after a restore: after \
                an abort it runs on, and the data is lost. Restore the job first. If the data may go, \
                or this is no such job, add --accept-data-loss"
            )));
        }
        if self.dry_run {
            print_line("A dry run: nothing was changed.");
            return Ok(false);
        }
        if self.yes {
            return Ok(true);
        }
        eprint!("Abort it? [y/N] ");
        let mut answer = String::new();
        if io::stdin().read_line(&mut answer).map_err(failure)? == 0 {
            eprintln!();
        }
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(true),
            _ => Err(failure(
                "not confirmed, so nothing was changed: answer y, or give --yes",
            )),
        }
    }
}

/// Prints a line, and ignores errors. An abort that is under way must not stop because standard
/// output is closed.
fn print_line(line: impl Display) {
    let _ = writeln!(io::stdout(), "{}", printable(&line.to_string()));
}
