//! A value that is loaded from files and reloaded when they change. A bad new version leaves the
//! old value in use.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use parking_lot::Mutex;
use tracing::{error, info};

use super::file::{FromFiles, TlsFile};
use super::{Credential, TlsFileError};
use crate::config::{KeyFile, KeyPair};

pub(super) const BAD_FILE: &str =
    "cannot use a file: what it last held that was good stays in force";

pub(super) struct Watched<T> {
    sources: Vec<KeyFile>,
    /// The value, with a hash of the contents that it was built from.
    current: Mutex<(Arc<T>, u64)>,
    /// What is wrong with the files now, which is kept so that it is logged once.
    fault: Mutex<Option<String>>,
}

impl Watched<Credential> {
    pub fn pair(pair: &KeyPair) -> Result<Self, TlsFileError> {
        let sources = [&pair.certificate].into_iter().chain(&pair.key);
        Self::load(sources.cloned().collect())
    }
}

impl<T: FromFiles> Watched<T> {
    pub fn load(sources: Vec<KeyFile>) -> Result<Self, TlsFileError> {
        let (files, hash) = read(&sources)?;
        Ok(Self {
            sources,
            current: Mutex::new((Arc::new(T::from_files(&files)?), hash)),
            fault: Mutex::default(),
        })
    }

    pub fn current(&self) -> Arc<T> {
        Arc::clone(&self.current.lock().0)
    }

    /// Loads the files if they have changed. Returns what is wrong with them now.
    pub fn reload(&self) -> Option<String> {
        let reloaded = read(&self.sources).and_then(|(files, hash)| {
            if hash != self.current.lock().1 {
                let made = Arc::new(T::from_files(&files)?);
                *self.current.lock() = (made, hash);
                log_loaded(&self.sources[0]);
            }
            Ok(())
        });
        note_fault(&mut self.fault.lock(), reloaded.err())
    }
}

/// Logs the error `now` unless it is the same as `before`, and returns its text.
pub(super) fn note_fault(before: &mut Option<String>, now: Option<TlsFileError>) -> Option<String> {
    let now = now.map(|error| error.to_string());
    if let Some(why) = now.as_ref().filter(|_| now != *before) {
        error!(event = "certificate_rejected", why, "{BAD_FILE}");
    }
    before.clone_from(&now);
    now
}

/// Reads and hashes the files. Timestamps cannot show a change, since Kubernetes swaps a link and
/// `cp -p` keeps the time.
fn read(sources: &[KeyFile]) -> Result<(Vec<TlsFile>, u64), TlsFileError> {
    let files = sources.iter().map(TlsFile::read);
    let files: Vec<_> = files.collect::<Result<_, _>>()?;
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&files);
    Ok((files, hash))
}

pub(super) fn log_loaded(file: &KeyFile) {
    let file = file.to_string();
    info!(
        event = "certificate_loaded",
        file, "new connections will use this file"
    );
}
