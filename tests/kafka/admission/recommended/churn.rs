//! A service that makes a producer for every request that it serves, as raw Kafka requests. Each
//! producer asks once for an id, and writes one record if it gets one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    InitProducerIdRequest, ProduceRequest, RequestHeader, ResponseHeader, SaslAuthenticateRequest,
    SaslHandshakeRequest, TopicName,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use kafka_protocol::records::{
    Compression, Record, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};
use testbed::{PATIENCE, framed};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use super::{PASSWORD, TENANT, address};

/// Each connection makes one producer in a round. That is longer than the proxy's hold, so being
/// held does not slow the service, just as it would not slow a real one's callers.
pub const ROUND: Duration = Duration::from_millis(5_400);
/// Its address, behind a pod network.
pub const HOST: u8 = 200;
const COORDINATOR_LOAD_IN_PROGRESS: i16 = 14;
/// Well within any listener's backlog.
const CONNECTING_AT_ONCE: usize = 100;

#[derive(Debug)]
pub struct Totals {
    pub asked: usize,
    /// Producers that got an id, and wrote with it.
    pub wrote: usize,
    /// From the start until the last request for an id was sent.
    pub asking: Duration,
    /// And until the last answer.
    pub whole: Duration,
}

impl Totals {
    pub fn millions_an_hour(&self) -> f64 {
        self.asked as f64 / self.asking.as_secs_f64() * 3_600.0 / 1e6
    }
}

/// When a producer asked, and whether it got to write.
type Attempt = (Instant, bool);

/// It ends after its rounds, or when it is dropped.
pub struct Churn {
    connections: JoinSet<Vec<Attempt>>,
    began: Instant,
    stopping: Arc<AtomicBool>,
    runtime: Runtime,
}

impl Churn {
    /// Logs in as the tenant on all its connections, and then begins.
    pub fn start(address: &str, topic: &str, per_hour: u32, rounds: u32) -> Self {
        let gap = Duration::from_secs(3_600) / per_hour;
        let (connections, due) = (
            ROUND.div_duration_f64(gap) as usize,
            move |round, number| (round < rounds).then(|| ROUND * round + gap * number),
        );
        Self::on_schedule(address, TENANT, topic, connections, due)
    }

    /// Each connection asks again as soon as it has its answer, until the churn is stopped.
    pub fn leak(address: &str, principal: &'static str, topic: &str, connections: usize) -> Self {
        Self::on_schedule(address, principal, topic, connections, |_, _| {
            Some(Duration::ZERO)
        })
    }

    /// `due` takes a round and a connection's number. It gives that producer's time from the start,
    /// or `None` after the last round.
    fn on_schedule(
        address: &str,
        principal: &'static str,
        topic: &str,
        connections: usize,
        due: impl Fn(u32, u32) -> Option<Duration> + Copy + Send + Sync + 'static,
    ) -> Self {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_all().build().unwrap();
        let idle = runtime.block_on(connect(address, principal, connections));
        let (began, stopping) = (Instant::now(), Arc::<AtomicBool>::default());
        let mut connections = JoinSet::new();
        for (mut connection, number) in idle.into_iter().zip(0..) {
            let (topic, stopping) = (topic.to_owned(), Arc::clone(&stopping));
            let serve = async move {
                let mut attempts = Vec::new();
                for time in (0..).map_while(|round| due(round, number)) {
                    sleep_until(began + time).await;
                    if stopping.load(Ordering::Relaxed) {
                        break;
                    }
                    attempts.push((Instant::now(), connection.produce_once(&topic).await));
                }
                attempts
            };
            connections.spawn_on(serve, runtime.handle());
        }
        Self {
            connections,
            began,
            stopping,
            runtime,
        }
    }

    /// Makes no more producers, and waits for those that it has made.
    pub fn stop(self) -> Totals {
        self.stopping.store(true, Ordering::Relaxed);
        self.finish()
    }

