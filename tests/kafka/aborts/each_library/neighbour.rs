//! Another client of the producer's library, on its host, with the heartbeat setting.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use testbed::requests::{error, produce};
use testbed::{Api, Client, Library, PATIENCE};

use super::scenario::{BEAT, Scenario, Setup, words};
use crate::fixture::clusters::THREE_BROKERS;

#[derive(Clone, Copy, Debug)]
pub enum Role {
    /// With no producer id, and nothing to send after one record.
    IdleProducer,
    /// Commits a few transactions each second.
    WorkingProducer,
    Consumer,
}

pub struct Neighbour {
    stop: Sender<()>,
    work: JoinHandle<Client>,
}

impl Neighbour {
    pub fn start(scenario: &Scenario, role: Role, setup: Setup) -> Self {
        let name = format!("beside-{}", scenario.name);
        THREE_BROKERS.create_topic(&name, 1);
        let (mut client, settings) = (scenario.client(), scenario.settings(setup));
        let mut settings = words(&settings);
        match role {
            Role::IdleProducer => {
                client.new_producer(&[&settings[..], &["enable.idempotence=false"]].concat());
                client.send(&name, 0, "once").unwrap();
            }
            Role::WorkingProducer => client.init(&name, &settings).unwrap(),
            Role::Consumer => {
                let record = produce(&THREE_BROKERS, &name, -1, "to read");
                assert_eq!(error(&THREE_BROKERS.call(0, Api::Produce, 9, &record)), 0);
                if scenario.library == Library::KafkaJs {
                    // It asks for Metadata only between fetches, which wait for 5 s by default.
                    settings.push("fetch.wait.max.ms=200");
                }
                client.subscribe_with(&name, &name, &settings);
                assert_eq!(client.poll(1, PATIENCE).len(), 1);
            }
        }
        let (stop, stopped) = mpsc::channel();
        let work = thread::spawn(move || {
            while stopped.recv_timeout(BEAT / 5) == Err(RecvTimeoutError::Timeout) {
                match role {
                    Role::IdleProducer => {}
                    Role::WorkingProducer => client.transact(&name, "work").unwrap(),
                    Role::Consumer => drop(client.poll(1, Duration::from_millis(100))),
                }
            }
            client
        });
        Self { stop, work }
    }

    /// Fails if any of its work has.
    pub fn stop(self) -> Client {
        drop(self.stop);
        self.work.join().unwrap()
    }
}
