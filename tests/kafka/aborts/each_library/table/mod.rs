//! The recommended policy, unchanged, against every library and every fault.
//!
//! All clients have their default settings and client ids, and one source address. Each library has
//! neighbours, and an undeclared Flink job runs throughout. The faults come one after another, and
//! each strikes every row at once.
//!
//! `ROWS=sarama,Flink` and `FAULTS=kill,freeze` narrow a run. `TABLE_FILE` names a file for the table.

mod fault;
mod flink;
mod row;
mod service;
mod spring;
mod subject;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{env, fs, thread};

use testbed::Network;

use super::neighbour::{Neighbour, Role};
use super::scenario::await_first_push;
use super::site::Site;
use crate::fixture::{clusters, schedule};
use fault::{Fault, SILENT};
use row::Row;
use subject::Subject;

const POLICY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/policies/recommended.toml");

/// What a cell of the table says, or else why the cell failed.
type Cell<T = String> = Result<T, String>;
/// A cell's text, and its subject, which has yet to recover.
type Measured = (String, Box<dyn Subject>);

#[test]
#[ignore = "slow: scripts/stragglers runs it"]
fn the_recommended_policy_frees_consumers_of_default_clients_on_time() {
    schedule::run_alone();
    Network::isolate(|network| {
        let rows = chosen("ROWS", Row::ALL, |row| row.name());
        let faults = chosen("FAULTS", Fault::ALL, |fault| format!("{fault:?}"));
        // Flink asks for a transaction timeout of an hour.
        let cluster = clusters::plan(3, 2).with_properties("transaction.max.timeout.ms=3600000");
        let site = Site::in_network(network, cluster.start(), |launch| {
            launch.flags(&["--policy", POLICY])
        });
        let (shared_host, pipeline) = (network.add_host(), flink::pipeline(&site));
        let mut steady_job = shared_host.run(|| flink::job(&pipeline).start());
        let mut feed = pipeline.feed();
        let neighbours = shared_host.run(|| start_neighbours(&site, &rows));
        feed.until_copied();

        let run = |fault: &Fault| run_column(network, &site, &rows, *fault);
        let columns: Vec<_> = thread::scope(|scope| {
            let running = scope.spawn(|| faults.iter().map(run).collect());
            while !running.is_finished() {
                feed.send(1);
                thread::sleep(flink::CHECKPOINT_INTERVAL / 2);
            }
            running.join().unwrap()
        });

        let table = render(&rows, &faults, &columns);
        println!("{table}");
        let failures = columns.iter().flatten().filter_map(|it| it.as_ref().err());
        let failures: Vec<_> = failures.map(String::as_str).collect();
        assert!(failures.is_empty(), "\n{}", failures.join("\n"));
        for neighbour in neighbours {
            neighbour.stop();
        }
        feed.assert_exact();
        assert_eq!(steady_job.failures(), [""; 0]);
        assert_eq!(site.reasons("abort", &pipeline.route.name), [""; 0]);
        if let Some(path) = env::var_os("TABLE_FILE") {
            fs::write(path, table).unwrap();
        }
    });
}

/// The items that an environment variable names, or all of them if it is not set.
fn chosen<T: Copy>(variable: &str, all: &[T], name: impl Fn(T) -> String) -> Vec<T> {
    let Ok(wanted) = env::var(variable) else {
        return all.to_vec();
    };
    let find = |wanted: &str| {
        let found = (all.iter().copied()).find(|it| name(*it).eq_ignore_ascii_case(wanted));
        found.unwrap_or_else(|| panic!("{variable} has the unknown name {wanted:?}"))
    };
    wanted.split(',').map(find).collect()
}

fn start_neighbours(site: &Site, rows: &[Row]) -> Vec<Neighbour> {
    let (mut libraries, mut neighbours) = (Vec::new(), Vec::new());
    for library in rows.iter().map(|row| row.library()) {
        if !libraries.contains(&library) {
            libraries.push(library);
            neighbours.extend(Role::ALL.map(|role| Neighbour::start(site, library, role, &[])));
        }
    }
    neighbours
}

/// The subjects start and recover one at a time, so that no start-up slows a measurement.
fn run_column(network: &Network, site: &Site, rows: &[Row], fault: Fault) -> Vec<Cell> {
    let start = |row: &Row| attempt(|| row.start(site, network.add_host(), fault));
    let subjects: Vec<_> = rows.iter().map(start).collect();
    await_first_push(SILENT);
    let measured = in_parallel(subjects, |mut subject| {
        subject.open_transaction();
        (subject.suffer(fault), subject)
    });
    let finish = |(row, cell): (&Row, Cell<Measured>)| {
        let cell =
            cell.and_then(|(text, subject)| attempt(|| subject.recover(fault)).and(Ok(text)));
        println!("{}, {fault:?}: {cell:?}", row.name());
        cell.map_err(|why| format!("{}, {fault:?}: {why}", row.name()))
    };
    rows.iter().zip(measured).map(finish).collect()
}

/// Takes the next step of each cell that has not failed yet.
fn in_parallel<T: Send, U: Send>(
    cells: Vec<Cell<T>>,
    step: impl Fn(T) -> U + Sync,
) -> Vec<Cell<U>> {
    let step = &step;
    thread::scope(|scope| {
        let spawn = |cell: Cell<T>| cell.map(|it| scope.spawn(move || step(it)));
        let threads: Vec<_> = cells.into_iter().map(spawn).collect();
        let threads = threads.into_iter();
        threads.map(|it| it?.join().map_err(message)).collect()
    })
}

fn attempt<T>(step: impl FnOnce() -> T) -> Cell<T> {
    catch_unwind(AssertUnwindSafe(step)).map_err(message)
}

fn message(panic: Box<dyn Any + Send>) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
    text.unwrap_or("it panicked").to_owned()
}

fn render(rows: &[Row], faults: &[Fault], columns: &[Vec<Cell>]) -> String {
    let line = |first: &str, rest: Vec<&str>| format!("| {first} | {} |\n", rest.join(" | "));
    let mut table = line("Client", faults.iter().map(|it| it.heading()).collect());
    table += &line("---", vec!["---"; faults.len()]);
    for (index, row) in rows.iter().enumerate() {
        let cells = columns.iter().map(|column| column[index].as_deref());
        let cells = cells.map(|cell| cell.unwrap_or("FAILED"));
        table += &line(&row.heading(), cells.collect());
    }
    table
}
