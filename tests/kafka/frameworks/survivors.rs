//! Streams and Spring with their default error handling, alive after their transaction has been aborted.

use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::frameworks::{Application, Point, SpringListener, StreamsCopy, Suffixes};
use testbed::wait_for;

use super::pipeline::{Feed, Pipeline, rule};
use crate::fixture::RECOMMENDED;

const AFTER: Duration = Duration::from_secs(2);
/// The recommended policy's `abort_silent_after`.
const RECOMMENDED_AFTER: Duration = Duration::from_secs(15);
/// A record listener's transaction has no second record.
const BATCHES: &str = "spring.batches=true";

/// `None` is wherever a signal happens to land.
type Moment = Option<Point>;
const SEND: Moment = Some(Point::Send);
const OFFSETS: Moment = Some(Point::Offsets);
const COMMIT: Moment = Some(Point::Commit);
const EACH_CALL: &[Moment] = &[COMMIT, OFFSETS, SEND];
const ANYWHERE: &[Moment] = &[COMMIT, OFFSETS, SEND, None, None];

#[derive(Clone, Copy, PartialEq)]
enum Abort {
    /// For silence, under the recommended policy as it is.
    Recommended,
    /// The recommended policy with a short `abort_silent_after`, which passes before Streams'
    /// default timeout of 10 s.
    Silent,
    NoWrites,
    Open,
    Clamp,
    ByHand,
    /// At the transaction's timeout, with no proxy in between.
    Direct,
}
use Abort::{ByHand, Clamp, Direct, NoWrites, Open, Recommended, Silent};

impl Abort {
    fn pipeline(self, version: u8, more_keys: &str) -> Pipeline {
        let keys = match self {
            NoWrites => format!("abort_no_writes_after = '{AFTER:?}'"),
            Open => format!("abort_open_after = '{AFTER:?}'"),
            Clamp => format!("max_transaction_timeout = '{AFTER:?}'\nover_timeout = 'clamp'"),
            Recommended | Silent | ByHand | Direct => String::new(),
        };
        let rules = match format!("{keys}\n{more_keys}").trim() {
            "" => String::new(),
            keys => rule(keys),
        };
        let defaults = match self {
            Silent => RECOMMENDED.replace(
                &format!("\"{RECOMMENDED_AFTER:?}\""),
                &format!("'{AFTER:?}'"),
            ),
            _ => RECOMMENDED.to_owned(),
        };
        let mut pipeline = Pipeline::under(version, &format!("{defaults}\n{rules}"));
        if self == Direct {
            pipeline.route.bootstrap = pipeline.cluster.bootstrap();
        }
        pipeline
    }

    fn settings(self) -> &'static [&'static str] {
        match self {
            Silent => &[],
            Direct => &["transaction.timeout.ms=5000"],
            _ => &["transaction.timeout.ms=60000"],
        }
    }

    fn spring(self, pipeline: &Pipeline, more: &[&str]) -> Application {
        let listener = SpringListener {
            route: &pipeline.route,
            instance: "only",
            prefix: &format!("{}-", pipeline.route.name),
            suffixes: Suffixes::Counted,
        };
        listener.start_with(&[self.settings(), more].concat())
    }

    /// Holds the application up, sees its transaction aborted, and lets it go on.
    fn interrupt(
        self,
        pipeline: &Pipeline,
        feed: &mut Feed,
        application: &mut Application,
        at: Moment,
    ) {
        feed.until_copied();
        let silence = match self {
            Recommended => Some(RECOMMENDED_AFTER),
            Silent => Some(AFTER),
            _ => None,
        };
        let earlier_aborts = pipeline.proxy.events("abort").len();
        if let Some(threshold) = silence {
            // A new producer's first telemetry push comes within three fifths of the threshold, or a second and a half.
            let shown = Instant::now() + threshold * 3 / 5 + Duration::from_secs(1);
            feed.until("a heartbeat", || Instant::now() > shown);
        }
        if let Some(point) = at {
            application.pause_at(point);
            feed.until("it to get there", || !application.waiting().is_empty());
        }
        let id = match self {
            Recommended | Silent => freeze(pipeline, feed, application),
            _ => application.waiting().remove(0),
        };
        if self == ByHand {
            let upstream = pipeline.cluster.bootstrap();
            let command = ["abort", "--upstream", &upstream, "--id", &id, "--yes"];
            pipeline.proxy.command(&command).assert(0, "Aborted");
        }
        feed.until("the abort", || {
            pipeline.cluster.describe(&id)["transactionState"] == "CompleteAbort"
        });
        if silence.is_some() {
            let logged = || {
                pipeline
                    .proxy
                    .events("abort")
                    .into_iter()
                    .nth(earlier_aborts)
            };
            let line = wait_for("the proxy to log the abort", logged);
            assert_eq!([&line["outcome"], &line["reason"]], ["aborted", "silent"]);
        }
        application.signal("CONT");
        application.resume();
    }
}

