//! An append-only file of whole lines. Another program may rename or truncate it at any time.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::config::STANDARD_OUTPUT;

/// The file is not world-readable, because it names principals and hosts.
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

    /// Returns the file that is at the path now. After a rotation, that is a new file.
    pub fn open(&mut self) -> io::Result<&mut File> {
        if self.path == Path::new(STANDARD_OUTPUT) {
            let output = io::stdout().as_fd().try_clone_to_owned()?;
            return Ok(self.file.insert(output.into()));
        }
        let inode = |metadata: io::Result<fs::Metadata>| {
            metadata
                .ok()
                .map(|metadata| (metadata.dev(), metadata.ino()))
        };
        let at_path = inode(fs::metadata(&self.path));
        let kept = self.file.take();
        let file = match kept.filter(|file| inode(file.metadata()) == at_path) {
            Some(file) => file,
            None => File::options()
                .create(true)
                .append(true)
                .mode(PERMISSIONS)
                .open(&self.path)?,
        };
        Ok(self.file.insert(file))
    }

    /// Appends the lines. Returns how many were written, and the error that stopped the rest.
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
        // If the disk filled in mid-line, the partial line is cut off, so that the next record is
        // not joined to it.
        let partial_line = written.next().map_or(0, <[u8]>::len) as u64;
        if let Some(file) = self.file.as_ref().filter(|_| partial_line > 0) {
            let _ = file
                .metadata()
                .and_then(|metadata| file.set_len(metadata.len().saturating_sub(partial_line)));
        }
        (written.count(), result.err())
    }
}
