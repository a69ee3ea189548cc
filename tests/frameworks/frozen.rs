//! Streams and Spring, frozen inside a transaction, and thawed once it has been aborted.

use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use testbed::frameworks::{Application, Point, SpringListener, StreamsCopy, Suffixes};
use testbed::wait_for;

use crate::scene::{Feed, Scene, rule};

const SILENCE: Duration = Duration::from_secs(2);
const REPLACE_THREAD: &[&str] = &[
    "streams.on-failure=REPLACE_THREAD",
    // The old thread stays in the group, so the new one has no tasks until that session ends.
    "session.timeout.ms=6000",
    "heartbeat.interval.ms=500",
];
const RESTART: &str = "spring.restart-when-fenced=true";
/// A record listener's transaction has no second record.
const BATCHES: &str = "spring.batches=true";

/// `None` is wherever the signal happens to land.
type Moment = Option<Point>;
const SEND: Moment = Some(Point::Send);
const OFFSETS: Moment = Some(Point::Offsets);
const COMMIT: Moment = Some(Point::Commit);
const EVERYWHERE: &[Moment] = &[COMMIT, OFFSETS, SEND, None, None];

/// Who aborts, and at which `transaction.version`.
#[derive(Clone, Copy)]
enum Aborter {
    Proxy(u8),
    /// At the transaction's timeout, with no proxy in between.
    Broker(u8),
}
use Aborter::{Broker, Proxy};

impl Aborter {
    fn scene(self, keys: &str) -> Scene {
        let (Proxy(version) | Broker(version)) = self;
        let keys = format!("{keys}\nabort_silent_after = '{SILENCE:?}'");
        let mut scene = Scene::start(version, &rule(&keys));
        if let Broker(_) = self {
            scene.route.bootstrap = scene.cluster.bootstrap();
        }
        scene
    }

    fn settings(self) -> [&'static str; 2] {
        let timeout = match self {
            Proxy(_) => "transaction.timeout.ms=60000",
            Broker(_) => "transaction.timeout.ms=5000",
        };
        [timeout, "metadata.max.age.ms=500"]
    }

    fn streams(self, scene: &Scene, more: &[&str]) -> Application {
        let route = &scene.route;
        StreamsCopy { route }.start_with(&[&self.settings(), more].concat())
    }

    fn spring(self, scene: &Scene, more: &[&str]) -> Application {
        let listener = SpringListener {
            route: &scene.route,
            instance: "only",
            prefix: &format!("{}-", scene.route.name),
            suffixes: Suffixes::Counted,
        };
        listener.start_with(&[&self.settings(), more].concat())
    }

    /// Freezes the application, sees its transaction aborted, and thaws it.
    fn interrupt(self, scene: &Scene, feed: &mut Feed, application: &mut Application, at: Moment) {
        feed.until_copied();
        if let Proxy(_) = self {
            // Each new producer has to show its heartbeat, for twice the threshold.
            let shown = Instant::now() + 2 * SILENCE + SILENCE / 2;
            feed.until("a heartbeat", || Instant::now() > shown);
        }
        let earlier = scene.proxy.events("abort").len();
        let id = freeze(scene, feed, application, at);
        let open = scene.cluster.describe(&id);
        assert_eq!(open["transactionState"], "Ongoing");

        feed.until("the abort", || {
            scene.cluster.describe(&id)["transactionState"] == "CompleteAbort"
        });
        let ms = |key: &str| Duration::from_millis(open[key].as_u64().unwrap());
        let timeout = UNIX_EPOCH + ms("transactionStartTimeMs") + ms("transactionTimeoutMs");
        assert_eq!(SystemTime::now() > timeout, matches!(self, Broker(_)));
        if let Proxy(_) = self {
            let next = || scene.proxy.events("abort").into_iter().nth(earlier);
            let abort = wait_for("the proxy's account", next);
            assert_eq!(abort["transactional_id"], id);
            assert_eq!(abort["reason"], "silent");
            assert_eq!(abort["outcome"], "aborted");
        }
        application.signal("CONT");
        application.resume();
    }
}

/// SIGSTOP. Gives the id whose transaction is open.
fn freeze(scene: &Scene, feed: &mut Feed, application: &mut Application, at: Moment) -> String {
    if let Some(point) = at {
        application.pause_at(point);
        feed.until("it to get there", || !application.waiting().is_empty());
    }
    feed.until("an open transaction", || {
        application.signal("STOP");
        // A commit may be on its way.
        sleep(Duration::from_millis(200));
        let caught = !scene.open_ids().is_empty();
        if !caught {
            application.signal("CONT");
        }
        caught
    });
    scene.open_ids().remove(0)
}