/// SIGSTOP. Gives the id whose transaction is open.
fn freeze(pipeline: &Pipeline, feed: &mut Feed, application: &mut Application) -> String {
    feed.until("an open transaction", || {
        application.signal("STOP");
        // A commit may be on its way.
        sleep(Duration::from_millis(200));
        let caught = !pipeline.open_ids().is_empty();
        if !caught {
            application.signal("CONT");
        }
        caught
    });
    pipeline.open_ids().remove(0)
}

fn streams_runs_on_with_exact_output(abort: Abort, version: u8, moments: &[Moment]) {
    let pipeline = abort.pipeline(version, "preset = 'kafka-streams'");
    let route = &pipeline.route;
    let (mut streams, mut feed) = (
        StreamsCopy { route }.start_with(abort.settings()),
        pipeline.feed(),
    );

    for moment in moments {
        abort.interrupt(&pipeline, &mut feed, &mut streams, *moment);
    }

    feed.assert_exact();
    assert_eq!(streams.failures(), [""; 0]);
    assert_unhindered(&pipeline);
}
mod streams_runs_on_with_exact_output {
    use super::*;

    #[test]
    fn by_hand_at_2() {
        streams_runs_on_with_exact_output(ByHand, 2, EACH_CALL);
    }

    #[test]
    fn frozen_with_default_settings() {
        streams_runs_on_with_exact_output(Silent, 2, &[COMMIT, None]);
    }
    slow_cases!(streams_runs_on_with_exact_output:
        recommended_at_2(Recommended, 2, &[None]),
        by_hand_at_0(ByHand, 0, EACH_CALL),
        silent_at_2(Silent, 2, ANYWHERE), silent_at_0(Silent, 0, ANYWHERE),
        no_writes_at_2(NoWrites, 2, &[COMMIT]), no_writes_at_0(NoWrites, 0, &[OFFSETS]),
        open_at_2(Open, 2, &[SEND]), open_at_0(Open, 0, &[COMMIT]),
        clamp_at_2(Clamp, 2, &[COMMIT]), clamp_at_0(Clamp, 0, &[SEND]));
}

fn spring_runs_on_with_exact_output(abort: Abort, version: u8, more: &[&str], moments: &[Moment]) {
    let pipeline = abort.pipeline(version, "");
    let (mut spring, mut feed) = (abort.spring(&pipeline, more), pipeline.feed());

    for moment in moments {
        abort.interrupt(&pipeline, &mut feed, &mut spring, *moment);
    }

    feed.assert_exact();
    assert_unhindered(&pipeline);
}
mod spring_runs_on_with_exact_output {
    use super::*;

    #[test]
    fn batches_by_hand_at_0() {
        spring_runs_on_with_exact_output(ByHand, 0, &[BATCHES], EACH_CALL);
    }

