//! A model client's side of client telemetry.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use fencepost_core::base::{InstanceId, RequestOutcome};
use fencepost_core::wire::code;
use kafka_protocol::messages::{GetTelemetrySubscriptionsResponse, PushTelemetryResponse};
use kafka_protocol::protocol::Decodable;

use crate::broker::Request;
use crate::client::{Process, To};
use crate::library::Library;
use crate::time::ms;

/// The size, the correlation id and the tags of a response.
const HEADER_BYTES: usize = 9;

#[derive(Default)]
pub struct Subscription {
    instance: Cell<InstanceId>,
    /// It is `None` until the client has subscribed, and again once it is told to stop.
    interval: Cell<Option<Duration>>,
    must_subscribe: Cell<bool>,
}

impl Subscription {
    pub fn instance(&self) -> InstanceId {
        self.instance.get()
    }

    pub fn interval(&self) -> Option<Duration> {
        self.interval.get()
    }

    /// Takes the proxy's own response to a telemetry request.
    pub fn read(&self, request: Request, frame: &[u8]) -> RequestOutcome {
        let body = &mut &frame[HEADER_BYTES..];
        if let Request::Subscribe = request {
            let response = GetTelemetrySubscriptionsResponse::decode(body, 0).unwrap();
            let interval = ms(response.push_interval_ms as u64);
            self.instance
                .set(InstanceId(response.client_instance_id.into_bytes()));
            self.interval
                .set((!response.requested_metrics.is_empty()).then_some(interval));
            self.must_subscribe.set(false);
            return RequestOutcome::Accepted(None);
        }
        match PushTelemetryResponse::decode(body, 0).unwrap().error_code {
            code::NONE => return RequestOutcome::Accepted(None),
            code::UNKNOWN_SUBSCRIPTION_ID => self.must_subscribe.set(true),
            _ => self.interval.set(None),
        }
        RequestOutcome::Refused
    }
}

/// Subscribes and pushes, until the process ends or is told to stop.
pub async fn run(process: Rc<Process>) {
    let (world, subscription) = (&process.world, &process.subscription);
    let pick_connection = || match process.library {
        Library::Java => world.pick(&To::ALL),
        Library::Librdkafka => world.pick(&To::ALL[1..]),
        _ => To::AnotherBroker,
    };
    let mut to = pick_connection();
    subscription.must_subscribe.set(true);
    loop {
        let request = match subscription.must_subscribe.get() {
            true => Request::Subscribe,
            false => Request::Push,
        };
        if world.percent(world.moved_push_percent) {
            to = pick_connection();
        }
        let outcome =
            match world.below(100) < world.lost_push_percent && process.drop_connection(to) {
                true => Some(RequestOutcome::Unanswered),
                false => process.send(to, request).await,
            };
        let pause = match (outcome, subscription.interval()) {
            (None, _) => return,
            (Some(RequestOutcome::Unanswered), _) if process.library == Library::Java => {
                return world.count("a Java client that stopped pushing");
            }
            (Some(RequestOutcome::Unanswered), _)
                if process.library == Library::FranzGo && matches!(request, Request::Subscribe) =>
            {
                ms(30_000)
            }
            (Some(RequestOutcome::Unanswered), _) => ms(1_000),
            _ if subscription.must_subscribe.get() => Duration::ZERO,
            (_, None) => return,
            (_, Some(interval)) if matches!(request, Request::Subscribe) => {
                interval / 2 + world.millis(0..interval.as_millis() as u64)
            }
            (_, Some(interval)) => interval,
        };
        world.time.sleep(pause).await;
    }
}
