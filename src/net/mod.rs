//! Sockets, TLS and the PROXY protocol.

pub mod echo;
pub mod proxy_protocol;
mod socket;
pub mod tls;

pub use socket::{
    Stream, dial, is_hang_up, is_lost_host, is_out_of_files, reset_on_close, set_probe_timeout,
    size_buffers, tune, within,
};