    /// Waits for the end of its rounds.
    pub fn finish(self) -> Totals {
        let attempts = self.runtime.block_on(self.connections.join_all()).concat();
        Totals {
            asked: attempts.len(),
            wrote: attempts.iter().filter(|(_, wrote)| *wrote).count(),
            asking: attempts.iter().map(|(at, _)| *at).max().unwrap() - self.began,
            whole: self.began.elapsed(),
        }
    }
}

async fn connect(address: &str, principal: &'static str, count: usize) -> Vec<Connection> {
    let mut connections = Vec::new();
    while connections.len() < count {
        let batch = 0..CONNECTING_AT_ONCE.min(count - connections.len());
        let logins = batch.map(|_| Connection::log_in(address.to_owned(), principal));
        connections.extend(logins.collect::<JoinSet<_>>().join_all().await);
    }
    connections
}

struct Connection(TcpStream);

impl Connection {
    async fn log_in(address: String, principal: &str) -> Self {
        let mut connection = Self(TcpStream::connect(address).await.unwrap());
        let handshake = SaslHandshakeRequest::default().with_mechanism("PLAIN".into());
        assert_eq!(connection.call(1, &handshake).await.error_code, 0);
        let token = format!("\0{principal}\0{PASSWORD}");
        let login = SaslAuthenticateRequest::default().with_auth_bytes(token.into());
        assert_eq!(connection.call(2, &login).await.error_code, 0);
        connection
    }

    /// False if it was told to ask again later.
    async fn produce_once(&mut self, topic: &str) -> bool {
        let init = InitProducerIdRequest::default()
            .with_transactional_id(None)
            .with_transaction_timeout_ms(i32::MAX);
        let granted = self.call(4, &init).await;
        if granted.error_code == COORDINATOR_LOAD_IN_PROGRESS {
            return false;
        }
        assert_eq!(granted.error_code, 0);
        let records = first_batch(granted.producer_id.0, granted.producer_epoch);
        let partition = PartitionProduceData::default().with_records(Some(records));
        let topic = TopicProduceData::default()
            .with_name(TopicName(StrBytes::from_string(topic.to_owned())))
            .with_partition_data(vec![partition]);
        let produce = ProduceRequest::default()
            .with_acks(-1)
            .with_timeout_ms(30_000)
            .with_topic_data(vec![topic]);
        let written = self.call(9, &produce).await;
        assert_eq!(written.responses[0].partition_responses[0].error_code, 0);
        true
    }

    async fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_client_id(Some(StrBytes::from_string(address(HOST))));
        let mut frame = BytesMut::new();
        (header.encode(&mut frame, R::header_version(version)))
            .and_then(|()| request.encode(&mut frame, version))
            .unwrap();
        self.0.write_all(&framed(&frame)).await.unwrap();

        let size = timeout(PATIENCE, self.0.read_u32()).await;
        let mut response = vec![0; size.expect("no answer").unwrap() as usize];
        self.0.read_exact(&mut response).await.unwrap();
        let mut response = Bytes::from(response);
        ResponseHeader::decode(&mut response, R::Response::header_version(version))
            .and_then(|_| R::Response::decode(&mut response, version))
            .unwrap()
    }
}

fn first_batch(producer_id: i64, producer_epoch: i16) -> Bytes {
    let record = Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: -1,
        producer_id,
        producer_epoch,
        timestamp_type: TimestampType::Creation,
        offset: 0,
        sequence: 0,
        // A broker expires a producer id by its last record's time.
        timestamp: UNIX_EPOCH.elapsed().unwrap().as_millis() as i64,
        key: None,
        value: Some(Bytes::from_static(b"one request")),
        headers: Default::default(),
    };
    let options = RecordEncodeOptions {
        version: 2,
        compression: Compression::None,
    };
    let mut batch = BytesMut::new();
    RecordBatchEncoder::encode(&mut batch, [&record], &options).unwrap();
    batch.freeze()
}
