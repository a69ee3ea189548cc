//! `near_timeout`.

use std::time::Duration;

use crate::findings::Finding;
use crate::tests::harness::*;

#[test]
fn each_transaction_that_nears_its_timeout_is_found_once_and_on_time() {
    let proxy = Proxy::new("");
    let (client, timeout) = (proxy.connect(1), seconds(5));
    client.init_with(Init::of("id").with_timeout(timeout), granted(0));
    for (open_ms, count) in [(3_800, 0), (4_200, 1), (100, 0), (4_900, 1)] {
        client.write("id", 0);
        proxy.wait(Duration::from_millis(open_ms));
        client.commit("id", 0);
        let expected = vec![Finding::NearTimeout { timeout }; count];
        assert_eq!(proxy.events.take_findings(), expected, "{open_ms}");
    }
}
