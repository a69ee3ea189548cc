//! Search, paging and links on the status page.

use serde_json::json;
use testbed::requests::{fresh_init, init};
use testbed::{Api, Browser, crowd, wait_until};

use super::status_page::assert_legible;
use crate::fixture::{Fixture, clusters, connect_from};

const POLICY: &str = "[[rule]]\nname = 'shop'\nmatch.client_id = '*'\nallowed_ids = ['worker-*']
    owner = '#shop'\nhelp = 'https://wiki.example.com/ids'";

fn submit(browser: &Browser, form: &str, text: &str) {
    browser.fill(&format!("{form} input"), text);
    browser.click(&format!("{form} button"));
}

#[test]
fn one_refusal_is_found_among_two_hundred_and_its_id_opens_why() {
    let (fixture, browser) = (Fixture::on(&clusters::lax(1), POLICY), Browser::start());
    let wanted = format!("the`wanted`one`-{}", "long".repeat(30));
    let word = |n: u8| String::from_iter([n / 26, n % 26].map(|letter| char::from(b'a' + letter)));
    let mut raw = fixture.raw(0);
    raw.client_id = format!("checkout-{}", "wide".repeat(30));
    for id in [wanted.clone()].into_iter().chain((0..200).map(word)) {
        raw.call(Api::InitProducerId, 4, &fresh_init(&id));
    }
    for (host, count) in (2..12).zip([313, 31].into_iter().chain([1; 8])) {
        let mut raw = connect_from(&format!("127.0.0.{host}"), &fixture.proxy.address(0));
        (0..count).for_each(|_| drop(raw.call(Api::InitProducerId, 4, &init(None, (-1, -1)))));
    }
    browser.open(&fixture.proxy.admin_url());
    assert!(
        !browser
            .await_in("#verdicts", "1 to 8 of 201")
            .contains("wanted")
    );
    browser.click("#verdicts .next");
    browser.await_in("#verdicts", "9 to 16 of 201");

    submit(&browser, "#search-verdicts", "WANTED");

    let verdict = browser.await_in("#verdicts", &wanted);
    for words in [
        "Only those with WANTED",
        "Fix: ",
        &raw.client_id,
        "owner #shop",
        "wiki.example.com/ids",
    ] {
        assert!(verdict.contains(words), "{words}: {verdict}");
    }
    browser.click("#verdicts .why");
    assert!(browser.await_in("#why", "refused: ").contains(&wanted));
    submit(&browser, "#ask", &wanted.replace("long", "*"));
    browser.await_in("#why", &format!("`{wanted}` of ANONYMOUS"));

    assert!(browser.await_in("#tenants", "1 to 8 of 10").contains("313"));
    let tallest = "[...document.querySelectorAll('#tenants .minutes')].slice(0, 2)
        .map((row) => Math.max(...[...row.children].map((bar) => parseFloat(bar.style.height))))";
    let tallest = browser.eval(tallest);
    assert!(
        tallest[0] == 100 && tallest[1].as_f64() < Some(25.0),
        "{tallest}"
    );
    assert_legible(&browser, "search");
    submit(&browser, "#search-tenants", "127.0.0.3");
    assert!(
        !browser
            .await_in("#tenants", "Only those with")
            .contains("127.0.0.2")
    );
    submit(&browser, "#search-findings", "nothing");
    browser.await_in("#findings", "Only those with nothing");
}

#[test]
fn the_filter_and_the_page_survive_a_reload_and_back_and_a_page_that_has_ended_gives_way() {
    let (fixture, browser) = (Fixture::on(&clusters::lax(1), ""), Browser::start());
    let (name, ids) = (
        &fixture.name,
        Vec::from_iter((0..35).map(|n| format!("worker-{n}"))),
    );
    let _crowd = crowd::start(&fixture.proxy.address(0), &ids, Some(name));
    fixture.cluster.create_topic("other", 1);
    let _other = crowd::start(
        &fixture.proxy.address(0),
        &["other".to_owned()],
        Some("other"),
    );
    browser.open(&fixture.proxy.admin_url());
    let shows = |words: &str| browser.await_in("#transactions", words);
    shows("1 to 15 of 36");
    submit(&browser, "#filter", name);
    shows("1 to 15 of 35");
    for position in ["16 to 30 of 35", "31 to 35 of 35"] {
        browser.click("#transactions .next");
        shows(position);
    }
    let shared = browser.eval("location.href");

    browser.press("refresh");
    assert!(shows("31 to 35 of 35").contains(&format!("Only those that block the topic {name}")));
    assert_eq!(
        browser.eval("document.querySelector('#filter input').value"),
        json!(name)
    );
    browser.press("back");
    shows("16 to 30 of 35");
    browser.open("about:blank");
    browser.open(shared.as_str().unwrap());
    shows("31 to 35 of 35");

    let last = browser
        .eval("[...document.querySelectorAll('#transactions .why')].map((it) => it.innerText)");
    let last = last
        .as_array()
        .unwrap()
        .iter()
        .map(|id| id.as_str().unwrap());
    fixture
        .proxy
        .command(&Vec::from_iter(["abort", "-y"].into_iter().chain(last)))
        .assert(0, "Aborted");
    wait_until("the last page that is left", || {
        let text = browser.text_of("#transactions");
        assert!(!text.contains("No open transaction"));
        text.contains("16 to 30 of 30")
    });
    browser.click("#transactions .undo");
    shows("1 to 15 of 31");
}
