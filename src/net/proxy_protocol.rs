//! Reads the PROXY header that a load balancer sends before a client's own bytes.

use std::net::SocketAddr;

use proxy_header::{ParseConfig, ProxyHeader};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

/// Load balancers' headers are under 200 bytes, unless they carry a certificate.
const MAX_HEADER_BYTES: usize = 4096;
/// The first bytes of the protocol's two versions.
const HEADER_STARTS: [&[u8]; 2] = [b"PROX", b"\r\n\r\n"];
/// A unique id that begins with this names a process. Any other names only its connection.
const PROCESS_PREFIX: &str = "fencepost-";

/// One process of a balancer. After a reload, the old process still carries the older connections.
/// A later process has a higher number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BalancerProcess(pub u64);

impl BalancerProcess {
    /// This stands for every process of a balancer that does not name them.
    pub const UNNAMED: Self = Self(0);

    fn named_by(unique_id: &[u8]) -> Option<Self> {
        let number = str::from_utf8(unique_id)
            .ok()?
            .strip_prefix(PROCESS_PREFIX)?;
        number.parse().ok().map(Self)
    }
}

pub struct Header {
    /// The client's address, which a balancer's own health check does not have.
    pub source: Option<SocketAddr>,
    pub process: BalancerProcess,
}

pub enum HeaderError {
    /// The connection ended before the header did.
    Closed,
    Invalid,
}

/// Whether a connection's first four bytes are those of a PROXY header.
pub fn starts_header(first: &[u8]) -> bool {
    HEADER_STARTS.contains(&first)
}

/// Whether more bytes are needed before [`starts_header`] can tell.
pub fn may_start_header(first: &[u8]) -> bool {
    let is_cut_short = |start: &&[u8]| first.len() < start.len() && start.starts_with(first);
    HEADER_STARTS.iter().any(is_cut_short)
}

/// Reads a PROXY header and nothing after it.
pub async fn read_header(stream: &mut TcpStream) -> Result<Header, HeaderError> {
    let (mut bytes, mut read) = ([0; MAX_HEADER_BYTES], 0);
    while read < MAX_HEADER_BYTES {
        let Ok(count @ 1..) = stream.peek(&mut bytes[read..]).await else {
            return Err(HeaderError::Closed);
        };
        let seen = read + count;
        // Given a version 1 line that has ended early, the parser would wait for the missing
        // fields.
        let line_ended = bytes[0] == b'P' && bytes[..seen].contains(&b'\n');
        let (header, end) = match ProxyHeader::parse(&bytes[..seen], ParseConfig::default()) {
            Ok((parsed, end)) => {
                let process = parsed.unique_id().and_then(BalancerProcess::named_by);
                let header = Header {
                    source: parsed.proxied_address().map(|addresses| addresses.source),
                    process: process.unwrap_or(BalancerProcess::UNNAMED),
                };
                (Some(header), end)
            }
            Err(proxy_header::Error::BufferTooShort) if !line_ended => (None, seen),
            Err(_) => break,
        };
        let taken = stream.read_exact(&mut bytes[read..end]).await;
        read += taken.map_err(|_| HeaderError::Closed)?;
        if let Some(header) = header {
            return Ok(header);
        }
    }
    Err(HeaderError::Invalid)
}
