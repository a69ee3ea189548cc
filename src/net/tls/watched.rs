//! Something made from files, which a bad new version of them leaves as it was.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tracing::{error, info};

use super::pem::{Material, PemFile};
use super::{Credential, PemError};
use crate::config::KeyPair;

pub(super) const BAD_FILE: &str =
    "cannot use a file: what it last held that was good stays in force";

pub(super) struct Watched<T> {
    paths: Vec<PathBuf>,
    /// With a hash of the contents that it was made from.
    current: Mutex<(Arc<T>, u64)>,
    /// What is wrong with the files now, so that it is reported once.
    fault: Mutex<Option<String>>,
}

impl Watched<Credential> {
    pub fn pair(pair: &KeyPair) -> Result<Self, PemError> {
        let paths = [&pair.certificate].into_iter().chain(&pair.key);
        Self::load(paths.cloned().collect())
    }
}

impl<T: Material> Watched<T> {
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

    /// Takes up any change. Gives what is wrong with the files now.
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

/// Reports `now` unless it is as `before`. Gives it in words.
pub(super) fn note_fault(before: &mut Option<String>, now: Option<PemError>) -> Option<String> {
    let now = now.map(|error| error.to_string());
    if let Some(why) = now.as_ref().filter(|_| now != *before) {
        error!(event = "certificate_rejected", why, "{BAD_FILE}");
    }
    before.clone_from(&now);
    now
}

/// Contents and not times are compared, since Kubernetes swaps a link and `cp -p` keeps the time.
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
