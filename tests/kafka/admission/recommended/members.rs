//! A consume-transform-produce instance that commits offsets with its group's generation. It keeps
//! its id while it works, and that must not keep its successor from the id.

use std::thread;
use std::time::Instant;

use testbed::{Client, Library, PATIENCE};

use super::{
    CLUSTER, MAIN_LIBRARIES, address, await_duplicate, enforcing_for_pods, figure, pod,
    side_by_side, verdicts,
};
use crate::fixture::{Fixture, WORK_PAUSE, unique_name};

/// More than any test copies.
const RECORDS: usize = 100;
/// `reject-flapping` would let two pass.
const HANDOVERS: u8 = 3;

/// Copies an input of one partition to the fixture's topic.
struct Service {
    library: Library,
    fixture: Fixture,
    /// The input topic, and the name of the group.
    input: String,
    id: String,
}

impl Service {
    /// `suffix` ends the transactional id.
    fn new(library: Library, suffix: &str) -> Self {
        let (fixture, input) = (enforcing_for_pods(&CLUSTER), unique_name());
        CLUSTER.create_topic(&input, 1);
        let mut writer = fixture.direct_client(Library::Librdkafka);
        writer.new_producer(&[]);
        for number in 0..RECORDS {
            writer.send(&input, 0, &number.to_string()).unwrap();
        }
        let id = format!("{input}-{suffix}");
        Self {
            library,
            fixture,
            input,
            id,
        }
    }

    fn pod(&self, host: u8) -> Client {
        pod(self.library, &self.fixture.bootstrap(), host)
    }

    fn subscribe(&self, instance: &mut Client, host: u8) {
        let client_id = format!("client.id={}", address(host));
        instance.subscribe_with(&self.input, &self.input, &[&client_id]);
    }

    /// Does all but commit.
    fn copy_one(&self, instance: &mut Client) {
        let record = instance.poll(1, PATIENCE).pop().expect("a record");
        instance.begin().unwrap();
        instance.send(&self.fixture.name, 0, &record.value).unwrap();
        instance
            .send_offset(&self.input, 0, record.offset + 1)
            .unwrap();
    }

    fn copy(&self, instance: &mut Client, count: usize) {
        for _ in 0..count {
            self.copy_one(instance);
            instance.commit().unwrap();
            thread::sleep(WORK_PAUSE);
        }
    }

    /// Starts an instance, and has it copy one record.
    fn start(&self, host: u8) -> Client {
        let mut instance = self.pod(host);
        instance.init(&self.id, &[]).unwrap();
        self.subscribe(&mut instance, host);
        self.copy(&mut instance, 1);
        instance
    }

    #[track_caller]
    fn assert_copied(&self, count: usize) {
        let numbers = Vec::from_iter((0..count).map(|number| number.to_string()));
        assert_eq!(self.fixture.committed(), numbers, "{}", self.library);
        assert_eq!(verdicts(&self.fixture, "refuse"), 0);
    }
}

fn shut_down(mut instance: Client) {
    instance.leave();
    instance.exit().unwrap();
}

#[test]
fn in_a_rolling_deploy_the_old_instance_works_until_it_stops_and_then_the_new_one_starts() {
    side_by_side(MAIN_LIBRARIES, |library| {
        let service = Service::new(library, "copier");
        let mut old = service.start(1);

        let mut new = service.pod(2);
        let waited = thread::scope(|scope| {
            let start = scope.spawn(|| new.init(&service.id, &[]));
            await_duplicate(&service.fixture);
            service.copy(&mut old, 10);
            shut_down(old);
            let stopped = Instant::now();
            start.join().unwrap().unwrap();
            stopped.elapsed()
        });

        service.subscribe(&mut new, 2);
        service.copy(&mut new, 1);
        service.assert_copied(12);
        let result = format!("starts {waited:.1?} after the old instance has ended");
        figure("A member's rolling deploy", library, &result);
    });
}

#[test]
fn a_restart_after_a_crash_does_not_wait_for_the_id() {
    side_by_side(MAIN_LIBRARIES, |library| {
        let service = Service::new(library, "copier");
        let mut crashed = service.start(1);
        service.copy_one(&mut crashed);
        crashed.kill();

        service.start(2);

        service.assert_copied(2);
        assert_eq!(verdicts(&service.fixture, "duplicate_id"), 0);
    });
}

#[test]
fn an_id_moves_with_its_partition_at_once_if_the_old_owner_closes_its_producer() {
    side_by_side(MAIN_LIBRARIES, |library| {
        let service = Service::new(library, "0");

        for host in 0..=HANDOVERS {
            shut_down(service.start(host + 1));
        }

        service.assert_copied(usize::from(HANDOVERS) + 1);
        assert_eq!(verdicts(&service.fixture, ""), 0);
    });
}

#[test]
fn an_id_moves_with_its_partition_after_a_wait_if_the_old_owner_leaves_its_producer_open() {
    side_by_side(MAIN_LIBRARIES, |library| {
        let service = Service::new(library, "0");
        let (mut owners, mut waits) = (vec![service.start(1)], Vec::new());

        for host in 1..=HANDOVERS {
            owners.last_mut().unwrap().leave();
            let revoked = Instant::now();
            owners.push(service.start(host + 1));
            waits.push(revoked.elapsed());
        }

        service.assert_copied(owners.len());
        let result = format!("the next owner commits after {waits:.1?}");
        figure("A moved id, left open", library, &result);
    });
}
