//! The connection that a proxy makes to its own advertised address, where any replica answers it.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::proxy_protocol::BalancerProcess;
use super::within;

/// The connection begins with this in each direction. As the size of a Kafka frame, it would mean
/// over a gigabyte.
pub const GREETING: [u8; 4] = *b"FNCP";
/// The replica sends each of these back.
pub const PING: u8 = b'.';
/// The replica sends this back too, followed by an [`Answerer`]. A release that does not know it
/// closes the connection.
pub const WHO: u8 = b'?';
/// A replica that is stopping sends this, so that its close is not taken for the balancer's.
pub const FAREWELL: u8 = b'!';

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// The replica at the far end of an echo, and the way by which the echo reached it.
#[derive(Clone, Copy)]
pub struct Answerer {
    /// Each run of a proxy draws this at random.
    pub run: u64,
    pub process: BalancerProcess,
    /// The replica is heard on the state topic.
    pub has_topic: bool,
}

impl Answerer {
    pub fn to_bytes(self) -> Vec<u8> {
        let (run, process) = (self.run.to_be_bytes(), self.process.0.to_be_bytes());
        [&[WHO][..], &run, &process, &[self.has_topic.into()]].concat()
    }

    async fn read(stream: &mut TcpStream) -> io::Result<Self> {
        if stream.read_u8().await? != WHO {
            return Err(not_a_proxy());
        }
        Ok(Self {
            run: stream.read_u64().await?,
            process: BalancerProcess(stream.read_u64().await?),
            has_topic: stream.read_u8().await? != 0,
        })
    }
}

pub struct Echo {
    pub stream: TcpStream,
    pub answerer: Answerer,
}

impl Echo {
    pub async fn connect(address: SocketAddr) -> io::Result<Self> {
        let greeting = async {
            let mut stream = TcpStream::connect(address).await?;
            stream.write_all(&[&GREETING[..], &[WHO]].concat()).await?;
            let mut greeting = [0; GREETING.len()];
            stream.read_exact(&mut greeting).await?;
            if greeting != GREETING {
                return Err(not_a_proxy());
            }
            let answerer = Answerer::read(&mut stream).await?;
            Ok(Self { stream, answerer })
        };
        within(CONNECT_TIMEOUT, greeting).await
    }
}

pub fn not_a_proxy() -> io::Error {
    io::Error::other("what answers there is not fencepost")
}
