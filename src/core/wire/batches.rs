//! Reads the values out of record batches, which the proxy does only for its own state topic.

use super::Fault;
use super::reader::{Read, Reader};

const OFFSET_BYTES: usize = 8;
const COMPRESSED: i16 = 0b111;
const CONTROL: i16 = 1 << 5;

#[derive(Debug, PartialEq, Eq)]
pub struct Batch<'a> {
    pub next_offset: i64,
    /// Each with its offset.
    pub values: Read<Vec<(i64, &'a [u8])>>,
}

/// A Fetch response may end with a part of one, which is left out.
pub fn batches(mut bytes: &[u8]) -> impl Iterator<Item = Batch<'_>> {
    std::iter::from_fn(move || {
        let (base, rest) = bytes.split_first_chunk::<OFFSET_BYTES>()?;
        let (base, mut r) = (i64::from_be_bytes(*base), Reader::frame(rest).ok()?);
        bytes = rest.get(r.frame_len()..)?;
        r.skip(4 + 1 + 4).ok()?; // leader epoch, magic, checksum
        let (attributes, last) = (r.i16().ok()?, r.i32().ok()?);
        Some(Batch {
            next_offset: base.saturating_add(i64::from(last) + 1),
            values: values(&mut r, attributes, base),
        })
    })
}

fn values<'a>(r: &mut Reader<'a>, attributes: i16, base: i64) -> Read<Vec<(i64, &'a [u8])>> {
    if attributes & COMPRESSED != 0 {
        return Err(Fault::Malformed("its batch is compressed"));
    }
    r.skip(8 + 8 + 8 + 2 + 4)?; // timestamps, producer, sequence
    let mut values = Vec::new();
    for _ in (0..r.count()?).filter(|_| attributes & CONTROL == 0) {
        let end = length(r)?.saturating_add(r.position());
        r.skip(1)?; // attributes
        while r.fixed::<1>()? >= [0x80] {} // timestamp
        let (delta, key) = (length(r)?, length(r)?);
        r.skip(key)?;
        let value = length(r)?;
        values.push((base.saturating_add(delta as i64), r.take(value)?));
        r.skip(end.saturating_sub(r.position()))?; // headers
    }
    Ok(values)
}

/// In zigzag form. Null counts as empty.
fn length(r: &mut Reader<'_>) -> Read<usize> {
    r.varint().map(|it| if it % 2 == 0 { it / 2 } else { 0 })
}
