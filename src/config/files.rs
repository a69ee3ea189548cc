//! Reads configuration files, up to a limit on their size.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::ConfigError;

pub(super) const MAX_FILE_BYTES: usize = 4 << 20;

pub(super) fn read_text(path: &Path) -> Result<String, ConfigError> {
    text(path, &read_bytes(path)?)
}

pub(super) fn text(path: &Path, bytes: &[u8]) -> Result<String, ConfigError> {
    io::read_to_string(bytes).map_err(unreadable(path))
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>, ConfigError> {
    read_within(path, MAX_FILE_BYTES)?.ok_or_else(|| ConfigError::TooLarge(path.to_owned()))
}

/// Reads a file. Returns `None` if it is longer than `limit`.
pub(super) fn read_within(path: &Path, limit: usize) -> Result<Option<Vec<u8>>, ConfigError> {
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| {
            file.take((limit as u64).saturating_add(1))
                .read_to_end(&mut bytes)
        })
        .map_err(unreadable(path))?;
    Ok((bytes.len() <= limit).then_some(bytes))
}

/// Lists a folder as a shell's `*` would: in name order, and without the hidden entries that
/// editors and Kubernetes leave.
pub fn visible_entries(folder: &Path) -> Result<Vec<PathBuf>, ConfigError> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).map_err(unreadable(folder))? {
        let entry = entry.map_err(unreadable(folder))?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

pub(super) fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> ConfigError {
    let path = path.to_owned();
    |cause| ConfigError::Unreadable { path, cause }
}
