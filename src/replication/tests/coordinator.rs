//! One id's coordinator, as far as an abort meets it.

use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use fencepost_core::base::{Moment, Producer};
use fencepost_core::hygiene::{
    Blockage, Conclusion, Coordinator, Description, Doubt, Method, Receipt, Routes, Suspect,
    Trouble, pursue,
};

use super::World;

type Hook = Box<dyn FnMut(&mut World)>;

#[derive(Default)]
pub struct Cluster {
    pub epoch: i16,
    pub opened_at: Option<Duration>,
    /// When each was sent, and by which replica.
    pub aborts: Vec<(Duration, usize)>,
    pub conclusions: Vec<Conclusion>,
    pub doubts: Vec<Doubt>,
    /// Called as an abort arrives.
    pub on_abort: Option<fn(&mut World)>,
    /// Called at each moment of a pursuit's waiting.
    pub meanwhile: Option<Hook>,
}

struct Line<'a>(&'a mut World, usize);

impl World {
    pub fn pursue(&mut self, at: usize, suspect: &Suspect) {
        let (ledger, mut line) = (self.replicas[at].ledger.clone(), Line(self, at));
        let mut concluded = None;
        {
            let report = |it: &Conclusion, _: &[_]| concluded = Some(it.clone());
            let pursuit = pin!(pursue(&ledger, suspect, &mut line, report));
            assert!(
                pursuit
                    .poll(&mut Context::from_waker(Waker::noop()))
                    .is_ready()
            );
        }
        self.cluster.conclusions.extend(concluded);
    }
}

impl Coordinator for Line<'_> {
    fn now(&self) -> Moment {
        self.0.now(self.1)
    }

    async fn sleep_until(&mut self, until: Moment) {
        while self.now() < until {
            self.0.tick();
            if let Some(mut meanwhile) = self.0.cluster.meanwhile.take() {
                meanwhile(self.0);
                self.0.cluster.meanwhile = Some(meanwhile);
            }
        }
    }

    async fn connect(&mut self) -> Result<Option<Method>, Trouble> {
        Ok(Some(Method::EndTxnV5))
    }

    async fn writes_beyond(
        &mut self,
        _: &Routes,
        _: &Description,
    ) -> Result<Vec<Blockage>, Trouble> {
        Ok(Vec::new())
    }

    async fn describe(&mut self) -> Result<Description, Trouble> {
        let Cluster {
            epoch, opened_at, ..
        } = self.0.cluster;
        Ok(Description {
            state: opened_at.map_or("CompleteCommit", |_| "Ongoing").into(),
            producer: Producer::new(7, epoch),
            start_time_ms: opened_at.unwrap_or_default().as_millis() as i64,
            timeout_ms: 900_000,
            partitions: Vec::new(),
        })
    }

    async fn abort(&mut self, _: Method, _: Producer, _: i32) -> Result<Receipt, Trouble> {
        self.0.cluster.on_abort.inspect(|hook| hook(self.0));
        let cluster = &mut self.0.cluster;
        (cluster.epoch, cluster.opened_at) = (cluster.epoch + 1, None);
        cluster.aborts.push((self.0.time, self.1));
        Ok(Receipt::Accepted)
    }
}
