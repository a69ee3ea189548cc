//! Reads a consumer's subscription from the member metadata of a classic group. A client wrote
//! these bytes and the broker has not checked them.

use super::reader::{Read, Reader};
use super::{SIZE_BYTES, set_size};

/// The topics that the consumer subscribes to. The list is empty if the bytes are malformed.
pub fn topics(subscription: &[u8]) -> Vec<String> {
    let mut frame = [&[0; SIZE_BYTES], subscription].concat();
    set_size(&mut frame);
    let read = |mut r: Reader<'_>| -> Read<_> {
        r.skip(2)?; // version
        let names = (0..r.count()?).map(|_| r.string());
        let text = |name: Option<&[u8]>| String::from_utf8_lossy(name.unwrap_or_default()).into();
        names.map(|name| name.map(text)).collect()
    };
    Reader::frame(&frame).and_then(read).unwrap_or_default()
}
