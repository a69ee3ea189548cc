//! What a short-lived producer, such as a serverless function, goes through once its own application
//! has spent the hourly budget. Each has its library's default settings, and the storm's client id.

use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::{Fleet, Library, Report, Step, wait_until};

use super::churn::{self, Churn};
use super::storms::STORM;
use super::{
    CLUSTER, TENANT, address, allowance, await_hourly_limit, direct, enforcing, figure,
    ids_granted, login, side_by_side, verdicts,
};
use crate::fixture::{Fixture, new_topic, schedule};

/// Longer than the longest default timeout, which is librdkafka's five minutes.
const WATCH: Duration = Duration::from_secs(320);
/// In a storm a few requests win a token by chance. Such a producer is replaced, this many times.
const TRIES: usize = 3;
/// Enough for every try. The test stops the storm sooner.
const ROUNDS: u32 = 230;
/// How long a process that does not flush lives on after its last call.
const LINGER: Duration = Duration::from_secs(2);
/// Between the processes' starts, so that their figures hold no wait for a core.
const STAGGER: Duration = Duration::from_secs(2);
const IDEMPOTENT: Step = Step::Producer(&["enable.idempotence=true"]);

/// How it ended, or `None` if it was still waiting after [`WATCH`].
type Ending = Option<Report>;

fn worked(ending: &Ending) -> bool {
    ending.as_ref().is_some_and(|it| it.error.is_none())
}

fn shown(ending: &Ending) -> String {
    let Some(Report { took, error }) = ending else {
        return format!("still waits after {WATCH:?}");
    };
    let took = took.as_secs_f64();
    match error {
        None => format!("works after {took:.1} s"),
        Some(error) => format!("fails after {took:.0} s: {error}"),
    }
}

fn function(library: Library, bootstrap: &str) -> Fleet {
    let access = login(TENANT).setting(&format!("client.id={}", address(churn::HOST)));
    Fleet::start(library, 1, bootstrap, &access)
}

fn invoke(function: &mut Fleet, steps: &[Step]) -> Ending {
    Some(function.run_within(WATCH, steps)?.remove(0))
}

fn init(library: Library, bootstrap: &str, id: &str) -> Ending {
    // The proxy tells transactional producers' applications apart by the start of their ids.
    let id = format!("transactional.id={}-{id}", address(churn::HOST));
    let steps = [Step::Producer(&[&id]), Step::Init];
    invoke(&mut function(library, bootstrap), &steps)
}

/// The ending of the first producer that wins no token.
fn starved(start: impl Fn() -> Ending) -> Ending {
    let mut endings = (0..TRIES).map(|_| start());
    let found = endings.find(|ending| !worked(ending));
    found.expect("every producer got through the storm")
}

fn send(library: Library, bootstrap: &str, producer: Step) -> Ending {
    let (mut function, name) = (function(library, bootstrap), new_topic(&CLUSTER));
    invoke(&mut function, &[producer, Step::Send(&name)])
}

/// Its name, and what a library's function goes through at a bootstrap address.
type Case = (&'static str, fn(Library, &str) -> String);

/// These need a new producer id, and take minutes.
const STARVED: [Case; 3] = [
    ("first idempotent send", |library, at| {
        shown(&starved(|| send(library, at, IDEMPOTENT)))
    }),
    ("init with a new id", |library, at| {
        shown(&starved(|| init(library, at, &new_topic(&CLUSTER))))
    }),
    ("exit without a flush", exit_without_flush),
];

const FREE: [Case; 2] = [
    ("init with a known id", |library, at| {
        let init = || init(library, at, &known_id(library));
        match library {
            // It connects as an idempotent producer first.
            Library::KafkaJs => shown(&starved(init)),
            _ => shown(&free(init())),
        }
    }),
    ("send without idempotence", |library, at| {
        let producer = Step::Producer(&["enable.idempotence=false"]);
        shown(&free(send(library, at, producer)))
    }),
];

fn known_id(library: Library) -> String {
    format!("known-{library}").to_lowercase()
}

#[track_caller]
fn free(ending: Ending) -> Ending {
    assert!(worked(&ending), "{ending:?}");
    ending
}

fn exit_without_flush(library: Library, bootstrap: &str) -> String {
    for _ in 0..TRIES {
        let (mut function, name) = (function(library, bootstrap), new_topic(&CLUSTER));
        let ending = invoke(&mut function, &[IDEMPOTENT, Step::Enqueue(&name)]);
        sleep(LINGER);
        drop(function);
        if CLUSTER.end_offset(&name, 0) == 0 {
            let fate = if worked(&ending) { "lost" } else { "not taken" };
            return format!("{fate}: the call {}", shown(&ending));
        }
    }
    panic!("every {library} producer got through the storm");
}

/// The control: with a budget to spend, a record that nobody flushes arrives by itself.
fn unflushed_record_arrives(library: Library, bootstrap: &str) -> String {
    let (mut function, name) = (function(library, bootstrap), new_topic(&CLUSTER));
    free(invoke(&mut function, &[IDEMPOTENT, Step::Enqueue(&name)]));
    let began = Instant::now();
    wait_until("the record", || CLUSTER.end_offset(&name, 0) == 1);
    format!("arrives {:.1} s later", began.elapsed().as_secs_f64())
}

/// One invocation after another, with nobody else asking: the first that finds no token at all.
fn send_in_turn(library: Library, fixture: &Fixture) -> Ending {
    let (mut function, name) = (function(library, &fixture.bootstrap()), new_topic(&CLUSTER));
    let mut send = || free(invoke(&mut function, &[IDEMPOTENT, Step::Send(&name)]));
    let delays = verdicts(fixture, "delay");
    wait_until("the tokens that had built up to be spent", || {
        send();
        verdicts(fixture, "delay") > delays
    });
    send()
}

#[test]
#[ignore = "scripts/over-budget runs it"]
fn a_short_lived_producer_over_budget_is_slowed_alone_and_starved_in_a_storm() {
    schedule::run_alone();
    let libraries = Library::MAINSTREAM;
    for library in &libraries {
        free(init(*library, &direct(), &known_id(*library)));
    }
    let fixture = enforcing();
    let bootstrap = fixture.bootstrap();
    let began = Instant::now();
    for library in &libraries {
        let text = unflushed_record_arrives(*library, &bootstrap);
        figure("Within budget: no flush", library, &text);
    }

    let churn = Churn::start(&bootstrap, &new_topic(&CLUSTER), STORM, ROUNDS);
    await_hourly_limit(&fixture);
    let each = |cases: &[Case]| -> Vec<_> {
        let pairs = |case: Case| libraries.iter().map(move |library| (case, *library));
        cases.iter().copied().flat_map(pairs).collect()
    };
    let cases = [each(&STARVED), each(&FREE)].concat();
    let rows = side_by_side(cases.into_iter().zip(0..), |((case, library), place)| {
        sleep(STAGGER * place);
        (case.0, library, case.1(library, &bootstrap))
    });
    let totals = churn.stop();

    for (case, library, text) in rows {
        figure(&format!("In a storm: {case}"), library, &text);
    }
    let (rate, time) = (totals.millions_an_hour(), totals.asking);
    let result = format!("{rate:.2} million an hour for {time:.0?}");
    figure("That storm", "raw", &result);
    for library in &libraries {
        let text = shown(&send_in_turn(*library, &fixture));
        figure("Alone: first idempotent send", library, &text);
    }
    assert!(ids_granted(&fixture) <= allowance(began.elapsed()));
    assert_eq!(verdicts(&fixture, "refuse"), 0);
}
