//! Single requests in any version, over a plain socket. Kafka's own Java classes encode and decode
//! them, so nothing here shares code or mistakes with the proxy.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, OnceLock};

use serde_json::Value;

use crate::process::{Driver, java_on};
use crate::{Line, PATIENCE};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Produce = 0,
    Fetch = 1,
    ListOffsets = 2,
    Metadata = 3,
    OffsetFetch = 9,
    FindCoordinator = 10,
    DescribeGroups = 15,
    SaslHandshake = 17,
    ApiVersions = 18,
    CreateTopics = 19,
    DeleteTopics = 20,
    InitProducerId = 22,
    AddPartitionsToTxn = 24,
    AddOffsetsToTxn = 25,
    EndTxn = 26,
    TxnOffsetCommit = 28,
    DescribeAcls = 29,
    CreateAcls = 30,
    SaslAuthenticate = 36,
    CreatePartitions = 37,
    CreateDelegationToken = 38,
    ElectLeaders = 43,
    IncrementalAlterConfigs = 44,
    AlterPartitionReassignments = 45,
    AlterClientQuotas = 49,
    UpdateFeatures = 57,
    DescribeCluster = 60,
    DescribeProducers = 61,
    UnregisterBroker = 64,
    DescribeTransactions = 65,
    ListTransactions = 66,
    GetTelemetrySubscriptions = 71,
    PushTelemetry = 72,
    ShareFetch = 78,
    ShareAcknowledge = 79,
}

fn codec(words: &[&str]) -> Vec<String> {
    codec_on(Line::Newest, words)
}

fn codec_on(line: Line, words: &[&str]) -> Vec<String> {
    static CODECS: [OnceLock<Mutex<Driver>>; 2] = [const { OnceLock::new() }; 2];
    let start = || Mutex::new(Driver::start("codec-", java_on(line, "Codec")));
    let codec = CODECS[line as usize].get_or_init(start);
    let reply = codec.lock().unwrap().ask(words);
    reply.unwrap_or_else(|error| panic!("{:?}: {error}", &words[..3]))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Request,
    Response,
}

/// One version of a message, as the newest release that has that version defines it.
pub struct Schema {
    line: Line,
    pub key: i16,
    pub version: i16,
    pub direction: Direction,
    /// Kafka's own definition, of all versions.
    pub definition: Value,
}

impl Schema {
    pub fn of(key: i16, version: i16, direction: Direction) -> Self {
        let on = |line| {
            let words = ["schema", &key.to_string(), "0", &format!("{direction:?}")];
            let schema = Self {
                line,
                key,
                version,
                direction,
                definition: codec_on(line, &words)[0].parse().unwrap(),
            };
            (schema.is_among(&schema.definition["validVersions"])).then_some(schema)
        };
        let schema = on(Line::Newest).or_else(|| on(Line::Oldest));
        schema.unwrap_or_else(|| panic!("no release at hand has v{version} of API {key}"))
    }

    /// `versions` is as definitions have it: `3`, `3+`, `3-5`, `none`, or absent.
    pub fn is_among(&self, versions: &Value) -> bool {
        let Some(range) = versions.as_str().filter(|range| *range != "none") else {
            return false;
        };
        let range = range.replace('+', "-32767");
        let (first, last) = range.split_once('-').unwrap_or((&range, &range));
        (first.parse().unwrap()..=last.parse().unwrap()).contains(&self.version)
    }

    /// The whole frame. Any structure may have `_tags`: pairs of an unknown tag and its base64.
    pub fn encode(&self, header: &Value, body: &Value) -> Vec<u8> {
        let words = [
            "encode",
            &self.key.to_string(),
            &self.version.to_string(),
            &format!("{:?}", self.direction),
            &header.to_string(),
            &body.to_string(),
        ];
        framed(&hex::decode(&codec_on(self.line, &words)[0]).unwrap())
    }
}

/// A batch of one record, as a Produce request's JSON takes it. A producer id makes it transactional.
pub fn batch(producer: Option<(i64, i64)>, sequence: i32, value: &str) -> String {
    let (id, epoch) = producer.unwrap_or((-1, -1));
    let (id, epoch, sequence) = (id.to_string(), epoch.to_string(), sequence.to_string());
    codec(&["batch", &id, &epoch, &sequence, value]).remove(0)
}

