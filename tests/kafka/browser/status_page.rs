//! The status page in Chromium. Its screenshots stay in `target/run/kafka/`.

use serde_json::json;
use testbed::{Browser, Library, PATIENCE, crash, crowd, scratch};

use crate::fixture::clusters::{self, LAX_PAIR};
use crate::fixture::{Fixture, new_uuid};
use crate::on_call::api::off_loopback;
use crate::on_call::{HOSTILE, RANDOM_IDS, each};

/// The least contrast between any text and its background, by the formula of WCAG.
const CONTRAST: &str = "(() => {
    const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((it) => it / 255)
        .map((it) => it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4)
        .reduce((sum, it, n) => sum + it * [0.2126, 0.7152, 0.0722][n], 0.05);
    return Math.min(...[...document.querySelectorAll('p, dt, dd, th, td, h2, code, a')].map((it) => {
        const ratio = light(getComputedStyle(it).color)
            / light(getComputedStyle(it.closest('section, body')).backgroundColor);
        return Math.max(ratio, 1 / ratio);
    }));
})()";

/// The text of each element that does not fit its box.
const CUT_OFF: &str = "[...document.querySelectorAll('p, td, pre, section > div')]
    .filter((it) => it.scrollWidth > it.clientWidth + 1).map((it) => it.innerText)";

#[track_caller]
pub fn assert_legible(browser: &Browser, name: &str) {
    let folder = scratch(&format!("page-{name}-"));
    let mut colours = Vec::new();
    for (scheme, width) in [("dark", 400), ("dark", 1_280), ("light", 1_280)] {
        browser.prefer(scheme);
        browser.resize(width, 400);
        browser.screenshot(&folder.join(format!("{scheme}-{width}.png")));
        assert!(browser.eval(CONTRAST).as_f64() >= Some(4.5), "{scheme}");
        assert!(
            browser
                .eval("document.documentElement.scrollWidth")
                .as_u64()
                <= Some(width)
        );
        assert_eq!(browser.eval(CUT_OFF), json!([]), "{width}");
        colours.push(browser.eval("getComputedStyle(document.body).backgroundColor"));
    }
    assert_ne!(colours[1], colours[2]);
    assert!(browser.eval("document.body.scrollHeight").as_u64() < Some(3_000));
    let origins = "performance.getEntriesByType('resource').map((it) => new URL(it.name).origin)";
    assert_eq!(
        browser.eval(&format!("{origins}.filter((it) => it !== origin)")),
        json!([])
    );
    assert_eq!(browser.console(), json!([]));
}

const POLICY: &str = "[default]\nrandom_ids = 'reject'
    [[rule]]\nname = 'payments'\nmatch.transactional_id = 'payments-*'\nowner = '#payments'
    [[rule]]\nname = 'exports'\nmatch.transactional_id = 'export-*'\nabort_disconnected_after = '1s'";

