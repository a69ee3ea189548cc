//! A network that can drop, delay or refuse one client's packets, with no change to a firewall.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch::{Receiver, Sender};

use crate::pod_network::read_client_id;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Damage {
    Cut,
    Delay(Duration),
    Reset,
}

/// By client id.
type Damages = BTreeMap<String, Damage>;

/// Leads from ports of [`Self::HOST`] to the same ports of 127.0.0.1.
pub struct LossyNetwork {
    damages: Sender<Damages>,
    _runtime: Runtime,
}

impl LossyNetwork {
    /// What the servers behind it must advertise.
    pub const HOST: &str = "127.0.0.2";
    /// In place of a client id: every client that has no trouble of its own.
    pub const EVERYONE: &str = "*";

    pub fn before(addresses: impl IntoIterator<Item = String>) -> Self {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_all().build().unwrap();
        let damages = Sender::default();
        for target in addresses {
            let listener = runtime.block_on(TcpListener::bind(Self::way_to(&target)));
            let (listener, damages) = (listener.unwrap(), damages.subscribe());
            runtime.spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    tokio::spawn(forward(client, target.clone(), damages.clone()));
                }
            });
        }
        Self {
            damages,
            _runtime: runtime,
        }
    }

    pub fn way_to(address: &str) -> String {
        address.replace("127.0.0.1", Self::HOST)
    }

    /// Neither bytes nor closes pass, in either direction, and the sockets stay open. The client
    /// can still connect, as it could not if packets were lost, but the server does not hear of it.
    pub fn cut(&self, client_id: &str) {
        self.damage(client_id, Damage::Cut);
    }

    /// Each read is passed on this much later, in either direction.
    pub fn delay(&self, client_id: &str, by: Duration) {
        self.damage(client_id, Damage::Delay(by));
    }

    /// Closes its connections at both ends, and each new one before the server hears of it.
    pub fn reset(&self, client_id: &str) {
        self.damage(client_id, Damage::Reset);
    }

    /// What was held back arrives, as it does when TCP sends it again.
    pub fn mend(&self, client_id: &str) {
        self.damages
            .send_if_modified(|all| all.remove(client_id).is_some());
    }

    fn damage(&self, client_id: &str, damage: Damage) {
        self.damages
            .send_if_modified(|all| all.insert(client_id.into(), damage) != Some(damage));
    }
}

/// One client's way through the network.
struct Route {
    /// A proxy's connection to its own address has none, and suffers no damage.
    client_id: Option<String>,
    damages: Receiver<Damages>,
}

impl Route {
    fn damage(&self, all: &Damages) -> Option<Damage> {
        let own = all.get(self.client_id.as_ref()?);
        own.or_else(|| all.get(LossyNetwork::EVERYONE)).copied()
    }

    async fn until(&self, holds: impl Fn(Option<Damage>) -> bool) {
        let mut damages = self.damages.clone();
        let _ = damages.wait_for(|all| holds(self.damage(all))).await;
    }

    async fn until_whole(&self) {
        let damage = self.damage(&self.damages.borrow());
        match damage {
            None => {}
            Some(Damage::Delay(by)) => tokio::time::sleep(by).await,
            Some(Damage::Cut | Damage::Reset) => {
                self.until(|it| matches!(it, None | Some(Damage::Delay(_))))
                    .await
            }
        }
    }

    async fn connect(&self, mut client: TcpStream, head: &[u8], target: &str) -> io::Result<()> {
        self.until_whole().await;
        let mut server = TcpStream::connect(target).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        server.write_all(head).await?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        let requests = self.carry(from_client, to_server);
        tokio::try_join!(requests, self.carry(from_server, to_client)).map(drop)
    }

    async fn carry(&self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
        let mut buffer = [0; 4096];
        loop {
            let count = from.read(&mut buffer).await;
            self.until_whole().await;
            match count? {
                0 => return to.shutdown().await,
                count => to.write_all(&buffer[..count]).await?,
            }
        }
    }
}

async fn forward(
    mut client: TcpStream,
    target: String,
    damages: Receiver<Damages>,
) -> io::Result<()> {
    let (head, client_id) = read_client_id(&mut client).await?;
    let client_id = crate::process_names::name_or(client_id, &client).await;
    let route = Route { client_id, damages };
    tokio::select! {
        ended = route.connect(client, &head, &target) => ended,
        () = route.until(|it| it == Some(Damage::Reset)) => Ok(()),
    }
}
