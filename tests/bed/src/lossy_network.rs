//! A network that can drop, delay or refuse one client's packets, with no change to a firewall.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch::{Receiver, Sender};

use crate::held_request::{RequestScanner, Stage, Trap};
use crate::pod_network::read_client_id;
use crate::{Api, HeldRequest, Meanwhile};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Damage {
    Cut,
    Delay(Duration),
    Reset,
}

/// By client id.
type Damages = BTreeMap<String, Damage>;
type Traps = Arc<Mutex<Vec<Trap>>>;

/// Leads from ports of [`Self::HOST`] to the same ports of 127.0.0.1.
pub struct LossyNetwork {
    damages: Sender<Damages>,
    traps: Traps,
    _runtime: Runtime,
}

impl LossyNetwork {
    /// What the servers behind it must advertise.
    pub const HOST: &str = "127.0.0.2";
    /// In place of a client id: every client that has no trouble of its own.
    pub const EVERYONE: &str = "*";

    pub fn before(addresses: impl IntoIterator<Item = String>) -> Self {
        Self::between(
            addresses
                .into_iter()
                .map(|target| (Self::way_to(&target), target)),
        )
    }

    /// Leads from the first address of each pair to the second.
    pub fn between(pairs: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_all().build().unwrap();
        let (damages, traps) = (Sender::default(), Traps::default());
        for (way, target) in pairs {
            let listener = runtime.block_on(TcpListener::bind(way));
            let (listener, damages) = (listener.unwrap(), damages.subscribe());
            let traps = Arc::clone(&traps);
            runtime.spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    tokio::spawn(forward(
                        client,
                        target.clone(),
                        damages.clone(),
                        Arc::clone(&traps),
                    ));
                }
            });
        }
        Self {
            damages,
            traps,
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

    /// Closes the connections that it has now, and lets it make new ones.
    pub fn drop_connections(&self, client_id: &str) {
        self.reset(client_id);
        std::thread::sleep(Duration::from_millis(200));
        self.mend(client_id);
    }

    /// Keeps back the next such request that has this transactional id, and all that follows it on its
    /// connection.
    pub fn hold_next(&self, api: Api, transactional_id: &str, meanwhile: Meanwhile) -> HeldRequest {
        let held = HeldRequest(Trap {
            api,
            transactional_id: transactional_id.to_owned(),
            meanwhile,
            stage: Sender::new(Stage::Awaited),
        });
        self.hold_too(&held);
        held
    }

    /// Holds the request here, if it comes here first.
    pub fn hold_too(&self, held: &HeldRequest) {
        let mut traps = self.traps.lock().unwrap();
        traps.retain(|trap| *trap.stage.borrow() == Stage::Awaited);
        traps.push(held.0.clone());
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
    traps: Traps,
    /// The trap that has last held a request of this connection.
    caught: Sender<Option<Trap>>,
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
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        let requests = self.carry_requests(head, from_client, to_server);
        tokio::try_join!(requests, self.carry_responses(from_server, to_client)).map(drop)
    }

    async fn read<'a>(&self, from: &mut ReadHalf<'_>, into: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let count = from.read(into).await;
        self.until_whole().await;
        Ok(&into[..count?])
    }

    async fn carry_requests(
        &self,
        head: &[u8],
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
    ) -> io::Result<()> {
        let (mut buffer, mut scanner) = ([0; 4096], RequestScanner::default());
        // The head ends before any transactional id, so its key counts for the bytes that follow.
        let mut keys = scanner.scan(head);
        to.write_all(head).await?;
        loop {
            let bytes = match self.read(&mut from, &mut buffer).await {
                Ok([]) => return to.shutdown().await,
                Err(_) if self.is_client_cut() => return to.shutdown().await,
                read => read?,
            };
            keys.extend(scanner.scan(bytes));
            let trap = (self.traps.lock().unwrap().iter())
                .find(|trap| trap.catch(&keys, bytes))
                .cloned();
            keys.clear();
            if let Some(trap) = trap {
                self.caught.send_replace(Some(trap.clone()));
                trap.until(Stage::Released).await;
            }
            to.write_all(bytes).await?;
        }
    }

    async fn carry_responses(
        &self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
    ) -> io::Result<()> {
        let (mut buffer, mut caught) = ([0; 4096], self.caught.subscribe());
        loop {
            let count = tokio::select! {
                count = from.read(&mut buffer) => count,
                _ = caught.changed() => {
                    if self.is_client_cut() {
                        to.shutdown().await?;
                    }
                    continue;
                }
            };
            self.until_whole().await;
            self.note_delivery();
            match count.or_else(|error| {
                if self.is_client_cut() {
                    Ok(0)
                } else {
                    Err(error)
                }
            })? {
                0 if self.is_client_cut() => return Ok(()),
                0 => return to.shutdown().await,
                _ if self.is_client_cut() => {}
                count => to.write_all(&buffer[..count]).await?,
            }
        }
    }

    fn is_client_cut(&self) -> bool {
        (self.caught.borrow().as_ref()).is_some_and(|trap| trap.meanwhile == Meanwhile::Close)
    }

    fn note_delivery(&self) {
        if let Some(trap) = &*self.caught.borrow() {
            trap.advance(Stage::Released, Stage::Delivered);
        }
    }
}

/// A connection that has ended has nothing more to deliver.
impl Drop for Route {
    fn drop(&mut self) {
        if let Some(trap) = &*self.caught.borrow() {
            trap.advance(Stage::Held, Stage::Lost);
            trap.advance(Stage::Released, Stage::Delivered);
        }
    }
}

async fn forward(
    mut client: TcpStream,
    target: String,
    damages: Receiver<Damages>,
    traps: Traps,
) -> io::Result<()> {
    let (head, client_id) = read_client_id(&mut client).await?;
    let client_id = crate::process_names::name_or(client_id, &client).await;
    let route = Route {
        client_id,
        damages,
        traps,
        caught: Sender::default(),
    };
    tokio::select! {
        ended = route.connect(client, &head, &target) => ended,
        () = route.until(|it| it == Some(Damage::Reset)) => Ok(()),
    }
}
