//! A value that is loaded from files and reloaded when they change. A bad new version leaves the
//! old value in use.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tracing::{error, info};

use super::pem::{FromPem, PemFile};
use super::{Credential, PemError};
use crate::config::KeyPair;

pub(super) const BAD_FILE: &str =
    "cannot use a file: what it last held that was good stays in force";

pub(super) struct Watched<T> {
    paths: Vec<PathBuf>,
    /// The value, with a hash of the contents that it was built from.
    current: Mutex<(Arc<T>, u64)>,
    /// What is wrong with the files now, which is kept so that it is logged once.
    fault: Mutex<Option<String>>,
}

impl Watched<Credential> {
    pub fn pair(pair: &KeyPair) -> Result<Self, PemError> {
        let paths = [&pair.certificate].into_iter().chain(&pair.key);
        Self::load(paths.cloned().collect())
    }
}

impl<T: FromPem> Watched<T> {
    pub fn load(paths: Vec<PathBuf>) -> Result<Self, PemError> {
        let (files, hash) = read(&paths)?;
        Ok(Self {
            paths,
            current: Mutex::new((Arc::new(T::from_files(&files)?), hash)),
            fault: Mutex::default(),
        })
    }

    pub fn current(&self) -> Arc<T> {
        Arc::clone(&self.current.lock().0)
    }

    /// Loads the files if they have changed. Returns what is wrong with them now.
    pub fn reload(&self) -> Option<String> {
        let reloaded = read(&self.paths).and_then(|(files, hash)| {
            if hash != self.current.lock().1 {
                let made = Arc::new(T::from_files(&files)?);
                *self.current.lock() = (made, hash);
                log_loaded(&self.paths[0]);
            }
            Ok(())
        });
        note_fault(&mut self.fault.lock(), reloaded.err())
    }
}

/// Logs the error `now` unless it is the same as `before`, and returns its text.
pub(super) fn note_fault(before: &mut Option<String>, now: Option<PemError>) -> Option<String> {
    let now = now.map(|error| error.to_string());
    if let Some(why) = now.as_ref().filter(|_| now != *before) {
        error!(event = "certificate_rejected", why, "{BAD_FILE}");
    }
    before.clone_from(&now);
    now
}

/// Reads and hashes the files. Timestamps cannot show a change, since Kubernetes swaps a link and
/// `cp -p` keeps the time.
fn read(paths: &[PathBuf]) -> Result<(Vec<PemFile>, u64), PemError> {
    let files = paths.iter().map(|path| PemFile::read(path));
    let files: Vec<_> = files.collect::<Result<_, _>>()?;
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&files);
    Ok((files, hash))
}

pub(super) fn log_loaded(file: &Path) {
    let file = file.display().to_string();
    info!(
        event = "certificate_loaded",
        file, "new connections will use this file"
    );
}
