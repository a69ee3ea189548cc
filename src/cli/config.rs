//! `fencepost config check`.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use super::output::{self, Answer};
use super::{Failure, failure, policy_of};
use crate::config::{Flags, Settings};
use crate::kafka::Connector;
use crate::observe::{count, printable};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Exit with 0 if `run` would accept a config file, with the same flags, and else with 1 and the cause. It opens
    /// no port, and connects to nothing
    Check(Check),
}

#[derive(clap::Args)]
pub(super) struct Check {
    /// The config file [default: that of --config]
    file: Option<PathBuf>,
    /// Do not open the policy, the certificates and the secrets that it names, for a machine that lacks them
    #[arg(long)]
    keys_only: bool,
    /// Print one JSON object, for scripts
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "The flags of `run`")]
    flags: Flags,
}

impl Command {
    pub fn run(self) -> ExitCode {
        let Self::Check(check) = self;
        let as_json = check.json;
        let mut answer = check
            .answer()
            .unwrap_or_else(|error| Answer::failed(&error));
        answer.json["valid"] = answer.passed.into();
        output::print(Ok(answer), as_json)
    }
}

impl Check {
    fn answer(mut self) -> Result<Answer, Failure> {
        if let Some(file) = self.file {
            self.flags.set_config(file);
        }
        if self.keys_only {
            self.flags.skip_command_config();
        }
        let settings = Settings::load(self.flags)?;
        let warnings = match self.keys_only {
            true => Vec::new(),
            false => open_files(&settings)?,
        };
        for warning in &warnings {
            eprintln!("warning: {}", printable(warning));
        }
        let unopened = if self.keys_only {
            ". The files that it names were not opened"
        } else {
            ""
        };
        Ok(Answer {
            text: format!(
                "The config is valid, with {}{unopened}\n",
                count(warnings.len(), "warning")
            ),
            json: json!({"errors": [], "warnings": warnings}),
            passed: true,
        })
    }
}

/// Opens what `run` opens as it starts, and returns the faults with which it would still start.
fn open_files(settings: &Settings) -> Result<Vec<String>, Failure> {
    policy_of(settings)?;
    if let Some(path) = &settings.audit
        && !path.with_file_name(".").is_dir()
    {
        return Err(failure(format!(
            "cannot write to {} (--audit): there is no such folder",
            path.display()
        )));
    }
    settings.admin.check_tokens().map_err(failure)?;
    let connector = Connector::new(settings.upstream.clone(), &settings.tls, &settings.login);
    let tls = connector.map_err(failure)?.tls;
    let hosts = settings.addresses.hosts().into_iter();
    let unnamed = hosts.filter(|host| tls.clients.as_ref().is_some_and(|side| !side.covers(host)));
    let unnamed =
        unnamed.map(|host| format!("tls.certificate does not name the advertised host {host}"));
    Ok(unnamed.chain(tls.read_again()).collect())
}
