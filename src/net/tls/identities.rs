//! A folder of upstream certificates, one for each client's subject.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::watched::{Watched, log_loaded, note_fault};
use super::{Credential, TlsFileError};
use crate::config::{ConfigError, KeyPair, visible_entries};

pub(super) struct Identities {
    folder: PathBuf,
    files: Mutex<Files>,
    by_subject: Mutex<HashMap<String, Arc<Credential>>>,
}

#[derive(Default)]
struct Files {
    /// The pairs of certificate and key, by the key's path.
    pairs: BTreeMap<PathBuf, Pair>,
    folder_fault: Option<String>,
}

#[derive(Default)]
struct Pair {
    /// This is `None` until the files have loaded once.
    watched: Option<Watched<Credential>>,
    first_fault: Option<String>,
}

impl Identities {
    /// Checks that the folder can be listed. No certificate is loaded until the first
    /// [`Self::reload`].
    pub fn open(folder: &Path) -> Result<Self, TlsFileError> {
        visible_entries(folder)?;
        Ok(Self {
            folder: folder.to_owned(),
            files: Mutex::default(),
            by_subject: Mutex::default(),
        })
    }

    pub fn get(&self, subject: &str) -> Option<Arc<Credential>> {
        self.by_subject.lock().get(subject).cloned()
    }

    pub fn first_expiry(&self) -> Option<i64> {
        self.by_subject
            .lock()
            .values()
            .map(|credential| credential.expires)
            .min()
    }

    /// Reads the folder again, and returns what is wrong with each bad pair. A pair that has left
    /// the folder is withdrawn.
    pub fn reload(&self) -> Vec<String> {
        let files = &mut *self.files.lock();
        let fault = keys_in(&self.folder, visible_entries).map_or_else(Some, |(keys, fault)| {
            let mut old = std::mem::take(&mut files.pairs);
            for key in keys {
                let pair = old.remove(&key).unwrap_or_default();
                files.pairs.insert(key, pair);
            }
            fault
        });
        let fault = note_fault(&mut files.folder_fault, fault.map(Into::into));
        let mut faults = Vec::from_iter(fault);
        for (key, pair) in &mut files.pairs {
            faults.extend(pair.reload(key));
        }
        let good = files
            .pairs
            .values()
            .filter_map(|pair| pair.watched.as_ref());
        let mut good: Vec<_> = good.map(Watched::current).collect();
        // If two certificates have the same subject, as during a rotation, the one that expires
        // later wins.
        good.sort_by_key(|credential| credential.expires);
        let by_subject = good
            .into_iter()
            .map(|credential| (credential.subject.clone(), credential));
        *self.by_subject.lock() = by_subject.collect();
        faults
    }
}

impl Pair {
    fn reload(&mut self, key: &Path) -> Option<String> {
        if let Some(watched) = &self.watched {
            return watched.reload();
        }
        let pair = KeyPair {
            certificate: key.with_extension("crt").into(),
            key: Some(key.to_owned().into()),
        };
        let loaded = Watched::pair(&pair).map(|watched| {
            self.watched = Some(watched);
            log_loaded(&pair.certificate);
        });
        note_fault(&mut self.first_fault, loaded.err())
    }
}

/// Returns each `*.key` file in the folder or one level down, where Kubernetes mounts a client's
/// secret. A subfolder that cannot be listed counts as empty, and the first such error is returned
/// too.
fn keys_in(
    folder: &Path,
    list: fn(&Path) -> Result<Vec<PathBuf>, ConfigError>,
) -> Result<(Vec<PathBuf>, Option<ConfigError>), ConfigError> {
    let (mut paths, mut fault) = (Vec::new(), None);
    for path in list(folder)? {
        match path.is_dir().then(|| list(&path)) {
            Some(Ok(inner)) => paths.extend(inner),
            Some(Err(error)) => fault = fault.or(Some(error)),
            None => paths.push(path),
        }
    }
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "key"));
    Ok((paths, fault))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subfolder_that_cannot_be_listed_hides_no_other_key() {
        let folder = tempfile::tempdir().unwrap();
        let [locked, open] = ["locked", "open"].map(|name| folder.path().join(name));
        for subfolder in [&locked, &open] {
            std::fs::create_dir(subfolder).unwrap();
            std::fs::write(subfolder.join("user.key"), "").unwrap();
        }

        // Permissions would not stop a test that runs as root.
        let listing = keys_in(folder.path(), |path| match path.ends_with("locked") {
            true => visible_entries(&path.join("absent")),
            false => visible_entries(path),
        });

        let (keys, fault) = listing.unwrap();
        assert_eq!(keys, [open.join("user.key")]);
        assert!(fault.unwrap().to_string().contains("locked"));
    }
}
