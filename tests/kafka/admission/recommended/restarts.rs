//! Healthy producers that start often, or many at once. The policy must let them all through.

use std::time::Duration;

use testbed::{Fleet, Library, PATIENCE, Report, Step, wait_until};

use super::{
    CLUSTER, MAIN_LIBRARIES, OTHER_LIBRARIES, TENANT, direct, enforcing, enforcing_for_pods,
    figure, ids_granted, login, pod, side_by_side, verdicts,
};
use crate::fixture::{Fixture, new_topic, schedule};

const PODS: usize = 500;

fn crash_loop(library: Library) {
    let (fixture, name) = (enforcing_for_pods(&CLUSTER), new_topic(&CLUSTER));
    // Restarted in place, and then moved away and back. As takeovers, the last two would be kept out.
    let hosts = [1, 1, 1, 2, 1, 1];
    for (life, host) in hosts.into_iter().enumerate() {
        let mut client = pod(library, &fixture.bootstrap(), host);
        client.init(&name, &[]).unwrap();
        client.transact(&name, &life.to_string()).unwrap();
        client.begin().unwrap();
        client.send(&name, 0, "cut short").unwrap();
        client.kill();
    }

    // A slow restart can meet the abort of the last life's transaction, and waits for that moment.
    assert_eq!(
        verdicts(&fixture, ""),
        verdicts(&fixture, "abort_under_way")
    );
    assert_eq!(ids_granted(&fixture), 1);
    let mut reader = pod(Library::Librdkafka, &direct(), 1);
    reader.subscribe(&name, &name);
    let committed = reader.poll_values(hosts.len(), PATIENCE);
    assert_eq!(committed, ["0", "1", "2", "3", "4", "5"]);
}

#[test]
fn a_crash_loop_is_never_kept_out_and_costs_one_producer_id() {
    side_by_side(MAIN_LIBRARIES, crash_loop);
}

/// Starts all the pods at once, and kills them once each has taken its steps. In the one setting,
/// `{process}` and `{pod}` together tell the pods apart.
fn try_pods(library: Library, bootstrap: &str, setting: &str, steps: &[Step]) -> Vec<Report> {
    // Too many on one event loop would miss KafkaJS's one-second timeout for connecting.
    let processes = if library == Library::KafkaJs { 10 } else { 1 };
    let start = |_| Fleet::start(library, PODS / processes, bootstrap, &login(TENANT));
    let fleets: Vec<_> = (0..processes).map(start).collect();
    let reports = side_by_side(fleets.into_iter().enumerate(), |(process, mut fleet)| {
        let setting = setting.replace("{process}", &process.to_string());
        fleet.run(&[&[Step::Producer(&[&setting])], steps].concat())
    });
    reports.concat()
}

/// As [`try_pods`], and none may fail. Gives the time that the slowest took.
fn start_pods(library: Library, bootstrap: &str, setting: &str, steps: &[Step]) -> Duration {
    let reports = try_pods(library, bootstrap, setting, steps);
    assert_eq!(reports.len(), PODS);
    let errors: Vec<_> = reports.iter().filter(|it| it.error.is_some()).collect();
    let (failed, first) = (errors.len(), errors.first());
    assert_eq!(failed, 0, "{library} pods failed, such as {first:?}");
    reports.iter().map(|it| it.took).max().unwrap()
}

fn print_figures(kind: &str, library: Library, fixture: &Fixture, slowest: Duration) {
    let (ids, delays) = (ids_granted(fixture), verdicts(fixture, "delay"));
    let result = format!("{ids} new ids, {delays} delays, the slowest after {slowest:.1?}");
    figure(&format!("{PODS} {kind} pods"), library, &result);
}

fn idempotent_pods(library: Library) {
    let (fixture, name) = (enforcing(), new_topic(&CLUSTER));
    let (setting, work) = ("enable.idempotence=true", [Step::Send(&name)]);

    let slowest = start_pods(library, &fixture.bootstrap(), setting, &work);

    print_figures("idempotent", library, &fixture, slowest);
    assert_eq!(CLUSTER.end_offset(&name, 0), PODS as i64);
    assert!(ids_granted(&fixture) >= PODS);
    assert_eq!(verdicts(&fixture, "refuse"), 0);
}

#[test]
fn five_hundred_idempotent_pods_of_one_principal_all_start() {
    schedule::run_alone();
    side_by_side(MAIN_LIBRARIES, idempotent_pods);
}

fn transactional_pods(library: Library) {
    let name = new_topic(&CLUSTER);
    let id = format!("transactional.id={name}-{{process}}-{{pod}}");
    start_pods(library, &direct(), &id, &[Step::Init]);
    // The proxy has seen none of these ids start.
    let fixture = enforcing();
    let work = [Step::Init, Step::Begin, Step::Send(&name), Step::Commit];

    let slowest = start_pods(library, &fixture.bootstrap(), &id, &work);

    print_figures("transactional", library, &fixture, slowest);
    // A record and a commit marker each.
    wait_until("every commit", || {
        CLUSTER.last_stable_offset(&name, 0) == 2 * PODS as i64
    });
    if library == Library::KafkaJs {
        // It connects as an idempotent producer first.
        assert!(ids_granted(&fixture) >= PODS);
        assert_eq!(verdicts(&fixture, "refuse"), 0);
    } else {
        assert_eq!((ids_granted(&fixture), verdicts(&fixture, "")), (0, 0));
    }
}

#[test]
fn five_hundred_pods_with_ids_from_before_the_proxy_start_for_free() {
    schedule::run_alone();
    MAIN_LIBRARIES.into_iter().for_each(transactional_pods);
}

#[test]
#[ignore = "scripts/over-budget runs it"]
fn five_hundred_pods_of_any_other_library_all_start() {
    schedule::run_alone();
    for library in OTHER_LIBRARIES {
        side_by_side([idempotent_pods, transactional_pods], |pods| pods(library));
    }
}

/// No restart costs as much: each pod takes one id as it connects, and one for its transactional id.
#[test]
#[ignore = "scripts/over-budget runs it"]
fn any_kafkajs_pods_that_give_up_in_a_first_deploy_get_through_at_their_next_start() {
    schedule::run_alone();
    let (library, fixture, name) = (Library::KafkaJs, enforcing(), new_topic(&CLUSTER));
    let id = format!("transactional.id={name}-{{process}}-{{pod}}");

    let reports = try_pods(library, &fixture.bootstrap(), &id, &[Step::Init]);

    let slowest = reports.iter().map(|it| it.took).max().unwrap();
    let errors: Vec<_> = reports.into_iter().filter_map(|it| it.error).collect();
    print_figures("brand-new", library, &fixture, slowest);
    figure("Of which", library, &format!("{} gave up", errors.len()));
    for error in errors {
        assert!(error.contains("NumberOfRetriesExceeded"), "{error}");
    }
    start_pods(library, &fixture.bootstrap(), &id, &[Step::Init]);
}