#[test]
fn it_is_legible_with_no_transaction_with_a_few_and_with_ten_thousand() {
    let (fixture, browser) = (Fixture::on(&clusters::lax(1), POLICY), Browser::start());
    browser.open(&fixture.proxy.admin_url());
    assert!(
        browser
            .await_text("No open transaction")
            .contains("Nothing.")
    );
    assert_legible(&browser, "none");

    fixture.cluster.create_topic("orders", 2);
    let fixture = Fixture {
        name: "orders".to_owned(),
        ..fixture
    };
    let begin = |library, id: &str| {
        fixture.begin(fixture.client(library), id, &[&format!("client.id={id}")])
    };
    crash(begin(Library::Librdkafka, "payments-7"));
    let _direct = fixture.begin(fixture.direct_client(Library::Librdkafka), "backfill", &[]);
    let mut busy = begin(Library::Java, "payments-3");
    crash(begin(Library::Librdkafka, "export-nightly"));
    let mut careless = fixture.client(Library::Librdkafka);
    careless
        .init(&format!("cart-{}", new_uuid()), &[])
        .unwrap_err();
    careless.subscribe_with("reporting", "orders", &["isolation.level=read_uncommitted"]);
    careless.poll(1, PATIENCE);
    testbed::wait_until("the page to follow", || {
        (0..20).for_each(|n| busy.send("orders", n % 2, "more").unwrap());
        browser.eval("document.querySelector('#attention .critical') !== null") == true
    });
    browser.await_in("#verdicts", "aborted");
    let text = browser.await_text("3 open");
    for words in [
        "apache-kafka-java",
        "not seen by this proxy",
        "refused",
        "read_uncommitted",
    ] {
        assert!(text.contains(words), "{words}: {text}");
    }
    assert_legible(&browser, "few");

    let ids: Vec<_> = (0..9_997).map(|n| format!("worker-{n}")).collect();
    let _crowd = crowd::start(&fixture.proxy.address(0), &ids, Some("orders"));
    assert!(browser.await_text("10,000 open").contains("payments-7"));
    assert_legible(&browser, "many");
    browser.click("#transactions .next");
    testbed::wait_until("the next page", || {
        browser.eval("document.querySelector('#transactions').innerText.includes('payments-7')")
            == false
    });
    browser.click("#transactions .previous");
    browser.await_text("backfill");
    let all = fixture.command_json(&["transactions", "--limit", "20000"]);
    let mut listed = Vec::from_iter(
        each(&all["items"], "producer_id")
            .iter()
            .map(|it| it.as_i64()),
    );
    listed.sort();
    listed.dedup();
    assert_eq!(listed.len(), 10_000);
}

#[test]
fn it_asks_for_the_token_off_loopback_and_shows_a_strangers_text_as_text() {
    let (fixture, browser) = (
        Fixture::with(&LAX_PAIR, RANDOM_IDS, off_loopback),
        Browser::start(),
    );
    let _open = fixture.open_transaction_as(&format!("{HOSTILE}{}", fixture.name), HOSTILE);
    let refused = format!("{HOSTILE}-{}", new_uuid());
    let start = testbed::requests::fresh_init(&refused);
    fixture
        .raw_to_coordinator(&refused)
        .call(testbed::Api::InitProducerId, 4, &start);
    browser.open(&fixture.proxy.admin_url());
    let form = browser.await_text("Admin token");
    assert!(form.contains("admin-token of its --state-dir") && !form.contains(&fixture.name));
    for (token, words) in [
        ("not-the-token", "that is not the admin token"),
        (&fixture.proxy.token(), "Recent verdicts"),
    ] {
        browser.fill("#login input", token);
        browser.click("#login button");
        browser.await_text(words);
    }

    for (topic, words) in [("no-such", "has no topic"), (&fixture.name, "1 open")] {
        browser.fill("#filter input", topic);
        browser.click("#filter button");
        browser.await_text(words);
    }

    for part in ["transactions", "verdicts"] {
        let text = browser.eval(&format!("document.getElementById('{part}').innerText"));
        let shown = r"<img src=x onerror=document.title=1>\u{1b}[2J\u{202e}";
        assert!(text.as_str().unwrap().contains(shown), "{text}");
    }
    assert_eq!(
        browser.eval("[document.title, document.images.length]"),
        json!(["fencepost", 1])
    );
}

#[test]
fn a_page_from_elsewhere_can_neither_read_the_api_nor_change_anything() {
    let (fixture, other, browser) = (
        Fixture::on(&LAX_PAIR, ""),
        Fixture::on(&LAX_PAIR, ""),
        Browser::start(),
    );
    let own = fixture.proxy.admin_url();
    let rebound = |url: String| url.replace("127.0.0.1", "elsewhere.test");

    // Its name has been pointed at loopback, so the browser takes the proxy for its own server.
    browser.open(&rebound(own.clone()));
    assert_eq!(
        browser.eval("fetch('/v1/status').then((it) => it.status)"),
        401
    );

    browser.open(&rebound(other.proxy.admin_url()));
    browser.eval(&format!("(location = '{own}/v1/status')"));
    browser.await_text("another site's page may not call it");

    browser.open("data:text/html,<form method=post enctype=text/plain><button>");
    browser.eval(&format!(
        "(document.forms[0].action = '{own}/v1/overrides')"
    ));
    browser.click("button");
    browser.await_text("another site's page may not call it");
    assert_eq!(fixture.proxy.api("overrides")["overrides"], json!([]));
}
