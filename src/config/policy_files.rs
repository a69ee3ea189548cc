//! Reads a policy's files, all from one revision.

use std::fs;
use std::path::{Path, PathBuf};

use fencepost_core::policy::{Policy, Source};

use super::files::{read_within, text, unreadable, visible_entries};
use super::{ConfigError, Limits};

pub(super) const MAX_FILES: usize = 1_000;
/// The link that Kubernetes swaps to update a volume. It adds and removes the visible links only
/// afterwards.
const KUBERNETES_DATA: &str = "..data";
const MAX_TRIES: usize = 5;
/// The folder for a policy's test cases. They cannot lie beside the policy, where every `*.toml`
/// file is part of it.
pub const CASES_FOLDER: &str = "tests";

pub fn load_policy(path: &Path, limits: &Limits) -> Result<Policy, ConfigError> {
    let sources = read_toml_files(path, limits)?;
    Ok(Policy::compile_with_limit(
        &sources,
        limits.max_policy_rules,
    )?)
}

/// Reads a file, or a folder's `*.toml` files in name order.
///
/// git-sync and Kubernetes swap a link to a new revision and delete the old one. So links are
/// followed once for all the files, and the result counts only if the links still lead to the same
/// place afterwards.
pub fn read_toml_files(path: &Path, limits: &Limits) -> Result<Vec<Source>, ConfigError> {
    for _ in 0..MAX_TRIES {
        let revision = revision(path)?;
        let sources = read_revision(path, revision.as_deref(), limits.max_policy_bytes);
        if self::revision(path)? == revision {
            return sources;
        }
    }
    Err(ConfigError::Unsteady(path.to_owned()))
}

/// Returns the first `*.toml` file of each subfolder of a policy. Such files are not loaded, though
/// someone may think that they are.
pub fn stray_files(path: &Path) -> Vec<PathBuf> {
    let entries = |folder: &Path| visible_entries(folder).unwrap_or_default().into_iter();
    let folders = entries(path).filter(|entry| !entry.ends_with(CASES_FOLDER));
    let first = |folder: PathBuf| entries(&folder).find(|file| is_toml(file));
    folders.filter_map(first).collect()
}

fn is_toml(file: &Path) -> bool {
    file.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// Returns the real path of a folder's files. Returns `None` for a single file, which is read in
/// one step.
fn revision(path: &Path) -> Result<Option<PathBuf>, ConfigError> {
    if !path.is_dir() {
        return Ok(None);
    }
    let data = path.join(KUBERNETES_DATA);
    let folder = fs::canonicalize(if data.is_symlink() { &data } else { path });
    folder.map(Some).map_err(unreadable(path))
}

fn read_revision(
    path: &Path,
    folder: Option<&Path>,
    limit: usize,
) -> Result<Vec<Source>, ConfigError> {
    let mut room = limit;
    let mut source = |shown: &Path, real: &Path| {
        let bytes = read_within(real, room)?;
        let bytes = bytes.ok_or_else(|| ConfigError::PolicyTooLarge(path.to_owned(), limit))?;
        room -= bytes.len();
        Ok(Source::new(
            shown.display().to_string(),
            text(real, &bytes)?,
        ))
    };
    let Some(folder) = folder else {
        return Ok(vec![source(path, path)?]);
    };
    let mut files = visible_entries(folder)?;
    files.retain(|file| is_toml(file));
    match files.len() {
        0 => return Err(ConfigError::EmptyFolder(path.to_owned())),
        1..=MAX_FILES => {}
        _ => return Err(ConfigError::TooManyFiles(path.to_owned())),
    }
    let shown = |file: &Path| path.join(file.file_name().unwrap_or_default());
    files
        .iter()
        .map(|file| source(&shown(file), file))
        .collect()
}
