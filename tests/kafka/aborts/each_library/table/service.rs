//! A row for an application that uses a client library directly.

use std::thread;
use std::time::Duration;

use testbed::{Client, Host, Library, PATIENCE};

use super::fault::Fault;
use super::subject::{COMMITS, Subject, assert_reported, seconds};
use crate::aborts::each_library::scenario::{Scenario, pushes_telemetry};
use crate::aborts::each_library::site::{MARGIN, Site};

/// librdkafka asks again for a group's unstable offsets after up to this long.
const OFFSET_RETRY_BACKOFF: Duration = Duration::from_secs(1);

pub struct Service {
    scenario: Scenario,
    library: Library,
    client: Client,
    /// The topic that the service consumes, which is also its group's name.
    input: Option<String>,
    successor: Option<Client>,
    host: Host,
}

impl Service {
    pub fn start(site: &Site, host: Host, library: Library, fault: Fault) -> Self {
        let settings: &[&str] = match (library, fault) {
            // With franz-go's default of 40 s, the broker itself would end the pause.
            (Library::FranzGo, Fault::Pause) => &["transaction.timeout.ms=60000"],
            _ => &[],
        };
        let mut scenario = Scenario::new(site);
        Self {
            client: host.run(|| scenario.producer(library, settings)),
            successor: None,
            input: None,
            scenario,
            library,
            host,
        }
    }

    /// The consumer joins no group, so its successor waits for the offsets and not for a rebalance.
    pub fn consuming(mut self) -> Self {
        let input = self.scenario.site.new_name();
        self.scenario.site.cluster.create_topic(&input, 1);
        self.scenario.feed(&input, "input");
        self.client.assign(&input, &input);
        assert_eq!(self.client.poll_values(1, PATIENCE), ["input"]);
        self.input = Some(input);
        self
    }

    fn is_only_reported(&self, fault: Fault) -> bool {
        fault == Fault::Freeze && !pushes_telemetry(self.library)
    }
}

impl Subject for Service {
    fn open_transaction(&mut self) {
        self.client.begin().unwrap();
        self.client.send(&self.scenario.topic, 0, "open").unwrap();
        if let Some(input) = &self.input {
            self.client.send_offset(input, 0, 1).unwrap();
        }
        self.scenario.assert_blocked();
    }

    fn suffer(&mut self, fault: Fault) -> String {
        let struck = fault.strike(&self.host, |signal| self.client.signal(signal));
        let Some((trigger, threshold)) = fault.trigger() else {
            let reported = (!pushes_telemetry(self.library)).then_some("no_heartbeat");
            assert_eq!(self.scenario.reasons("spared"), reported.as_slice());
            self.scenario.assert_commits(&mut self.client);
            return COMMITS.into();
        };
        if self.is_only_reported(fault) {
            let Scenario {
                site, name, topic, ..
            } = &self.scenario;
            let waited = assert_reported(site, name, topic, "no_heartbeat", threshold, struck);
            return format!("Reported, {}", seconds(waited));
        }
        thread::scope(|scope| {
            if fault == Fault::Successor {
                let successor = self
                    .successor
                    .insert(self.host.run(|| self.scenario.site.client(self.library)));
                let input = self.input.as_deref();
                let id = format!("after-{}", self.scenario.name);
                scope.spawn(move || {
                    successor.init(&id, &[]).unwrap();
                    if let Some(input) = input {
                        successor.assign(input, input);
                        assert_eq!(successor.poll_values(1, threshold * 3), ["input"]);
                        let waited = struck.elapsed().unwrap();
                        let in_time = threshold..threshold + MARGIN + OFFSET_RETRY_BACKOFF;
                        assert!(
                            in_time.contains(&waited),
                            "it waited {waited:?} for offsets"
                        );
                    }
                });
            }
            seconds(self.scenario.assert_freed(trigger, threshold, struck).1)
        })
    }

    fn recover(mut self: Box<Self>, fault: Fault) {
        if let Some(successor) = &mut self.successor {
            successor.transact(&self.scenario.topic, "next").unwrap();
            self.scenario.assert_reads(&["next"]);
        }
        if fault == Fault::Pause || !fault.lift(&self.host, |signal| self.client.signal(signal)) {
            return;
        }
        if self.is_only_reported(fault) {
            self.scenario.assert_commits(&mut self.client);
        } else {
            let error = self.scenario.assert_fenced(&mut self.client);
            println!("{}, {fault:?}: the survivor sees {error}", self.library);
        }
    }
}
