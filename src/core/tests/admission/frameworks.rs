//! Frameworks that no rule declares.

use std::time::Duration;

use crate::admission::Reason;
use crate::findings::Finding;
use crate::policy::Recognition;
use crate::tests::harness::*;

const INSISTING: &str =
    "[[rule]]\nname = 'r'\nmatch.source = '10.0.0.0/8'\ndetect_frameworks = false";
const HOUR: Duration = Duration::from_secs(3_600);

fn start_streams(proxy: &Proxy, process: usize) -> Verdict {
    let name = format!("fraud-{process:08x}{}", &UUID[8..]);
    let thread = proxy.connect_as(1, &format!("{name}-StreamThread-1-producer"), JAVA);
    thread.init(&format!("{name}-1"), 0)
}

#[test]
fn streams_passes_unless_the_policy_insists_on_declarations() {
    let proxy = Proxy::recommended("");
    assert_eq!(start_streams(&proxy, 0), Verdict::Admitted);
    let id = format!("fraud-00000000{}-1", &UUID[8..]);
    let holder = proxy
        .core()
        .inspector()
        .holder(&id.as_str().into(), proxy.now());
    assert_eq!(
        holder.unwrap().recognition,
        Some(Recognition::StreamsThread)
    );
    assert!(proxy.core().inspector().would_be_refused().is_empty());

    let refusal = start_streams(&Proxy::recommended(INSISTING), 0);
    assert!(matches!(refusal, Verdict::Refused(Reason::RandomId(_))));
}

#[test]
fn streams_in_a_crash_loop_is_held_to_its_budget() {
    let proxy = Proxy::new("[default]\nrandom_ids = 'reject'\ntransactional_id_rate = '2/h'");
    let verdicts = [0, 1, 2].map(|process| start_streams(&proxy, process));
    assert_eq!(
        verdicts,
        [Verdict::Admitted, Verdict::Admitted, Verdict::Retry]
    );
}

#[test]
fn connect_may_fence_its_tasks_unless_its_rule_itself_forbids_takeovers() {
    let strict = "duplicate_ids = 'reject'\nmax_transaction_timeout = '1m'";
    let own = "[[rule]]\nname = 'r'\nmatch.source = '10.0.0.0/8'\nduplicate_ids = 'reject'";
    for (rules, expected) in [("", Verdict::Admitted), (own, Verdict::Retry)] {
        let proxy = Proxy::new(&format!("[default]\n{strict}\n{rules}"));
        let init = |timeout| Init::of("ingest-cdc-0").with_timeout(seconds(timeout));
        let task = proxy.connect_as(1, "connector-producer-cdc-0", JAVA);
        task.init_with(init(60), granted(0));
        let leader = proxy.connect_as(2, "connector-worker-adminclient-cdc", JAVA);
        assert_eq!(leader.init_with(init(90), granted(1)), expected);
    }
}

#[test]
fn a_worker_with_a_client_id_of_its_own_may_fence_its_principals_tasks() {
    let proxy = Proxy::new("[default]\nduplicate_ids = 'reject'");
    let (id, task) = ("a-mm2-Mirror-0", "connector-producer-Mirror-0");
    proxy.connect_as(1, task, JAVA).log_in("mm2").init(id, 0);
    let fence = |principal, epoch| {
        let admin = proxy.connect_as(2, "a->b", JAVA).log_in(principal);
        admin.init(id, epoch)
    };
    assert_eq!(fence("other", 1), Verdict::Retry);
    assert_eq!(
        [1, 2].map(|epoch| fence("mm2", epoch)),
        [Verdict::Admitted, Verdict::Admitted]
    );
}

#[test]
fn only_java_is_taken_for_flink_by_its_timeout() {
    let proxy = Proxy::new("[default]\nmax_transaction_timeout = '1m'");
    let start = |software| {
        let init = Init::of("sink-0-1").with_timeout(HOUR);
        proxy
            .connect_as(1, "app", software)
            .init_with(init, granted(0))
    };
    assert!(matches!(start(FRANZ_GO), Verdict::Refused(_)));
    assert_eq!(start(JAVA), Verdict::Admitted);
}