/// Puts its size in front of a frame.
pub fn framed(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes(), payload].concat()
}

/// The whole frame that answers `request`, a frame without its size, with `body`.
pub fn response(request: &[u8], body: &Value) -> Vec<u8> {
    let short = |at: usize| i16::from_be_bytes([request[at], request[at + 1]]).to_string();
    let correlation = i32::from_be_bytes(request[4..8].try_into().unwrap()).to_string();
    let encoded = codec(&[
        "response",
        &short(0),
        &short(2),
        &correlation,
        &body.to_string(),
    ]);
    framed(&hex::decode(&encoded[0]).unwrap())
}

pub struct Request {
    api: Api,
    version: i16,
    correlation: i32,
    /// The whole frame, with its size.
    pub frame: Vec<u8>,
}

impl Request {
    /// `body` is JSON with the field names of Kafka's message schemas. Fields that the version
    /// lacks are ignored.
    pub fn new(api: Api, version: i16, client_id: &str, body: &Value) -> Self {
        // Counts down, because nothing may rely on correlation ids rising.
        static CORRELATION: AtomicI32 = AtomicI32::new(i32::MAX / 2);
        let correlation = CORRELATION.fetch_sub(1, Ordering::Relaxed);
        let encoded = codec(&[
            "request",
            &(api as i16).to_string(),
            &version.to_string(),
            &correlation.to_string(),
            client_id,
            &body.to_string(),
        ]);
        Self {
            api,
            version,
            correlation,
            frame: framed(&hex::decode(&encoded[0]).unwrap()),
        }
    }

    fn decode_response(&self, frame: &[u8]) -> Value {
        let (key, version) = ((self.api as i16).to_string(), self.version.to_string());
        let decoded = codec(&["decode", &key, &version, &hex::encode(frame)]);
        assert_eq!(decoded[0], self.correlation.to_string(), "out of order");
        serde_json::from_str(&decoded[1]).unwrap()
    }
}

pub struct Raw {
    pub stream: TcpStream,
    pub client_id: String,
}

impl Raw {
    pub fn connect(address: &str) -> Self {
        let stream = TcpStream::connect(address)
            .unwrap_or_else(|error| panic!("cannot connect to {address}: {error}"));
        Self::over(stream)
    }

    pub fn over(stream: TcpStream) -> Self {
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let client_id = "raw".to_owned();
        Self { stream, client_id }
    }

    pub fn call(&mut self, api: Api, version: i16, body: &Value) -> Value {
        let request = self.send(api, version, body);
        self.receive(&request)
    }

    /// As `call`, for a peer that may close the connection.
    pub fn try_call(&mut self, api: Api, version: i16, body: &Value) -> io::Result<Value> {
        let request = Request::new(api, version, &self.client_id, body);
        self.stream.write_all(&request.frame)?;
        Ok(request.decode_response(&self.read_frame()?))
    }

    pub fn send(&mut self, api: Api, version: i16, body: &Value) -> Request {
        let request = Request::new(api, version, &self.client_id, body);
        self.stream.write_all(&request.frame).unwrap();
        request
    }

    /// The next response, which must be the one to `request`.
    pub fn receive(&mut self, request: &Request) -> Value {
        let (api, version) = (request.api, request.version);
        let frame = self.read_frame();
        let frame = frame.unwrap_or_else(|error| panic!("{api:?} v{version}: {error}"));
        request.decode_response(&frame)
    }

    /// The next frame, without its size.
    pub fn read_frame(&mut self) -> io::Result<Vec<u8>> {
        let mut size = [0; 4];
        self.stream.read_exact(&mut size)?;
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        self.stream.read_exact(&mut frame)?;
        Ok(frame)
    }

    /// Whether the peer closes the connection without sending anything more.
    pub fn is_closed_next(&mut self) -> bool {
        match self.stream.read(&mut [0]) {
            Ok(count) => count == 0,
            Err(error) => error.kind() == io::ErrorKind::ConnectionReset,
        }
    }
}
