//! HAProxy before several proxies, which deals each client's connections out among them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use crate::process::{Process, scratch};
use crate::{Launch, free_ports, http, wait_until};

/// The bootstrap port and the nodes' ports, as many as a [`Launch`] has.
const PORTS: u16 = 7;

pub struct Balancer {
    lifeline: Process,
    process: Process,
    /// Its statistics are on the one before this.
    port: u16,
    folder: PathBuf,
}

impl Balancer {
    /// Gives each launch back with the balancer as its advertised address. A config file of theirs
    /// must have [`Self::CONFIG`].
    pub fn before(launches: Vec<Launch>) -> (Self, Vec<Launch>) {
        Self::reached_at("127.0.0.1", launches)
    }

    /// The same, where clients reach its ports at another host.
    pub fn reached_at(host: &str, launches: Vec<Launch>) -> (Self, Vec<Launch>) {
        Self::start(host, launches, "send-proxy-v2")
    }

    /// It sends no PROXY header, so the launches must not have [`Self::CONFIG`].
    pub fn without_header(launches: Vec<Launch>) -> (Self, Vec<Launch>) {
        Self::start("127.0.0.1", launches, "")
    }

    fn start(host: &str, launches: Vec<Launch>, header: &str) -> (Self, Vec<Launch>) {
        let (port, folder) = (free_ports(PORTS + 1) + 1, scratch("haproxy-"));
        let replicas: Vec<_> = launches.iter().map(|it| it.port).collect();
        fs::write(folder.join("haproxy.cfg"), config(port, &replicas, header)).unwrap();
        let process = haproxy(&folder);
        let mut balancer = Self {
            lifeline: process.lifeline(),
            process,
            port,
            folder,
        };
        wait_until("HAProxy to listen", || balancer.healthy().is_some());
        let address = format!("{host}:{port}");
        let advertise = |it: Launch| it.flags(&["--advertise", &address]);
        (balancer, launches.into_iter().map(advertise).collect())
    }

    /// Sends it a signal by name, such as `STOP`.
    pub fn signal(&self, name: &str) {
        self.process.signal(name);
    }

    /// Ends it with `kill -9`, and starts it again after `down_for`.
    pub fn restart(&mut self, down_for: Duration) {
        self.signal("KILL");
        wait_until("HAProxy to end", || self.process.has_ended());
        sleep(down_for);
        self.process = haproxy(&self.folder);
        self.lifeline = self.process.lifeline();
        wait_until("HAProxy to listen", || self.healthy().is_some());
    }

    pub const CONFIG: &str = "proxy_protocol_from = '127.0.0.0/8'";

    pub fn bootstrap(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn address(&self, node: i64) -> String {
        format!("127.0.0.1:{}", self.port + 1 + node as u16)
    }

    /// Waits until it sends connections to just so many replicas.
    pub fn await_healthy(&mut self, count: usize) {
        wait_until("HAProxy's checks", || self.healthy() == Some(count));
    }

    fn healthy(&mut self) -> Option<usize> {
        let log = self.folder.join("log");
        assert!(!self.process.has_ended(), "see {}", log.display());
        let url = format!("http://127.0.0.1:{}/;csv", self.port - 1);
        let (_, table) = http("GET", &url, &[], "")?;
        let checked = table.lines().filter(|it| it.starts_with("health,replica"));
        Some(checked.filter(|it| it.contains(",L7OK,")).count())
    }
}

fn haproxy(folder: &Path) -> Process {
    let mut command = Command::new("haproxy");
    command.args(["-db", "-f"]).arg(folder.join("haproxy.cfg"));
    Process::start(command.stderr(File::create(folder.join("log")).unwrap()))
}

/// Each port begins its round with another replica, so even a lone client is spread.
fn config(port: u16, replicas: &[u16], header: &str) -> String {
    let mut text = format!(
        "global
            nbthread 1
            maxconn 2000
        defaults
            mode tcp
            balance static-rr
            option redispatch 1
            timeout connect 5s
            timeout client 1h
            timeout server 1h
        listen statistics
            mode http
            bind 127.0.0.1:{}
            stats uri /
        backend health
            option httpchk GET /readyz\n",
        port - 1
    );
    for (n, own) in replicas.iter().enumerate() {
        let admin = own - 1;
        text += &format!("server replica{n} 127.0.0.1:{admin} check inter 250ms fall 2 rise 1\n");
    }
    for offset in 0..PORTS {
        text += &format!("listen port{offset}\nbind 127.0.0.1:{}\n", port + offset);
        for n in (0..replicas.len()).map(|n| (n + usize::from(offset)) % replicas.len()) {
            let target = replicas[n] + offset;
            text +=
                &format!("server replica{n} 127.0.0.1:{target} {header} track health/replica{n}\n");
        }
    }
    text
}
