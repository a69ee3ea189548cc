//! One connection, with the requests of a transactional producer and of a consumer.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::ensure;
use bytes::{Buf, BufMut};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Encodable;
use kafka_protocol::protocol::{Decodable, HeaderVersion, Request, StrBytes};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use super::{BUFFER_BYTES, skip};

/// The versions of transaction protocol v2.
const PRODUCE: i16 = 12;
const END_TXN: i16 = 5;
const INIT_PRODUCER_ID: i16 = 4;
/// The newest that fencepost offers.
const FETCH: i16 = 15;
/// What a Fetch response takes besides its records.
const FETCH_OVERHEAD_BYTES: usize = 76;

/// Java's pushes have about this much besides the transactional id.
const METRIC_BYTES: usize = 128;

/// What records are made of. Pages that are only read take no memory.
pub fn padding(count: usize) -> &'static [u8] {
    static ZEROES: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(|| vec![0; 100 << 20]);
    &ZEROES[..count]
}

#[derive(Clone)]
pub struct Producer {
    name: StrBytes,
    id: ProducerId,
    epoch: i16,
}

pub struct Subscription {
    pub interval: Duration,
    push_frame: Vec<u8>,
}

/// A protobuf field that is a message or a string, of under 16 KiB.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    let len = bytes.len();
    [
        &[number << 3 | 2, len as u8 | 0x80, (len >> 7) as u8],
        bytes,
    ]
    .concat()
}

pub struct Client {
    stream: BufReader<Either<TcpStream, Box<TlsStream<TcpStream>>>>,
    pub name: StrBytes,
    pub requests: usize,
    /// In both directions.
    pub bytes: usize,
}

impl Client {
    /// Greets the broker and asks for its address, as clients do.
    pub async fn connect(
        address: &str,
        tls: Option<&TlsConnector>,
        name: String,
    ) -> anyhow::Result<Self> {
        Self::over(TcpStream::connect(address).await?, tls, name).await
    }

