//! A frozen producer with default settings, whose heartbeat is its client telemetry.

use std::time::SystemTime;

use testbed::Library;

use crate::aborts::each_library::scenario::{Scenario, await_first_push};
use crate::aborts::each_library::site::{SILENT, Site};
use crate::fixture::begin_timed_test;

fn a_frozen_producer_is_aborted_for_silence(library: Library) {
    begin_timed_test();
    let mut scenario = Scenario::new(&Site::on_loopback());
    let mut producer = scenario.producer(library, &[]);
    await_first_push(SILENT);
    scenario.open_transaction(&mut producer);

    let struck = SystemTime::now();
    producer.signal("STOP");

    scenario.assert_freed("silent", SILENT, struck);
    producer.signal("CONT");
    scenario.assert_fenced(&mut producer);
}
with_each_client!(a_frozen_producer_is_aborted_for_silence);
