//! A storm of producer ids, as the broker itself counts it.

use std::thread::{self, sleep};
use std::time::Duration;

use testbed::{Client, wait_until};

use super::churn::{Churn, Totals};
use super::{
    CLUSTER, MAIN_LIBRARIES, NEIGHBOUR, TENANT, allowance, direct, enforcing, figure, hindered,
    login, verdicts,
};
use crate::fixture::{new_topic, schedule};

/// New producers an hour, as in PagerDuty's outage.
pub const STORM: u32 = 4_200_000;
/// Between a neighbour's producers, which keeps it well within its own budget.
const PAUSE: Duration = Duration::from_millis(500);

fn producer_id_count() -> usize {
    let bean = "kafka.server:type=ReplicaManager,name=ProducerIdCount";
    CLUSTER.gauge(0, bean) as usize
}

fn print_figures(route: &str, totals: &Totals, counted: usize) {
    let result = format!(
        "{} producers in {:.1?}, {:.2} million an hour. ProducerIdCount +{counted} after {:.1?}, \
        of a budget of {}",
        totals.asked,
        totals.asking,
        totals.millions_an_hour(),
        totals.whole,
        allowance(totals.whole)
    );
    figure(&format!("Storm, {route}"), "raw", &result);
}

/// Has each neighbour write with a new producer.
fn start_anew(neighbours: &mut [Client], topic: &str) {
    for neighbour in neighbours {
        neighbour.new_producer(&["enable.idempotence=true"]);
        neighbour.send(topic, 0, "not held up").unwrap();
        sleep(PAUSE);
    }
}

fn storm_through_the_proxy(rounds: u32) {
    let (fixture, name, next_door) = (enforcing(), new_topic(&CLUSTER), new_topic(&CLUSTER));
    // From the storm's own address, so that only the principal tells them from it.
    let mut neighbours =
        MAIN_LIBRARIES.map(|it| Client::start_with(it, &fixture.bootstrap(), &login(NEIGHBOUR)));
    let before = producer_id_count();
    start_anew(&mut neighbours, &next_door);

    let churn = Churn::start(&fixture.bootstrap(), &name, STORM, rounds);
    wait_until("the budget to be spent", || verdicts(&fixture, "delay") > 0);
    let totals = thread::scope(|scope| {
        let storm = scope.spawn(|| churn.finish());
        while !storm.is_finished() {
            start_anew(&mut neighbours, &next_door);
        }
        storm.join().unwrap()
    });

    // Each of the neighbours' producers wrote one record.
    let neighbours_ids = CLUSTER.end_offset(&next_door, 0) as usize;
    let counted = producer_id_count() - before - neighbours_ids;
    print_figures("through the proxy", &totals, counted);
    let meanwhile = neighbours_ids - neighbours.len();
    let result = format!("{meanwhile} new producers meanwhile");
    figure("Its neighbours", "Java and librdkafka", &result);
    assert_eq!(counted, totals.wrote);
    assert!(counted <= allowance(totals.whole), "{totals:?}");
    assert!(counted >= allowance(Duration::ZERO), "{totals:?}");
    assert!(meanwhile > 0);
    assert_eq!(hindered(&fixture, "principal"), [TENANT.to_owned()].into());
    assert_eq!(verdicts(&fixture, "refuse"), 0);
}

#[test]
fn a_storm_is_held_to_its_budget_and_no_other_tenant_is_delayed() {
    schedule::run_alone();
    let before = producer_id_count();
    let control = Churn::start(&direct(), &new_topic(&CLUSTER), STORM, 1).finish();
    let counted = producer_id_count() - before;
    print_figures("direct", &control, counted);
    assert_eq!(counted, control.wrote);
    assert!(counted > allowance(control.whole), "{control:?}");

    storm_through_the_proxy(1);
}

/// Long enough that the rate for each second alone would let a thousand more through.
#[test]
#[ignore = "scripts/over-budget runs it"]
fn a_long_storm_is_held_to_the_hourly_budget() {
    schedule::run_alone();
    storm_through_the_proxy(30);
}