#[test]
fn flink_is_recognised_by_its_timeout_or_by_a_reused_producer_and_then_by_its_prefix() {
    let first_starts = [
        (
            "producer-sink-0-1",
            vec![Init::of("sink-0-1").with_timeout(HOUR)],
            true,
        ),
        ("producer-sink-0-0", vec![Init::of("sink-0-1")], true),
        (
            "mine",
            vec![Init::of("sink-0-0"), Init::of("sink-0-1")],
            true,
        ),
        ("producer-sink-0-1", vec![Init::of("sink-0-1")], false),
        (
            "adminclient-1",
            vec![Init::of("sink-0-0"), Init::of("sink-0-1")],
            false,
        ),
    ];
    for (client_id, inits, is_flink) in first_starts {
        let proxy = Proxy::new("[default]\nduplicate_ids = 'reject'");
        let producer = proxy.connect_as(1, client_id, JAVA);
        for init in inits {
            producer.init_with(init, granted(0));
        }
        assert_eq!(proxy.keeps_out(1, "sink-0-1"), !is_flink, "{client_id}");
    }
}

#[test]
fn a_new_flink_job_may_have_a_random_prefix() {
    let (proxy, id) = (Proxy::recommended(""), format!("sink-{UUID}-0-1"));
    let producer = proxy.connect_as(1, &format!("producer-{id}"), JAVA);
    producer.find_coordinator(&id);
    let verdict = producer.init_with(Init::of(&id).with_timeout(HOUR), granted(0));
    assert_eq!(verdict, Verdict::Admitted);
}

#[test]
fn a_restored_flink_job_shares_no_prefix_with_itself() {
    let proxy = Proxy::recommended(INSISTING);
    let producer = |first: &str| proxy.connect_as(1, &format!("producer-{first}"), JAVA);
    producer("sink-0-7").init("sink-0-8", 0);
    producer("sink-0-7").init("sink-0-8", 1);
    producer("sink-0-9").init("sink-0-9", 0);
    assert_eq!(proxy.events.take_findings(), []);
}

/// Takes an id at each `interval` for a day. Gives when the job was first reported as over its
/// budget, and when it was first delayed.
fn run_flink(proxy: &Proxy, interval: Duration) -> [Option<Duration>; 2] {
    let (producer, began) = (proxy.connect_as(1, "producer-sink-0-0", JAVA), proxy.now());
    let mut reported = None;
    for checkpoint in 1..=(24 * HOUR).div_duration_f64(interval) as u32 {
        let elapsed = proxy.now().since(began);
        if !producer
            .send_init(Init::of(&format!("sink-0-{checkpoint}")))
            .is_forwarded()
        {
            return [reported, Some(elapsed)];
        }
        producer.respond(granted(0));
        let findings = proxy.events.take_findings();
        if findings
            .iter()
            .any(|found| matches!(found, Finding::FlinkOverBudget(_)))
        {
            reported.get_or_insert(elapsed);
        }
        proxy.events.take(|_| Some(()));
        proxy.skip(interval);
    }
    [reported, None]
}

#[test]
fn flink_is_delayed_only_a_week_ahead_of_its_budget_and_an_hour_after_a_finding() {
    let budget = || Proxy::new("[default]\nproducer_id_rate = ['1/s', '6/h']");
    assert_eq!(run_flink(&budget(), seconds(600)), [None, None]);
    assert!(matches!(
        run_flink(&budget(), seconds(300)),
        [Some(_), None]
    ));

    // A week of the budget is 1,008 ids, and this job takes 114 an hour too many.
    let [reported, delayed] = run_flink(&budget(), seconds(30)).map(Option::unwrap);
    assert!(reported < seconds(300) && (8 * HOUR..9 * HOUR).contains(&delayed));

    let proxy = budget();
    let [reported, delayed] = run_flink(&proxy, Duration::from_millis(900)).map(Option::unwrap);
    assert!((HOUR..HOUR + seconds(1)).contains(&(delayed - reported)));
    assert!(!proxy.keeps_out(1, "neighbour"));
}
