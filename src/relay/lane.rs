//! The bytes in flight in one direction of a connection.
//!
//! Bytes are read into a pooled buffer, inspected in place, and written from there. The buffer is
//! held only while it has data, so an idle connection has none. The body of a large frame may go
//! through a pipe instead.

use std::cell::RefCell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{io, mem};

use bytes::BufMut;
use fencepost_core::base::{Quota, Reservation};
use fencepost_core::wire::Edit;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::io::poll_read_buf;

use super::pipe::{Pipe, Pipes};
use crate::net::Stream;

const BUFFER_BYTES: usize = 256 * 1024;
const POOLED_PER_THREAD: usize = 4;
/// How much a waiting lane may hold without a share of any quota.
pub(super) const FREE_BYTES: usize = 16 * 1024;
/// Less than this is cheaper to copy than to splice.
const SPLICE_FROM_BYTES: usize = 64 * 1024;
/// After a spliced frame the next is likely to be large too, so only this much of it is read at
/// first.
const HEAD_BYTES: usize = 4 * 1024;

thread_local! {
    static POOL: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// One direction of a connection. `bytes` has three parts, in order: sent, cleared to be sent, and
/// undecided.
#[derive(Debug, Default)]
pub(super) struct Lane {
    bytes: Vec<u8>,
    sent: usize,
    cleared: usize,
    /// How much of the current frame is still to arrive, and will pass unread.
    passing: usize,
    /// The current frame is being dropped, and not passed.
    dropping: bool,
    /// The last frame to pass was long enough to splice.
    was_long: bool,
    /// The source has returned `Pending` since the task was last woken, and so will wake it again.
    is_dry: bool,
    /// How many bytes the lane has taken since the task was last woken.
    taken: usize,
    /// The length of an undecided frame that must arrive whole.
    awaited: usize,
    /// Any bytes in the pipe come before `bytes`.
    pipe: Option<Pipe>,
    /// The lane's share of the buffer quota, if it keeps its buffer while it waits.
    share: Option<Box<Reservation>>,
}

impl Lane {
    /// Returns the bytes that have not been decided on. They start at a frame's first byte.
    pub fn undecided(&self) -> &[u8] {
        &self.bytes[self.cleared..]
    }

    pub fn is_between_frames(&self) -> bool {
        self.passing == 0
    }

    /// Returns whether there are cleared bytes. They count until they are flushed, since TLS may
    /// still hold some of what was sent.
    pub fn has_output(&self) -> bool {
        self.cleared > 0 || self.pipe.is_some()
    }

    /// Returns how much of the output has been written.
    pub fn sent(&self) -> usize {
        self.sent
    }

    /// Returns whether the lane holds at most [`FREE_BYTES`].
    pub fn is_light(&self) -> bool {
        self.bytes.len() <= FREE_BYTES
    }

    /// Lets the next frame through: what is here now, and the rest as it arrives.
    pub fn pass(&mut self, frame_len: usize) {
        (self.passing, self.dropping, self.awaited) = (frame_len, false, 0);
        self.was_long = frame_len >= 2 * SPLICE_FROM_BYTES;
        self.clear_passing();
    }

    /// Drops the next frame: what is here now, and the rest as it arrives.
    pub fn remove(&mut self, frame_len: usize) {
        (self.passing, self.dropping) = (frame_len, true);
        self.clear_passing();
    }

    /// Notes that the next frame must arrive whole, so that the buffer grows to its size in one
    /// step.
    pub fn await_whole(&mut self, frame_len: usize) {
        self.awaited = frame_len;
    }

    /// Sends a frame of the proxy's own before the next one.
    pub fn insert(&mut self, frame: &[u8]) {
        let at = self.cleared;
        self.bytes.splice(at..at, frame.iter().copied());
        self.cleared += frame.len();
    }

    /// Changes the next frame. The bytes after the edits are moved once, however many edits there
    /// are.
    pub fn edit(&mut self, mut edits: Vec<Edit>) {
        let frame = &mut self.bytes[self.cleared..];
        edits.retain(|edit| {
            let resizes = edit.bytes.len() != edit.range.len();
            if !resizes {
                frame[edit.range.clone()].copy_from_slice(&edit.bytes);
            }
            resizes
        });
        let Some(start) = edits.first().map(|edit| edit.range.start) else {
            return;
        };
        let (mut replacement, mut end) = (Vec::new(), start);
        for edit in edits {
            replacement.extend_from_slice(&frame[end..edit.range.start]);
            replacement.extend(edit.bytes);
            end = edit.range.end;
        }
        let range = self.cleared + start..self.cleared + end;
        self.bytes.splice(range, replacement);
    }

    pub fn discard_undecided(&mut self) {
        self.bytes.truncate(self.cleared);
    }

    pub fn discard_output(&mut self) {
        self.bytes.drain(..self.cleared);
        (self.sent, self.cleared, self.pipe) = (0, 0, None);
        // The extra room that one large frame took must not be kept for as long as the connection
        // is busy.
        if self.bytes.capacity() > BUFFER_BYTES && self.awaited == 0 {
            self.bytes = self.bytes.clone();
        }
    }

    /// Resets the state that lasts for one poll. Call it each time that the task is polled.
    pub fn wake(&mut self) {
        (self.is_dry, self.taken) = (false, 0);
    }

    /// Returns how many bytes the lane has taken since the task was last woken.
    pub fn taken(&self) -> usize {
        self.taken
    }

    /// Returns whether the task should yield the thread to other connections.
    pub fn has_had_its_turn(&self) -> bool {
        self.taken >= BUFFER_BYTES
    }

    /// Reads what has arrived, and returns its length. Zero is the end of the stream. Call it only
    /// when there is no output.
    pub fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut Stream,
        means: (Option<&Arc<Pipes>>, &Quota),
    ) -> Poll<io::Result<usize>> {
        if self.is_dry {
            return Poll::Pending;
        }
        let taken = self.poll_take(cx, from, means);
        match taken {
            Poll::Pending => self.is_dry = true,
            Poll::Ready(Ok(count)) => self.taken += count,
            Poll::Ready(Err(_)) => {}
        }
        taken
    }

    /// Reads or splices once. While the `buffers` quota is spent, the lane fills only up to
    /// [`FREE_BYTES`], unless it already has that much and still cannot decide.
    fn poll_take(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut Stream,
        (pipes, buffers): (Option<&Arc<Pipes>>, &Quota),
    ) -> Poll<io::Result<usize>> {
        let mut limit = usize::MAX;
        if let (Stream::Left(from), Some(pipes)) = (&*from, pipes) {
            if self.passing >= SPLICE_FROM_BYTES
                && !self.dropping
                && ready!(from.poll_read_ready(cx)).is_ok()
                && let Some(mut pipe) = pipes.take()
            {
                let count = ready!(pipe.poll_fill(cx, from, self.passing))?;
                self.passing -= count;
                self.pipe = (count > 0).then_some(pipe);
                return Poll::Ready(Ok(count));
            }
            if self.was_long && self.passing < SPLICE_FROM_BYTES && self.bytes.is_empty() {
                limit = self.passing + HEAD_BYTES;
            }
        }
        if buffers.is_full() && self.bytes.len() < FREE_BYTES {
            limit = limit.min(FREE_BYTES - self.bytes.len());
        }
        self.poll_read(cx, from, limit)
    }

    fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut (impl AsyncRead + Unpin),
        limit: usize,
    ) -> Poll<io::Result<usize>> {
        if self.bytes.capacity() < BUFFER_BYTES {
            let pooled = POOL.with_borrow_mut(Vec::pop);
            let mut buffer = pooled.unwrap_or_else(|| Vec::with_capacity(BUFFER_BYTES));
            buffer.extend_from_slice(&self.bytes);
            self.bytes = buffer;
        }
        if self.bytes.len() == self.bytes.capacity() {
            // The extra room is for rewritten addresses, which may be longer.
            let missing = self.awaited.saturating_sub(self.undecided().len());
            self.bytes.reserve_exact(missing + FREE_BYTES);
        }
        let room = &mut (&mut self.bytes).limit(limit);
        let count = ready!(poll_read_buf(Pin::new(from), cx, room))?;
        self.clear_passing();
        Poll::Ready(Ok(count))
    }

    /// Writes all the cleared bytes.
    pub fn poll_flush(&mut self, cx: &mut Context<'_>, to: &mut Stream) -> Poll<io::Result<()>> {
        match (&mut self.pipe, &*to) {
            (None, _) => {}
            (Some(pipe), Stream::Left(to)) => ready!(pipe.poll_flush(cx, to))?,
            (Some(_), Stream::Right(_)) => {
                return Poll::Ready(Err(io::ErrorKind::Unsupported.into()));
            }
        }
        self.pipe = None;
        self.poll_write(cx, to)
    }

    fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        to: &mut (impl AsyncWrite + Unpin),
    ) -> Poll<io::Result<()>> {
        while self.sent < self.cleared {
            let output = &self.bytes[self.sent..self.cleared];
            match ready!(Pin::new(&mut *to).poll_write(cx, output))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.sent += count,
            }
        }
        ready!(Pin::new(to).poll_flush(cx))?;
        self.discard_output();
        Poll::Ready(Ok(()))
    }

    /// Returns the buffer to the pool before the connection waits. A buffer with much in it is
    /// kept, and is charged to `buffers`.
    pub fn rest(&mut self, buffers: &Arc<Quota>) {
        if !self.is_light() {
            self.share
                .get_or_insert_with(|| Box::new(buffers.reserve_over_limit(BUFFER_BYTES)));
            return;
        }
        self.share = None;
        if self.bytes.capacity() < BUFFER_BYTES {
            return;
        }
        let spilled = self.bytes.clone();
        let mut buffer = mem::replace(&mut self.bytes, spilled);
        buffer.clear();
        POOL.with_borrow_mut(|pool| {
            if pool.len() < POOLED_PER_THREAD && buffer.capacity() == BUFFER_BYTES {
                pool.push(buffer);
            }
        });
    }

    fn clear_passing(&mut self) {
        let count = self.passing.min(self.undecided().len());
        if self.dropping {
            self.bytes.drain(self.cleared..self.cleared + count);
        } else {
            self.cleared += count;
        }
        self.passing -= count;
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    fn fill(lane: &mut Lane, mut bytes: &[u8]) {
        let cx = &mut Context::from_waker(Waker::noop());
        while !bytes.is_empty() {
            assert!(lane.poll_read(cx, &mut bytes, usize::MAX).is_ready());
        }
    }

    fn flush(lane: &mut Lane) -> Vec<u8> {
        let (cx, mut out) = (&mut Context::from_waker(Waker::noop()), Vec::new());
        assert!(lane.poll_write(cx, &mut out).is_ready());
        out
    }

    #[test]
    fn a_frame_leaves_as_it_arrives_and_the_next_waits_for_a_decision() {
        let mut lane = Lane::default();
        fill(&mut lane, b"abc");
        lane.pass(5);
        assert_eq!(flush(&mut lane), b"abc");
        fill(&mut lane, b"deNEXT");
        assert_eq!(flush(&mut lane), b"de");
        assert_eq!(lane.undecided(), b"NEXT");
    }

    #[test]
    fn a_removed_frame_is_dropped_as_it_arrives() {
        let mut lane = Lane::default();
        fill(&mut lane, b"abXX");
        lane.pass(2);
        lane.remove(4);
        fill(&mut lane, b"XXcd");
        lane.pass(2);
        assert_eq!(flush(&mut lane), b"abcd");
    }

    #[test]
    fn edits_may_grow_shrink_or_keep_their_range() {
        let mut lane = Lane::default();
        fill(&mut lane, b"..0a1bbb2c3");
        lane.pass(2);
        let edits = [(0..1, "Z"), (1..2, "AAA"), (2..3, "Y"), (3..6, "B")];
        let edits = edits.map(|(range, bytes)| Edit {
            range,
            bytes: bytes.into(),
        });
        lane.edit(edits.into());
        assert_eq!(lane.undecided(), b"ZAAAYB2c3");
    }

    #[test]
    fn a_waiting_lane_keeps_its_bytes_but_no_buffer() {
        let mut lane = Lane::default();
        fill(&mut lane, b"head");
        lane.rest(&Quota::new(1));
        assert_eq!(lane.bytes.capacity(), 4);
        fill(&mut lane, b"!");
        lane.pass(5);
        assert_eq!(flush(&mut lane), b"head!");
        lane.rest(&Quota::new(1));
        assert_eq!(lane.bytes.capacity(), 0);
    }

    #[test]
    fn a_frame_that_must_arrive_whole_outgrows_the_buffer_once() {
        let (mut lane, frame) = (Lane::default(), vec![7; 3 * BUFFER_BYTES]);
        lane.await_whole(frame.len());
        fill(&mut lane, &frame);
        assert_eq!(lane.undecided(), frame);
        assert_eq!(lane.bytes.capacity(), frame.len() + FREE_BYTES);
    }
}
