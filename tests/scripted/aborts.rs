//! A coordinator that misbehaves in mid-abort. It is below `transaction.version` 2, where a second
//! abort would be the most dangerous.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, ApiKey, DescribeTransactionsResponse, GroupId,
    MetadataRequest, MetadataResponse, TopicName,
};
use testbed::{Raw, wait_until};

use crate::broker::messages::{
    EPOCH, PRODUCER_ID, init_request, init_response, listing, transactional_id,
};
use crate::broker::wire::{answer, call, receive, send};
use crate::broker::{APACHE_KAFKA, Broker, Reply, reply};

const RULE: &str = "[[rule]]\nname = 'r'\nmatch.client_id = 'raw'";
const DISCONNECTED: &str = "abort_disconnected_after = '1s'";

struct Coordinator {
    describe_error: i16,
    state: &'static str,
    /// `None` hangs up instead of answering.
    abort_error: Option<i16>,
    fences: bool,
    aborts: u32,
}

impl Coordinator {
    fn reply_to(&mut self, key: ApiKey) -> Option<Reply> {
        match key {
            ApiKey::ListTransactions => reply(listing(0, &[])),
            ApiKey::InitProducerId => {
                self.aborts += 1;
                reply(init_response(self.abort_error?))
            }
            _ => reply(self.description()),
        }
    }

    fn description(&self) -> DescribeTransactionsResponse {
        let has_fenced = self.fences && self.state != "Ongoing";
        let state = TransactionState::default()
            .with_error_code(self.describe_error)
            .with_transactional_id(transactional_id("id"))
            .with_transaction_state(self.state.into())
            .with_transaction_timeout_ms(60_000)
            .with_transaction_start_time_ms(1)
            .with_producer_id(PRODUCER_ID.into())
            .with_producer_epoch(EPOCH + i16::from(has_fenced));
        DescribeTransactionsResponse::default().with_transaction_states(vec![state])
    }
}

/// A producer with an open transaction. The pair is its end of the connection, and the broker's.
type OpenTransaction = (Broker, Arc<Mutex<Coordinator>>, [Raw; 2]);

fn open_transaction(describe_error: i16, abort_error: Option<i16>) -> OpenTransaction {
    open_transaction_with(APACHE_KAFKA, "", DISCONNECTED, describe_error, abort_error)
}

fn open_transaction_with(
    apis: &'static [i16],
    config: &str,
    trigger: &str,
    describe_error: i16,
    abort_error: Option<i16>,
) -> OpenTransaction {
    let coordinator = Arc::new(Mutex::new(Coordinator {
        describe_error,
        state: "Ongoing",
        abort_error,
        fences: true,
        aborts: 0,
    }));
    let scripted = coordinator.clone();
    let script = move |key| scripted.lock().unwrap().reply_to(key);
    let broker = Broker::offering(apis, Arc::new(script), |it| {
        it.policy(&format!("{RULE}\n{trigger}")).config(config)
    });
    let mut client = broker.client();
    let sent = send(&mut client, 4, &init_request("id"));
    let mut server = broker.accept();
    answer(&mut server, &init_response(0));
    receive(&mut client, sent);
    let open = AddOffsetsToTxnRequest::default()
        .with_transactional_id(transactional_id("id"))
        .with_producer_id(PRODUCER_ID.into())
        .with_producer_epoch(EPOCH)
        .with_group_id(GroupId("g".into()));
    let sent = send(&mut client, 3, &open);
    answer(&mut server, &AddOffsetsToTxnResponse::default());
    receive(&mut client, sent);
    // So that time spent setting up is not taken for a slow broker.
    sleep(Duration::from_millis(1_100));
    (broker, coordinator, [client, server])
}

fn an_abort_that_does_nothing_is_reported_once_and_tried_again(abort_error: Option<i16>) {
    let (broker, coordinator, [client, _server]) = open_transaction(0, abort_error);
    let before = broker.own_connections();
    drop(client);

    assert_eq!(broker.proxy.event("abort")["outcome"], "failed");

    assert_eq!(coordinator.lock().unwrap().aborts, 1);
    let connections = broker.own_connections() - before;
    assert!(connections < 15, "{connections} for one abort");
    wait_until("the next try", || coordinator.lock().unwrap().aborts == 2);
    coordinator.lock().unwrap().state = "CompleteAbort";
    broker.proxy.event_with("abort", "outcome", "aborted");
    assert_eq!(broker.proxy.events("abort").len(), 2);
}
testbed::cases!(an_abort_that_does_nothing_is_reported_once_and_tried_again:
    busy(Some(51)), unanswered(None));

