//! `fencepost policy`: the commands that check a policy before it is deployed.

mod check;
mod explain;
mod history;
mod test;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, Subcommand};
use fencepost_core::policy::Policy;

use super::Failure;
use super::output::{self, Answer, diagnostic};
use crate::config::{load_limits, load_policy};

#[derive(Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object, for scripts
    #[arg(long, global = true)]
    json: bool,
    /// The proxy's config file, if it raises the limits on a policy's size
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Exit with 0 if a policy is valid, and else with 1 and the file, line and cause
    Check {
        /// A policy file, or a folder of them
        #[arg(value_name = "FILE|DIR")]
        policy: PathBuf,
        /// Exit with 1 for a warning too
        #[arg(long)]
        deny_warnings: bool,
    },
    /// Show a producer's rule, keys and verdict. Exit with 1 if the verdict is to refuse
    Explain {
        /// A policy file, or a folder of them
        #[arg(value_name = "FILE|DIR")]
        policy: PathBuf,
        #[command(flatten)]
        producer: explain::Producer,
    },
    /// Compare verdicts with the expected ones. Exit with 1 if any differs
    Test {
        /// A policy file, or a folder of them
        #[arg(value_name = "FILE|DIR")]
        policy: PathBuf,
        /// Files of cases, or folders of them [default: the folder `tests` beside the policy's
        /// files]
        cases: Vec<PathBuf>,
    },
    /// Show who in an audit log a policy would treat differently. Exit with 1 if any would fare
    /// worse
    Replay {
        /// A policy file, or a folder of them
        #[arg(value_name = "FILE|DIR")]
        policy: PathBuf,
        #[command(flatten)]
        log: history::AuditFiles,
        /// Compare with this policy, such as the main branch's, and not with the recorded verdicts
        #[arg(long, value_name = "FILE|DIR")]
        baseline: Option<PathBuf>,
        /// As if no rule were in observe mode
        #[arg(long)]
        enforce: bool,
    },
    /// Print a first policy that admits an audit log's healthy traffic, and lists the offenders
    Suggest {
        #[command(flatten)]
        log: history::AuditFiles,
        /// Write cases for `policy test` to this file, which must not exist yet
        #[arg(long, value_name = "FILE")]
        tests: Option<PathBuf>,
    },
    /// Print the JSON Schema of a policy file, for editors
    Schema,
}

impl Arguments {
    pub fn run(self) -> ExitCode {
        output::print(self.command.answer(self.config.as_deref()), self.json)
    }
}

impl Command {
    fn answer(self, config: Option<&Path>) -> Result<Answer, Failure> {
        let limits = &load_limits(config)?;
        let load = |path: &Path| load_policy(path, limits).map(Arc::new);
        match self {
            Self::Check {
                policy,
                deny_warnings,
            } => Ok(check::check(&policy, limits, deny_warnings)),
            Self::Explain { policy, producer } => Ok(explain::explain(&load(&policy)?, producer)),
            Self::Test { policy, cases } => test::test(&load(&policy)?, &policy, limits, cases),
            Self::Replay {
                policy,
                log,
                baseline,
                enforce,
            } => {
                let baseline = baseline.as_deref().map(load).transpose()?;
                history::replay(&load(&policy)?, baseline.as_ref(), &log, enforce)
            }
            Self::Suggest { log, tests } => history::suggest(&log, tests.as_deref()),
            Self::Schema => {
                let json = Policy::schema().to_value();
                let (text, passed) = (format!("{json:#}\n"), true);
                Ok(Answer { text, json, passed })
            }
        }
    }
}
