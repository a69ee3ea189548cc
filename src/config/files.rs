//! Reads the files that people write.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::ConfigError;
use crate::policy::Source;

pub(super) const MAX_FILE_BYTES: u64 = 4 << 20;

pub(super) fn read(path: &Path) -> Result<Source, ConfigError> {
    Ok(Source::new(path.display().to_string(), read_text(path)?))
}

pub(super) fn read_text(path: &Path) -> Result<String, ConfigError> {
    io::read_to_string(&*read_bytes(path)?).map_err(unreadable(path))
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>, ConfigError> {
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(unreadable(path))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(ConfigError::TooLarge(path.to_owned()));
    }
    Ok(bytes)
}

/// As a shell's `*` would give them: in name order, and without the hidden ones that editors and
/// Kubernetes leave.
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
