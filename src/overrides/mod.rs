//! Keeps operators' overrides in force until they expire, and saves them in a file across restarts.

mod replication;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs, io};

use fencepost_core::Core;
use fencepost_core::policy::Scope;
use parking_lot::Mutex;
pub use replication::ReplicatedOverride;
use replication::Tombstones;
use serde::{Deserialize, Serialize};
use serde_json::json;
use strum::IntoStaticStr;
use tracing::{error, warn};

use crate::atomic_file::{folder_of, stage};
use crate::observe::{Observers, Severity, Time};

pub const MAX_DURATION: Duration = Duration::from_secs(7 * 86_400);
pub const MAX_OVERRIDES: usize = 100;
const VERSION: u64 = 1;

/// An override. These field names, and those of [`Target`], are keys in the file and in the admin
/// API.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Override {
    #[serde(flatten)]
    pub target: Target,
    pub since: Time,
    pub until: Time,
    pub note: Option<String>,
    #[serde(flatten)]
    pub author: Author,
}

/// Who has made a change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Author {
    /// Who the caller says that they are, and their address.
    pub by: String,
    /// The name of the caller's token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub scope: ScopeKind,
    /// The name of the principal or the rule, for those two scopes.
    pub name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ScopeKind {
    All,
    Principal,
    Rule,
    Aborts,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u64,
    overrides: T,
}

impl ScopeKind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Target {
    fn scope(&self) -> Scope {
        let name = self.name.as_deref().unwrap_or_default().into();
        match self.scope {
            ScopeKind::All => Scope::Everything,
            ScopeKind::Principal => Scope::Principal(name),
            ScopeKind::Rule => Scope::Rule(name),
            ScopeKind::Aborts => Scope::Aborts,
        }
    }
}

impl fmt::Display for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Target { scope, name } = &self.target;
        match (scope, name.as_deref().unwrap_or_default()) {
            (ScopeKind::All, _) => write!(f, "everything is in observe mode"),
            (ScopeKind::Aborts, _) => write!(f, "aborts are paused"),
            (scope, name) => write!(f, "the {} `{name}` is in observe mode", scope.name()),
        }?;
        write!(f, " until {}, by {}", self.until, self.author.by)?;
        self.note
            .as_ref()
            .map_or(Ok(()), |note| write!(f, ": {note}"))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {}. Mend it, or remove it to start with no overrides", .0.display(), .1)]
pub struct BadFile(PathBuf, String);

/// The result of saving a change to the file. The change is in force even if saving failed.
pub type Saved = Result<(), String>;

pub struct Overrides {
    file: PathBuf,
    core: Arc<Core>,
    observers: Arc<Observers>,
    in_force: Mutex<Vec<Override>>,
    /// Lock this only after `in_force`.
    tombstones: Mutex<Tombstones>,
    /// This lock is held while the file is written. It is separate, so that a slow disk delays no
    /// expiry.
    file_state: Mutex<FileState>,
}

#[derive(PartialEq, Eq)]
enum FileState {
    /// The file could not be read at startup. It is not overwritten until it has been read.
    Unread,
    /// The last write failed.
    Stale,
    Current,
}

