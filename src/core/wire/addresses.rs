//! Broker addresses within a response, and the edits that put the proxy's in their place.

use std::ops::Range;

use super::reader::{Read, Reader};
use super::{Edit, SIZE_BYTES, string, varint};
use crate::base::{HostPort, NodeId};

#[derive(Debug, Default)]
pub struct Endpoints {
    /// Each with where its host and port lie.
    found: Vec<(NodeId, HostPort, Range<usize>)>,
    /// If they are inside a tagged field: where its size lies, and that size.
    tag: Option<(Range<usize>, usize)>,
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

    /// Reads an array of nodes. `rest` skips the fields after each one's port.
    pub(super) fn in_array<'a>(
        r: &mut Reader<'a>,
        rest: impl Fn(&mut Reader<'a>) -> Read<()>,
    ) -> Read<Self> {
        let mut endpoints = Self::default();
        r.each(|r| endpoints.read_one(r).and_then(|()| rest(r)))?;
        Ok(endpoints)
    }

    /// Reads the tagged fields that end Produce and Fetch responses. Tag 0 is there only when a
    /// leader has moved, and tags come in rising order.
    pub(super) fn in_first_tag(r: &mut Reader<'_>) -> Read<Self> {
        if r.varint()? == 0 || r.varint()? != 0 {
            return Ok(Self::default());
        }
        let size_at = r.position();
        let size = r.varint()?;
        let start = r.position();
        let mut endpoints = r.exactly(size, |r| Self::in_array(r, Reader::skip_string))?;
        endpoints.tag = Some((size_at..start, size));
        Ok(endpoints)
    }

    /// The edits that give each node the address that `advertise` returns for it, and mend the
    /// sizes around them, in a frame of `frame_len` bytes.
    pub fn rewrite(
        self,
        frame_len: usize,
        mut advertise: impl FnMut(NodeId, HostPort) -> HostPort,
    ) -> Vec<Edit> {
        let mut edits = Vec::new();
        if self.found.is_empty() {
            return edits;
        }
        for (node, own, range) in self.found {
            let HostPort { host, port } = advertise(node, own);
            let mut bytes = string(host.as_bytes(), self.flexible);
            bytes.extend(i32::from(port).to_be_bytes());
            edits.push(Edit { range, bytes });
        }
        if let Some((range, size)) = self.tag {
            let bytes = varint(Edit::resized(size, &edits));
            edits.insert(0, Edit { range, bytes });
        }
        let size = Edit::resized(frame_len, &edits) - SIZE_BYTES;
        let (range, bytes) = (0..SIZE_BYTES, (size as u32).to_be_bytes().into());
        edits.insert(0, Edit { range, bytes });
        edits
    }
}
