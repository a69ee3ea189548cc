//! A host's ways of finding a name, inside a [`Network`]: a hosts file, a search domain and a DNS server.

use std::collections::BTreeMap;
use std::fs;
use std::net::{IpAddr, UdpSocket};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use crate::balancer::{HaProxy, shipped_with};
use crate::{Network, scratch};

const SERVER: &str = "127.0.0.53";
const HEADER_BYTES: usize = 12;
const TYPE_A: u8 = 1;
const TYPE_AAAA: u8 = 28;
const NO_SUCH_NAME: u8 = 3;

type Records = BTreeMap<String, Vec<IpAddr>>;

pub struct NameService {
    records: Arc<Mutex<Records>>,
    folder: PathBuf,
}

impl NameService {
    pub const SEARCH_DOMAIN: &str = "example.test";

    /// `hosts` is the text of the hosts file.
    pub fn start(_: &Network, hosts: &str) -> Self {
        let (folder, records) = (scratch("names-"), Arc::<Mutex<Records>>::default());
        let resolver = format!("nameserver {SERVER}\nsearch {}\n", Self::SEARCH_DOMAIN);
        fs::write(folder.join("resolv.conf"), resolver).unwrap();
        fs::write(folder.join("hosts"), hosts).unwrap();
        let (socket, known) = (UdpSocket::bind((SERVER, 53)).unwrap(), records.clone());
        thread::spawn(move || {
            let mut query = [0; 512];
            while let Ok((length, asker)) = socket.recv_from(&mut query) {
                let response = respond(&query[..length], &known.lock().unwrap());
                socket.send_to(&response, asker).unwrap();
            }
        });
        Self { records, folder }
    }

    /// Replaces the name's records.
    pub fn set(&self, name: &str, addresses: &[&str]) {
        let addresses = addresses.iter().map(|address| address.parse().unwrap());
        let records = &mut self.records.lock().unwrap();
        records.insert(name.to_owned(), addresses.collect());
    }

    /// Runs deploy/haproxy.cfg with these names and variables. Only its `bind` changes, to one address.
    pub fn shipped_balancer(&self, host: &str, variables: &[(&str, &str)]) -> HaProxy {
        let folder = scratch("haproxy-");
        let config = shipped_with(&[("bind :".to_owned(), format!("bind {host}:"))]);
        fs::write(folder.join("haproxy.cfg"), config).unwrap();
        let script = r#"mount --bind hosts /etc/hosts
            mount --bind resolv.conf /etc/resolv.conf
            exec "$0" "$@""#;
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-ec", script, "haproxy"]);
        command.current_dir(&self.folder).envs(variables.to_vec());
        HaProxy::start(command, &folder, &[])
    }
}

fn respond(query: &[u8], records: &Records) -> Vec<u8> {
    let (mut labels, mut at) = (Vec::new(), HEADER_BYTES);
    while let length @ 1.. = usize::from(query[at]) {
        labels.push(String::from_utf8_lossy(&query[at + 1..][..length]));
        at += 1 + length;
    }
    let (question, kind) = (&query[HEADER_BYTES..at + 5], query[at + 2]);
    let found = records.get(&labels.join("."));
    let answer = |address: &IpAddr| {
        let bytes = match (address, kind) {
            (IpAddr::V4(address), TYPE_A) => address.octets().to_vec(),
            (IpAddr::V6(address), TYPE_AAAA) => address.octets().to_vec(),
            _ => return None,
        };
        // The name points back at the question, and the record lives for a second.
        let head = [0xc0, HEADER_BYTES as u8, 0, kind, 0, 1, 0, 0, 0, 1];
        Some([&head[..], &[0, bytes.len() as u8], &bytes].concat())
    };
    let answers = Vec::from_iter(found.into_iter().flatten().filter_map(answer));
    let code = found.map_or(NO_SUCH_NAME, |_| 0);
    let header = [0x81, 0x80 | code, 0, 1, 0, answers.len() as u8, 0, 0, 0, 0];
    [&query[..2], &header, question, &answers.concat()].concat()
}
