//! Free loopback ports, in runs, since the proxy serves each node at a fixed offset.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU32, Ordering};

/// Below the ephemeral range, so that no outgoing connection takes a port before its owner binds it.
const FIRST: u32 = 20_000;
const SPAN: u32 = 12_000;

/// The first of `count` consecutive free ports that nothing else in this process was given.
pub fn free_ports(count: u16) -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let own_start = std::process::id() % 12 * 1_000;
    for _ in 0..SPAN {
        let offset = own_start + TAKEN.fetch_add(count.into(), Ordering::Relaxed);
        let first = (FIRST + offset % SPAN) as u16;
        if (first..first + count).all(|port| TcpListener::bind(("127.0.0.1", port)).is_ok()) {
            return first;
        }
    }
    panic!("no {count} consecutive loopback ports are free");
}

/// A loopback address at which nothing listens, and which nothing else in this process was given.
pub fn unused_address() -> String {
    format!("127.0.0.1:{}", free_ports(1))
}
