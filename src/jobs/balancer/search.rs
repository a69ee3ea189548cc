//! Reaches a chosen replica through a balancer, which deals connections out as it likes.

use std::io;
use std::net::SocketAddr;

use crate::net::echo::{Answerer, Echo};

/// This is more than a group has replicas.
const MAX_ATTEMPTS: usize = 16;

/// Connects again and again until the answerer is `wanted`, and gives the last echo that it got.
/// The other echoes stay open meanwhile, or a balancer that counts connections would choose the same
/// replica each time.
pub(super) async fn search(
    address: SocketAddr,
    wanted: impl Fn(&Answerer) -> bool,
) -> io::Result<Echo> {
    let (mut last, mut others) = (Echo::connect(address).await?, Vec::new());
    for _ in 1..MAX_ATTEMPTS {
        if wanted(&last.answerer) {
            break;
        }
        let Ok(next) = Echo::connect(address).await else {
            break;
        };
        others.push(std::mem::replace(&mut last, next));
    }
    Ok(last)
}
