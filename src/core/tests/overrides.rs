use super::*;
use crate::policy::Mode;

const POLICY: &str = "[default]\nrandom_ids = 'reject'
    [[rule]]\nname = 'jobs'\nmatch.transactional_id = 'job*'\nabort_disconnected_after = '3s'
    max_transaction_timeout = '1m'\nover_timeout = 'clamp'\nduplicate_ids = 'reject'";
const RANDOM: &str = "cart-3f2b8c1e-5d4a-4b7e-9c60-1a2b3c4d5e6f";

fn named(name: &str) -> [Scope; 2] {
    [Scope::Principal(name.into()), Scope::Rule(name.into())]
}

#[test]
fn one_admits_exactly_those_that_it_covers_and_still_reports_them() {
    let [anonymous, _] = named("ANONYMOUS");
    let [_, default] = named("default");
    let covering = [Scope::Everything, anonymous, default].map(|scope| (scope, true));
    let others = named("jobs").into_iter().chain([Scope::Aborts]);
    for (scope, covers) in covering.into_iter().chain(others.map(|it| (it, false))) {
        let world = World::new(POLICY);
        world.ledger.set_overrides(vec![scope.clone()]);
        let caller = world.connect(1);

        let foreseen = (world.ledger).foresee_refusal(&caller, &RANDOM.into(), world.now());
        let verdict = world.init(&caller, RANDOM, 0);

        let observed = matches!(verdict, Verdict::Admit { despite: Some(_) });
        assert_eq!(
            (observed, foreseen.is_none()),
            (covers, covers),
            "{scope:?}"
        );
        world.ledger.set_overrides(Vec::new());
        let next = world.init(&caller, &format!("next-{RANDOM}"), 0);
        assert!(matches!(next, Verdict::Refuse(_)));
    }
}

#[test]
fn a_start_that_is_being_held_passes_at_its_next_look_and_is_not_clamped() {
    let world = World::new(POLICY);
    world.init(&world.connect(1), "job", 0);
    let (mut held, verdict) = world.ask(&world.connect(2), fresh(Some("job")));
    assert!(matches!(verdict, Verdict::Hold { .. }));
    assert_eq!(held.lowered_timeout(), Some(seconds(60)));

    world.ledger.set_overrides(vec![Scope::Rule("jobs".into())]);

    let verdict = world.ledger.judge(&mut held, world.now());
    assert!(matches!(verdict, Verdict::Admit { despite: Some(_) }));
    assert_eq!(held.lowered_timeout(), None);
}

#[test]
fn it_stops_an_abort_that_is_nearly_due_and_its_end_lets_that_go_ahead() {
    for scope in [Scope::Aborts, Scope::Everything, Scope::Rule("jobs".into())] {
        let world = World::new(POLICY);
        let caller = world.connect(1);
        world.init(&caller, "job", 0);
        world.write(&caller, "job", 0);
        world.crash(&caller);
        let next = |resolution| {
            world.wait(TICK);
            let suspect = world.sighting().unwrap().unwrap();
            let stands = world.ledger.evidence_stands(&suspect, world.now());
            world.ledger.set_overrides(match suspect.terms.mode {
                Mode::Enforce => vec![scope.clone()],
                Mode::Observe => Vec::new(),
            });
            let after = world.ledger.begin_abort(&suspect, world.now());
            assert_eq!((stands, after), (Ok(()), Err(Obstacle::EvidenceGone)));
            world.ledger.resolve(&suspect, resolution, world.now());
            suspect.terms.mode
        };
        let modes = [straggler::Resolution::Dropped; 3].map(next);
        assert_eq!(modes, [Mode::Enforce, Mode::Observe, Mode::Enforce]);
    }
}
