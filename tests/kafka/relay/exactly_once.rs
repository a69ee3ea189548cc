//! The proxy changes nothing about what a transactional pipeline writes.

use std::time::Duration;

use testbed::{Client, Library, PATIENCE};

use crate::fixture::Fixture;

const RECORDS: usize = 40;
const BATCH: usize = 4;
const EVERY_CHECK: &str = r#"
    [default]
    random_ids = "reject"
    duplicate_ids = "reject"
    producer_id_rate = "20/s"
    [[rule]]
    name = "pipeline"
    match.transactional_id = "NAME-*"
    abort_disconnected_after = "2s"
"#;

/// Consumes, transforms and produces, aborting every third transaction and doing it again. Gives
/// each output partition's values, as a `read_committed` consumer sees them.
fn run_pipeline(fixture: &Fixture, mut client: Client, name: &str) -> [Vec<String>; 3] {
    let input = &fixture.name;
    fixture.cluster.create_topic(name, 3);
    client.init(name, &[]).unwrap();
    client.subscribe(name, input);
    let (mut done, mut attempt) = (0, 0);
    while done < RECORDS {
        attempt += 1;
        let records = client.poll(BATCH, PATIENCE);
        client.begin().unwrap();
        for record in &records {
            let value = format!("{} in attempt {attempt}", record.value.to_uppercase());
            client.send(name, record.offset as i32 % 3, &value).unwrap();
        }
        let next = records[BATCH - 1].offset + 1;
        client.send_offset(input, 0, next).unwrap();
        if attempt % 3 == 0 {
            client.abort().unwrap();
            // A new member of the group starts from the offsets that were committed.
            client.subscribe(name, input);
        } else {
            client.commit().unwrap();
            done += BATCH;
        }
    }
    client.subscribe(&format!("{name}-reader"), name);
    let mut records = client.poll(RECORDS, PATIENCE);
    records.extend(client.poll(1, Duration::from_millis(500)));
    let mut output = [const { Vec::new() }; 3];
    for record in records {
        output[record.partition as usize].push(record.value);
    }
    output
}

fn a_pipeline_with_commits_and_aborts_gives_the_output_of_a_direct_run(
    library: Library,
    version: u8,
) {
    let fixture = Fixture::at_version(version, EVERY_CHECK);
    let mut direct = Client::start(library, &fixture.cluster.bootstrap());
    direct.new_producer(&[]);
    let mut expected = [const { Vec::new() }; 3];
    for n in 0..RECORDS {
        direct.send(&fixture.name, 0, &format!("in-{n}")).unwrap();
        let attempt = 1 + n / BATCH + n / BATCH / 2;
        expected[n % 3].push(format!("IN-{n} in attempt {attempt}"));
    }

    let directly = run_pipeline(&fixture, direct, &format!("{}-direct", fixture.name));
    let proxied = run_pipeline(
        &fixture,
        fixture.client(library),
        &format!("{}-proxied", fixture.name),
    );

    assert_eq!(proxied, directly);
    assert_eq!(proxied, expected);
    let proxy = &fixture.proxy;
    assert_eq!(
        proxy.metric("fencepost_producer_ids_granted_total", "pipeline"),
        1.0
    );
    assert_eq!(proxy.metric("fencepost_open_transactions", ""), 0.0);
    assert_eq!(proxy.metric("fencepost_verdicts_total", ""), 0.0);
    assert_eq!(proxy.metric("fencepost_stragglers_total", ""), 0.0);
    assert_eq!(proxy.metric("fencepost_connection_failures_total", ""), 0.0);
}
with_each_client_at_each_version!(
    a_pipeline_with_commits_and_aborts_gives_the_output_of_a_direct_run
);
