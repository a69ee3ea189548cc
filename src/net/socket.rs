//! TCP helpers that the relay and the proxy's own Kafka client share.

use std::io;
use std::num::NonZeroU32;
use std::time::Duration;

use fencepost_core::base::HostPort;
use rustix::io::Errno;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsStream;
use tokio_util::either::Either;

use crate::config::Sockets;

/// A client waits about ten seconds to connect, which with this timeout outlasts two dead bootstrap
/// addresses.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const KEEPALIVE_IDLE: Duration = Duration::from_secs(60);
/// These two are Linux's defaults.
const SLOW_PROBE_INTERVAL: Duration = Duration::from_secs(75);
const SLOW_PROBES: u32 = 9;

pub type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

pub async fn dial(address: &HostPort) -> io::Result<TcpStream> {
    let connecting = TcpStream::connect((address.host.as_str(), address.port));
    let stream = within(CONNECT_TIMEOUT, connecting).await?;
    tune(&stream)?;
    Ok(stream)
}

pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    timeout(limit, work).await.map_err(|_| {
        let cause = format!("no answer within {limit:?}");
        io::Error::new(io::ErrorKind::TimedOut, cause)
    })?
}

/// Returns whether the error means that the peer closed the connection. Under TLS, a close without
/// close_notify is such an error.
pub fn is_hang_up(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}

/// Applies `[sockets]`. The kernel caps both sizes, which on Linux is at `net.core.rmem_max` and
/// `wmem_max`.
pub fn size_buffers(stream: &TcpStream, sockets: &Sockets) -> io::Result<()> {
    let (socket, bytes) = (SockRef::from(stream), |size: NonZeroU32| {
        size.get().min(i32::MAX as u32) as usize
    });
    if let Some(size) = sockets.receive_buffer_bytes {
        socket.set_recv_buffer_size(bytes(size))?;
    }
    if let Some(size) = sockets.send_buffer_bytes {
        socket.set_send_buffer_size(bytes(size))?;
    }
    Ok(())
}

/// Returns whether the error means that the process, or the whole system, may open no more files.
pub fn is_out_of_files(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::NFILE | Errno::MFILE)
    )
}

pub fn tune(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    SockRef::from(stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_IDLE))
}

/// Makes the connection fail once its peer's host has answered nothing for `timeout`, or with
/// `None` goes back to the slow probes of [`tune`].
pub fn set_probe_timeout(stream: &Stream, timeout: Option<Duration>) -> io::Result<()> {
    let socket = socket_of(stream);
    let second = Duration::from_secs(1);
    let (idle, interval, probes) = match timeout {
        Some(timeout) => {
            // The timeout runs from the host's last answer. So the longer the probes pause, the
            // shorter the outage that can end the connection.
            let idle = Duration::from_secs(timeout.as_secs() / 3).clamp(second, KEEPALIVE_IDLE);
            (
                idle,
                second,
                timeout.saturating_sub(idle).as_secs().clamp(1, 127) as u32,
            )
        }
        None => (KEEPALIVE_IDLE, SLOW_PROBE_INTERVAL, SLOW_PROBES),
    };
    // No probe is sent while a response is unacknowledged, so that needs a timeout of its own.
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(timeout)?;
    socket.set_tcp_keepalive(
        &TcpKeepalive::new()
            .with_time(idle)
            .with_interval(interval)
            .with_retries(probes),
    )
}

/// Makes the close a reset, which discards what the peer has not acknowledged.
pub fn reset_on_close(stream: &Stream) -> io::Result<()> {
    socket_of(stream).set_linger(Some(Duration::ZERO))
}

fn socket_of(stream: &Stream) -> SockRef<'_> {
    match stream {
        Either::Left(plain) => SockRef::from(plain),
        Either::Right(tls) => SockRef::from(tls.get_ref().0),
    }
}

/// Returns whether the error means that the peer's host has stopped answering.
pub fn is_lost_host(error: &io::Error) -> bool {
    use io::ErrorKind::{HostUnreachable, NetworkUnreachable, TimedOut};
    matches!(
        error.kind(),
        TimedOut | HostUnreachable | NetworkUnreachable
    )
}
