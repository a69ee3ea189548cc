//! The row for a transactional Spring Kafka listener.

use std::thread;

use testbed::frameworks::{Application, Point, Route, SpringListener};
use testbed::{Host, wait_until};

use super::fault::Fault;
use super::subject::{COMMITS, Subject, seconds};
use crate::aborts::each_library::scenario::Scenario;
use crate::aborts::each_library::site::Site;

pub struct Spring {
    scenario: Scenario,
    route: Route,
    application: Application,
    host: Host,
}

impl Spring {
    pub fn start(site: &Site, host: Host) -> Self {
        let (bootstrap, name) = (site.bootstrap.clone(), site.new_name());
        let route = Route { bootstrap, name };
        site.cluster.create_topic(&route.name, 1);
        let mut scenario = Scenario::with_topic(site, route.name.clone(), route.output());
        let prefix = format!("{}-", route.name);
        let application = host.run(|| SpringListener::start_with_defaults(&route, &prefix));
        scenario.feed(&route.name, "before");
        scenario.assert_reads(&["before"]);
        Self {
            scenario,
            route,
            application,
            host,
        }
    }
}

impl Subject for Spring {
    fn open_transaction(&mut self) {
        self.application.pause_at(Point::Commit);
        self.scenario.feed(&self.route.name, "open");
        wait_until("Spring to reach its commit", || {
            !self.application.waiting().is_empty()
        });
        self.scenario.assert_blocked();
    }

    fn suffer(&mut self, fault: Fault) -> String {
        let struck = fault.strike(&self.host, |signal| self.application.signal(signal));
        let Some((trigger, threshold)) = fault.trigger() else {
            self.application.resume();
            self.scenario.assert_reads(&["open", "behind"]);
            self.scenario.assert_not_aborted();
            assert_eq!(self.scenario.reasons("spared"), [""; 0]);
            return COMMITS.into();
        };
        let (host, route) = (&self.host, &self.route);
        thread::scope(|scope| {
            let prefix = format!("after-{}-", route.name);
            let start = move || host.run(|| SpringListener::start_with_defaults(route, &prefix));
            let successor = (fault == Fault::Successor).then(|| scope.spawn(start));
            let (_, waited) = self.scenario.assert_freed(trigger, threshold, struck);
            if let Some(successor) = successor {
                self.application = successor.join().unwrap();
            }
            seconds(waited)
        })
    }

    /// A successor gets its partition only when the dead member's session ends, after 45 s. So only a
    /// survivor's output is checked.
    fn recover(mut self: Box<Self>, fault: Fault) {
        if !fault.lift(&self.host, |signal| self.application.signal(signal)) {
            return;
        }
        self.application.resume();
        if fault != Fault::Pause {
            self.scenario.assert_reads(&["open"]);
        }
        self.scenario.feed(&self.route.name, "last");
        self.scenario.assert_reads(&["last"]);
    }
}
