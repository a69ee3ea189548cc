//! Which flags were typed on the command line, and did not come from the environment.

use clap::ArgMatches;
use clap::parser::ValueSource;

use crate::observe::shell_word;

/// The flags that lead a command to the proxy, by the names of their fields.
const TO_THE_PROXY: [&str; 5] = [
    "admin",
    "admin_ca",
    "admin_token_file",
    "state_dir",
    "config",
];

pub(super) struct TypedFlags<'a>(&'a ArgMatches);

impl<'a> TypedFlags<'a> {
    pub fn of(all: &'a ArgMatches) -> Self {
        Self(all.subcommand().map_or(all, |(_, own)| own))
    }

    /// The command must have a flag whose field has this name.
    pub fn has(&self, field: &str) -> bool {
        self.0.value_source(field) == Some(ValueSource::CommandLine)
    }

    /// Returns the flags that another command needs to reach the same proxy, each with a space before it.
    pub fn to_the_proxy(&self) -> String {
        let typed = TO_THE_PROXY.into_iter().filter(|field| self.has(field));
        let words = typed.filter_map(|field| {
            let value = self.0.get_raw(field)?.next()?.to_string_lossy();
            Some(format!(
                " --{} {}",
                field.replace('_', "-"),
                shell_word(&value)
            ))
        });
        words.collect()
    }
}
