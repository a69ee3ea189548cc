//! Sockets and TLS.

pub mod echo;
mod socket;
pub mod tls;

pub use socket::{
    Stream, dial, is_hang_up, is_lost_host, is_out_of_files, set_probe_timeout, size_buffers, tune,
    within,
};
