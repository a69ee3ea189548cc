//! Before 1.5.2, librdkafka retries CLUSTER_AUTHORIZATION_FAILED from FindCoordinator until it times out.

use std::time::Instant;

use testbed::Library;

use super::verdicts::PROMPTLY;
use super::{RANDOM_ID, enforcing};

#[test]
#[cfg_attr(
    not(all(target_os = "linux", target_arch = "x86_64")),
    ignore = "this build of librdkafka is for Linux on x86-64"
)]
fn it_is_refused_at_init_producer_id_and_fails_at_once() {
    let fixture = enforcing("");
    let mut client = fixture.client(Library::OldLibrdkafka);
    assert_eq!(client.version(), "1.5.0");
    client.init(&fixture.name, &[]).unwrap();
    let began = Instant::now();

    let error = client.init(RANDOM_ID, &[]).unwrap_err();

    let code = "TRANSACTIONAL_ID_AUTHORIZATION_FAILED";
    assert!(error.contains(code) && error.contains("PID"), "{error}");
    assert!(began.elapsed() < PROMPTLY, "{:?}", began.elapsed());
    fixture.proxy.event_with("refusal", "reason", "random_id");
}
