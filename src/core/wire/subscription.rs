//! A consumer's subscription, as a classic group's coordinator keeps it. A client wrote these bytes.

use super::reader::{Read, Reader};
use super::{SIZE_BYTES, set_size};

/// None if it cannot be read.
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
