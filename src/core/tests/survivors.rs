use super::straggler::Resolution;
use super::triggers::{opened, rule};
use super::*;
use crate::base::ClientReaction;
use crate::policy::Trigger;

const JAVA: &str = "apache-kafka-java";

impl World {
    fn remedy(&self, caller: &Caller, id: &str, epoch: i16, word: &Word) -> Option<ClientReaction> {
        let (id, now) = (id.into(), self.now());
        let loss = self.ledger.loss(caller, &id, producer(epoch), now).unwrap();
        (self.ledger).remedy((caller, &id, producer(epoch)), &loss, word, now)
    }
}

#[test]
fn a_survivors_next_try_is_not_aborted_while_it_is_connected_and_a_later_one_is() {
    let (world, caller, _) = opened("abort_no_writes_after = '10s'");
    let suspect = world.assert_aborted_in(seconds(10), Trigger::NoWrites);
    (world.ledger).resolve(&suspect, Resolution::Aborted, world.now());

    let remedy = world.remedy(&caller, "id", 0, &Word::NotAsked);

    assert_eq!(remedy, Some(ClientReaction::Abort));
    world.write(&caller, "id", 1);
    assert_eq!(world.assert_spared(), [Doubt::Retrying]);
    world.commit(&caller, "id", 1);
    world.wait(seconds(300));
    world.write(&caller, "id", 1);
    world.assert_aborted_in(seconds(10), Trigger::NoWrites);
}

#[test]
fn an_abort_that_the_proxy_does_not_remember_is_told_from_a_successor_by_the_coordinator() {
    for (client_id, id, software, (state, epoch), remedy) in [
        (
            "app",
            "id",
            JAVA,
            ("CompleteAbort", 1),
            ClientReaction::Abort,
        ),
        ("app", "id", JAVA, ("Empty", 1), ClientReaction::None),
        (
            "app",
            "id",
            JAVA,
            ("CompleteAbort", 3),
            ClientReaction::None,
        ),
        (
            "app",
            "id",
            "librdkafka",
            ("CompleteAbort", 1),
            ClientReaction::None,
        ),
        (
            "app-StreamThread-1-producer",
            "id",
            JAVA,
            ("CompleteAbort", 1),
            ClientReaction::Fence,
        ),
        (
            "app",
            "sink-0-7",
            JAVA,
            ("CompleteAbort", 1),
            ClientReaction::Restart,
        ),
    ] {
        let world = World::new("");
        let caller = world.connect_as(1, client_id, software);
        let word = Word::Said(Box::new(Description {
            state: state.into(),
            producer: Some(producer(epoch)),
            ..Description::default()
        }));
        assert_eq!(
            world.remedy(&caller, id, 0, &word),
            Some(remedy),
            "{client_id} {id} {state}"
        );
    }
}

#[test]
fn the_error_stays_after_a_takeover_and_after_a_timeout_that_the_producer_chose() {
    let (world, caller, _) = opened("");
    world.skip(seconds(900));
    assert_eq!(
        world.remedy(&caller, "id", 0, &Word::NotAsked),
        Some(ClientReaction::None)
    );
    world.init(&world.connect(2), "id", 2);
    assert_eq!(
        world.remedy(&caller, "id", 0, &Word::NotAsked),
        Some(ClientReaction::None)
    );
}

#[test]
fn a_clamped_producer_that_times_out_twice_is_made_to_start_anew_and_is_then_not_clamped() {
    let world = World::new(&rule(
        "max_transaction_timeout = '10s'\nover_timeout = 'clamp'",
    ));
    let caller = world.connect(1);
    world.init(&caller, "id", 0);
    for (epoch, remedy) in [(0, ClientReaction::Abort), (1, ClientReaction::Restart)] {
        world.write(&caller, "id", epoch);
        world.wait(seconds(15));
        for _ in 0..2 {
            assert_eq!(
                world.remedy(&caller, "id", epoch, &Word::NotAsked),
                Some(remedy)
            );
        }
    }

    let (start, _) = world.ask(&world.connect(1), fresh(Some("id")));

    assert_eq!(start.unclamped(), Some(Doubt::Retrying));
}

#[test]
fn the_error_stays_after_a_timeout_that_a_clamp_did_not_lower() {
    let clamp = "max_transaction_timeout = '10s'\nover_timeout = 'clamp'";
    let without_proof = format!("[[rule]]\nname = 'r'\nmatch.client_id = '*'\n{clamp}");
    for policy in [rule(&format!("mode = 'observe'\n{clamp}")), without_proof] {
        let world = World::new(&policy);
        let caller = world.connect_as(1, "app", JAVA);
        world.init(&caller, "id", 0);
        world.write(&caller, "id", 0);
        world.skip(seconds(900));

        let remedy = world.remedy(&caller, "id", 0, &Word::NotAsked);

        assert_eq!(remedy, Some(ClientReaction::None), "{policy}");
    }
}
