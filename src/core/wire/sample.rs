//! Reads more of a frame than relaying needs, for the findings and the duplicate check.
//!
//! Only a sample of Fetch and Produce frames is read this way. These readers never wait for bytes and never fail:
//! they leave out whatever has not arrived or is malformed.

use super::reader::{Read, Reader};
use super::{VersionedApi, code, response};
use crate::base::Topic;

/// The most topics that are taken from one frame. Any more are ignored.
const MAX_TOPICS: usize = 100;
/// The longest Metadata response from which topic ids are taken. A longer one describes a whole
/// cluster, and goes to a tool or to a client that refers to topics by name anyway.
const MAX_METADATA_BYTES: usize = 64 * 1024;

/// Skips the request header, and returns a reader at the start of the body.
fn request_body(bytes: &[u8], call: VersionedApi) -> Read<Reader<'_>> {
    let mut r = Reader::frame(bytes)?;
    r.skip(2 + 2 + 4)?; // key, version, correlation id
    r.skip_string()?; // client id
    r.flexible = call.is_flexible();
    r.skip_tags().map(|()| r)
}

/// Collects the items that `read` passes to its callback, up to [`MAX_TOPICS`]. If `read` fails,
/// the items so far are kept.
fn gather<T>(read: impl FnOnce(&mut dyn FnMut(T)) -> Read<()>) -> Vec<T> {
    let mut found = Vec::new();
    let _ = read(&mut |item| found.extend((found.len() < MAX_TOPICS).then_some(item)));
    found
}

/// The topics of a `read_uncommitted` Fetch request, or `None` if it is `read_committed`. Within a
/// fetch session, a request names only the topics in which the consumer's position has changed.
pub fn uncommitted_topics(bytes: &[u8], call: VersionedApi) -> Option<Vec<Topic<'_>>> {
    let since = |first: i16| usize::from(call.version >= first);
    let mut r = request_body(bytes, call).ok()?;
    // Skip the replica id (before v15), the maximum wait, and the minimum and maximum bytes.
    r.skip(4 * (1 - since(15) + 2 + since(3))).ok()?;
    if call.version >= 4 && r.bool().ok()? {
        return None;
    }
    Some(gather(|found| {
        r.skip(8 * since(7))?; // session
        r.each(|r| {
            found(r.topic(call.version >= 13)?);
            // Skip the partition, the fetch offset, the maximum bytes, the log start offset and two
            // leader epochs.
            r.each(|r| r.skip(4 + 8 + 4 + 8 * since(5) + 4 * since(9) + 4 * since(12)))
        })
    }))
}

/// Reads a TxnOffsetCommit as far as the group's generation, which is negative if there is none.
fn generation(bytes: &[u8], call: VersionedApi) -> Read<(i32, Reader<'_>)> {
    let mut r = request_body(bytes, call)?;
    r.skip_string()?; // transactional id
    r.skip_string()?; // group
    r.producer()?;
    Ok((if call.version < 3 { -1 } else { r.i32()? }, r))
}

/// Whether a TxnOffsetCommit lacks the group's generation, without which the group coordinator
/// cannot fence a zombie (KIP-447).
pub fn lacks_group_metadata(bytes: &[u8], call: VersionedApi) -> bool {
    generation(bytes, call).is_ok_and(|(generation, _)| generation < 0)
}

/// The numbers of the partitions in a TxnOffsetCommit, if it has the group's generation.
pub fn member_partitions(bytes: &[u8], call: VersionedApi) -> Option<Vec<i32>> {
    let (0.., mut r) = generation(bytes, call).ok()? else {
        return None;
    };
    Some(gather(|found| {
        r.skip_string()?; // member
        r.skip_string()?; // instance
        r.each(|r| {
            r.topic(call.version >= 6)?;
            r.each(|r| {
                found(r.i32()?);
                r.skip(8 + 4)?; // offset, leader epoch
                r.skip_string() // metadata
            })
        })
    }))
}

/// The topics for which a Produce response reports a successful write.
pub fn topics_written(bytes: &[u8], call: VersionedApi) -> Vec<Topic<'_>> {
    gather(|found| {
        let mut last = None;
        let r = &mut response::body(Reader::frame(bytes)?, call)?;
        response::produce(r, call.version, |topic, _, code| {
            if code == code::NONE && last.replace(topic) != Some(topic) {
                found(topic);
            }
        })
    })
}

/// The id and the name of each topic in a Metadata response.
pub fn topic_ids(bytes: &[u8], call: VersionedApi) -> Vec<([u8; 16], &[u8])> {
    gather(|found| {
        let r = &mut response::body(Reader::frame(bytes)?, call)?;
        if call.version < 10 || r.frame_len() > MAX_METADATA_BYTES {
            return Ok(());
        }
        r.skip(4)?; // throttle
        response::metadata(r, call.version)?;
        response::topics(r, call.version, |id, name| found((id, name))).map(drop)
    })
}
