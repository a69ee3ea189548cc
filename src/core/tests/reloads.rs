use super::stragglers::ABORTS;
use super::*;
use crate::policy::{Mode, Trigger};

impl World {
    fn reload(&self, policy: &str) {
        self.ledger.set_policy(compile(policy));
    }

    /// How many new producers host 1 gets at this moment.
    fn tokens_left(&self) -> usize {
        let admitted = || self.ask(&self.connect(1), fresh(None)).1 == ADMIT;
        (0..100).take_while(|_| admitted()).count()
    }
}

#[test]
fn what_was_spent_stays_spent_when_a_rate_changes() {
    for (after, left) in [
        ("'10/h'", 4),
        ("'15/h'", 9),
        ("'3/h'", 0),
        ("['50/s', '10/h']", 4),
        ("'10/d'", 10),
    ] {
        let world = World::new("[default]\nproducer_id_rate = '10/h'");
        (0..6).for_each(|_| drop(world.ask(&world.connect(1), fresh(None))));
        world.reload(&format!("[default]\nproducer_id_rate = {after}"));
        assert_eq!(world.tokens_left(), left, "{after}");
    }
}

#[test]
fn a_token_from_before_a_reload_comes_back_to_its_bucket() {
    let world = World::new("[default]\nproducer_id_rate = '2/h'");
    let (in_flight, _) = world.ask(&world.connect(1), fresh(None));
    world.reload("[default]\nproducer_id_rate = ['9/s', '4/h']");
    assert_eq!(world.tokens_left(), 3);
    world
        .ledger
        .conclude(in_flight, RequestOutcome::Failed, world.now());
    assert_eq!(world.tokens_left(), 1);
}

#[test]
fn a_holder_from_before_a_reload_is_defended() {
    let world = World::new("");
    let holder = world.connect(1);
    world.init(&holder, "id", 0);
    world.reload("[default]\nduplicate_ids = 'reject'");
    assert!(world.is_kept_out(2, "id"));
}

#[test]
fn a_held_request_is_judged_by_the_new_policy() {
    let world = World::new("[default]\nduplicate_ids = 'reject'");
    let holder = world.connect(1);
    world.init(&holder, "id", 0);
    let (mut held, verdict) = world.ask(&world.connect(2), fresh(Some("id")));
    assert!(matches!(verdict, Verdict::Hold { .. }));
    world.reload("");
    assert_eq!(world.ledger.judge(&mut held, world.now()), ADMIT);
}

#[test]
fn an_abort_needs_both_the_rule_at_the_opening_and_the_rule_of_now() {
    let (observing, later) = (
        format!("{ABORTS}mode = 'observe'"),
        ABORTS.replace("3s", "9s"),
    );
    let terms = |after, mode| {
        let (trigger, after) = (Trigger::Disconnected, seconds(after));
        Some(Terms {
            trigger,
            after,
            mode,
        })
    };
    for (at_opening, now, expected) in [
        (ABORTS, "", None),
        ("", ABORTS, None),
        (&observing, ABORTS, terms(3, Mode::Observe)),
        (ABORTS, &observing, terms(3, Mode::Observe)),
        (ABORTS, &later, terms(9, Mode::Enforce)),
        (&later, ABORTS, terms(9, Mode::Enforce)),
    ] {
        // The producer is older than either.
        let world = World::new("[default]");
        let producer = world.connect(1);
        world.init(&producer, "id", 0);
        world.reload(at_opening);
        world.write(&producer, "id", 0);
        world.reload(now);
        world.wait(TICK);
        world.crash(&producer);
        let found = world.sighting().map(|suspect| suspect.unwrap().terms);
        assert_eq!(found, expected, "{at_opening} {now}");
    }
}

#[test]
fn a_reload_stops_an_abort_that_is_being_waited_for() {
    let world = World::new(ABORTS);
    let producer = world.connect(1);
    world.init(&producer, "id", 0);
    world.write(&producer, "id", 0);
    world.wait(TICK);
    world.crash(&producer);
    let suspect = world.sighting().unwrap().unwrap();

    world.reload(&format!("{ABORTS}[[rule]]\nname = 'other'"));
    assert_eq!(world.ledger.evidence_stands(&suspect, world.now()), Ok(()));
    world.reload(&format!(
        "{ABORTS}[[rule]]\nname = 'job'\nmatch.client_id = 'app'\npreset = 'flink'"
    ));
    let begun = world.ledger.begin_abort(&suspect, world.now());
    assert_eq!(begun, Err(Obstacle::EvidenceGone));
}
