//! Live instances that share a transactional id, and take it back whenever they are fenced.

use std::time::Instant;

use testbed::{Client, Library, wait_for, wait_until};

use super::instance::Instance;
use super::{
    CLUSTER, MAIN_LIBRARIES, OTHER_LIBRARIES, TENANT, await_duplicate, direct, enforcing,
    enforcing_for_pods, figure, login, pod, side_by_side, verdicts,
};
use crate::fixture::{Fixture, new_topic};

/// Commits in a row that count as working steadily. They take longer than any client's restart.
const STEADY: u32 = 20;

fn two_replicas(library: Library) {
    let fixture = enforcing_for_pods(&CLUSTER);
    let pods = [fixture.bootstrap(), direct()].map(|at| [1, 2].map(|host| pod(library, &at, host)));
    let names = [new_topic(&CLUSTER), new_topic(&CLUSTER)];
    let began = Instant::now();
    let [proxied, control] = pods;
    let proxied = proxied.map(|client| Instance::start(client, &names[0]));
    let control = control.map(|client| Instance::start(client, &names[1]));
    let sum = |replicas: &[Instance; 2]| replicas.iter().map(|it| it.tally().fenced).sum::<u32>();

    let loser = wait_for("a replica to be refused", || {
        proxied.iter().position(|it| it.tally().refusals > 0)
    });

    let (loser, winner) = (&proxied[loser], &proxied[1 - loser]);
    let (lost, won) = (loser.tally(), winner.tally());
    let (took, fenced_directly) = (began.elapsed(), sum(&control));
    for replica in &control {
        let fenced = replica.tally().fenced;
        wait_until("the direct run to go on fencing", || {
            replica.tally().fenced > fenced
        });
    }
    wait_until("the loser to be refused again", || {
        loser.tally().refusals > lost.refusals
    });
    winner.assert_steady_for(STEADY);
    assert!(verdicts(&fixture, "verdict=\"refuse\"") > 0);
    assert_eq!(winner.tally().fenced, won.fenced);
    assert_eq!(loser.tally().starts, lost.starts);
    assert!(fenced_directly > sum(&proxied), "{fenced_directly}");
    let result = format!(
        "{} fencings by the first refusal, at {took:.0?}. Directly, {fenced_directly}",
        sum(&proxied)
    );
    figure("Two replicas", library, &result);
}

#[test]
fn two_replicas_end_with_one_steady_winner_where_a_direct_run_goes_on_fencing() {
    side_by_side(MAIN_LIBRARIES, two_replicas);
}

#[test]
#[ignore = "scripts/over-budget runs it"]
fn two_replicas_of_any_other_library_end_with_one_steady_winner() {
    side_by_side(OTHER_LIBRARIES, two_replicas);
}

#[test]
fn a_kafkajs_producer_for_each_message_never_waits_for_the_last_though_that_stays_connected() {
    const MESSAGES: usize = 8;
    let fixture = enforcing();
    let mut client = Client::start_with(Library::KafkaJs, &fixture.bootstrap(), &login(TENANT));

    for _ in 0..MESSAGES {
        client.init(&fixture.name, &[]).unwrap();
        client.transact(&fixture.name, "one message").unwrap();
        client.abandon_producer();
    }

    assert_eq!(verdicts(&fixture, ""), 0, "{}", fixture.proxy.log());
    assert!(client.peers().len() >= MESSAGES);
    assert_eq!(fixture.committed(), ["one message"; MESSAGES]);
}

/// Starts an instance, and waits until it works steadily.
fn deploy(fixture: &Fixture, library: Library, host: u8, name: &str) -> Instance {
    let replica = Instance::start(pod(library, &fixture.bootstrap(), host), name);
    wait_until("the new instance to work", || {
        let tally = replica.tally();
        assert_eq!(tally.refusals, 0, "the new instance was refused");
        tally.streak >= STEADY
    });
    replica
}

fn rolling_deploy((old_library, new_library): (Library, Library)) {
    let (fixture, name) = (enforcing_for_pods(&CLUSTER), new_topic(&CLUSTER));
    let old = deploy(&fixture, old_library, 1, &name);

    let new = deploy(&fixture, new_library, 2, &name);

    wait_until("the old instance to take the id back and lose it", || {
        old.tally().fenced >= 2 && new.tally().streak >= STEADY
    });
    await_duplicate(&fixture);
    let (stopped, fenced) = (old.tally(), new.tally().fenced);
    new.assert_steady_for(STEADY);
    assert_eq!(old.tally().starts, stopped.starts);
    let result = format!(
        "fencings: {} of the old, {fenced} of the new",
        stopped.fenced
    );
    let libraries = format!("{old_library} to {new_library}");
    figure("Rolling deploy", libraries, &result);
    // A slow machine may add a round. An old instance that slipped back in uncounted added dozens.
    assert!(stopped.fenced <= 3, "{stopped:?}");

    // The id is flapping now, and the next deploy must not mind.
    let next = deploy(&fixture, new_library, 3, &name);
    assert_eq!(next.tally().fenced, 0);
}

#[test]
fn a_rolling_deploy_ends_with_the_new_instance_though_the_old_one_takes_the_id_back() {
    let [java, librdkafka] = MAIN_LIBRARIES;
    // In the last, the old instance restarts sooner than the new one repeats its request.
    let deploys = [(java, java), (librdkafka, librdkafka), (java, librdkafka)];
    side_by_side(deploys, rolling_deploy);
}

#[test]
#[ignore = "scripts/over-budget runs it"]
fn a_rolling_deploy_of_any_other_library_ends_with_the_new_instance() {
    side_by_side(OTHER_LIBRARIES.map(|it| (it, it)), rolling_deploy);
}

fn deploy_from_one_address(library: Library) {
    let (fixture, name) = (enforcing_for_pods(&CLUSTER), new_topic(&CLUSTER));
    let old = deploy(&fixture, library, 1, &name);

    let new = Instance::start(pod(library, &fixture.bootstrap(), 1), &name);

    wait_until("the old instance to take the id back", || {
        let tally = old.tally();
        tally.starts > 1 && tally.streak >= STEADY && new.tally().fenced > 0
    });
    await_duplicate(&fixture);
    let waiting = new.tally();
    old.assert_steady_for(STEADY);
    assert_eq!(new.tally().commits, waiting.commits);

    drop(old);
    wait_until("the new instance to work", || new.tally().streak >= STEADY);
}

#[test]
fn from_one_address_the_new_instance_works_only_once_the_old_one_has_stopped() {
    side_by_side(MAIN_LIBRARIES, deploy_from_one_address);
}
