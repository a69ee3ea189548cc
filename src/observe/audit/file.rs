//! A file of whole lines, which another program may rename or empty at any time.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// It names principals and hosts.
const PERMISSIONS: u32 = 0o640;

pub(super) struct LogFile {
    path: PathBuf,
    file: Option<File>,
}

impl LogFile {
    pub fn new(path: &Path) -> Self {
        let path = path.to_owned();
        Self { path, file: None }
    }

    /// The file that is at the path now.
    pub fn open(&mut self) -> io::Result<&mut File> {
        let inode =
            |metadata: io::Result<fs::Metadata>| metadata.ok().map(|it| (it.dev(), it.ino()));
        let at_path = inode(fs::metadata(&self.path));
        let kept = self.file.take();
        let file = match kept.filter(|file| inode(file.metadata()) == at_path) {
            Some(file) => file,
            None => {
                (File::options().create(true).append(true).mode(PERMISSIONS)).open(&self.path)?
            }
        };
        Ok(self.file.insert(file))
    }

    /// Gives how many of the lines were written, and why not the rest.
    pub fn append(&mut self, lines: impl Iterator<Item = String>) -> (usize, Option<io::Error>) {
        let text: Vec<u8> = lines.flat_map(|line| (line + "\n").into_bytes()).collect();
        let mut rest = &text[..];
        let result = self.open().and_then(|file| {
            while !rest.is_empty() {
                match file.write(rest)? {
                    0 => return Err(io::ErrorKind::WriteZero.into()),
                    count => rest = &rest[count..],
                }
            }
            Ok(())
        });
        let mut written = text[..text.len() - rest.len()].rsplit(|byte| *byte == b'\n');
        // A disk that filled in mid-line would leave a stump for the next record to be joined to.
        let stump = written.next().map_or(0, <[u8]>::len) as u64;
        if let Some(file) = self.file.as_ref().filter(|_| stump > 0) {
            let _ = (file.metadata()).and_then(|it| file.set_len(it.len().saturating_sub(stump)));
        }
        (written.count(), result.err())
    }
}
