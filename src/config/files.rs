//! Reads the files that people write.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::ConfigError;
use crate::policy::{Diagnostic, Policy, Source};

pub(super) const MAX_FILE_BYTES: u64 = 4 << 20;

/// A file, or a folder's `*.toml` files in name order. Warnings come with a valid policy.
pub fn load_policy(path: &Path) -> Result<(Policy, Vec<Diagnostic>), ConfigError> {
    let paths = if path.is_dir() {
        toml_files(path).map_err(unreadable(path))?
    } else {
        vec![path.to_owned()]
    };
    if paths.is_empty() {
        return Err(ConfigError::EmptyFolder(path.to_owned()));
    }
    let sources: Result<Vec<Source>, _> = paths.iter().map(|path| read(path)).collect();
    Ok(Policy::compile(&sources?)?)
}

pub(super) fn read(path: &Path) -> Result<Source, ConfigError> {
    let mut file = fs::File::open(path)
        .map_err(unreadable(path))?
        .take(MAX_FILE_BYTES + 1);
    let text = io::read_to_string(&mut file);
    if file.limit() == 0 {
        return Err(ConfigError::TooLarge(path.to_owned()));
    }
    let text = text.map_err(unreadable(path))?;
    Ok(Source::new(path.display().to_string(), text))
}

/// As a shell's `*.toml` would give them, so without the hidden files that editors leave.
fn toml_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().into_encoded_bytes();
        if name.ends_with(b".toml") && !name.starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> ConfigError {
    let path = path.to_owned();
    |cause| ConfigError::Unreadable { path, cause }
}
