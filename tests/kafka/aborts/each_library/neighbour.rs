//! Another client with a producer's library and address.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use testbed::requests::{error, produce};
use testbed::{Api, Client, Library, PATIENCE};

use super::site::Site;

const WORK_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug)]
pub enum Role {
    /// It has no producer id, and nothing to send after one record.
    IdleProducer,
    /// It commits about two transactions each second.
    WorkingProducer,
    Consumer,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::IdleProducer, Self::WorkingProducer, Self::Consumer];
}

pub struct Neighbour {
    stop: Sender<()>,
    work: JoinHandle<Client>,
}

impl Neighbour {
    pub fn start(site: &Site, library: Library, role: Role, settings: &[&str]) -> Self {
        let name = site.new_name();
        site.cluster.create_topic(&name, 1);
        let mut client = site.client(library);
        match role {
            Role::IdleProducer => {
                client.new_producer(&[settings, &["enable.idempotence=false"]].concat());
                client.send(&name, 0, "once").unwrap();
            }
            Role::WorkingProducer => client.init(&name, settings).unwrap(),
            Role::Consumer => {
                let record = produce(&site.cluster, &name, -1, "to read");
                assert_eq!(error(&site.cluster.call(0, Api::Produce, 9, &record)), 0);
                client.subscribe_with(&name, &name, settings);
                assert_eq!(client.poll(1, PATIENCE).len(), 1);
            }
        }
        let (stop, stopped) = mpsc::channel();
        let work = thread::spawn(move || {
            while stopped.recv_timeout(WORK_INTERVAL) == Err(RecvTimeoutError::Timeout) {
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
