//! Gives producers a heartbeat that nobody configures.
//!
//! Java, librdkafka and franz-go push client telemetry (KIP-714) to any broker that offers it, and
//! each push names the producer's transactional id. The proxy offers it, and answers both requests
//! itself. If a broker has a plugin that subscribes a client, that subscription passes, and its
//! pushes serve as the heartbeat.
//!
//! A client never finds a connection idle on which it pushes, but the broker would, and would close
//! it. The client would log that, and Java could lose a push. So now and then the broker is sent an
//! empty Metadata request in place of a push.

use std::hash::{BuildHasher, RandomState};
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::context::SessionScope;
use crate::base::{
    Identity, InstanceId, Library, LruTable, Moment, RequestOutcome, TransactionalId,
};
use crate::liveness::{ClientConnection, NextPush};
use crate::policy::Trigger;
use crate::wire::code;
use crate::wire::response::{Content, Head};
use crate::wire::telemetry::{self, BrokerSubscription, Push};

/// franz-go pushes no more often than this.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);
const LONG_THRESHOLD: Duration = Duration::from_secs(15);
/// A client that a broker's plugin has not subscribed asks that broker again this often.
const BROKER_RECHECK: Duration = Duration::from_secs(300);
/// The broker gets a request in place of one push in this many.
const PUSHES_PER_KEEPALIVE: u32 = 30;
/// This is well within the brokers' default `connections.max.idle.ms`, which is ten minutes.
const LONGEST_KEEPALIVE_GAP: Duration = Duration::from_secs(120);

/// What all sessions share about client telemetry.
#[derive(Default)]
pub(super) struct Subscriptions {
    /// The config file has turned the heartbeat off.
    is_off: bool,
    /// Whether the last broker to answer ApiVersions had a telemetry plugin.
    brokers_have_plugin: AtomicBool,
    /// The threshold of each client that has been told to subscribe again, by its key. `None` is
    /// for a client that is to have no heartbeat.
    thresholds: LruTable<u64, Option<Duration>, 20_000>,
}

impl Subscriptions {
    pub fn new(is_on: bool) -> Self {
        Self {
            is_off: !is_on,
            ..Self::default()
        }
    }

    fn remember(&self, instance: InstanceId, threshold: Option<Duration>) {
        // Every client has the key 0 until it is first subscribed.
        if instance.client_key() != 0 {
            self.thresholds.lock().put(instance.client_key(), threshold);
        }
    }
}

#[derive(Default)]
pub(super) struct Telemetry {
    /// The client's library is known to be safe with the proxy's subscription.
    is_safe: Option<bool>,
    /// Whether this connection's broker has a plugin, if ApiVersions has shown that.
    broker_has_plugin: Option<bool>,
    /// When the client was last sent to that plugin, or first pushed on this connection.
    asked_broker_at: Moment,
    /// When the broker is next to get a request in place of a push.
    keepalive_at: Option<Moment>,
    /// The id that the last push named.
    last_id: Option<TransactionalId>,
}

pub(super) enum TelemetryDecision {
    Reply(Vec<u8>),
    Forward(Box<ForwardedTelemetry>),
    /// Send the broker an empty Metadata request, and the client this reply in place of its response.
    Keepalive(Vec<u8>),
}

/// A telemetry request that is with a broker.
pub(super) enum ForwardedTelemetry {
    Subscription(InstanceId),
    Push(Option<TransactionalId>, InstanceId, NextPush),
    Keepalive(Vec<u8>),
}

impl Telemetry {
    pub fn last_id(&self) -> Option<&TransactionalId> {
        self.last_id.as_ref()
    }

    pub fn on_api_versions(&mut self, software: &str, version: &str) {
        self.is_safe = Some(Library::named(software).is_safe_with_telemetry(version));
    }

    /// Takes the response to ApiVersions or to a forwarded telemetry request, and adds its edits.
    pub fn edit_response(
        &mut self,
        scope: &SessionScope<'_>,
        connection: &ClientConnection,
        forwarded: Option<&ForwardedTelemetry>,
        head: &Head,
        content: &mut Content,
    ) {
        // A Metadata response has an outcome only if it has arrived whole.
        if let (Some(ForwardedTelemetry::Keepalive(reply)), Some(_)) = (forwarded, content.outcome)
        {
            content.replace(head, reply.clone());
        }
        if let Some(list) = &content.api_list {
            self.broker_has_plugin = Some(list.has_telemetry);
            let shared = &scope.context.subscriptions().brokers_have_plugin;
            shared.store(list.has_telemetry, Ordering::Relaxed);
            if !list.has_telemetry {
                match self.first_threshold(scope, connection, false) {
                    Some(_) => {
                        content.edits = list.add_telemetry(head.len, mem::take(&mut content.edits))
                    }
                    None => connection.state().note_no_telemetry(),
                }
            }
        }
        if let (Some(theirs), Some(ForwardedTelemetry::Subscription(asked))) =
            (content.subscription.as_deref(), forwarded)
            && let Some(threshold) = self.threshold(scope, connection, *asked)
        {
            match theirs {
                BrokerSubscription::Metrics {
                    interval,
                    compression,
                } if NextPush::is_soon_enough(*interval, threshold) => {
                    content.edits = compression.remove(head.len)
                }
                // Pushes hold deltas. If the proxy asked for more of them, it could neither drop
                // nor forward the extra ones.
                BrokerSubscription::Metrics { .. } => {}
                BrokerSubscription::TooEarly if asked.interval().is_none() => {}
                // A client whose id a proxy made would otherwise wait for up to five minutes.
                BrokerSubscription::TooEarly | BrokerSubscription::NoMetrics => {
                    content.replace(
                        head,
                        subscription(connection, head.correlation_id, *asked, Some(threshold)),
                    );
                }
            }
        }
    }

