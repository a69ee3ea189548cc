//! `repeated_fencing`.

use std::time::Duration;

use crate::findings::Finding;
use crate::tests::harness::*;
use crate::wire::code;

/// A broker gives a fencing error to each of these epochs of one id, with a `gap` after each.
fn findings_of(epochs: &[i16], gap: Duration) -> Vec<Finding> {
    let proxy = Proxy::new("");
    for &epoch in epochs {
        let client = proxy.connect(1);
        client.send_produce("id", epoch);
        client.respond_with_error(code::INVALID_PRODUCER_EPOCH);
        proxy.skip(gap);
    }
    proxy.events.take_findings()
}

#[test]
fn three_producers_must_be_fenced_in_ten_minutes_however_often_each_is_told() {
    assert_eq!(
        findings_of(&[0, 1, 2], seconds(300)),
        [Finding::RepeatedFencing]
    );
    assert_eq!(findings_of(&[0, 1, 2, 3], seconds(301)), []);
    assert_eq!(findings_of(&[0, 0, 1, 0, 1, 1], seconds(1)), []);
}
