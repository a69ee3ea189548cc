//! The cases that every run of the tests has time for.

use testbed::Library;

use super::look_alikes::{Arrival, outlast_a_neighbour};
use super::neighbour::Role;
use super::pauses::a_pause_after_steady_work_commits;

#[test]
fn a_kafkajs_producer_that_was_busy_outlasts_a_pause() {
    a_pause_after_steady_work_commits(Library::KafkaJs);
}

#[test]
fn a_producer_with_no_heartbeat_outlasts_an_idle_look_alike_that_freezes() {
    let (role, arrival) = (Role::IdleProducer, Arrival::BeforeTheProducer);
    outlast_a_neighbour(Library::Sarama, role, arrival, "STOP");
}
