//! Moves the body of a large frame from one socket to another inside the kernel, with `splice`.
//!
//! A pipe is held only while it has data. If slow readers hold all the pipes, frames are copied
//! instead.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use tokio::io::Interest;
use tokio::net::TcpStream;

/// Together the pipes take half of the 64 MiB that Linux allows one user's pipes.
const PIPES: usize = 32;
const PIPE_BYTES: usize = 1024 * 1024;

type Ends = (PipeReader, PipeWriter);

#[derive(Debug)]
pub struct Pipes {
    /// The pipes that are not in use. `None` stands for a pipe that was closed and must be opened
    /// again.
    empty: Mutex<Vec<Option<Ends>>>,
    spliced_bytes: AtomicU64,
}

#[derive(Debug)]
pub(super) struct Pipe {
    ends: Option<Ends>,
    bytes: usize,
    home: Arc<Pipes>,
}

impl Pipes {
    /// Opens up to [`PIPES`] pipes, using at most `files` file descriptors.
    pub fn open(files: usize) -> Arc<Self> {
        let ends = (0..PIPES.min(files / 2)).map_while(|_| system::open().ok());
        Arc::new(Self {
            empty: Mutex::new(ends.map(Some).collect()),
            spliced_bytes: AtomicU64::new(0),
        })
    }

    pub fn spliced_bytes(&self) -> u64 {
        self.spliced_bytes.load(Ordering::Relaxed)
    }

    pub(super) fn take(self: &Arc<Self>) -> Option<Pipe> {
        let ends = self.empty.lock().pop()?;
        let pipe = Pipe {
            ends: ends.or_else(|| system::open().ok()),
            bytes: 0,
            home: Arc::clone(self),
        };
        pipe.ends.is_some().then_some(pipe)
    }
}

impl Pipe {
    /// Splices up to `limit` bytes into an empty pipe, and returns how many. Zero is the end of the
    /// stream.
    pub fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        from: &TcpStream,
        limit: usize,
    ) -> Poll<io::Result<usize>> {
        let (_, inlet) = self.ends.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
        let splice = || system::splice(from.as_fd(), inlet.as_fd(), limit.min(PIPE_BYTES));
        loop {
            ready!(from.poll_read_ready(cx))?;
            match from.try_io(Interest::READABLE, splice) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                taken => {
                    self.bytes = taken?;
                    self.home
                        .spliced_bytes
                        .fetch_add(self.bytes as u64, Ordering::Relaxed);
                    return Poll::Ready(Ok(self.bytes));
                }
            }
        }
    }

    /// Writes out everything that is in the pipe.
    pub fn poll_flush(&mut self, cx: &mut Context<'_>, to: &TcpStream) -> Poll<io::Result<()>> {
        let (outlet, _) = self.ends.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
        while self.bytes > 0 {
            ready!(to.poll_write_ready(cx))?;
            let splice = || system::splice(outlet.as_fd(), to.as_fd(), self.bytes);
            match to.try_io(Interest::WRITABLE, splice) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Ok(0) => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                sent => self.bytes -= sent?,
            }
        }
        Poll::Ready(Ok(()))
    }
}

/// A pipe that still has data is closed and not reused, or that data would reach another client.
impl Drop for Pipe {
    fn drop(&mut self) {
        let ends = self.ends.take().filter(|_| self.bytes == 0);
        self.home.empty.lock().push(ends);
    }
}

#[cfg(target_os = "linux")]
mod system {
    use rustix::pipe::{SpliceFlags, fcntl_setpipe_size};

    use super::*;

    pub fn open() -> io::Result<Ends> {
        let ends = io::pipe()?;
        fcntl_setpipe_size(&ends.1, PIPE_BYTES)?;
        Ok(ends)
    }

    pub fn splice(from: BorrowedFd<'_>, to: BorrowedFd<'_>, limit: usize) -> io::Result<usize> {
        let flags = SpliceFlags::NONBLOCK;
        Ok(rustix::pipe::splice(from, None, to, None, limit, flags)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::*;

    pub fn open() -> io::Result<Ends> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn splice(_: BorrowedFd<'_>, _: BorrowedFd<'_>, _: usize) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
