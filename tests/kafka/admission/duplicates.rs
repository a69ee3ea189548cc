//! Two producers with one id.

use std::thread;

use testbed::{Client, Library, PATIENCE};

use crate::fixture::{Fixture, WORK_PAUSE};

fn a_second_live_producer_is_refused_and_the_first_never_fails(library: Library, version: u8) {
    let fixture = Fixture::at_version(
        version,
        "[default]\nduplicate_ids = 'reject'\nholder_ttl = '7s'",
    );
    let (id, topic) = (&fixture.name, &fixture.name);
    let (mut holder, mut challenger) = (fixture.client(library), fixture.client(library));
    holder.init(id, &[]).unwrap();
    let mut written = Vec::new();
    let mut work = || {
        written.push(written.len().to_string());
        holder.transact(topic, written.last().unwrap()).unwrap();
    };
    work();

    let refusal = thread::scope(|scope| {
        let challenge = scope.spawn(|| challenger.init(id, &[]));
        while !challenge.is_finished() {
            work();
            thread::sleep(WORK_PAUSE);
        }
        challenge.join().unwrap().unwrap_err()
    });
    work();

    assert!(
        refusal.to_lowercase().contains("authorization failed"),
        "{refusal}"
    );
    assert_eq!(fixture.proxy.event("refusal")["reason"], "duplicate_id");
    // Held for five seconds, told to try again, and held until holder_ttl.
    assert_eq!(fixture.proxy.events("delay").len(), 2);
    holder.subscribe(id, topic);
    assert_eq!(holder.poll_values(written.len(), PATIENCE), written);
}
with_each_client_at_each_version!(a_second_live_producer_is_refused_and_the_first_never_fails);

fn a_restart_after_kill_9_gets_the_id_at_once(library: Library, version: u8) {
    let fixture = Fixture::at_version(
        version,
        "[default]\nduplicate_ids = 'reject'\nholder_ttl = '10m'",
    );
    let (id, topic) = (&fixture.name, &fixture.name);
    let (mut crashing, mut restarted) = (fixture.client(library), fixture.client(library));
    crashing.init(id, &[]).unwrap();
    crashing.begin().unwrap();
    crashing.send(topic, 0, "never committed").unwrap();

    crashing.kill();
    restarted.init(id, &[]).unwrap();
    restarted.transact(topic, "after the restart").unwrap();

    assert_eq!(fixture.proxy.metric("fencepost_verdicts_total", ""), 0.0);
    restarted.subscribe(id, topic);
    assert_eq!(restarted.poll_values(1, PATIENCE), ["after the restart"]);
}
with_each_client_at_each_version!(a_restart_after_kill_9_gets_the_id_at_once);

fn a_waiting_challenger_starts_when_the_holder_stops(library: Library) {
    let fixture = Fixture::new("[default]\nduplicate_ids = 'reject'\nholder_ttl = '10m'");
    let (mut old, mut new) = (fixture.client(library), fixture.client(library));
    old.init(&fixture.name, &[]).unwrap();

    thread::scope(|scope| {
        let deploy = scope.spawn(|| new.init(&fixture.name, &[]));
        fixture.proxy.event("delay");
        old.transact(&fixture.name, "still the holder").unwrap();
        old.kill();
        deploy.join().unwrap().unwrap();
    });

    new.transact(&fixture.name, "the new holder").unwrap();
}
with_each_client!(a_waiting_challenger_starts_when_the_holder_stops);

fn under_reject_flapping_two_takeovers_pass_and_the_third_does_not(library: Library) {
    let policy = "[default]\nduplicate_ids = 'reject-flapping'\nholder_ttl = '5s'";
    let fixture = Fixture::new(policy);
    let (id, topic) = (&fixture.name, &fixture.name);
    let [mut a, mut b] = [(); 2].map(|()| fixture.client(library));
    // Both processes are up before the first takeover, so that each holder is still live.
    b.new_producer(&[]);
    a.init(id, &[]).unwrap();
    let take_over = |loser: &mut Client, winner: &mut Client| {
        loser.begin().unwrap();
        loser.send(topic, 0, "cut short").unwrap();
        winner.init(id, &[]).unwrap();
        loser.commit().unwrap_err();
    };
    take_over(&mut a, &mut b);
    take_over(&mut b, &mut a);
    assert_eq!(fixture.proxy.metric("fencepost_verdicts_total", ""), 0.0);

    a.transact(topic, "steady").unwrap();
    thread::scope(|scope| {
        let third = scope.spawn(|| b.init(id, &[]));
        while !third.is_finished() {
            a.transact(topic, "steady").unwrap();
            thread::sleep(WORK_PAUSE);
        }
        third.join().unwrap().unwrap_err();
    });
    let why = fixture.proxy.event("refusal")["why"].to_string();
    assert!(why.contains("keeps changing hands"), "{why}");
}
with_each_client!(under_reject_flapping_two_takeovers_pass_and_the_third_does_not);
