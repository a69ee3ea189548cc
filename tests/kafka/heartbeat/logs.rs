//! What the offer adds to an application's log.
//!
//! Java logs each subscription at INFO, in the same step in which it begins to push, so no heartbeat
//! comes without that line. franz-go logs nothing unless it is given a logger, as its driver does.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use testbed::{Library, wait_until};

use super::quieting::{keep_running, start_both};
use super::tapped::{THRESHOLD, Tapped, await_pushes};

const JAVA_SUBSCRIBED: &str = "Client telemetry registered with client instance id";
const FRANZ_GO_SUBSCRIBED: &str = "received client metrics subscription";
const FRANZ_GO_QUIETED: &str = "client metrics has an outdated subscription";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Application {
    Transactional,
    /// It has a consumer and a producer with no transactional id, and perhaps its own client id.
    Plain(Option<&'static str>),
}

/// Runs the application from its start to its clean exit, and gives its log.
fn log_of(application: Application, library: Library, is_offered: bool) -> String {
    let tapped = Tapped::new(&format!("client_telemetry = {is_offered}"));
    let mut client = match application {
        Application::Transactional => tapped.in_transaction(library, &[]),
        Application::Plain(client_id) => start_both(&tapped, library, client_id),
    };
    if application == Application::Transactional {
        if is_offered {
            await_pushes(&tapped.tap, 0, 3);
        }
        client.commit().unwrap();
    } else {
        if library.is_java() {
            assert_eq!(client.poll_values(1, testbed::PATIENCE), ["first"]);
        }
        keep_running(&mut client, library, THRESHOLD);
        wait_until("every subscribed client to push", || {
            keep_running(&mut client, library, Duration::from_millis(200));
            (tapped.tap.histories().iter()).all(|history| history.exchanges.len() > 1)
        });
        client.leave();
    }
    let file = client.log_file().to_owned();
    client.exit().unwrap();
    assert!(is_offered || tapped.tap.histories().is_empty());
    fs::read_to_string(file).unwrap()
}

/// A line's first plain words, which leave out its time, its thread and the ids that it names.
fn kind(line: &str) -> Vec<&str> {
    let is_plain = |word: &&str| !word.is_empty() && word.chars().all(char::is_alphabetic);
    line.split([' ', '|']).filter(is_plain).take(5).collect()
}

/// The application must log exactly these lines more with the offer than without.
#[track_caller]
fn assert_adds(application: Application, library: Library, expected: &[&str]) {
    let [without, with] = [false, true].map(|is_offered| log_of(application, library, is_offered));
    assert!(
        !with.contains('\0'),
        "grep would take the log for a binary file"
    );
    let usual: BTreeSet<_> = without.lines().map(kind).collect();
    let added = with.lines().filter(|line| !usual.contains(&kind(line)));
    let known = [JAVA_SUBSCRIBED, FRANZ_GO_SUBSCRIBED, FRANZ_GO_QUIETED];
    let shortened = |line| {
        let mut known = known.into_iter();
        let found = known.find(|words| str::contains(line, words) && str::contains(line, "INFO"));
        found.unwrap_or(line)
    };
    let mut added: Vec<_> = added.map(shortened).collect();
    added.sort_unstable();
    assert_eq!(added, expected);
}

fn a_transactional_producer_logs_at_most_its_one_subscription(library: Library) {
    let expected: &[_] = match library {
        Library::Java | Library::OldJava => &[JAVA_SUBSCRIBED],
        Library::FranzGo => &[FRANZ_GO_SUBSCRIBED],
        _ => &[],
    };
    assert_adds(Application::Transactional, library, expected);
}
with_each_pusher!(a_transactional_producer_logs_at_most_its_one_subscription);

fn other_clients_log_nothing_more_unless_franz_go_is_given_a_logger(library: Library) {
    let expected = match library {
        Library::FranzGo => [[FRANZ_GO_QUIETED; 2], [FRANZ_GO_SUBSCRIBED; 2]].concat(),
        _ => Vec::new(),
    };
    assert_adds(Application::Plain(None), library, &expected);
}
with_each_pusher!(other_clients_log_nothing_more_unless_franz_go_is_given_a_logger);

fn java_clients_with_ids_of_their_own_log_one_subscription_each(library: Library) {
    let application = Application::Plain(Some("billing"));
    assert_adds(application, library, &[JAVA_SUBSCRIBED; 2]);
}
cases!(java_clients_with_ids_of_their_own_log_one_subscription_each:
    java(testbed::Library::Java), old_java(testbed::Library::OldJava));
