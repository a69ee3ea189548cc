//! One node that grants every id, accepts every write, and has as many bytes as a fetch asks for.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{bail, ensure};
use bytes::{Buf, Bytes};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{Handle, Runtime};
use tokio_rustls::TlsAcceptor;

use super::{BUFFER_BYTES, Tls, background, skip};

/// Of a Produce, no more is read than its header.
const PRODUCE_HEAD_BYTES: usize = 8;
const TRANSACTIONAL_ID_NOT_FOUND: i16 = 105;
const OFFERED: [(ApiKey, i16); 7] = [
    (ApiKey::Produce, 12),
    (ApiKey::Fetch, 15),
    (ApiKey::Metadata, 12),
    (ApiKey::FindCoordinator, 3),
    (ApiKey::InitProducerId, 4),
    (ApiKey::DescribeTransactions, 0),
    (ApiKey::ListTransactions, 0),
];

pub struct Broker {
    /// The first accepts connections, and the last serves them.
    runtimes: Vec<Runtime>,
    node: Arc<Node>,
    pub address: String,
    pub tls_address: Option<String>,
}

struct Node {
    port: u16,
    serving: Mutex<Handle>,
    producers: AtomicI64,
    /// Responses without their correlation id, by API and the size of their records.
    ready: Mutex<HashMap<(i16, i32), Bytes>>,
}

impl Broker {
    pub fn start(tls: Option<&Tls>) -> anyhow::Result<Self> {
        let runtime = background()?;
        let _entered = runtime.enter();
        let (listener, address) = listen()?;
        let node = Arc::new(Node {
            port: address.port(),
            serving: runtime.handle().clone().into(),
            producers: AtomicI64::new(0),
            ready: Mutex::default(),
        });
        runtime.spawn(Arc::clone(&node).accept(listener, None));
        let mut tls_address = None;
        if let Some(tls) = tls {
            let (listener, address) = listen()?;
            runtime.spawn(Arc::clone(&node).accept(listener, Some(tls.acceptor.clone())));
            tls_address = Some(address.to_string());
        }
        Ok(Self {
            runtimes: vec![runtime],
            node,
            address: address.to_string(),
            tls_address,
        })
    }

    /// Serves later connections on another thread, so that here they do not hold up those before.
    pub fn set_apart(&mut self) -> anyhow::Result<()> {
        let runtime = background()?;
        *lock(&self.node.serving) = runtime.handle().clone();
        self.runtimes.push(runtime);
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under a lock")
}

fn listen() -> anyhow::Result<(TcpListener, SocketAddr)> {
    let socket = TcpSocket::new_v4()?;
    socket.set_nodelay(true)?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let address = socket.local_addr()?;
    Ok((socket.listen(4096)?, address))
}

fn encode<R: Encodable + HeaderVersion>(body: R, version: i16) -> anyhow::Result<Bytes> {
    let mut bytes = Vec::new();
    ResponseHeader::default().encode(&mut bytes, R::header_version(version))?;
    body.encode(&mut bytes, version)?;
    Ok(Bytes::from(bytes).slice(4..))
}

fn decode<R: Decodable + HeaderVersion>(mut frame: &[u8], version: i16) -> anyhow::Result<R> {
    RequestHeader::decode(&mut frame, R::header_version(version))?;
    R::decode(&mut frame, version)
}

impl Node {
    async fn accept(self: Arc<Self>, listener: TcpListener, tls: Option<TlsAcceptor>) {
        while let Ok((stream, _)) = listener.accept().await {
            let (node, tls) = (Arc::clone(&self), tls.clone());
            let stream = stream.into_std();
            lock(&self.serving).spawn(async move {
                let stream = TcpStream::from_std(stream?)?;
                match tls {
                    Some(tls) => node.serve(tls.accept(stream).await?).await,
                    None => node.serve(stream).await,
                }
            });
        }
    }

    async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> anyhow::Result<()> {
        let mut stream = BufReader::with_capacity(BUFFER_BYTES, stream);
        let mut request = Vec::new();
        loop {
            let size = stream.read_u32().await? as usize;
            request.resize(PRODUCE_HEAD_BYTES, 0);
            stream.read_exact(&mut request).await?;
            let mut head = &request[..];
            let (key, version, correlation) = (head.get_i16(), head.get_i16(), head.get_u32());
            if key == ApiKey::Produce as i16 {
                skip(&mut stream, size - PRODUCE_HEAD_BYTES).await?;
            } else {
                let mut rest = (&mut stream).take((size - PRODUCE_HEAD_BYTES) as u64);
                while rest.limit() > 0 {
                    ensure!(rest.read_buf(&mut request).await? > 0, "the client left");
                }
            }
            let body = self.answer(key, version, &request)?;
            let head = [body.len() as u32 + 4, correlation].map(u32::to_be_bytes);
            let mut frame = Buf::chain(head.as_flattened(), body);
            stream.write_all_buf(&mut frame).await?;
            stream.flush().await?;
        }
    }