    pub fn on_subscribe(
        &mut self,
        scope: &SessionScope<'_>,
        connection: &ClientConnection,
        correlation_id: i32,
        asked: InstanceId,
    ) -> TelemetryDecision {
        if self.has_plugin(scope) {
            self.asked_broker_at = scope.now;
            return TelemetryDecision::Forward(Box::new(ForwardedTelemetry::Subscription(asked)));
        }
        TelemetryDecision::Reply(match self.threshold(scope, connection, asked) {
            // Java would log even an empty subscription, each time that it asks.
            None if connection.library() == Library::Java => {
                telemetry::subscription_error(correlation_id, code::INVALID_REQUEST)
            }
            threshold => subscription(connection, correlation_id, asked, threshold),
        })
    }

    pub fn on_push(
        &mut self,
        scope: &SessionScope<'_>,
        connection: &ClientConnection,
        correlation_id: i32,
        push: &Push,
        is_whole: bool,
    ) -> TelemetryDecision {
        let (id, instance) = (&push.transactional_id, push.instance);
        self.last_id.clone_from(id);
        if !push.is_for_proxy && self.has_plugin(scope) {
            let next = if push.is_last {
                NextPush::Unknown
            } else {
                NextPush::AsBefore
            };
            return TelemetryDecision::Forward(Box::new(ForwardedTelemetry::Push(
                id.clone(),
                instance,
                next,
            )));
        }
        let error_code = self.answer(scope, connection, push);
        let next = match instance.interval() {
            Some(interval) if error_code == code::NONE && !push.is_last => {
                NextPush::After(interval)
            }
            _ => NextPush::Unknown,
        };
        // A push for a broker may be compressed, and so may have an id that could not be read.
        if push.is_for_proxy {
            connection.claim();
        }
        note_push(scope, connection, id.as_ref(), instance, next);
        let reply = telemetry::push_response(correlation_id, error_code);
        match next {
            NextPush::After(interval) if is_whole && self.take_keepalive(interval, scope.now) => {
                TelemetryDecision::Keepalive(reply)
            }
            _ => TelemetryDecision::Reply(reply),
        }
    }

    /// Gives true if a keepalive is due, and then plans the next.
    fn take_keepalive(&mut self, interval: Duration, now: Moment) -> bool {
        let is_due = self.keepalive_at.take_if(|at| *at <= now).is_some();
        let gap = LONGEST_KEEPALIVE_GAP.min(interval * PUSHES_PER_KEEPALIVE);
        self.keepalive_at.get_or_insert(now + gap);
        is_due
    }

    /// The error code for a push that no broker is to get. UNKNOWN_SUBSCRIPTION_ID makes a client
    /// subscribe again.
    fn answer(
        &mut self,
        scope: &SessionScope<'_>,
        connection: &ClientConnection,
        push: &Push,
    ) -> i16 {
        let (subscriptions, has_plugin) = (scope.context.subscriptions(), self.has_plugin(scope));
        let resubscribe = |threshold| {
            subscriptions.remember(push.instance, threshold);
            code::UNKNOWN_SUBSCRIPTION_ID
        };
        let Some(interval) = push.instance.interval().filter(|_| push.is_for_proxy) else {
            return code::UNKNOWN_SUBSCRIPTION_ID;
        };
        let is_java = connection.library() == Library::Java;
        // Java names the id "null" if its config has the key with a null value.
        let is_null = |id: &TransactionalId| is_java && id.as_str() == "null";
        let id = match &push.transactional_id {
            _ if push.is_last => return code::NONE,
            Some(id) if !subscriptions.is_off && !is_null(id) => id,
            // This stops Java for good, with no line in its log. It would log each further
            // subscription, and the other libraries would log this error.
            _ if is_java && !has_plugin => return code::INVALID_REQUEST,
            _ => return resubscribe(None),
        };
        let threshold = threshold_of(scope, connection.identity(), id);
        if self.asked_broker_at == Moment::START {
            self.asked_broker_at = scope.now;
        }
        let is_unfit = threshold.is_some_and(|threshold| {
            let fit = interval_for(threshold);
            interval > fit && !NextPush::is_soon_enough(interval, threshold) || interval * 4 <= fit
        });
        if is_unfit || has_plugin && scope.now.since(self.asked_broker_at) >= BROKER_RECHECK {
            self.asked_broker_at = scope.now;
            return resubscribe(threshold);
        }
        code::NONE
    }