    /// Does the same in plaintext, from another loopback address.
    pub async fn connect_from(
        source: Ipv4Addr,
        address: &str,
        name: String,
    ) -> anyhow::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((source, 0).into())?;
        Self::over(socket.connect(address.parse()?).await?, None, name).await
    }

    async fn over(
        stream: TcpStream,
        tls: Option<&TlsConnector>,
        name: String,
    ) -> anyhow::Result<Self> {
        stream.set_nodelay(true)?;
        let stream = match tls {
            Some(tls) => Either::Right(tls.connect("localhost".try_into()?, stream).await?.into()),
            None => Either::Left(stream),
        };
        let mut client = Self {
            stream: BufReader::with_capacity(BUFFER_BYTES, stream),
            name: name.into(),
            requests: 0,
            bytes: 0,
        };
        let greeting = ApiVersionsRequest::default()
            .with_client_software_name("apache-kafka-java".into())
            .with_client_software_version("4.4.0".into());
        client.call(&greeting, 3).await?;
        client.call(&MetadataRequest::default(), 12).await?;
        Ok(client)
    }

    pub fn frame<R: Request>(&self, request: &R, version: i16) -> anyhow::Result<Vec<u8>> {
        let mut frame = self.header(R::KEY, version, R::header_version(version))?;
        request.encode(&mut frame, version)?;
        let size = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&size.to_be_bytes());
        Ok(frame)
    }

    fn header(&self, key: i16, version: i16, header_version: i16) -> anyhow::Result<Vec<u8>> {
        let mut frame = vec![0; 4];
        let header = RequestHeader::default().with_client_id(Some(self.name.clone()));
        let header = header.with_request_api_key(key);
        (header.with_request_api_version(version)).encode(&mut frame, header_version)?;
        Ok(frame)
    }

    /// The start of a Produce request of `len` bytes in all. Zeroes make the rest.
    pub fn produce_head(&self, producer: &Producer, len: usize) -> anyhow::Result<Vec<u8>> {
        let mut head = self.header(ApiKey::Produce as i16, PRODUCE, 2)?;
        head[..4].copy_from_slice(&(len as u32 - 4).to_be_bytes());
        head.put_u8(u8::try_from(producer.name.len() + 1)?);
        head.put_slice(producer.name.as_bytes());
        head.put_i16(-1); // acks
        head.put_i32(30_000); // timeout
        head.put_slice(b"\x02\x02t\x02\0\0\0\0"); // partition 0 of topic t
        // The records' length, as a varint of four bytes. Three empty lists of tags follow them.
        let records = len - head.len() - 4 - 3 + 1;
        head.extend([0, 7, 14].map(|shift| (records >> shift) as u8 | 0x80));
        head.put_u8((records >> 21) as u8);
        let mut batch = [0; 43];
        (batch[16], batch[22]) = (2, 0x10); // its format, and the transactional flag
        head.put_slice(&batch);
        head.put_i64(producer.id.0);
        head.put_i16(producer.epoch);
        Ok(head)
    }

    /// For a response of `len` bytes in all.
    pub fn fetch_frame(&self, len: usize) -> anyhow::Result<Vec<u8>> {
        let records = (len - FETCH_OVERHEAD_BYTES).try_into()?;
        self.frame(&FetchRequest::default().with_max_bytes(records), FETCH)
    }

    pub fn init_frame(&self, id: &StrBytes) -> anyhow::Result<Vec<u8>> {
        let request = InitProducerIdRequest::default().with_transaction_timeout_ms(900_000);
        let request = request.with_transactional_id(Some(id.clone().into()));
        self.frame(&request, INIT_PRODUCER_ID)
    }

    pub async fn init(&mut self, id: String) -> anyhow::Result<Producer> {
        let name = id.into();
        self.send(&self.init_frame(&name)?, 0).await?;
        let granted: InitProducerIdResponse = self.receive(INIT_PRODUCER_ID).await?;
        let code = granted.error_code;
        ensure!(code == 0, "{name} was refused with error {code}");
        Ok(Producer {
            name,
            id: granted.producer_id,
            epoch: granted.producer_epoch,
        })
    }

    pub async fn produce(&mut self, producer: &Producer, len: usize) -> anyhow::Result<()> {
        self.send(&self.produce_head(producer, len)?, len).await?;
        Ok(self.skip_response().await?)
    }

    pub async fn commit(&mut self, producer: &mut Producer) -> anyhow::Result<()> {
        let request = EndTxnRequest::default()
            .with_transactional_id(producer.name.clone().into())
            .with_producer_id(producer.id)
            .with_producer_epoch(producer.epoch)
            .with_committed(true);
        let ended = self.call(&request, END_TXN).await?;
        (producer.id, producer.epoch) = (ended.producer_id, ended.producer_epoch);
        Ok(())
    }

    /// Asks for a telemetry subscription, whose pushes will name the producer.
    pub async fn subscribe(&mut self, producer: &Producer) -> anyhow::Result<Subscription> {
        let granted = self
            .call(&GetTelemetrySubscriptionsRequest::default(), 0)
            .await?;
        let value = field(2, &field(1, producer.name.as_bytes()));
        let resource = field(1, &[field(1, b"transactional_id"), value].concat());
        let metrics = field(
            1,
            &[field(1, &resource), field(2, padding(METRIC_BYTES))].concat(),
        );
        let push = PushTelemetryRequest::default()
            .with_client_instance_id(granted.client_instance_id)
            .with_subscription_id(granted.subscription_id)
            .with_metrics(metrics.into());
        Ok(Subscription {
            interval: Duration::from_millis(granted.push_interval_ms.try_into()?),
            push_frame: self.frame(&push, 0)?,
        })
    }

    pub async fn push(&mut self, subscription: &Subscription) -> anyhow::Result<()> {
        self.send(&subscription.push_frame, 0).await?;
        let code = self.receive::<PushTelemetryResponse>(0).await?.error_code;
        ensure!(code == 0, "a push got error {code}");
        Ok(())
    }

    /// Pads `head` to `len` bytes, if it is shorter.
    pub async fn send(&mut self, head: &[u8], len: usize) -> io::Result<()> {
        let mut frame = Buf::chain(head, padding(len.saturating_sub(head.len())));
        self.bytes += frame.remaining();
        self.stream.write_all_buf(&mut frame).await?;
        self.stream.flush().await
    }

    pub async fn skip_response(&mut self) -> io::Result<()> {
        let size = self.read_size().await?;
        skip(&mut self.stream, size).await
    }

    async fn read_size(&mut self) -> io::Result<usize> {
        let size = self.stream.read_u32().await? as usize;
        self.requests += 1;
        self.bytes += 4 + size;
        Ok(size)
    }

    async fn call<R: Request>(&mut self, request: &R, version: i16) -> anyhow::Result<R::Response> {
        self.send(&self.frame(request, version)?, 0).await?;
        self.receive(version).await
    }

    async fn receive<R: Decodable + HeaderVersion>(&mut self, version: i16) -> anyhow::Result<R> {
        let mut frame = vec![0; self.read_size().await?];
        self.stream.read_exact(&mut frame).await?;
        let frame = &mut &frame[..];
        ResponseHeader::decode(frame, R::header_version(version))?;
        R::decode(frame, version)
    }
}
