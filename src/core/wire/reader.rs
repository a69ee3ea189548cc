//! A cursor over a frame, or over as much of it as has arrived.

use super::{Api, SIZE_BYTES};
use crate::base::{Producer, Topic};

/// Why a frame could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    /// The reader needs more bytes. This is not an error while more of the frame is still to come.
    #[error("the frame is incomplete")]
    Incomplete,
    #[error("{0}")]
    Malformed(&'static str),
    #[error("a frame declares {size} bytes, and the limit is {limit}")]
    TooLarge { size: usize, limit: usize },
    #[error("{api:?} v{version} was not offered: the newest that fencepost reads is v{}", api.max_version())]
    Version { api: Api, version: i16 },
}

pub type Read<T> = Result<T, FrameError>;

/// Reads a frame's fields in order. Reading past the bytes that have arrived gives
/// [`FrameError::Incomplete`], and reading past the end of the frame gives
/// [`FrameError::Malformed`].
pub struct Reader<'a> {
    /// The bytes of the frame that have arrived, starting with its size field.
    bytes: &'a [u8],
    /// The length that the whole frame will have, including its size field.
    end: usize,
    /// The offset of the next byte to read.
    at: usize,
    /// Whether lengths are compact, and structures end in tagged fields.
    pub flexible: bool,
}

impl<'a> Reader<'a> {
    /// Starts reading the frame that `bytes` start with. The cursor is left after the size field.
    pub fn frame(bytes: &'a [u8]) -> Read<Self> {
        let size = bytes.first_chunk().ok_or(FrameError::Incomplete)?;
        let size = usize::try_from(i32::from_be_bytes(*size))
            .map_err(|_| FrameError::Malformed("a frame declares a negative size"))?;
        let end = SIZE_BYTES + size;
        Ok(Self {
            bytes: bytes.get(..end).unwrap_or(bytes),
            end,
            at: SIZE_BYTES,
            flexible: false,
        })
    }

    pub fn frame_len(&self) -> usize {
        self.end
    }

    pub fn position(&self) -> usize {
        self.at
    }

    /// Fails with [`FrameError::Incomplete`] until the whole frame has arrived. Calling this first
    /// saves parsing a long frame again as each part of it arrives.
    pub fn whole(&self) -> Read<()> {
        if self.bytes.len() != self.end {
            return Err(FrameError::Incomplete);
        }
        Ok(())
    }

    pub fn take(&mut self, count: usize) -> Read<&'a [u8]> {
        if count > self.end - self.at {
            return Err(FrameError::Malformed(
                "a field runs past the end of its frame",
            ));
        }
        let taken = self.bytes.get(self.at..self.at + count);
        let taken = taken.ok_or(FrameError::Incomplete)?;
        self.at += count;
        Ok(taken)
    }

    pub fn skip(&mut self, count: usize) -> Read<()> {
        self.take(count).map(drop)
    }

    pub fn fixed<const N: usize>(&mut self) -> Read<[u8; N]> {
        let bytes = self.take(N)?.first_chunk();
        bytes.copied().ok_or(FrameError::Incomplete)
    }

    pub fn bool(&mut self) -> Read<bool> {
        Ok(self.fixed::<1>()? != [0])
    }

    pub fn i16(&mut self) -> Read<i16> {
        self.fixed().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Read<i32> {
        self.fixed().map(i32::from_be_bytes)
    }

    /// Reads a producer id and the epoch that always follows it. Gives `None` if the id is
    /// negative.
    pub fn producer(&mut self) -> Read<Option<Producer>> {
        let id = self.fixed().map(i64::from_be_bytes)?;
        Ok(Producer::new(id, self.i16()?))
    }

    /// Reads an unsigned varint.
    pub fn varint(&mut self) -> Read<usize> {
        let mut value: u32 = 0;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.fixed()?;
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value as usize);
            }
        }
        Err(FrameError::Malformed("a varint is longer than five bytes"))
    }

    /// Reads a string, or `None` for a null string. The bytes need not be UTF-8.
    pub fn string(&mut self) -> Read<Option<&'a [u8]>> {
        let len = if self.flexible {
            self.varint()?.checked_sub(1)
        } else {
            usize::try_from(self.i16()?).ok()
        };
        if len > Some(i16::MAX as usize) {
            return Err(FrameError::Malformed("a string is longer than 32767 bytes"));
        }
        len.map(|len| self.take(len)).transpose()
    }

    pub fn skip_string(&mut self) -> Read<()> {
        self.string().map(drop)
    }

    /// Reads the length of an array or of a bytes field. Null counts as empty.
    pub fn count(&mut self) -> Read<usize> {
        Ok(self.nullable_count()?.unwrap_or(0))
    }

    pub fn nullable_count(&mut self) -> Read<Option<usize>> {
        if self.flexible {
            Ok(self.varint()?.checked_sub(1))
        } else {
            Ok(usize::try_from(self.i32()?).ok())
        }
    }

    pub fn bytes(&mut self) -> Read<&'a [u8]> {
        let len = self.count()?;
        self.take(len)
    }

    pub fn skip_bytes(&mut self) -> Read<()> {
        self.bytes().map(drop)
    }

    /// Skips an array of 32-bit numbers.
    pub fn skip_ints(&mut self) -> Read<()> {
        let count = self.count()?;
        self.skip(count.saturating_mul(4))
    }

    /// Reads the value of a tagged field with `value`, and checks that it takes the `size` bytes
    /// that the field declares.
    pub fn exactly<T>(&mut self, size: usize, value: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        let start = self.at;
        let value = value(self)?;
        (self.at - start == size)
            .then_some(value)
            .ok_or(FrameError::Malformed("a tagged field's size is wrong"))
    }

    /// Reads an array of structures: calls `fields` for each one, then skips its tagged fields. A
    /// huge declared length does no harm, because every structure takes at least a byte of the
    /// frame.
    pub fn each(&mut self, mut fields: impl FnMut(&mut Self) -> Read<()>) -> Read<()> {
        for _ in 0..self.count()? {
            fields(self)?;
            self.skip_tags()?;
        }
        Ok(())
    }

    /// Reads a topic's name, or with `by_id` the topic id that newer versions have in its place.
    pub fn topic(&mut self, by_id: bool) -> Read<Topic<'a>> {
        match by_id {
            true => self.fixed().map(Topic::Id),
            false => Ok(Topic::Name(self.string()?.unwrap_or_default())),
        }
    }

    /// Skips the tagged fields that end a structure in a flexible version.
    pub fn skip_tags(&mut self) -> Read<()> {
        if self.flexible {
            for _ in 0..self.varint()? {
                self.varint()?;
                let size = self.varint()?;
                self.skip(size)?;
            }
        }
        Ok(())
    }
}
