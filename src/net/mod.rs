//! Sockets and TLS.

mod socket;
pub mod tls;

pub use socket::{Stream, dial, is_hang_up, is_out_of_files, size_buffers, tune, within};
