//! `read_uncommitted`.

use kafka_protocol::messages::fetch_request::FetchTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::{FetchRequest, MetadataResponse, ProduceResponse, TopicName};

use crate::findings::Finding;
use crate::session::RequestAction;
use crate::tests::harness::*;
use crate::wire::Api;

const ORDERS_ID: &str = "07070707-0707-0707-0707-070707070707";
const UNKNOWN_ID: &str = "08080808-0808-0808-0808-080808080808";

fn orders() -> TopicName {
    TopicName("orders".into())
}

/// Gives the client a Metadata response that has the name and the id of `orders`.
fn look_up_orders(client: &Client) {
    let topic = MetadataResponseTopic::default()
        .with_name(Some(orders()))
        .with_topic_id(ORDERS_ID.parse().unwrap());
    let body = MetadataResponse::default().with_topics(vec![topic]);
    client.send_metadata();
    client.respond_with_frame(&frames::response(&body, Api::Metadata.max_version()));
}

/// Writes to `orders` in a transaction. The response refers to the topic by its id.
fn produce_to_orders(client: &Client) {
    let topic = TopicProduceResponse::default()
        .with_topic_id(ORDERS_ID.parse().unwrap())
        .with_partition_responses(vec![PartitionProduceResponse::default()]);
    let body = ProduceResponse::default().with_responses(vec![topic]);
    client.send_produce("id", 0);
    client.respond_with_frame(&frames::response(&body, Api::Produce.max_version()));
}

/// Each Fetch is `read_uncommitted`, and is sampled because it is the first on its connection.
fn fetch(proxy: &Proxy, topic: FetchTopic, version: i16) -> Vec<Finding> {
    let body = FetchRequest::default().with_topics(vec![topic]);
    let action = proxy
        .connect(2)
        .send_frame(&frames::request(&body, version));
    assert_eq!(action, RequestAction::Forward(None));
    proxy.events.take_findings()
}

#[test]
fn a_topic_is_the_same_by_name_and_by_id_and_is_transactional_for_an_hour() {
    let proxy = Proxy::new("");
    let fetch_by_name = || fetch(&proxy, FetchTopic::default().with_topic(orders()), 12);
    let fetch_by_id = |id: &str| {
        let topic = FetchTopic::default().with_topic_id(id.parse().unwrap());
        fetch(&proxy, topic, 13)
    };
    let client = proxy.connect(1);
    look_up_orders(&client);
    assert_eq!(fetch_by_id(ORDERS_ID), []);

    produce_to_orders(&client);

    let topic = "orders".into();
    let found = [Finding::ReadUncommitted { topic }];
    proxy.skip(seconds(1));
    assert_eq!(fetch_by_name(), found);
    assert_eq!(fetch_by_id(UNKNOWN_ID), []);
    proxy.skip(seconds(3_598));
    assert_eq!(fetch_by_id(ORDERS_ID), found);
    proxy.skip(seconds(1));
    assert_eq!(fetch_by_id(ORDERS_ID), []);
}
