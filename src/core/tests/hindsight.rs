use super::triggers::{opened, rule};
use super::*;
use crate::hygiene::straggler::Resolution;
use crate::policy::{Mode, Trigger};

const OBSERVED: &str = "mode = 'observe'\nabort_no_writes_after = '10s'\nabort_open_after = '30s'";

impl World {
    fn assert_observed_in(&self, wait: Duration, trigger: Trigger) {
        let suspect = self.assert_aborted_in(wait, trigger);
        self.ledger
            .observe(&suspect, seconds(900), self.now())
            .unwrap();
        self.ledger
            .resolve(&suspect, Resolution::Observed, self.now());
    }

    fn hindsights(&self) -> Vec<(Trigger, Sequel, Duration)> {
        self.wait(TICK);
        let summary = |sighting| match sighting {
            Sighting::Hindsight(it) => (it.suspect.terms.trigger, it.sequel, it.longest),
            other => panic!("{other:?}"),
        };
        self.sightings.take().into_iter().map(summary).collect()
    }
}

#[test]
fn each_trigger_is_observed_once_and_then_told_with_how_long_it_really_took() {
    let (world, producer, _) = opened(OBSERVED);
    world.assert_observed_in(seconds(10), Trigger::NoWrites);
    world.wait(seconds(7));
    world.write(&producer, "id", 0);
    world.assert_observed_in(seconds(13), Trigger::Open);
    world.wait(seconds(1));
    assert_eq!(world.hindsights(), []);

    world.commit(&producer, "id", 0);
    world.write(&producer, "id", 0);

    let expected = [
        (Trigger::NoWrites, Sequel::Committed, seconds(17)),
        (Trigger::Open, Sequel::Committed, seconds(31) + TICK),
    ];
    assert_eq!(world.hindsights(), expected);
    assert_eq!(world.hindsights(), []);
}

#[test]
fn every_other_end_is_told_too() {
    type End = fn(&World, &Caller);
    let ends: [(End, _); 3] = [
        (
            |world, producer| {
                let abort = TxnOperation::End { commit: false };
                world.work(producer, "id", 0, abort, RequestOutcome::Accepted(None));
            },
            Sequel::RolledBack,
        ),
        (
            |world, _| drop(world.init(&world.connect(2), "id", 2)),
            Sequel::Replaced,
        ),
        (
            |world, _| world.ledger.tidy(world.now() + seconds(1_000)),
            Sequel::Expired,
        ),
    ];
    for (end, sequel) in ends {
        let (world, producer, _) = opened(OBSERVED);
        world.assert_observed_in(seconds(10), Trigger::NoWrites);
        end(&world, &producer);
        assert_eq!(
            world.hindsights(),
            [(Trigger::NoWrites, sequel, seconds(10))]
        );
    }
}

#[test]
fn an_absence_is_told_in_full() {
    let (world, producer, _) = opened("mode = 'observe'\nabort_disconnected_after = '3s'");
    world.crash(&producer);
    world.assert_observed_in(seconds(3), Trigger::Disconnected);
    world.wait(seconds(7));
    world.commit(&world.connect(1), "id", 0);
    let expected = (Trigger::Disconnected, Sequel::Committed, seconds(10));
    assert_eq!(world.hindsights(), [expected]);
}

#[test]
fn one_that_was_observed_between_two_reloads_is_aborted_after_the_second() {
    let keys = "abort_no_writes_after = '10s'";
    let (world, ..) = opened(keys);
    world.ledger.set_policy(compile(&rule(OBSERVED)));
    world.assert_observed_in(seconds(10), Trigger::NoWrites);
    world.ledger.set_policy(compile(&rule(keys)));
    assert_eq!(
        world.abort_within(seconds(1)).unwrap().terms.mode,
        Mode::Enforce
    );
}
