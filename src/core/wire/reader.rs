//! A cursor over a frame, or over as much of it as has arrived.

use super::{Api, SIZE_BYTES};
use crate::base::{Producer, Topic};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Not an error while more of the frame is still to come.
    #[error("the frame is incomplete")]
    Incomplete,
    #[error("{0}")]
    Malformed(&'static str),
    #[error("a frame declares {size} bytes, and the limit is {limit}")]
    TooLarge { size: usize, limit: usize },
    #[error("{api:?} v{version} was not offered: the newest that fencepost reads is v{}", api.newest_read())]
    Version { api: Api, version: i16 },
}

pub type Read<T> = Result<T, Fault>;

pub struct Reader<'a> {
    /// What has arrived of this frame, from its first byte.
    bytes: &'a [u8],
    /// Where the frame will end.
    end: usize,
    at: usize,
    /// Whether lengths are compact, and structures end in tagged fields.
    pub flexible: bool,
}

impl<'a> Reader<'a> {
    /// Reads the size of the frame that `bytes` start with, and stands after it.
    pub fn frame(bytes: &'a [u8]) -> Read<Self> {
        let size = bytes.first_chunk().ok_or(Fault::Incomplete)?;
        let size = usize::try_from(i32::from_be_bytes(*size))
            .map_err(|_| Fault::Malformed("a frame declares a negative size"))?;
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

    /// Waits for the whole frame, so that a long one is not read again as each part arrives.
    pub fn whole(&self) -> Read<()> {
        (self.bytes.len() == self.end)
            .then_some(())
            .ok_or(Fault::Incomplete)
    }

    pub fn take(&mut self, count: usize) -> Read<&'a [u8]> {
        if count > self.end - self.at {
            return Err(Fault::Malformed("a field runs past the end of its frame"));
        }
        let taken = self.bytes.get(self.at..self.at + count);
        let taken = taken.ok_or(Fault::Incomplete)?;
        self.at += count;
        Ok(taken)
    }

    pub fn skip(&mut self, count: usize) -> Read<()> {
        self.take(count).map(drop)
    }

    pub fn fixed<const N: usize>(&mut self) -> Read<[u8; N]> {
        let bytes = self.take(N)?.first_chunk();
        bytes.copied().ok_or(Fault::Incomplete)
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

    /// A producer id and the epoch that always follows it.
    pub fn producer(&mut self) -> Read<Option<Producer>> {
        let id = self.fixed().map(i64::from_be_bytes)?;
        Ok(Producer::new(id, self.i16()?))
    }

    pub fn varint(&mut self) -> Read<usize> {
        let mut value: u32 = 0;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.fixed()?;
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value as usize);
            }
        }
        Err(Fault::Malformed("a varint is longer than five bytes"))
    }

    /// `None` for null.
    pub fn string(&mut self) -> Read<Option<&'a [u8]>> {
        let len = if self.flexible {
            self.varint()?.checked_sub(1)
        } else {
            usize::try_from(self.i16()?).ok()
        };
        if len > Some(i16::MAX as usize) {
            return Err(Fault::Malformed("a string is longer than 32767 bytes"));
        }
        len.map(|len| self.take(len)).transpose()
    }

    pub fn skip_string(&mut self) -> Read<()> {
        self.string().map(drop)
    }

    /// The length of an array or of a run of bytes. Null counts as empty.
    pub fn count(&mut self) -> Read<usize> {
        if self.flexible {
            Ok(self.varint()?.saturating_sub(1))
        } else {
            Ok(usize::try_from(self.i32()?).unwrap_or(0))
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

    /// Reads the value of a tagged field that declares `size` bytes.
    pub fn exactly<T>(&mut self, size: usize, value: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        let start = self.at;
        let value = value(self)?;
        (self.at - start == size)
            .then_some(value)
            .ok_or(Fault::Malformed("a tagged field's size is wrong"))
    }

    /// Reads each structure of an array with `fields`, and skips its tagged fields. However many
    /// the array declares, this ends with the frame, since every structure takes a byte or more.
    pub fn each(&mut self, mut fields: impl FnMut(&mut Self) -> Read<()>) -> Read<()> {
        for _ in 0..self.count()? {
            fields(self)?;
            self.skip_tags()?;
        }
        Ok(())
    }

    /// A topic's name, or the id that newer versions have in its place.
    pub fn topic(&mut self, by_id: bool) -> Read<Topic<'a>> {
        match by_id {
            true => self.fixed().map(Topic::Id),
            false => Ok(Topic::Name(self.string()?.unwrap_or_default())),
        }
    }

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