fn streams_recovers(aborter: Aborter, settings: &[&str], moments: &[Moment]) {
    let scene = aborter.scene("preset = 'kafka-streams'");
    let (mut streams, mut feed) = (aborter.streams(&scene, settings), scene.feed());

    for moment in moments {
        aborter.interrupt(&scene, &mut feed, &mut streams, *moment);
    }

    feed.assert_exact();
    assert_unhindered(&scene);
    if settings != REPLACE_THREAD {
        assert_eq!(streams.failures(), [""; 0]);
    }
}
mod streams_recovers {
    use super::*;

    #[test]
    fn from_a_failed_commit_with_a_new_thread() {
        streams_recovers(Proxy(2), REPLACE_THREAD, &[COMMIT]);
    }
    slow_cases!(streams_recovers:
        everywhere_at_2_with_new_threads(Proxy(2), REPLACE_THREAD, EVERYWHERE),
        before_its_commit_at_2_by_itself(Proxy(2), &[], &[OFFSETS, SEND]),
        everywhere_at_0_by_itself(Proxy(0), &[], EVERYWHERE),
        direct_with_a_new_thread(Broker(2), REPLACE_THREAD, &[COMMIT]));
}

fn without_a_handler_streams_stops_at_a_failed_commit(aborter: Aborter) {
    let scene = aborter.scene("preset = 'kafka-streams'");
    let (mut streams, mut feed) = (aborter.streams(&scene, &[]), scene.feed());

    aborter.interrupt(&scene, &mut feed, &mut streams, COMMIT);

    let failure = wait_for("Streams to fail", || streams.failures().pop());
    assert!(failure.contains("InvalidTxnStateException"), "{failure}");
    drop(streams);
    let _restarted = aborter.streams(&scene, &[]);
    feed.assert_exact();
}
mod without_a_handler_streams_stops_at_a_failed_commit {
    use super::*;

    slow_cases!(without_a_handler_streams_stops_at_a_failed_commit:
        at_2(Proxy(2)), direct_at_2(Broker(2)));
}

fn spring_recovers_if_it_restarts_when_fenced(aborter: Aborter, more: &[&str], moments: &[Moment]) {
    let scene = aborter.scene("duplicate_ids = 'reject'");
    let mut spring = aborter.spring(&scene, &[&[RESTART], more].concat());
    let mut feed = scene.feed();

    for moment in moments {
        aborter.interrupt(&scene, &mut feed, &mut spring, *moment);
    }

    feed.assert_exact();
    assert_unhindered(&scene);
}
mod spring_recovers_if_it_restarts_when_fenced {
    use super::*;

    #[test]
    fn at_its_offsets() {
        spring_recovers_if_it_restarts_when_fenced(Proxy(2), &[], &[OFFSETS]);
    }
    slow_cases!(spring_recovers_if_it_restarts_when_fenced:
        records_at_2(Proxy(2), &[], &[COMMIT, OFFSETS, None, None]),
        records_at_0(Proxy(0), &[], &[COMMIT, OFFSETS, None, None]),
        batches_at_2(Proxy(2), &[BATCHES], EVERYWHERE),
        batches_at_0(Proxy(0), &[BATCHES], EVERYWHERE),
        direct_at_2(Broker(2), &[], &[OFFSETS]),
        direct_at_0(Broker(0), &[], &[COMMIT]));
}

fn by_default_spring_loses_records_and_runs_on(aborter: Aborter, more: &[&str], moment: Moment) {
    let scene = aborter.scene("");
    let (mut spring, mut feed) = (aborter.spring(&scene, more), scene.feed());

    aborter.interrupt(&scene, &mut feed, &mut spring, moment);

    feed.assert_gaps();
}
mod by_default_spring_loses_records_and_runs_on {
    use super::*;

    slow_cases!(by_default_spring_loses_records_and_runs_on:
        offsets_at_2(Proxy(2), &[], OFFSETS),
        commit_at_0(Proxy(0), &[], COMMIT),
        send_at_0(Proxy(0), &[BATCHES], SEND),
        direct_offsets_at_2(Broker(2), &[], OFFSETS),
        direct_commit_at_0(Broker(0), &[], COMMIT),
        direct_send_at_0(Broker(0), &[BATCHES], SEND));
}

/// The proxy took no new producer of the recovery for a duplicate. Fencing again and again is the test's own doing.
#[track_caller]
fn assert_unhindered(scene: &Scene) {
    for event in ["delay", "refusal", "finding"] {
        let mut events = scene.proxy.events(event);
        events.retain(|line| line["reason"] != "repeated_fencing");
        assert!(events.is_empty(), "{events:?}");
    }
}
