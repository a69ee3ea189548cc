//! The status page while things change under it: a selection, an abort, and the proxy's own life.

use std::time::{Duration, Instant};

use testbed::{Browser, Library, crash, wait_until};

use crate::fixture::{Fixture, clusters};

#[test]
fn a_selected_id_stays_selected_while_the_page_moves_on_and_goes_with_its_transaction() {
    let (fixture, browser) = (Fixture::on(&clusters::lax(1), ""), Browser::start());
    let _earlier = fixture.open_transaction("earlier");
    let client = fixture.in_transaction(Library::Librdkafka, "payments-7", &[]);
    browser.open(&fixture.proxy.admin_url());
    browser.await_text("2 open");
    let selected = || browser.eval("getSelection().toString()");

    browser.drag_over("#transactions tr:last-child code");

    assert_eq!(selected(), "payments-7");
    assert_eq!(browser.eval("location.search"), "");
    fixture
        .proxy
        .command(&["abort", "earlier", "-y"])
        .assert(0, "Aborted");
    crash(client);
    assert!(
        browser
            .await_in("#transactions", "blocking, last sign")
            .contains("1 open")
    );
    assert_eq!(selected(), "payments-7");
    let command = browser.await_in(
        "#attention pre",
        "fencepost abort --blocking payments-7 --admin",
    );
    fixture
        .proxy
        .shell(&command, "y\n")
        .assert(0, "Aborted payments-7.");
    browser.await_in("#transactions", "No open transaction");
    wait_until("the incident to go", || {
        browser.text_of("#attention .critical").is_empty()
    });
}

#[test]
fn a_proxy_that_hangs_or_has_died_is_not_ready_and_a_new_one_claims_no_hour() {
    let (fixture, browser) = (Fixture::on(&clusters::lax(1), ""), Browser::start());
    browser.open(&fixture.proxy.admin_url());
    browser.await_in("#facts", "ready");

    fixture.proxy.signal("STOP");
    let stopped = Instant::now();

    assert!(!browser.await_in("#facts", "no answer").contains("ready"));
    assert!(stopped.elapsed() < Duration::from_secs(20));
    browser.await_in("#trouble", "It hangs");
    fixture.proxy.signal("CONT");
    browser.await_in("#facts", "ready");

    let launch = fixture.proxy.stop("KILL");

    browser.await_in("#trouble", "It has stopped");
    let page = browser.text_of("body");
    assert!(!page.contains("ready") && !page.contains("fetch"), "{page}");
    let _proxy = launch.ready();
    browser.await_in("#facts", "ready");
    assert!(
        !browser
            .await_in("#tenants", "None since fencepost started")
            .contains("hour")
    );

    drop(fixture.cluster);

    assert!(!browser.await_text("not ready").contains("os error"));
}