#[test]
fn an_abort_that_leaves_the_epoch_as_it_was_raises_an_alarm() {
    let (broker, coordinator, [client, _server]) = open_transaction(0, Some(51));
    coordinator.lock().unwrap().fences = false;
    drop(client);
    wait_until("the abort", || coordinator.lock().unwrap().aborts == 1);

    coordinator.lock().unwrap().state = "CompleteAbort";

    assert_eq!(broker.proxy.event("abort")["outcome"], "unfenced");
    broker.proxy.command(&["status"]).assert(1, "CRITICAL");
}

fn nothing_is_aborted_where_fencing_is_not_known(apis: &'static [i16]) {
    let (broker, coordinator, [client, _server]) =
        open_transaction_with(apis, "", DISCONNECTED, 0, Some(51));
    let words = "not known to fence";
    assert!(broker.proxy.event("no_fencing").to_string().contains(words));
    let status = broker.proxy.api("status")["attention"].to_string();
    assert!(status.contains(r#""reason":"no_fencing""#), "{status}");

    drop(client);

    assert_eq!(broker.proxy.event("spared")["reason"], "no_fencing");
    let by_hand = ["abort", "--upstream", &broker.address, "--id", "id", "-y"];
    broker.proxy.command(&by_hand).assert(1, words);
    broker
        .proxy
        .command(&["abort", "id", "-y"])
        .assert(1, words);
    assert_eq!(coordinator.lock().unwrap().aborts, 0);
}
testbed::cases!(nothing_is_aborted_where_fencing_is_not_known:
    as_on_redpanda(&[]), on_one_that_offers_every_api(&[27, 34, 43, 52, 57]));

#[test]
fn an_operator_can_vouch_for_another_brokers_fencing() {
    let (broker, coordinator, [client, _server]) =
        open_transaction_with(&[], "assume_fencing = true", DISCONNECTED, 0, Some(51));

    drop(client);

    wait_until("the abort", || coordinator.lock().unwrap().aborts == 1);
    assert!(broker.proxy.events("no_fencing").is_empty());
}

#[test]
fn a_successor_reaches_the_broker_only_when_the_abort_has_settled() {
    let (broker, coordinator, [client, _server]) = open_transaction(0, Some(51));
    drop(client);
    wait_until("the abort", || coordinator.lock().unwrap().aborts == 1);

    let mut successor = broker.client();
    let lookup = send(&mut successor, 0, &MetadataRequest::default());
    let mut server = broker.accept();
    answer(&mut server, &MetadataResponse::default());
    receive(&mut successor, lookup);
    let sent = send(&mut successor, 4, &init_request("id"));
    assert_eq!(broker.proxy.event("delay")["reason"], "abort_under_way");
    server.stream.set_nonblocking(true).unwrap();
    assert!(server.stream.peek(&mut [0]).is_err());
    server.stream.set_nonblocking(false).unwrap();

    coordinator.lock().unwrap().state = "CompleteAbort";
    answer(&mut server, &init_response(0));
    assert_eq!(receive(&mut successor, sent).error_code, 0);
    assert_eq!(broker.proxy.event("abort")["outcome"], "aborted");
}

#[test]
fn an_unanswered_abort_keeps_successors_out_though_the_transaction_has_been_aborted() {
    let (broker, coordinator, [client, _server]) = open_transaction(0, None);
    drop(client);
    wait_until("the abort", || coordinator.lock().unwrap().aborts == 1);
    coordinator.lock().unwrap().state = "CompleteAbort";

    let response = call(&mut broker.client(), 4, &init_request("id"));

    assert_eq!(response.error_code, 14);
    assert_eq!(broker.proxy.event("abort")["outcome"], "aborted");
}

#[test]
fn the_clock_starts_again_when_an_unavailable_coordinator_answers() {
    let (broker, coordinator, [client, _server]) = open_transaction(15, Some(51));
    drop(client);
    assert_eq!(
        broker.proxy.event("spared")["reason"],
        "coordinator_unavailable"
    );
    sleep(Duration::from_secs(2));

    let recovered = Instant::now();
    coordinator.lock().unwrap().describe_error = 0;

    wait_until("the abort", || coordinator.lock().unwrap().aborts == 1);
    assert!(recovered.elapsed() >= Duration::from_secs(1));
    assert_eq!(broker.proxy.events("spared").len(), 1);
}

#[test]
fn a_proxy_that_may_not_describe_the_id_says_so_and_aborts_once_it_may() {
    let (broker, coordinator, [client, _server]) = open_transaction(53, Some(51));
    drop(client);

    let line = broker.proxy.event("abort");

    assert_eq!(line["outcome"], "failed");
    assert!(line["why"].to_string().contains("error 53"), "{line}");
    assert_eq!(coordinator.lock().unwrap().aborts, 0);
    coordinator.lock().unwrap().describe_error = 0;
    wait_until("the abort", || coordinator.lock().unwrap().aborts == 1);
}

#[test]
fn a_failure_that_comes_at_once_is_reported_and_backed_off_from() {
    let (broker, _, [client, _server]) = open_transaction_with(
        APACHE_KAFKA,
        "",
        "abort_disconnected_after = '4s'",
        53,
        Some(51),
    );
    drop(client);
    assert_eq!(broker.proxy.event("abort")["outcome"], "failed");
    let before = broker.own_connections();

    sleep(Duration::from_secs(3));

    let connections = broker.own_connections() - before;
    assert!(connections <= 3, "{connections} in three seconds");
}

#[test]
fn a_producer_that_gives_up_on_a_stalled_broker_is_not_taken_for_crashed() {
    let (broker, coordinator, [mut client, _server]) = open_transaction(0, Some(51));
    send(&mut client, 1, &MetadataRequest::default());
    sleep(Duration::from_millis(1_500));

    drop(client);

    assert_eq!(broker.proxy.event("spared")["reason"], "request_waited");
    assert_eq!(coordinator.lock().unwrap().aborts, 0);
}

/// Asks for Metadata, and gets a response that is too long for the proxy to read.
fn fetch_huge_metadata([client, server]: &mut [Raw; 2], names_a_topic: bool) {
    let name = |length| Some(TopicName("t".repeat(length).into()));
    let named = MetadataRequestTopic::default().with_name(name(1));
    let request = MetadataRequest::default().with_topics(names_a_topic.then(|| vec![named]));
    let topic = MetadataResponseTopic::default().with_name(name(30_000));
    let response = MetadataResponse::default().with_topics(vec![topic; 40]);
    thread::scope(|scope| {
        scope.spawn(|| answer(server, &response));
        assert_eq!(call(client, 1, &request).topics.len(), 40);
    });
    sleep(Duration::from_millis(200));
}

fn metadata_of_over_a_mebibyte_puts_off_no_abort(names_a_topic: bool) {
    let (broker, coordinator, mut connection) =
        open_transaction_with(APACHE_KAFKA, "", "abort_open_after = '3s'", 0, Some(51));

    wait_until("the abort", || {
        fetch_huge_metadata(&mut connection, names_a_topic);
        coordinator.lock().unwrap().aborts == 1
    });

    assert_eq!(broker.proxy.events("spared").first(), None);
}
testbed::cases!(metadata_of_over_a_mebibyte_puts_off_no_abort:
    of_all_topics(false), of_named_topics(true));

#[test]
fn metadata_of_over_a_mebibyte_is_a_heartbeat() {
    let (broker, coordinator, mut connection) =
        open_transaction_with(APACHE_KAFKA, "", "abort_silent_after = '3s'", 0, Some(51));
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(7) {
        fetch_huge_metadata(&mut connection, false);
    }
    assert_eq!(coordinator.lock().unwrap().aborts, 0);

    wait_until("the abort", || coordinator.lock().unwrap().aborts == 1);

    coordinator.lock().unwrap().state = "CompleteAbort";
    assert_eq!(broker.proxy.event("abort")["reason"], "silent");
}

/// A slow listing is kept for some seconds.
#[test]
fn the_abort_command_finds_a_transaction_that_began_after_the_last_listing() {
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    let coordinator = Coordinator {
        describe_error: 0,
        state: "Ongoing",
        abort_error: None,
        fences: true,
        aborts: 0,
    };
    let script = move |key| match key {
        ApiKey::ListTransactions if HAS_BEGUN.load(Ordering::SeqCst) => reply(listing(0, &["id"])),
        ApiKey::ListTransactions => {
            sleep(Duration::from_millis(700));
            reply(listing(0, &[]))
        }
        _ => reply(coordinator.description()),
    };
    let broker = Broker::offering(APACHE_KAFKA, Arc::new(script), |it| it);
    let dry_run = || broker.proxy.command(&["abort", "id", "--dry-run"]);
    dry_run().assert(1, "has no open transaction");

    HAS_BEGUN.store(true, Ordering::SeqCst);

    dry_run().assert(0, "A dry run");
}