    #[test]
    fn frozen_under_the_recommended_policy() {
        spring_runs_on_with_exact_output(Recommended, 2, &[BATCHES], &[COMMIT]);
    }
    slow_cases!(spring_runs_on_with_exact_output:
        batches_by_hand_at_2(ByHand, 2, &[BATCHES], EACH_CALL),
        batches_silent_at_2(Silent, 2, &[BATCHES], ANYWHERE),
        batches_silent_at_0(Silent, 0, &[BATCHES], ANYWHERE),
        records_silent_at_2(Silent, 2, &[], &[COMMIT, OFFSETS, None]),
        records_silent_at_0(Silent, 0, &[], &[COMMIT, OFFSETS, None]),
        batches_open_at_2(Open, 2, &[BATCHES], &[SEND]),
        batches_clamp_at_0(Clamp, 0, &[BATCHES], &[SEND]),
        records_no_writes_at_0(NoWrites, 0, &[], &[COMMIT]));
}

/// Spring tries a record ten times, and then skips it.
fn spring_gets_past_a_record_that_is_always_too_slow(abort: Abort, version: u8) {
    let (pipeline, slow) = (abort.pipeline(version, ""), "spring.slow-value=4");
    let mut feed = pipeline.feed();
    feed.send(50);

    let mut spring = abort.spring(&pipeline, &[slow]);

    feed.assert_exact();
    assert_ne!(spring.failures(), [""; 0]);
    assert_eq!(
        pipeline.proxy.event("fenced")["reason"],
        if abort == Clamp {
            "timed_out"
        } else {
            "aborted"
        }
    );
}
mod spring_gets_past_a_record_that_is_always_too_slow {
    use super::*;

    #[test]
    fn no_writes_at_2() {
        spring_gets_past_a_record_that_is_always_too_slow(NoWrites, 2);
    }

    #[test]
    fn no_writes_at_0() {
        spring_gets_past_a_record_that_is_always_too_slow(NoWrites, 0);
    }
    slow_cases!(spring_gets_past_a_record_that_is_always_too_slow:
        open_at_2(Open, 2), open_at_0(Open, 0),
        clamp_at_2(Clamp, 2), clamp_at_0(Clamp, 0));
}

fn with_the_brokers_own_error_spring_loses_records(version: u8, more: &[&str], moment: Moment) {
    let pipeline = Direct.pipeline(version, "");
    let (mut spring, mut feed) = (Direct.spring(&pipeline, more), pipeline.feed());

    Direct.interrupt(&pipeline, &mut feed, &mut spring, moment);

    feed.assert_gaps();
}
mod with_the_brokers_own_error_spring_loses_records {
    use super::*;

    slow_cases!(with_the_brokers_own_error_spring_loses_records:
        offsets_at_2(2, &[], OFFSETS), commit_at_0(0, &[], COMMIT), send_at_0(0, &[BATCHES], SEND));
}

#[test]
#[ignore = "slow: scripts/test --slow frameworks:: runs it"]
fn with_the_brokers_own_error_streams_stops_at_a_failed_commit() {
    let pipeline = Direct.pipeline(2, "");
    let route = &pipeline.route;
    let (mut streams, mut feed) = (
        StreamsCopy { route }.start_with(Direct.settings()),
        pipeline.feed(),
    );

    Direct.interrupt(&pipeline, &mut feed, &mut streams, COMMIT);

    let failure = wait_for("Streams to fail", || streams.failures().pop());
    assert!(failure.contains("InvalidTxnStateException"), "{failure}");
}

/// The proxy took no new producer of the recovery for a duplicate. Slow transactions and repeated fencing are
/// the test's own doing.
#[track_caller]
fn assert_unhindered(pipeline: &Pipeline) {
    for event in ["delay", "refusal", "finding"] {
        let mut events = pipeline.proxy.events(event);
        events.retain(|line| {
            line["reason"] != "repeated_fencing" && line["reason"] != "near_timeout"
        });
        assert!(events.is_empty(), "{events:?}");
    }
}
