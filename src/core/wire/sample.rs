//! A second look at a frame, for the findings. It is taken now and then, and never waits for bytes:
//! what has not arrived, or makes no sense, is left out.

use super::reader::{Read, Reader};
use super::{Call, code, response};
use crate::base::Topic;

/// Of one frame. The rest are passed over.
const MAX_TOPICS: usize = 100;
/// A longer Metadata response is of a whole cluster, for a tool or a client that names topics anyway.
const MAX_METADATA_BYTES: usize = 64 * 1024;

fn request_body(bytes: &[u8], call: Call) -> Read<Reader<'_>> {
    let mut r = Reader::frame(bytes)?;
    r.skip(2 + 2 + 4)?; // key, version, correlation id
    r.skip_string()?; // client id
    r.flexible = call.is_flexible();
    r.skip_tags().map(|()| r)
}

/// What `read` hands over before it ends or fails.
fn gather<T>(read: impl FnOnce(&mut dyn FnMut(T)) -> Read<()>) -> Vec<T> {
    let mut found = Vec::new();
    let _ = read(&mut |item| found.extend((found.len() < MAX_TOPICS).then_some(item)));
    found
}

/// The topics of a Fetch, or `None` if it is `read_committed`. Within a fetch session it names only
/// those in which the consumer has moved.
pub fn uncommitted_topics(bytes: &[u8], call: Call) -> Option<Vec<Topic<'_>>> {
    let since = |first: i16| usize::from(call.version >= first);
    let mut r = request_body(bytes, call).ok()?;
    // The replica before v15, the wait, and the least and the most bytes.
    r.skip(4 * (1 - since(15) + 2 + since(3))).ok()?;
    if call.version >= 4 && r.bool().ok()? {
        return None;
    }
    Some(gather(|found| {
        r.skip(8 * since(7))?; // session
        r.each(|r| {
            found(r.topic(call.version >= 13)?);
            // The partition, its offset and bytes, the log's start, and two leader epochs.
            r.each(|r| r.skip(4 + 8 + 4 + 8 * since(5) + 4 * since(9) + 4 * since(12)))
        })
    }))
}

/// Whether a TxnOffsetCommit leaves out the generation by which its group would fence it.
pub fn lacks_group_metadata(bytes: &[u8], call: Call) -> bool {
    let generation = |mut r: Reader<'_>| {
        r.skip_string()?; // transactional id
        r.skip_string()?; // group
        r.producer()?;
        r.i32()
    };
    call.version < 3 || (request_body(bytes, call).and_then(generation)).is_ok_and(|it| it < 0)
}

/// The topics of a Produce response that took a write.
pub fn topics_written(bytes: &[u8], call: Call) -> Vec<Topic<'_>> {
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
pub fn topic_ids(bytes: &[u8], call: Call) -> Vec<([u8; 16], &[u8])> {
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
