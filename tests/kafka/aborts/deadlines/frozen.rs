//! A frozen producer with the settings that the docs advise.

use testbed::Library;

use crate::aborts::each_library::faults::a_frozen_producer_is_silent;
use crate::fixture::begin_timed_test;

#[test]
fn a_frozen_java_producer_is_aborted_for_silence() {
    begin_timed_test();
    a_frozen_producer_is_silent(Library::Java);
}

#[test]
fn a_frozen_librdkafka_producer_is_aborted_for_silence() {
    begin_timed_test();
    a_frozen_producer_is_silent(Library::Librdkafka);
}
