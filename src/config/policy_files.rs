//! Reads a policy's files, all from one revision.

use std::fs;
use std::path::{Path, PathBuf};

use super::ConfigError;
use super::files::{read_text, unreadable, visible_entries};
use crate::policy::{Policy, Source};

pub(super) const MAX_FILES: usize = 1_000;
/// The link that Kubernetes swaps to update a volume. It adds and removes the visible links after.
const KUBERNETES_DATA: &str = "..data";
const MAX_TRIES: usize = 5;

pub fn load_policy(path: &Path) -> Result<Policy, ConfigError> {
    Ok(Policy::compile(&read_toml_files(path)?)?)
}

/// A file, or a folder's `*.toml` files in name order.
///
/// git-sync and Kubernetes swap a link to a new revision and delete the old. So links are followed
/// once for all the files, and a reading counts only if they still lead to the same place after it.
pub fn read_toml_files(path: &Path) -> Result<Vec<Source>, ConfigError> {
    for _ in 0..MAX_TRIES {
        let revision = revision(path)?;
        let sources = read_revision(path, revision.as_deref());
        if self::revision(path)? == revision {
            return sources;
        }
    }
    Err(ConfigError::Unsteady(path.to_owned()))
}

/// Where a folder's files really are. `None` for a single file, which is read in one step.
fn revision(path: &Path) -> Result<Option<PathBuf>, ConfigError> {
    if !path.is_dir() {
        return Ok(None);
    }
    let data = path.join(KUBERNETES_DATA);
    let folder = fs::canonicalize(if data.is_symlink() { &data } else { path });
    folder.map(Some).map_err(unreadable(path))
}

fn read_revision(path: &Path, folder: Option<&Path>) -> Result<Vec<Source>, ConfigError> {
    let source =
        |shown: &Path, real: &Path| Ok(Source::new(shown.display().to_string(), read_text(real)?));
    let Some(folder) = folder else {
        return Ok(vec![source(path, path)?]);
    };
    let mut files = visible_entries(folder)?;
    files.retain(|file| file.extension().is_some_and(|it| it == "toml"));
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
