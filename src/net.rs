//! TCP as the relay and the proxy's own client both use it.

use std::io;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::domain::HostPort;

/// Short enough that a client, which waits about ten seconds, outlasts two dead bootstrap addresses.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const KEEPALIVE_IDLE: Duration = Duration::from_secs(60);

pub async fn dial(address: &HostPort) -> io::Result<TcpStream> {
    let connecting = TcpStream::connect((address.host.as_str(), address.port));
    let stream = timeout(CONNECT_TIMEOUT, connecting).await.map_err(|_| {
        let cause = format!("no answer within {CONNECT_TIMEOUT:?}");
        io::Error::new(io::ErrorKind::TimedOut, cause)
    })??;
    tune(&stream)?;
    Ok(stream)
}

pub fn tune(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    SockRef::from(stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_IDLE))
}
