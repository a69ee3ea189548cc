//! Names for client processes, so that a [`LossyNetwork`] can harm one of
//! several clients that have the same default client id. This needs Linux.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use tokio::net::TcpStream;
use tokio::task::spawn_blocking;

use crate::{LossyNetwork, Process};

/// The process with each name, and how its client ids begin.
static NAMES: Mutex<BTreeMap<String, (u32, String)>> = Mutex::new(BTreeMap::new());

/// The ports to which named processes connect.
static PORTS: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());

impl LossyNetwork {
    /// Has the connections to these addresses traced to their processes, which takes time.
    pub fn use_names_at(addresses: impl IntoIterator<Item = String>) {
        let port = |address: String| address.parse::<SocketAddr>().unwrap().port();
        PORTS
            .lock()
            .unwrap()
            .extend(addresses.into_iter().map(port));
    }
}

impl Process {
    /// From now on, a lossy network takes `name` for the client id of each of this process's
    /// connections whose real client id begins with `client_id_start`.
    pub fn set_name(&self, name: &str, client_id_start: &str) {
        let named = (self.0.id(), client_id_start.to_owned());
        NAMES.lock().unwrap().insert(name.to_owned(), named);
    }
}

/// The name of the process at the other end of a connection, or else the client id itself.
pub(crate) async fn name_or(client_id: Option<String>, connection: &TcpStream) -> Option<String> {
    let client_id = client_id?;
    let mut candidates = NAMES.lock().unwrap().clone();
    candidates.retain(|_, (_, start)| client_id.starts_with(start.as_str()));
    if candidates.len() < 2 {
        return candidates.into_keys().next().or(Some(client_id));
    }
    let ports = [connection.peer_addr().ok()?, connection.local_addr().ok()?].map(|end| end.port());
    if !PORTS.lock().unwrap().contains(&ports[1]) {
        return Some(client_id);
    }
    let owner = spawn_blocking(move || {
        let (socket, mut candidates) = (socket_between(ports)?, candidates.into_iter());
        candidates.find_map(|(name, (pid, _))| has_open(pid, &socket).then_some(name))
    });
    owner.await.ok()?.or(Some(client_id))
}

/// The IPv4 socket with this port of its own and this peer's port, as `/proc/PID/fd` shows it.
fn socket_between(ports: [u16; 2]) -> Option<String> {
    // The kernel takes long to list its sockets, so connections that come together share a listing.
    static LISTING: Mutex<Option<(Instant, String)>> = Mutex::new(None);
    let (asked_at, mut listing) = (Instant::now(), LISTING.lock().unwrap());
    listing.take_if(|(begun_at, _)| *begun_at < asked_at);
    let (_, table) = listing
        .get_or_insert_with(|| (Instant::now(), fs::read_to_string("/proc/net/tcp").unwrap()));
    let [own, peers] = ports.map(|port| format!(":{port:04X}"));
    table.match_indices(&own).find_map(|(at, _)| {
        let row = Vec::from_iter(table[at..].split_whitespace().take(9));
        let inode = row
            .get(8)
            .filter(|inode| row[1].ends_with(&peers) && **inode != "0")?;
        Some(format!("socket:[{inode}]"))
    })
}

fn has_open(pid: u32, socket: &str) -> bool {
    let files = fs::read_dir(format!("/proc/{pid}/fd"))
        .into_iter()
        .flatten();
    let mut targets = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
    targets.any(|target| target == Path::new(socket))
}
