//! One request that a [`LossyNetwork`](crate::LossyNetwork) keeps back, so that it arrives late.

use tokio::sync::watch::Sender;

use crate::{Api, wait_until};

/// A frame's size, and its API key.
const KEY_END: usize = 6;

/// What the sender of a held request goes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meanwhile {
    /// It hears nothing, as when packets are lost.
    Silence,
    /// Its end of the connection is closed at once, as by a balancer that gives up.
    Close,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Awaited,
    Held,
    Released,
    /// The server has responded since, or has closed the connection.
    Delivered,
    /// The connection was reset while the request was held.
    Lost,
}

/// Dropping it releases the request, or ends the wait for one.
pub struct HeldRequest(pub(crate) Trap);

#[derive(Clone)]
pub(crate) struct Trap {
    pub api: Api,
    pub transactional_id: String,
    pub meanwhile: Meanwhile,
    pub stage: Sender<Stage>,
}

impl HeldRequest {
    pub fn is_awaited(&self) -> bool {
        *self.0.stage.borrow() == Stage::Awaited
    }

    pub fn is_held(&self) -> bool {
        *self.0.stage.borrow() == Stage::Held
    }

    #[track_caller]
    pub fn await_held(&self) {
        wait_until("the request to be held", || self.is_held());
    }

    /// Returns once the server has dealt with the request.
    #[track_caller]
    pub fn release(self) {
        assert!(
            self.0.advance(Stage::Held, Stage::Released),
            "no request was held"
        );
        wait_until("the late request to be delivered", || {
            *self.0.stage.borrow() == Stage::Delivered
        });
    }
}

impl Drop for HeldRequest {
    fn drop(&mut self) {
        self.0.advance(Stage::Awaited, Stage::Delivered);
        self.0.advance(Stage::Held, Stage::Released);
    }
}

impl Trap {
    /// Gives false unless the trap was at the stage `from`.
    pub fn advance(&self, from: Stage, to: Stage) -> bool {
        self.stage.send_if_modified(|stage| {
            let is_due = *stage == from;
            *stage = if is_due { to } else { *stage };
            is_due
        })
    }

    pub async fn until(&self, stage: Stage) {
        let _ = self.stage.subscribe().wait_for(|now| *now >= stage).await;
    }

    /// Takes the bytes if they have the start of a request with one of `keys`, and the whole id.
    pub fn catch(&self, keys: &[i16], bytes: &[u8]) -> bool {
        let id = self.transactional_id.as_bytes();
        let has_id = |window: &[u8]| window.starts_with(id) && !window[id.len()].is_ascii_graphic();
        keys.contains(&(self.api as i16))
            && bytes.windows(id.len() + 1).any(has_id)
            && self.advance(Stage::Awaited, Stage::Held)
    }
}

/// Finds where each request of a connection begins.
#[derive(Default)]
pub(crate) struct RequestScanner {
    start: Vec<u8>,
    /// How much of the current frame is still to come, after its start.
    rest: usize,
}

impl RequestScanner {
    /// Gives the API key of each request that begins in the connection's next bytes.
    pub fn scan(&mut self, mut bytes: &[u8]) -> Vec<i16> {
        let mut keys = Vec::new();
        while !bytes.is_empty() {
            let skipped = self.rest.min(bytes.len());
            self.rest -= skipped;
            let taken = (KEY_END - self.start.len()).min(bytes.len() - skipped);
            self.start.extend(&bytes[skipped..skipped + taken]);
            bytes = &bytes[skipped + taken..];
            if let [a, b, c, d, high, low] = self.start[..] {
                keys.push(i16::from_be_bytes([high, low]));
                self.rest = (u32::from_be_bytes([a, b, c, d]) as usize).saturating_sub(2);
                self.start.clear();
            }
        }
        keys
    }
}
