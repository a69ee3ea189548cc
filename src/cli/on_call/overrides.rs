//! `fencepost override`.

use super::{AdminClient, Answer, Failure};
use crate::admin::model::{NewOverride, OverrideList};
use crate::cli::output::{Text, or_dash};
use crate::observe::{Time, printable, roughly};
use crate::overrides::ScopeKind;

const ROUTE: &str = "overrides";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").requires("action"))]
#[command(group = clap::ArgGroup::new("action").requires("target"))]
pub(in crate::cli) struct Change {
    /// Neither refuse, delay, clamp nor abort this principal's producers
    #[arg(long, value_name = "NAME", group = "target")]
    principal: Option<String>,
    /// The same for those under this rule, which may be `default`
    #[arg(long, value_name = "NAME", group = "target")]
    rule: Option<String>,
    /// The same for everyone
    #[arg(long, group = "target")]
    all: bool,
    /// Abort nobody's transactions, and go on enforcing the rest
    #[arg(long, group = "target")]
    aborts: bool,
    /// For how long, such as 30m or 2h. At most 7d
    #[arg(long = "for", value_name = "DURATION", group = "action")]
    duration: Option<String>,
    /// End that override now
    #[arg(long, group = "action")]
    lift: bool,
    /// Why, for the audit log and for whoever runs `status` next
    #[arg(long, value_name = "TEXT", requires = "duration")]
    note: Option<String>,
    /// Who you are, for the same
    #[arg(long, value_name = "NAME", env = "USER", hide_env_values = true)]
    by: Option<String>,
}

impl Change {
    pub(super) fn make(self, proxy: &AdminClient) -> Result<Answer, Failure> {
        let scope = [
            (self.principal.is_some(), ScopeKind::Principal),
            (self.rule.is_some(), ScopeKind::Rule),
            (self.all, ScopeKind::All),
            (self.aborts, ScopeKind::Aborts),
        ];
        let scope = scope
            .into_iter()
            .find_map(|(given, scope)| given.then_some(scope));
        let (name, note, by) = (self.principal.or(self.rule), self.note, self.by);
        let answer: OverrideList = match (scope, self.duration) {
            (None, _) => proxy.get(ROUTE, &[]),
            (Some(scope), Some(duration)) => proxy.post(
                ROUTE,
                NewOverride {
                    scope,
                    name,
                    duration,
                    note,
                    by,
                },
            ),
            (Some(scope), None) => {
                let query = [
                    ("scope", Some(scope.name())),
                    ("name", name.as_deref()),
                    ("by", by.as_deref()),
                ];
                proxy.delete(ROUTE, &query)
            }
        }?;
        for warning in &answer.warnings {
            eprintln!("warning: {}", printable(warning));
        }
        let rows = answer.overrides.iter().map(|active| {
            [
                active.target.scope.name().to_owned(),
                or_dash(active.target.name.as_ref()),
                format!(
                    "{} (in {})",
                    active.until,
                    roughly(active.until.since(Time::now()))
                ),
                active.author.by.clone(),
                or_dash(active.note.as_ref()),
            ]
        });
        let mut text = Text::default();
        if self.lift {
            text.heading("The override is lifted.");
        }
        match answer.overrides.is_empty() {
            true => text.heading("No override is in force."),
            false => text.table(["SCOPE", "NAME", "UNTIL", "BY", "NOTE"], rows),
        }
        Ok(Answer::new(text, &answer))
    }
}
