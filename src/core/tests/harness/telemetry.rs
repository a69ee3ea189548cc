//! A client's side of client telemetry. `kafka-protocol` decodes the proxy's answers.

use std::time::Duration;

use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{
    ApiVersionsResponse, GetTelemetrySubscriptionsResponse, PushTelemetryResponse,
};
use kafka_protocol::protocol::Decodable;

use super::{Client, frames};
use crate::base::{InstanceId, TransactionalId};
use crate::session::RequestAction;
use crate::wire::Api;
use crate::wire::request::Body;
use crate::wire::telemetry::Push;

/// The size, the correlation id and the tags of a response.
const HEADER_BYTES: usize = 9;

/// What one client instance knows of its subscription. It may use any connection.
pub struct Pusher {
    id: Option<TransactionalId>,
    instance: InstanceId,
    /// It is `None` if the subscription has no metrics.
    pub interval: Option<Duration>,
}

impl Pusher {
    /// Subscribes a client that has this transactional id.
    pub fn new(connection: &Client, id: Option<&str>) -> Self {
        let mut pusher = Self {
            id: id.map(Into::into),
            instance: InstanceId::default(),
            interval: None,
        };
        pusher.subscribe(connection);
        pusher
    }

    pub fn subscribe(&mut self, connection: &Client) {
        let body = Body::GetTelemetrySubscriptions(self.instance);
        let response: GetTelemetrySubscriptionsResponse =
            exchange(connection, Api::GetTelemetrySubscriptions, body);
        assert_eq!((response.error_code, response.subscription_id), (0, 0));
        assert!(!response.client_instance_id.is_nil());
        let interval = Duration::from_millis(response.push_interval_ms as u64);
        assert!((1..29 * 60).contains(&interval.as_secs()), "{interval:?}");
        self.instance = InstanceId(response.client_instance_id.into_bytes());
        self.interval = (!response.requested_metrics.is_empty()).then_some(interval);
    }

    /// Gives the response's error code.
    pub fn push(&self, connection: &Client) -> i16 {
        self.send(connection, false)
    }

    /// Sends the push with which a client begins to close.
    pub fn push_last(&self, connection: &Client) -> i16 {
        self.send(connection, true)
    }

    fn send(&self, connection: &Client, is_last: bool) -> i16 {
        let body = Body::PushTelemetry(Push {
            instance: self.instance,
            is_for_proxy: true,
            is_last,
            transactional_id: self.id.clone(),
        });
        exchange::<PushTelemetryResponse>(connection, Api::PushTelemetry, body).error_code
    }
}

impl Client {
    /// Sends ApiVersions to a broker with no telemetry plugin, and says whether the proxy adds
    /// telemetry to the response.
    pub fn is_offered_telemetry(&self, software: &str, version: &str) -> bool {
        self.send_api_versions(software, version);
        let response = ApiVersionsResponse::default().with_api_keys(vec![ApiVersion::default()]);
        !self
            .deliver_frame(&frames::response(&response, 4))
            .is_empty()
    }
}

fn exchange<R: Decodable>(connection: &Client, api: Api, body: Body<'_>) -> R {
    assert_eq!(connection.send(api, body), RequestAction::Answer);
    R::decode(&mut &connection.take_reply()[HEADER_BYTES..], 0).unwrap()
}
