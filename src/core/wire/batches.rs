//! Reads the values out of record batches, which the proxy does only for its own state topic.

use super::FrameError;
use super::reader::{Read, Reader};

/// The length of the base offset, which comes before a batch's size.
const OFFSET_BYTES: usize = 8;
/// The bits of a batch's attributes that name its compression codec.
const COMPRESSED: i16 = 0b111;
/// The bit of a batch's attributes that marks a control batch, such as a transaction marker.
const CONTROL: i16 = 1 << 5;

/// One record batch.
#[derive(Debug, PartialEq, Eq)]
pub struct Batch<'a> {
    /// The offset that follows the batch's last record.
    pub next_offset: i64,
    /// The offset and the value of each record. A control batch has none, and a compressed batch
    /// gives an error.
    pub values: Read<Vec<(i64, &'a [u8])>>,
}

/// The batches in the records of one partition. A Fetch response may end with part of a batch,
/// which is left out.
pub fn batches(mut bytes: &[u8]) -> impl Iterator<Item = Batch<'_>> {
    std::iter::from_fn(move || {
        let (base_offset, rest) = bytes.split_first_chunk::<OFFSET_BYTES>()?;
        let (base_offset, mut r) = (i64::from_be_bytes(*base_offset), Reader::frame(rest).ok()?);
        bytes = rest.get(r.frame_len()..)?;
        r.skip(4 + 1 + 4).ok()?; // leader epoch, magic, checksum
        let (attributes, last_offset_delta) = (r.i16().ok()?, r.i32().ok()?);
        Some(Batch {
            next_offset: base_offset.saturating_add(i64::from(last_offset_delta) + 1),
            values: values(&mut r, attributes, base_offset),
        })
    })
}

fn values<'a>(r: &mut Reader<'a>, attributes: i16, base_offset: i64) -> Read<Vec<(i64, &'a [u8])>> {
    if attributes & COMPRESSED != 0 {
        return Err(FrameError::Malformed("its batch is compressed"));
    }
    r.skip(8 + 8 + 8 + 2 + 4)?; // timestamps, producer, sequence
    let (count, mut values) = (r.count()?, Vec::new());
    if attributes & CONTROL != 0 {
        return Ok(values);
    }
    for _ in 0..count {
        let end = zigzag_length(r)?.saturating_add(r.position());
        r.skip(1)?; // attributes
        while r.fixed::<1>()? >= [0x80] {} // timestamp
        let (offset_delta, key_len) = (zigzag_length(r)?, zigzag_length(r)?);
        r.skip(key_len)?;
        let value_len = zigzag_length(r)?;
        values.push((
            base_offset.saturating_add(offset_delta as i64),
            r.take(value_len)?,
        ));
        r.skip(end.saturating_sub(r.position()))?; // headers
    }
    Ok(values)
}

/// Reads a zigzag varint that is a length or an offset delta. A negative number means null, and
/// gives 0.
fn zigzag_length(r: &mut Reader<'_>) -> Read<usize> {
    r.varint()
        .map(|zigzag| if zigzag % 2 == 0 { zigzag / 2 } else { 0 })
}
