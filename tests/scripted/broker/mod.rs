//! A one-node cluster that answers the proxy's own connections from a script, and hands each relayed
//! connection to the test.

pub mod messages;
pub mod wire;

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use kafka_protocol::messages::metadata_response::MetadataResponseBroker;
use kafka_protocol::messages::{
    ApiKey, DescribeAclsResponse, FindCoordinatorResponse, MetadataResponse,
};
use kafka_protocol::protocol::{Encodable, HeaderVersion};
use testbed::{Launch, PATIENCE, Proxy, Raw};

/// Answers a request of the proxy's about transactions. `None` hangs up.
pub type Script = Arc<dyn Fn(ApiKey) -> Option<Reply> + Send + Sync>;

/// Gives a response's frame, in the version of the request that it is given.
pub type Reply = Box<dyn Fn(&[u8]) -> Vec<u8>>;

pub fn reply(body: impl Encodable + HeaderVersion + 'static) -> Option<Reply> {
    Some(Box::new(move |request| {
        wire::response_frame(request, &body)
    }))
}

/// The script of a cluster that has no transactional id.
pub fn no_ids() -> Script {
    Arc::new(|key| match key {
        ApiKey::ListTransactions => reply(messages::listing(0, &[])),
        _ => None,
    })
}

/// What Apache Kafka offers and Redpanda does not.
pub const APACHE_KAFKA: &[i16] = &[27, 34, 43, 57];

pub struct Broker {
    pub address: String,
    pub proxy: Proxy,
    relayed: Receiver<TcpStream>,
    own_connections: Arc<AtomicUsize>,
}

impl Broker {
    pub fn start(policy: &str, config: &str, script: Script) -> Self {
        Self::launched(script, |launch| launch.policy(policy).config(config))
    }

    pub fn launched(script: Script, set_up: impl FnOnce(Launch) -> Launch) -> Self {
        Self::offering(APACHE_KAFKA, script, set_up)
    }

    /// It offers `more_apis` beside those that the proxy uses.
    pub fn offering(
        more_apis: &'static [i16],
        script: Script,
        set_up: impl FnOnce(Launch) -> Launch,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (sender, relayed) = mpsc::channel();
        let own_connections = Arc::<AtomicUsize>::default();
        let count = own_connections.clone();
        thread::spawn(move || {
            for stream in listener.incoming().map(Result::unwrap) {
                let (sender, script, count) = (sender.clone(), script.clone(), count.clone());
                thread::spawn(move || serve(stream, &sender, &script, more_apis, &count));
            }
        });
        let binary = Path::new(env!("CARGO_BIN_EXE_fencepost"));
        let proxy = set_up(Launch::new(binary, &address)).ready();
        Self {
            address,
            proxy,
            relayed,
            own_connections,
        }
    }

    /// How many the proxy has made for itself so far.
    pub fn own_connections(&self) -> usize {
        self.own_connections.load(Ordering::Relaxed)
    }

    pub fn plain() -> Self {
        Self::configured("")
    }

    pub fn configured(config: &str) -> Self {
        Self::start("", config, no_ids())
    }

    pub fn client(&self) -> Raw {
        Raw::connect(&self.proxy.address(0))
    }

    /// The broker's end of the next relayed connection, which comes once its client has spoken.
    pub fn accept(&self) -> Raw {
        Raw::over(self.relayed.recv_timeout(PATIENCE).unwrap())
    }
}

fn serve(
    stream: TcpStream,
    relayed: &Sender<TcpStream>,
    script: &Script,
    more_apis: &[i16],
    count: &AtomicUsize,
) {
    let mut head = [0; 23];
    if stream.peek(&mut head).is_err() || !head.ends_with(b"fencepost") {
        let _ = relayed.send(stream);
        return;
    }
    count.fetch_add(1, Ordering::Relaxed);
    let port = stream.local_addr().unwrap().port();
    let mut raw = Raw::over(stream);
    while let Ok(request) = raw.read_frame() {
        let key = ApiKey::try_from(i16::from_be_bytes([request[0], request[1]])).unwrap();
        let Some(reply) = standard(key, port, more_apis).or_else(|| script(key)) else {
            return;
        };
        let _ = raw.stream.write_all(&reply(&request));
    }
}

/// The replies that are the same in every script.
fn standard(key: ApiKey, port: u16, more_apis: &[i16]) -> Option<Reply> {
    const SECURITY_DISABLED: i16 = 54;
    const OFFERED: [(ApiKey, i16); 6] = [
        (ApiKey::Metadata, 1),
        (ApiKey::FindCoordinator, 1),
        (ApiKey::DescribeAcls, 1),
        (ApiKey::InitProducerId, 4),
        (ApiKey::DescribeTransactions, 0),
        (ApiKey::ListTransactions, 0),
    ];
    let (host, port) = ("127.0.0.1".into(), port.into());
    match key {
        ApiKey::ApiVersions => {
            let usual = OFFERED.map(|(api, newest)| (api as i16, newest));
            let more = more_apis.iter().map(|api| (*api, 0));
            reply(messages::offering(usual.into_iter().chain(more)))
        }
        ApiKey::Metadata => {
            let node = MetadataResponseBroker::default()
                .with_host(host)
                .with_port(port);
            reply(
                MetadataResponse::default()
                    .with_brokers(vec![node])
                    .with_controller_id(0.into()),
            )
        }
        ApiKey::FindCoordinator => reply(
            FindCoordinatorResponse::default()
                .with_host(host)
                .with_port(port),
        ),
        ApiKey::DescribeAcls => {
            reply(DescribeAclsResponse::default().with_error_code(SECURITY_DISABLED))
        }
        _ => None,
    }
}
