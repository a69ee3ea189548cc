//! `fencepost abort`: ends transactions by hand, through a running proxy or straight against the cluster.

mod coordinated;
mod hanging;
mod loss;
mod through_proxy;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use fencepost_core::base::{Partition, ProducerId, TransactionalId, parse_topic};
use loss::{Sources, Target};

use super::on_call::{AdminClient, RemoteFlags};
use super::{Failure, TypedFlags, failure, with_cluster};
use crate::config::{Access, ClusterFlags, ConfigError, load_policy};
use crate::observe::printable;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    consent: Consent,
    /// Why, for the audit log and for `fencepost why`
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// Who you are, for the audit log and for `fencepost why`
    #[arg(long, value_name = "NAME", env = "USER", hide_env_values = true)]
    by: Option<String>,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    remote: RemoteFlags,
}

// Which transactions to abort.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true).multiple(true))]
struct Selection {
    /// The transactional ids whose open transactions to abort
    #[arg(value_name = "ID", group = "target", value_parser = str::parse::<TransactionalId>,
        conflicts_with_all = ["id", "topic", "group", "principal", "partition", "producer_id"])]
    ids: Vec<TransactionalId>,
    /// One transactional id. With this flag or --partition, a config file's `upstream` counts as --upstream
    #[arg(long, visible_alias = "transactional-id", group = "target", allow_hyphen_values = true,
        value_parser = str::parse::<TransactionalId>,
        conflicts_with_all = ["topic", "group", "principal", "partition", "producer_id"])]
    id: Option<TransactionalId>,
    /// The transactions that block this topic, and whose producer shows no life
    #[arg(long, value_name = "NAME", group = "target", conflicts_with = "group", value_parser = parse_topic)]
    topic: Option<Arc<str>>,
    /// The transactions that block this consumer group's topics or offsets, and whose producer shows no life
    #[arg(long, value_name = "NAME", group = "target")]
    group: Option<String>,
    /// This principal's transactions whose producer shows no life
    #[arg(long, value_name = "NAME", group = "target")]
    principal: Option<String>,
    /// All whose producer shows no life, or only such ones among the ids
    #[arg(long, group = "target")]
    blocking: bool,
    /// With --topic, --group or --principal, abort those of living producers too
    #[arg(long, conflicts_with = "blocking")]
    even_if_alive: bool,
    /// The partition of --topic that a hanging transaction blocks. No coordinator knows such a transaction
    #[arg(long, value_name = "NUMBER", requires = "topic", conflicts_with_all = ["principal", "blocking"],
        value_parser = clap::value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// Which one, if several hang there
    #[arg(long, value_name = "NUMBER", requires = "partition")]
    producer_id: Option<i64>,
}

impl Selection {
    fn ids(&self) -> impl Iterator<Item = &TransactionalId> {
        self.ids.iter().chain(&self.id)
    }

    fn hanging_on(&self) -> Option<Partition> {
        let (topic, index) = self.topic.clone().zip(self.partition)?;
        Some(Partition { topic, index })
    }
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
    pub fn run(self, typed: &TypedFlags<'_>) -> Result<(), Failure> {
        let proxy = AdminClient::new(&self.remote, self.cluster.config())?;
        let selection = &self.selection;
        if typed.has("upstream")
            || typed.has("command_config")
            || selection.id.is_some()
            || selection.partition.is_some()
        {
            match Access::load(&self.cluster) {
                Err(ConfigError::NoUpstream) if !typed.has("command_config") => {}
                Ok(_) if typed.has("note") => {
                    return Err(failure(
                        "an abort straight against the cluster is not audited, so it takes no --note",
                    ));
                }
                access => return self.run_direct(access?, proxy),
            }
        }
        if typed.has("policy") {
            return Err(failure(
                "a running proxy goes by its own policy: leave --policy out, or give --upstream",
            ));
        }
        through_proxy::abort(&proxy, &self)
    }

    fn run_direct(self, access: Access, proxy: AdminClient) -> Result<(), Failure> {
        let (selection, hanging_on) = (&self.selection, self.selection.hanging_on());
        if selection.blocking || hanging_on.is_none() && selection.ids().next().is_none() {
            return Err(failure(
                "only a running proxy can choose the transactions: leave --upstream and --command-config out, or give ids, or \
                --topic and --partition",
            ));
        }
        let load = |path: &Path| load_policy(path, &access.limits);
        let policy = access.policy.as_deref().map(load).transpose()?;
        let consent = Consent {
            sources: (!self.consent.accept_data_loss).then_some(Sources { policy, proxy }),
            ..self.consent
        };
        with_cluster(access, async |connector| {
            if let Some(partition) = hanging_on {
                let producer = selection.producer_id.map(ProducerId);
                return hanging::abort(connector, &partition, producer, &consent).await;
            }
            for id in selection.ids() {
                coordinated::abort(Arc::clone(&connector), id.clone(), &consent).await?;
            }
            Ok(())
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
        self.confirm("it")
    }

    /// Asks whether to abort `what`. Returns false for a dry run.
    fn confirm(&self, what: &str) -> Result<bool, Failure> {
        if self.dry_run {
            print_line("A dry run: nothing was changed.");
            return Ok(false);
        }
        if self.yes {
            return Ok(true);
        }
        eprint!("Abort {what}? [y/N] ");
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
