//! Finds the broker addresses in a response, and replaces them with the proxy's addresses.

use std::ops::Range;

use super::reader::{Read, Reader};
use super::{Edit, SIZE_BYTES, encode_string, encode_varint};
use crate::base::{HostPort, NodeId};

/// The broker addresses in one response.
#[derive(Debug, Default)]
pub struct Endpoints {
    /// Each broker's id and address, and the bytes of the frame that hold the host and the port.
    found: Vec<(NodeId, HostPort, Range<usize>)>,
    /// If the addresses are inside a tagged field, the bytes that hold the field's size, and that
    /// size.
    enclosing_tag: Option<(Range<usize>, usize)>,
    flexible: bool,
}

impl Endpoints {
    /// Reads a node id, a host and a port, which every response has in that order.
    pub(super) fn read_one(&mut self, r: &mut Reader<'_>) -> Read<()> {
        let node = r.i32()?;
        let start = r.position();
        let (host, port) = (r.string()?.unwrap_or_default(), r.i32()?);
        // An error, or a leader that is not known, comes with an empty host and a port of -1.
        if let (0.., false, Ok(port)) = (node, host.is_empty(), u16::try_from(port)) {
            let host = String::from_utf8_lossy(host).into_owned();
            let address = HostPort { host, port };
            self.found
                .push((NodeId(node), address, start..r.position()));
            self.flexible = r.flexible;
        }
        Ok(())
    }

    /// Reads an array of brokers. `skip_rest` skips the fields that follow each broker's port.
    pub(super) fn in_array<'a>(
        r: &mut Reader<'a>,
        skip_rest: impl Fn(&mut Reader<'a>) -> Read<()>,
    ) -> Read<Self> {
        let mut endpoints = Self::default();
        r.each(|r| endpoints.read_one(r).and_then(|()| skip_rest(r)))?;
        Ok(endpoints)
    }

    /// Reads the addresses from the tagged fields that end a Produce or a Fetch response. They are
    /// in tag 0, which is present only when a leader has moved. Tags come in ascending order, so
    /// only the first tag needs reading.
    pub(super) fn in_first_tag(r: &mut Reader<'_>) -> Read<Self> {
        if r.varint()? == 0 || r.varint()? != 0 {
            return Ok(Self::default());
        }
        let size_at = r.position();
        let size = r.varint()?;
        let start = r.position();
        let mut endpoints = r.exactly(size, |r| Self::in_array(r, Reader::skip_string))?;
        endpoints.enclosing_tag = Some((size_at..start, size));
        Ok(endpoints)
    }

    /// The edits that replace each broker's address with the one that `advertise` returns. They
    /// also correct the size of the enclosing tagged field, and of the frame, which has `frame_len`
    /// bytes.
    pub fn rewrite(
        self,
        frame_len: usize,
        mut advertise: impl FnMut(NodeId, HostPort) -> HostPort,
    ) -> Vec<Edit> {
        let mut edits = Vec::new();
        if self.found.is_empty() {
            return edits;
        }
        for (node, broker_address, range) in self.found {
            let HostPort { host, port } = advertise(node, broker_address);
            let mut bytes = encode_string(host.as_bytes(), self.flexible);
            bytes.extend(i32::from(port).to_be_bytes());
            edits.push(Edit { range, bytes });
        }
        if let Some((range, size)) = self.enclosing_tag {
            let bytes = encode_varint(Edit::resized(size, &edits));
            edits.insert(0, Edit { range, bytes });
        }
        let size = Edit::resized(frame_len, &edits) - SIZE_BYTES;
        let (range, bytes) = (0..SIZE_BYTES, (size as u32).to_be_bytes().into());
        edits.insert(0, Edit { range, bytes });
        edits
    }
}
