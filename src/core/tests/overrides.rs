//! Overrides, with which an operator puts a part of the policy in observe mode.

use super::harness::*;
use crate::abort::AbortOutcome;
use crate::policy::{Mode, Scope};

const POLICY: &str = r#"
    [default]
    random_ids = "reject"

    [[rule]]
    name = "jobs"
    match.transactional_id = "job*"
    abort_disconnected_after = "3s"
    max_transaction_timeout = "1m"
    over_timeout = "clamp"
    duplicate_ids = "reject"
"#;
const RANDOM_ID: &str = "cart-3f2b8c1e-5d4a-4b7e-9c60-1a2b3c4d5e6f";

fn set_override(proxy: &Proxy, scope: Option<Scope>) {
    proxy.core().policy().set_overrides(Vec::from_iter(scope));
}

#[test]
fn an_override_admits_exactly_those_that_it_covers_and_still_reports_them() {
    for (scope, covers) in [
        (Scope::Everything, true),
        (Scope::Principal("ANONYMOUS".into()), true),
        (Scope::Rule("default".into()), true),
        (Scope::Principal("jobs".into()), false),
        (Scope::Rule("jobs".into()), false),
        (Scope::Aborts, false),
    ] {
        let proxy = Proxy::new(POLICY);
        set_override(&proxy, Some(scope.clone()));
        let client = proxy.connect(1);

        let finds_coordinator = !client.is_refused_a_coordinator(RANDOM_ID);
        let is_observed = matches!(client.init(RANDOM_ID, 0), Verdict::Observed(_));

        assert_eq!(
            (finds_coordinator, is_observed),
            (covers, covers),
            "{scope:?}"
        );
        set_override(&proxy, None);
        let next = client.init(&RANDOM_ID.replace("3f2b", "a81d"), 0);
        assert!(matches!(next, Verdict::Refused(_)));
    }
}

#[test]
fn a_held_init_passes_at_its_next_evaluation_and_is_not_clamped() {
    for is_overridden in [true, false] {
        let proxy = Proxy::new(POLICY);
        let (holder, challenger) = (proxy.connect(1), proxy.connect(2));
        holder.init("job", 0);
        let offer = || challenger.send_init(Init::of("job"));
        assert!(matches!(offer(), Verdict::Held(_)));

        if is_overridden {
            set_override(&proxy, Some(Scope::Rule("jobs".into())));
            assert!(matches!(offer(), Verdict::Observed(_)));
        } else {
            holder.crash();
            assert_eq!(offer(), Verdict::Clamped(seconds(60)));
        }
    }
}

#[test]
fn an_override_stops_an_abort_that_is_nearly_due_and_its_end_lets_that_go_ahead() {
    for scope in [Scope::Aborts, Scope::Everything, Scope::Rule("jobs".into())] {
        let proxy = Proxy::new(POLICY);
        let client = proxy.connect(1);
        client.init("job", 0);
        client.write("job", 0);
        client.crash();
        assert_eq!(proxy.next_candidate().terms.mode, Mode::Enforce);
        proxy.assert_still_a_candidate_after(seconds(3) - TICK * 2);
        set_override(&proxy, Some(scope));
        assert_eq!(proxy.next_outcome(), CALLED_OFF);
        assert_eq!(
            proxy.abort_within(seconds(1)).unwrap().outcome,
            AbortOutcome::WouldAbort
        );
        proxy.assert_no_abort_for(seconds(60));
        set_override(&proxy, None);
        let outcome = proxy.abort_within(seconds(1)).unwrap().outcome;
        assert!(matches!(outcome, AbortOutcome::Aborted { .. }));
    }
}