impl Overrides {
    pub fn restore(
        file: PathBuf,
        core: Arc<Core>,
        observers: Arc<Observers>,
    ) -> Result<Self, BadFile> {
        let overrides = Self {
            file,
            core,
            observers,
            in_force: Mutex::default(),
            tombstones: Mutex::default(),
            file_state: Mutex::new(FileState::Unread),
        };
        match overrides.read_file() {
            Ok(()) => *overrides.file_state.lock() = FileState::Current,
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                return Err(BadFile(overrides.file, cause.to_string()));
            }
            Err(cause) => {
                let why = overrides.cannot("read", &cause);
                overrides.report_file_state(Some(&why));
            }
        }
        Ok(overrides)
    }

    pub fn list(&self) -> Vec<Override> {
        self.in_force.lock().clone()
    }

    /// Sets an override, which replaces any with the same target. Returns `None` if there are too
    /// many. This blocks on the disk.
    pub fn set(&self, mut new: Override) -> Option<Saved> {
        self.change(|in_force| {
            let others = in_force.iter().filter(|active| active.target != new.target);
            if others.count() >= MAX_OVERRIDES {
                return None;
            }
            let replaced = in_force
                .extract_if(.., |active| active.target == new.target)
                .next();
            self.tombstones.lock().set(&mut new, replaced.as_ref());
            in_force.push(new.clone());
            Some(())
        })?;
        self.report("set", &new, Some(&new.author));
        Some(self.save())
    }

    /// Ends an override. Returns `None` if there is no such override. This blocks on the disk.
    pub fn lift(&self, target: &Target, by: &Author) -> Option<Saved> {
        let lifted = self.change(|all| {
            let lifted = all.extract_if(.., |active| active.target == *target).next();
            lifted.inspect(|active| self.tombstones.lock().lifted(active, by))
        })?;
        self.report("lifted", &lifted, Some(by));
        Some(self.save())
    }

    /// Brings the file up to date if an earlier attempt failed. Call this every second or so, and
    /// as the proxy stops. It blocks, and does not report the same failure again.
    pub fn retry_save(&self) {
        let state = &mut *self.file_state.lock();
        if *state != FileState::Current && self.update_file(state).is_ok() {
            self.report_file_state(None);
        }
    }

    /// Ends the overrides whose time is up. It uses the wall clock, which outlasts a restart. Call
    /// this every second or so.
    pub fn expire(&self) {
        let is_over = |existing: &mut Override| existing.until <= Time::now();
        for expired in self.change(|all| all.extract_if(.., is_over).collect::<Vec<_>>()) {
            self.tombstones.lock().ended(&expired, None);
            self.report("expired", &expired, None);
        }
    }

    fn change<T>(&self, edit: impl FnOnce(&mut Vec<Override>) -> T) -> T {
        let in_force = &mut *self.in_force.lock();
        let result = edit(in_force);
        self.core.policy().set_overrides(
            in_force
                .iter()
                .map(|active| active.target.scope())
                .collect(),
        );
        self.observers.metrics.set_overrides(in_force.len());
        result
    }

    /// Logs and audits a change. `action` is `set`, `lifted`, `expired` or `restored`.
    fn report(&self, action: &'static str, changed: &Override, author: Option<&Author>) {
        let by = author.map(|author| &author.by);
        let token = author.and_then(|author| author.token.as_deref());
        let (scope, name) = (changed.target.scope.name(), changed.target.name.as_deref());
        let (until, note) = (String::from(changed.until), changed.note.as_deref());
        let message = match action {
            "set" | "restored" => "an override is in force",
            _ => "an override has ended",
        };
        warn!(
            event = "override",
            action, scope, name, until, note, by, token, "{message}"
        );
        let fields = json!({
            "action": action, "scope": scope, "name": name, "until": until, "note": note, "by": by,
            "token": token,
        });
        self.observers
            .audit
            .event("override", self.core.policy().get().hash, fields);
    }

    /// Reports why the overrides file cannot be used. `None` means that it works again.
    fn report_file_state(&self, why: Option<&str>) {
        const EVENT: &str = "state_unusable";
        let Some(why) = why else {
            return self.observers.health.clear(EVENT);
        };
        let fix = "give --state-dir a folder that the proxy may write to";
        error!(
            event = EVENT,
            why, fix, "overrides will not survive a restart"
        );
        self.observers
            .health
            .raise(Severity::Warning, EVENT, why.to_owned(), fix);
    }

    /// Writes the file. A failure is reported, and [`Self::retry_save`] tries again later.
    fn save(&self) -> Saved {
        let state = &mut *self.file_state.lock();
        let saved = self.update_file(state);
        self.report_file_state(saved.as_ref().err().map(String::as_str));
        saved
    }

    fn update_file(&self, state: &mut FileState) -> Saved {
        if *state == FileState::Unread {
            self.read_file()
                .map_err(|cause| self.cannot("read", &cause))?;
        }
        *state = FileState::Stale;
        write(&self.file, self.list()).map_err(|cause| self.cannot("write", &cause))?;
        *state = FileState::Current;
        Ok(())
    }

    /// Puts the file's overrides in force, except for targets that have been changed since the
    /// proxy started.
    fn read_file(&self) -> io::Result<()> {
        let mut stored = match fs::read_to_string(&self.file) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            text => parse(&text?).map_err(|why| io::Error::new(io::ErrorKind::InvalidData, why))?,
        };
        self.change(|in_force| {
            let tombstones = self.tombstones.lock();
            let has_changed = |target: &Target| {
                tombstones.has_ended(target)
                    || in_force.iter().any(|active| active.target == *target)
            };
            stored.retain(|active| active.until > Time::now() && !has_changed(&active.target));
            in_force.extend(stored.iter().cloned());
        });
        for restored in &stored {
            self.report("restored", restored, Some(&restored.author));
        }
        Ok(())
    }

    fn cannot(&self, verb: &str, cause: &io::Error) -> String {
        format!("cannot {verb} {}: {cause}", self.file.display())
    }
}

fn parse(text: &str) -> Result<Vec<Override>, String> {
    let text = text.trim_start_matches('\u{feff}');
    let Stored::<serde::de::IgnoredAny> { version, .. } =
        serde_json::from_str(text).map_err(|error| error.to_string())?;
    if version != VERSION {
        return Err(format!(
            "it has version {version}, and this release reads {VERSION}"
        ));
    }
    let stored = serde_json::from_str::<Stored<_>>(text);
    Ok(stored.map_err(|error| error.to_string())?.overrides)
}

/// Replaces the file atomically, so that a crash leaves either the old file or the new one.
fn write(file: &Path, overrides: Vec<Override>) -> io::Result<()> {
    let version = VERSION;
    let text = serde_json::to_string_pretty(&Stored { version, overrides })?;
    stage(file, &text)?.persist(file)?;
    fs::File::open(folder_of(file))?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_1_file_opens_whole_and_is_written_the_same() {
        let fixture = include_str!("../../tests/fixtures/v1/overrides.json");
        let (overrides, folder) = (parse(fixture).unwrap(), tempfile::tempdir().unwrap());

        let scopes: Vec<_> = overrides
            .iter()
            .map(|active| active.target.scope())
            .collect();
        let named = [
            Scope::Principal("payments".into()),
            Scope::Rule("data".into()),
        ];
        assert_eq!(scopes, [[Scope::Everything, Scope::Aborts], named].concat());
        let file = folder.path().join("state/overrides.json");
        write(&file, overrides).unwrap();
        assert_eq!(fs::read_to_string(file).unwrap(), fixture);
    }
}
