//! A random-looking part that older ids share.

use crate::admission::Reason;
use crate::tests::harness::*;

fn is_refused(client: &Client, id: &str) -> bool {
    matches!(client.init(id, 0), Verdict::Refused(Reason::RandomId(_)))
}

#[test]
fn a_new_id_passes_once_its_principals_older_ids_share_its_random_part() {
    let id = |sink: u32| format!("warehouse-eu-{UUID}-0-u12-u{sink}");
    let proxy = Proxy::new("[default]\nrandom_ids = 'reject'\nmode = 'observe'");
    let (owner, other) = (
        proxy.connect(1).log_in("dw"),
        proxy.connect(1).log_in("shop"),
    );
    owner.init(&id(431), 0);
    proxy.reload("[default]\nrandom_ids = 'reject'");

    assert!(!owner.is_refused_a_coordinator(&id(432)) && !is_refused(&owner, &id(432)));
    assert!(is_refused(&other, &id(433)));
    assert!(is_refused(&owner, &format!("{}-at-1773065133456", id(434))));
    let warned: Vec<_> = proxy.core().inspector().would_be_refused();
    assert!(warned.iter().all(|refused| refused.id.as_str() != id(432)));
}

#[test]
fn an_id_that_was_refused_makes_no_fixed_name_and_one_that_the_cluster_lists_does() {
    let proxy = Proxy::recommended("");
    let client = proxy.connect(1).log_in("shop");
    for number in 0..3 {
        assert!(is_refused(&client, &format!("tx-{UUID}-{number}")));
    }
    proxy.learn_id(&format!("tx-{UUID}-0"));
    assert!(!is_refused(&client, &format!("tx-{UUID}-3")));
}
