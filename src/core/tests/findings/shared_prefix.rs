//! `shared_prefix`.

use crate::findings::Finding;
use crate::tests::harness::*;

#[test]
fn a_fenced_instance_that_goes_on_with_a_later_number_shares_a_prefix() {
    let proxy = Proxy::new("[default]\nduplicate_ids = 'reject-flapping'");
    proxy.connect(1).init("tx-0", 0);
    proxy.connect(1).init("tx-1", 0);
    proxy.connect(2).init("tx-0", 1);
    let findings_of = |host, id| {
        // This response gives no epoch, so the id gets no new holder and can be tried again.
        proxy.connect(host).init_with(Init::of(id), ACCEPTED);
        proxy.events.take_findings()
    };
    let lost = "tx-0".into();
    assert_eq!(findings_of(1, "tx-2"), [Finding::SharedPrefix { lost }]);
    for (host, id) in [(2, "tx-2"), (1, "tx-1"), (1, "other-1")] {
        assert_eq!(findings_of(host, id), [], "{host} {id}");
    }
    proxy.skip(seconds(300));
    assert_eq!(findings_of(1, "tx-2"), []);
}