    /// Older franz-go sends ApiVersions only on its first connection to each broker.
    fn has_plugin(&self, scope: &SessionScope<'_>) -> bool {
        let shared = &scope.context.subscriptions().brokers_have_plugin;
        self.broker_has_plugin
            .unwrap_or_else(|| shared.load(Ordering::Relaxed))
    }

    /// The `abort_silent_after` for a client that asks for a subscription.
    fn threshold(
        &self,
        scope: &SessionScope<'_>,
        connection: &ClientConnection,
        asked: InstanceId,
    ) -> Option<Duration> {
        let known = scope
            .context
            .subscriptions()
            .thresholds
            .lock()
            .get(&asked.client_key())
            .copied();
        known.unwrap_or_else(|| self.first_threshold(scope, connection, true))
    }

    /// The shortest `abort_silent_after` that may apply to a client that has not pushed yet. Gives
    /// `None` if the client is not to push.
    fn first_threshold(
        &self,
        scope: &SessionScope<'_>,
        connection: &ClientConnection,
        has_logged_in: bool,
    ) -> Option<Duration> {
        let (client, library) = (connection.identity(), connection.library());
        if scope.context.subscriptions().is_off
            || !self.is_safe.unwrap_or(library == Library::FranzGo)
        {
            return None;
        }
        if library == Library::Java && is_java_without_transactions(&client.client_id) {
            return None;
        }
        scope
            .core
            .policy()
            .get()
            .shortest_silence(client, has_logged_in)
    }
}

impl ForwardedTelemetry {
    pub fn on_response(
        self,
        scope: &SessionScope<'_>,
        connection: &ClientConnection,
        outcome: RequestOutcome,
    ) {
        if let Self::Push(id, instance, next) = self {
            // The push may fit once the broker's next subscription passes with its compression.
            if outcome == RequestOutcome::Refused {
                scope.context.subscriptions().remember(instance, None);
            }
            let next = match outcome {
                RequestOutcome::Accepted(_) => next,
                _ => NextPush::Unknown,
            };
            note_push(scope, connection, id.as_ref(), instance, next);
        }
    }
}

fn note_push(
    scope: &SessionScope<'_>,
    connection: &ClientConnection,
    id: Option<&TransactionalId>,
    instance: InstanceId,
    next: NextPush,
) {
    if let Some(id) = id {
        connection.claim();
        scope.core.ids().update(id, |entry| {
            if let Some(holder) = entry.holder_mut() {
                holder
                    .liveness_mut()
                    .note_push(connection, instance.client_key(), next, scope.now);
            }
        });
    }
}

fn threshold_of(
    scope: &SessionScope<'_>,
    client: &Identity,
    id: &TransactionalId,
) -> Option<Duration> {
    scope
        .core
        .policy()
        .matched_rule(client, Some(id))
        .thresholds()[Trigger::Silent]
}

/// Either share of the threshold leaves room for one lost push. A long threshold has seconds to spare
/// besides, so it takes the share that costs less CPU.
fn interval_for(threshold: Duration) -> Duration {
    let interval = match threshold < LONG_THRESHOLD {
        true => threshold / 3,
        false => threshold * 2 / 5,
    };
    interval.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)
}

fn subscription(
    connection: &ClientConnection,
    correlation_id: i32,
    asked: InstanceId,
    threshold: Option<Duration>,
) -> Vec<u8> {
    let key = match asked.client_key() {
        0 => RandomState::new().hash_one(()),
        key => key,
    };
    let instance = InstanceId::new(key, threshold.map_or(LONGEST_INTERVAL, interval_for));
    telemetry::subscription(
        correlation_id,
        instance,
        connection.library(),
        threshold.is_none(),
    )
}

/// Whether the client id is one that Java, Kafka Streams or Connect gives to a consumer, an admin
/// client or a producer with no transactional id. Java logs a line when it is subscribed, so these
/// are never offered telemetry.
fn is_java_without_transactions(client_id: &str) -> bool {
    if let Some(rest) = client_id.strip_prefix("producer-") {
        return rest.bytes().all(|byte| byte.is_ascii_digit());
    }
    if client_id.ends_with("-consumer") || client_id.ends_with("-admin") {
        return true;
    }
    let starts = [
        "consumer-",
        "adminclient-",
        "connector-consumer-",
        "connector-adminclient-",
    ];
    // Streams and Spring put the application's name first, and that may begin in the same way.
    starts.iter().any(|start| client_id.starts_with(start)) && !client_id.contains("-producer")
}