    fn answer(&self, key: i16, version: i16, request: &[u8]) -> anyhow::Result<Bytes> {
        let (host, port) = ("127.0.0.1", self.port.into());
        match ApiKey::try_from(key) {
            Ok(ApiKey::Produce) => self.kept(key, 0, |_| encode(produced(), version)),
            Ok(ApiKey::Fetch) => {
                let size = decode::<FetchRequest>(request, version)?.max_bytes;
                self.kept(key, size, |records| encode(fetched(records), version))
            }
            Ok(ApiKey::ShareFetch) => {
                let size = decode::<ShareFetchRequest>(request, version)?.max_bytes;
                self.kept(key, size, |records| encode(shared(records), version))
            }
            Ok(ApiKey::InitProducerId) => {
                let id = self.producers.fetch_add(1, Ordering::Relaxed);
                let granted = InitProducerIdResponse::default().with_producer_id(id.into());
                encode(granted, version)
            }
            Ok(ApiKey::EndTxn) => {
                let request: EndTxnRequest = decode(request, version)?;
                let (id, epoch) = match request.producer_epoch.checked_add(1) {
                    Some(epoch) => (request.producer_id, epoch),
                    None => (self.producers.fetch_add(1, Ordering::Relaxed).into(), 0),
                };
                let ended = EndTxnResponse::default().with_producer_id(id);
                encode(ended.with_producer_epoch(epoch), version)
            }
            Ok(ApiKey::ApiVersions) => {
                let apis = OFFERED.map(|(key, newest)| {
                    let api = api_versions_response::ApiVersion::default();
                    api.with_api_key(key as i16).with_max_version(newest)
                });
                let offer = ApiVersionsResponse::default().with_api_keys(apis.into());
                encode(offer, version)
            }
            Ok(ApiKey::Metadata) => {
                let node = metadata_response::MetadataResponseBroker::default();
                let nodes = vec![node.with_host(host.into()).with_port(port)];
                encode(MetadataResponse::default().with_brokers(nodes), version)
            }
            Ok(ApiKey::FindCoordinator) => {
                let found = FindCoordinatorResponse::default().with_host(host.into());
                encode(found.with_port(port), version)
            }
            Ok(ApiKey::ListTransactions) => encode(ListTransactionsResponse::default(), version),
            Ok(ApiKey::DescribeTransactions) => {
                let state = describe_transactions_response::TransactionState::default();
                let states = vec![state.with_error_code(TRANSACTIONAL_ID_NOT_FOUND)];
                let described = DescribeTransactionsResponse::default();
                encode(described.with_transaction_states(states), version)
            }
            _ => bail!("API {key} is not served"),
        }
    }

    fn kept(
        &self,
        key: i16,
        size: i32,
        make: impl FnOnce(Option<Bytes>) -> anyhow::Result<Bytes>,
    ) -> anyhow::Result<Bytes> {
        let mut ready = lock(&self.ready);
        if let Some(response) = ready.get(&(key, size)) {
            return Ok(response.clone());
        }
        let response = make(Some(vec![0; size.try_into()?].into()))?;
        ready.insert((key, size), response.clone());
        Ok(response)
    }
}

fn produced() -> ProduceResponse {
    let topic = produce_response::TopicProduceResponse::default().with_name(TopicName("t".into()));
    let topic = topic.with_partition_responses(vec![Default::default()]);
    ProduceResponse::default().with_responses(vec![topic])
}

fn fetched(records: Option<Bytes>) -> FetchResponse {
    let partition = fetch_response::PartitionData::default().with_records(records);
    let topic = fetch_response::FetchableTopicResponse::default();
    FetchResponse::default().with_responses(vec![topic.with_partitions(vec![partition])])
}

fn shared(records: Option<Bytes>) -> ShareFetchResponse {
    let partition = share_fetch_response::PartitionData::default().with_records(records);
    let topic = share_fetch_response::ShareFetchableTopicResponse::default();
    ShareFetchResponse::default().with_responses(vec![topic.with_partitions(vec![partition])])
}
