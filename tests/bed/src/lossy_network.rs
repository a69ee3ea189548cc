//! A network that can drop all of one client's packets, with no change to a firewall.

use std::collections::BTreeSet;
use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch::{Receiver, Sender};

use crate::pod_network::read_client_id;

type ClientIds = BTreeSet<String>;

/// Leads from ports of [`Self::HOST`] to the same ports of 127.0.0.1.
pub struct LossyNetwork {
    cut: Sender<ClientIds>,
    _runtime: Runtime,
}

impl LossyNetwork {
    /// What the servers behind it must advertise.
    pub const HOST: &str = "127.0.0.2";

    pub fn before(addresses: impl IntoIterator<Item = String>) -> Self {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_io().build().unwrap();
        let cut = Sender::default();
        for target in addresses {
            let listener = runtime.block_on(TcpListener::bind(Self::way_to(&target)));
            let (listener, cut) = (listener.unwrap(), cut.subscribe());
            runtime.spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    tokio::spawn(forward(client, target.clone(), cut.clone()));
                }
            });
        }
        Self {
            cut,
            _runtime: runtime,
        }
    }

    pub fn way_to(address: &str) -> String {
        address.replace("127.0.0.1", Self::HOST)
    }

    /// Neither bytes nor closes pass, in either direction, and the sockets stay open. The client
    /// can still connect, as it could not if packets were lost, but the server does not hear of it.
    pub fn cut(&self, client_id: &str) {
        self.cut
            .send_if_modified(|cut| cut.insert(client_id.into()));
    }

    /// What was held back arrives, as it does when TCP sends it again.
    pub fn mend(&self, client_id: &str) {
        self.cut.send_if_modified(|cut| cut.remove(client_id));
    }
}

/// One client's way through the network.
struct Route {
    client_id: String,
    cut: Receiver<ClientIds>,
}

impl Route {
    async fn until_whole(&self) {
        let mut cut = self.cut.clone();
        let _ = cut.wait_for(|cut| !cut.contains(&self.client_id)).await;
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
    cut: Receiver<ClientIds>,
) -> io::Result<()> {
    let (head, client_id) = read_client_id(&mut client).await?;
    let route = Route { client_id, cut };
    route.until_whole().await;
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    server.write_all(&head).await?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let requests = route.carry(from_client, to_server);
    tokio::try_join!(requests, route.carry(from_server, to_client)).map(drop)
}
