//! An application that works in transactions, and answers any error by making a new producer.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle, sleep};
use std::time::Duration;

use testbed::{Client, wait_until};

/// How long each transaction stays open, so that a takeover nearly always finds one to abort.
const WORK: Duration = Duration::from_millis(100);
/// Its supervisor's pause after a start that failed.
const BACKOFF: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Times that it was given the id.
    pub starts: u32,
    pub refusals: u32,
    /// Transactions that failed.
    pub fenced: u32,
    pub commits: u32,
    /// Commits since it was last fenced.
    pub streak: u32,
}

#[derive(Default)]
struct Shared {
    tally: Mutex<Tally>,
    stopping: AtomicBool,
}

/// Dropping it ends its process, once the call that it is in has returned.
pub struct Instance {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Instance {
    /// `name` is its transactional id and its topic.
    pub fn start(mut client: Client, name: &str) -> Self {
        let shared = Arc::<Shared>::default();
        let (own, name) = (Arc::clone(&shared), name.to_owned());
        let thread = thread::spawn(move || {
            while own.is_running() {
                own.live_once(&mut client, &name);
            }
        });
        let thread = Some(thread);
        Self { shared, thread }
    }

    pub fn tally(&self) -> Tally {
        *self.shared.tally.lock().unwrap()
    }

    /// Waits for so many more commits, and asserts that it is not fenced meanwhile.
    #[track_caller]
    pub fn assert_steady_for(&self, commits: u32) {
        let before = self.tally();
        wait_until("more commits", || {
            let now = self.tally();
            assert_eq!(now.fenced, before.fenced, "fenced after {before:?}");
            now.commits >= before.commits + commits
        });
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.shared.stopping.store(true, Ordering::Relaxed);
        let ended = self.thread.take().unwrap().join();
        assert!(ended.is_ok() || thread::panicking(), "an instance failed");
    }
}

impl Shared {
    fn is_running(&self) -> bool {
        !self.stopping.load(Ordering::Relaxed)
    }

    /// The life of one producer.
    fn live_once(&self, client: &mut Client, name: &str) {
        if let Err(error) = client.init(name, &[]) {
            let refused = error.to_lowercase().contains("authoriz");
            self.tally.lock().unwrap().refusals += u32::from(refused);
            sleep(BACKOFF);
            return;
        }
        self.tally.lock().unwrap().starts += 1;
        while self.is_running() {
            let outcome = transact(client, name);
            let mut tally = self.tally.lock().unwrap();
            if outcome.is_err() {
                tally.fenced += 1;
                tally.streak = 0;
                return;
            }
            tally.commits += 1;
            tally.streak += 1;
        }
    }
}

fn transact(client: &mut Client, topic: &str) -> Result<(), String> {
    client.begin()?;
    client.send(topic, 0, "work")?;
    sleep(WORK);
    client.commit()
}
