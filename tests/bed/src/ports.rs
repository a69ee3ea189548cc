//! Free loopback ports, in runs, since the proxy serves each node at a fixed offset.
//!
//! A port is given out long before its owner binds it, so being free does not show that no other test
//! program has it. Each program therefore claims blocks of ports, by listening on the first port of a
//! block until the program ends.

use std::collections::VecDeque;
use std::net::TcpListener;
use std::ops::Range;
use std::sync::Mutex;

/// Below the ephemeral range, so that no outgoing connection takes a port before its owner binds it.
const PORTS: Range<u16> = 20_000..32_700;
const BLOCK_SIZE: u16 = 100;

/// Ports that only this program gives out.
struct Block {
    claim: TcpListener,
    unused: Range<u16>,
}

impl Block {
    fn claim() -> Option<Self> {
        let claim = PORTS.step_by(BLOCK_SIZE.into()).find_map(listen)?;
        Some(Self::behind(claim))
    }

    fn behind(claim: TcpListener) -> Self {
        let first = claim.local_addr().unwrap().port();
        let unused = first + 1..first + BLOCK_SIZE;
        Self { claim, unused }
    }

    fn take(&mut self, count: u16) -> Option<u16> {
        let is_free = |first: &u16| (*first..first + count).all(|port| listen(port).is_some());
        let first = (self.unused.start..=self.unused.end - count).find(is_free)?;
        self.unused.start = first + count;
        Some(first)
    }
}

fn listen(port: u16) -> Option<TcpListener> {
    TcpListener::bind(("127.0.0.1", port)).ok()
}

/// The first of `count` consecutive free ports that no other test was given, in any program. Once
/// every block is claimed, this program gives out again what is free in its oldest block.
pub fn free_ports(count: u16) -> u16 {
    static BLOCKS: Mutex<VecDeque<Block>> = Mutex::new(VecDeque::new());
    let mut blocks = BLOCKS.lock().unwrap();
    for _ in PORTS.step_by(BLOCK_SIZE.into()) {
        if let Some(first) = blocks.back_mut().and_then(|block| block.take(count)) {
            return first;
        }
        let next = Block::claim().or_else(|| Some(Block::behind(blocks.pop_front()?.claim)));
        blocks.extend(next);
    }
    panic!("no {count} consecutive loopback ports are free");
}

/// A loopback address at which nothing listens, and which no other test was given.
pub fn unused_address() -> String {
    format!("127.0.0.1:{}", free_ports(1))
}
