//! Of each library an idempotent producer, a transactional one and a consumer, each on a thread.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use testbed::{Access, Client, Library, wait_until};

use super::journal::{Fate, Journal, PARTITIONS, rounds};
use super::workers::Worker;

const LIBRARIES: [(Library, &str); 2] =
    [(Library::Java, "java"), (Library::Librdkafka, "librdkafka")];

pub struct Load {
    journal: Arc<Mutex<Journal>>,
    producers: Crew,
    consumers: Crew,
    started: Instant,
}

impl Load {
    pub fn start(bootstrap: &str, access: &Access) -> Self {
        // librdkafka would wait up to ten seconds before it tried a restarted node.
        let access = access.clone().setting("reconnect.backoff.max.ms=1000");
        let journal = Arc::<Mutex<Journal>>::default();
        let (mut producers, mut consumers) = (Crew::default(), Crew::default());
        for (library, prefix) in LIBRARIES {
            let hire = |crew: &mut Crew, role: &str, work: fn(Worker)| {
                let name = format!("{prefix}-{role}");
                let worker = Worker {
                    name: name.clone(),
                    client: Client::start_with(library, bootstrap, &access),
                    journal: Arc::clone(&journal),
                    stop: Arc::clone(&crew.stop),
                };
                let thread = thread::Builder::new().name(name.clone());
                crew.threads
                    .push(thread.spawn(move || work(worker)).unwrap());
                name
            };
            let Journal { written, read, .. } = &mut *journal.lock().unwrap();
            let idempotent = hire(&mut producers, "idempotent", Worker::write_idempotently);
            let transactional = hire(&mut producers, "transactional", Worker::write_transactions);
            written.extend([(idempotent, vec![]), (transactional, vec![])]);
            read.insert(hire(&mut consumers, "consumer", Worker::consume), vec![]);
        }
        Self {
            journal,
            producers,
            consumers,
            started: Instant::now(),
        }
    }

    pub fn transactional_ids() -> Vec<String> {
        let ids = LIBRARIES.map(|(_, prefix)| format!("{prefix}-transactional"));
        [ids, Self::groups()].concat()
    }

    pub fn groups() -> [String; 2] {
        LIBRARIES.map(|(_, prefix)| format!("{prefix}-consumer"))
    }

    /// Waits until every consumer has read, from every partition, a round that every producer
    /// began after this call.
    pub fn await_progress(&self, after: &str) {
        self.await_rounds(&format!("progress after {after}"), |fates| fates.len() + 1);
        println!("{:>5.1?}: progress after {after}", self.started.elapsed());
    }

    /// Stops the producers, and then the consumers once they have caught up.
    pub fn finish(mut self) -> Journal {
        self.producers.finish();
        self.await_rounds("the consumers to catch up", |fates| {
            fates.iter().rposition(|it| *it == Fate::Kept).unwrap()
        });
        self.consumers.finish();
        std::mem::take(&mut self.journal.lock().unwrap())
    }

    fn await_rounds(&self, what: &str, goal: impl Fn(&[Fate]) -> usize) {
        let written = self.journal.lock().unwrap().written.clone();
        for (producer, fates) in &written {
            for consumer in Self::groups() {
                wait_until(&format!("{what}: {consumer} from {producer}"), || {
                    self.producers.assert_working();
                    self.consumers.assert_working();
                    let read = &self.journal.lock().unwrap().read[&consumer];
                    let last = |partition| rounds(read, producer, partition).pop();
                    (0..PARTITIONS).all(|partition| last(partition) >= Some(goal(fates)))
                });
            }
        }
    }
}

/// Threads that stop together.
#[derive(Default)]
struct Crew {
    stop: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Crew {
    fn assert_working(&self) {
        let ended = self.threads.iter().find(|it| it.is_finished());
        assert_eq!(ended.and_then(|it| it.thread().name()), None, "it gave up");
    }

    fn finish(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        for thread in self.threads.drain(..) {
            thread.join().expect("a client gave up");
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}
