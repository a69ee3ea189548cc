use super::*;

const TIMEOUT: Duration = Duration::from_secs(900);

impl World {
    fn in_transaction(&self, host: u8) -> Caller {
        let caller = self.connect(host);
        self.init(&caller, "id", 0);
        self.write(&caller, "id", 0);
        caller
    }

    fn loss(&self, caller: &Caller, epoch: i16) -> Option<Loss> {
        (self.ledger).loss(caller, &"id".into(), producer(epoch), self.now())
    }

    fn recorded_loss(&self) -> Option<Loss> {
        self.ledger.holding(&"id".into(), self.now()).unwrap().loss
    }

    fn takeover(&self, caller: &Caller, outcome: RequestOutcome) -> Option<Takeover> {
        let (application, _) = self.ask(caller, fresh(Some("id")));
        let takeover = self.ledger.takeover(&application, outcome, self.now());
        self.ledger.conclude(application, outcome, self.now());
        takeover
    }

    fn coordinator_says(&self, state: &str, epoch: i16) {
        let description = Description {
            state: state.to_owned(),
            producer: Some(producer(epoch)),
            start_time_ms: 0,
            timeout_ms: 60_000,
            partitions: Vec::new(),
        };
        (self.ledger).checked(&"id".into(), self.now(), &description, self.now());
    }
}

#[test]
fn a_takeover_counts_once_and_names_its_host_before_and_after_it_is_granted() {
    let world = World::new("");
    let (old, new) = (world.in_transaction(1), world.connect(2));
    assert_eq!(world.takeover(&new, RequestOutcome::Refused), None);

    let takeover = world.takeover(&new, RequestOutcome::Busy).unwrap();

    assert_eq!(
        (&takeover.from, takeover.in_transaction),
        (old.identity(), true)
    );
    let (by, at) = (new.identity().clone(), world.now());
    let expected = Some(Loss::Takeover { by, at });
    assert_eq!(world.loss(&old, 0), expected);
    let granted = RequestOutcome::Accepted(Some(producer(2)));
    assert_eq!(world.takeover(&new, granted), None);
    assert_eq!(world.loss(&old, 0), expected);
}

#[test]
fn a_restart_after_a_crash_and_a_producers_own_next_epoch_are_no_takeovers() {
    let world = World::new("");
    let (old, new) = (world.in_transaction(1), world.connect(2));
    world.crash(&old);
    for epoch in [1, 2] {
        let granted = RequestOutcome::Accepted(Some(producer(epoch)));
        assert_eq!(world.takeover(&new, granted), None);
    }
    assert_eq!(world.loss(&new, 1), None);
}

#[test]
fn an_error_is_put_down_to_the_timeout_only_once_that_has_passed_however_long_ago() {
    for (wait, timed_out) in [
        (seconds(890), false),
        (TIMEOUT, true),
        (seconds(7_200), true),
    ] {
        let world = World::new("");
        let (caller, opened_at) = (world.in_transaction(1), world.now());
        world.skip(wait);
        world.ledger.tidy(world.now());

        let timeout = TIMEOUT;
        let expected = match timed_out {
            true => Loss::TimedOut { opened_at, timeout },
            false => Loss::Unexplained,
        };
        assert_eq!(world.loss(&caller, 0), Some(expected));
    }
}

#[test]
fn the_coordinator_tells_the_timeout_of_an_older_producer_and_of_an_end_elsewhere() {
    let world = World::new("");
    let caller = world.connect(1);
    world.write(&caller, "id", 0);
    let holding = || world.ledger.holding(&"id".into(), world.now()).unwrap();
    assert_eq!(holding().timeout, None);

    world.coordinator_says("Ongoing", 0);
    assert_eq!(holding().timeout, Some(seconds(60)));
    assert_eq!(world.ledger.oldest_opening(), Some(world.now()));

    world.coordinator_says("Ongoing", 1);
    assert_eq!(holding().loss, Some(Loss::Unexplained));
    assert_eq!(world.ledger.oldest_opening(), None);
    assert_eq!(world.ledger.census().open_transactions, 0);
}

#[test]
fn a_commit_whose_answer_was_lost_and_a_write_that_opened_nothing_are_no_losses() {
    for (outcome, state, epoch) in [
        (RequestOutcome::Accepted(None), "CompleteCommit", 0),
        (RequestOutcome::Accepted(None), "CompleteCommit", 1),
        (RequestOutcome::Busy, "CompleteAbort", 0),
    ] {
        let world = World::new("");
        let caller = world.connect(1);
        world.init(&caller, "id", 0);
        world.work(&caller, "id", 0, TxnOperation::Write, outcome);

        world.coordinator_says(state, epoch);

        assert_eq!(world.ledger.oldest_opening(), None);
        world.skip(2 * TIMEOUT);
        world.ledger.tidy(world.now());
        assert_eq!(world.recorded_loss(), None);
    }
}

#[test]
fn an_error_that_ended_nothing_hides_no_transaction_and_the_coordinator_puts_it_right() {
    let world = World::new("");
    let caller = world.in_transaction(1);
    assert_eq!(world.loss(&caller, 0), Some(Loss::Unexplained));
    assert!(world.ledger.oldest_opening().is_some());

    world.coordinator_says("Ongoing", 0);

    assert_eq!(world.recorded_loss(), None);
}

#[test]
fn a_commit_that_is_in_flight_is_no_loss() {
    let world = World::new("");
    let caller = world.in_transaction(1);
    let _end = (world.ledger).begin_work(&caller, "id".into(), producer(0), COMMIT, world.now());

    world.coordinator_says("CompleteCommit", 0);

    assert!(world.ledger.oldest_opening().is_some());
}

#[test]
fn each_transaction_that_nears_its_timeout_is_found_once_and_on_time() {
    let world = World::new("");
    let (caller, timeout) = (world.connect(1), seconds(5));
    let mut start = fresh(Some("id"));
    start.timeout = Some(timeout);
    world.start(&caller, start, RequestOutcome::Accepted(Some(producer(0))));
    for (open_ms, found) in [(3_800, 0), (4_200, 1), (100, 0), (4_900, 1)] {
        world.write(&caller, "id", 0);
        world.wait(Duration::from_millis(open_ms));
        world.commit(&caller, "id", 0);
        let expected = vec![Finding::NearTimeout { timeout }; found];
        assert_eq!(world.findings.take(), expected, "{open_ms}");
    }
}

#[test]
fn a_running_producer_is_doomed_by_a_new_policy_and_one_that_has_gone_is_not() {
    let clamp = "[[rule]]\nname = 'a'\nmatch.transactional_id = 'id'\nover_timeout = 'clamp'";
    let world = World::new(&format!("{clamp}\nmax_transaction_timeout = '1m'"));
    let caller = world.in_transaction(1);
    assert!(world.ledger.doomed().is_empty());

    (world.ledger).set_policy(compile("[default]\nmax_transaction_timeout = '1m'"));

    let (asked, limit) = (TIMEOUT, seconds(60));
    let reasons = world
        .ledger
        .doomed()
        .into_iter()
        .map(|it| it.objection.reason);
    assert_eq!(Vec::from_iter(reasons), [Reason::Timeout { asked, limit }]);
    world.crash(&caller);
    assert!(world.ledger.doomed().is_empty());
}
