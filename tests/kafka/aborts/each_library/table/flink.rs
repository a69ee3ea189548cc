//! The row for a Flink job that the policy does not declare.
//!
//! Each fault strikes between a checkpoint and its commit, when an abort would lose records.

use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use testbed::Host;
use testbed::frameworks::{Application, FlinkJob, Naming, Route};

use super::fault::Fault;
use super::subject::{COMMITS, Subject, assert_reported, seconds};
use crate::aborts::each_library::site::{MARGIN, Site};
use crate::frameworks::late_commits::pause_before_the_commit;
use crate::frameworks::pipeline::{Feed, PARTITIONS, Pipeline};

/// Each checkpoint takes new producer ids, and all clients share the budget of one source address.
pub const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(2);

pub fn pipeline(site: &Site) -> Pipeline {
    let (bootstrap, name) = (site.bootstrap.clone(), site.new_name());
    let route = Route { bootstrap, name };
    site.cluster.create_topic(&route.name, PARTITIONS);
    site.cluster.create_topic(&route.output(), PARTITIONS);
    Pipeline {
        cluster: Arc::clone(&site.cluster),
        proxy: Arc::clone(&site.proxy),
        route,
    }
}

pub fn job(pipeline: &Pipeline) -> FlinkJob<'_> {
    let mut job = FlinkJob::new(&pipeline.route, Naming::Incrementing);
    job.checkpoint_interval = CHECKPOINT_INTERVAL;
    job
}

pub struct Flink {
    site: Site,
    pipeline: &'static Pipeline,
    job: FlinkJob<'static>,
    feed: Feed<'static>,
    application: Application,
    /// The ids that have a transaction open when the fault strikes.
    pending: Vec<String>,
    host: Host,
}

impl Flink {
    pub fn start(site: &Site, host: Host) -> Self {
        // The job and the feed borrow the pipeline, so it lives until the test's process ends.
        let pipeline = &*Box::leak(Box::new(pipeline(site)));
        let (job, mut feed) = (job(pipeline), pipeline.feed());
        let application = host.run(|| job.start());
        feed.until_copied();
        Self {
            site: site.clone(),
            pipeline,
            job,
            feed,
            application,
            pending: Vec::new(),
            host,
        }
    }
}

impl Subject for Flink {
    fn open_transaction(&mut self) {
        pause_before_the_commit(&self.job, &mut self.application, &mut self.feed);
        self.pending = self.pipeline.open_ids();
        assert!(!self.pending.is_empty() && self.pipeline.blocked() > 0);
    }

    fn suffer(&mut self, fault: Fault) -> String {
        let struck = fault.strike(&self.host, |signal| self.application.signal(signal));
        let Some((_, threshold)) = fault.trigger() else {
            return COMMITS.into();
        };
        let (site, output) = (&self.site, self.pipeline.route.output());
        let report =
            |id: &String| assert_reported(site, id, &output, "may_commit_late", threshold, struck);
        let waited = self.pending.iter().map(report).max().unwrap();
        // An abort would have come by the end of this wait.
        sleep((threshold + MARGIN * 2).saturating_sub(struck.elapsed().unwrap()));
        format!("Reported, {}", seconds(waited))
    }

    /// After a fault the job is restored from its checkpoint, so a new process commits.
    fn recover(mut self: Box<Self>, fault: Fault) {
        if fault == Fault::Successor {
            // A job takes both cores to start, so this one has waited for the other rows' deadlines.
            let successor = pipeline(&self.site);
            let _running = self.host.run(|| job(&successor).start());
            successor.feed().until_copied();
        }
        let open = self.pipeline.open_ids();
        assert!(self.pending.iter().all(|id| open.contains(id)), "{open:?}");
        if fault == Fault::Pause {
            self.application.resume();
        } else {
            drop(self.application);
            self.host.restore();
            self.application = self.host.run(|| self.job.start());
        }
        self.feed.assert_exact();
        assert_eq!(self.application.failures(), [""; 0]);
        let aborts = self.site.reasons("abort", &self.pipeline.route.name);
        assert_eq!(aborts, [""; 0]);
    }
}
