//! The balancer in front of the proxies, and each proxy's connection to its own address through it.

use std::cell::Cell;
use std::mem::replace;
use std::rc::Rc;
use std::time::Duration;

use fencepost_core::base::Moment;

use crate::proxy::{Proxy, Stage};
use crate::time::ms;
use crate::world::{PlantedFault, World};

/// The health checks take this long to notice a change.
const CHECK_LAG: Duration = ms(1_000);

#[derive(Default)]
pub struct Balancer {
    /// Until then, no client can connect.
    down_until: Cell<Moment>,
    restarts: Cell<u32>,
}

impl Balancer {
    /// Closes every connection, and takes no new one `until` then.
    pub fn restart(&self, world: &World, until: Moment) {
        self.down_until.update(|earlier| earlier.max(until));
        self.restarts.update(|count| count + 1);
        for process in world.processes.borrow().iter() {
            process.drop_connections();
        }
    }

    /// Picks the proxy for a new connection. A frozen proxy's kernel still accepts connections.
    pub fn deal(&self, world: &World) -> Option<Rc<Proxy>> {
        let is_listed = |proxy: &Rc<Proxy>| {
            let seems_ready = match proxy.stage() {
                (Stage::Ready, _) => true,
                (Stage::Stopping, since) => world.now() < since + CHECK_LAG,
                _ => false,
            };
            seems_ready && !proxy.machine.is_unlisted.get()
        };
        let mut listed = Vec::from_iter(world.proxies().filter(is_listed));
        if listed.is_empty() || world.now() < self.down_until.get() {
            return None;
        }
        Some(listed.swap_remove(world.below(listed.len() as u64) as usize))
    }
}

/// Plays `src/jobs/balancer/`. A proxy echoes its own pings, so only the balancer can fail them.
pub struct Pinger {
    /// How often the balancer had restarted at the last echo.
    restarts: u32,
    /// The last echo, by the proxy's own clock.
    answered_at: Moment,
    is_down: bool,
}

impl Pinger {
    pub fn new(proxy: &Proxy) -> Self {
        Self {
            restarts: proxy.world.balancer.restarts.get(),
            answered_at: proxy.now(),
            is_down: false,
        }
    }

    pub fn ping(&mut self, proxy: &Proxy) {
        let (world, now) = (&proxy.world, proxy.now());
        let (balancer, health) = (&world.balancer, proxy.core().stalls().balancer());
        let has_restarted = replace(&mut self.restarts, balancer.restarts.get()) != self.restarts;
        if has_restarted && !self.is_down && !world.has(PlantedFault::MissTheBalancersRestart) {
            self.is_down = true;
            world.referee().note_balancer_missed();
            health.note_loss(self.answered_at, now);
            health.note_down(self.answered_at);
        }
        if world.now() >= balancer.down_until.get() {
            if replace(&mut self.is_down, false) {
                world.referee().note_clock_restart(world.now());
                health.note_up(self.answered_at, now);
            }
            self.answered_at = now;
        }
    }
}
