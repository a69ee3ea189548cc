//! Sockets and TLS.

mod socket;
pub mod tls;

pub use socket::{
    ECHO_GREETING, Stream, dial, is_hang_up, is_lost_host, is_out_of_files, set_probe_timeout,
    size_buffers, tune, within,
};
