//! HAProxy before several proxies, which deals each client's connections out among them.

use std::fs::{self, File};
use std::mem::replace;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use crate::process::{Process, repository, scratch};
use crate::{Launch, free_ports, http, wait_until};

/// The bootstrap port and the nodes' ports, as many as a [`Launch`] has.
const PORTS: u16 = 7;

pub struct Balancer {
    current: HaProxy,
    /// The processes that reloads have replaced.
    replaced: Vec<HaProxy>,
    /// Its statistics are on the one before this.
    port: u16,
    folder: PathBuf,
}

/// One process of HAProxy.
pub struct HaProxy {
    _lifeline: Process,
    process: Process,
}

impl HaProxy {
    /// The command's last word must be `haproxy`. It reads each `.cfg` file of the folder.
    pub(crate) fn start(mut command: Command, folder: &Path, flags: &[&str]) -> Self {
        let log = File::options()
            .create(true)
            .append(true)
            .open(folder.join("log"));
        // A test may have fewer open files than the shipped `maxconn` needs.
        command.args(["-db", "-n", "4000", "-f"]).arg(folder);
        let process = Process::start(command.args(flags).stderr(log.unwrap()));
        Self {
            _lifeline: process.lifeline(),
            process,
        }
    }
}

impl Balancer {
    /// Gives each launch back with the balancer as its advertised address. A config file of theirs
    /// must have [`Self::CONFIG`].
    pub fn before(launches: Vec<Launch>) -> (Self, Vec<Launch>) {
        Self::reached_at("127.0.0.1", launches)
    }

    /// The same, where clients reach its ports at another host.
    pub fn reached_at(host: &str, launches: Vec<Launch>) -> (Self, Vec<Launch>) {
        Self::start(host, launches, |port, replicas| {
            round_robin(port, replicas, "send-proxy-v2")
        })
    }

    /// It sends no PROXY header, so the launches must not have [`Self::CONFIG`].
    pub fn without_header(launches: Vec<Launch>) -> (Self, Vec<Launch>) {
        Self::start("127.0.0.1", launches, |port, replicas| {
            round_robin(port, replicas, "")
        })
    }

    /// As [`Self::reached_at`], with deploy/haproxy.cfg and three launches. Only its addresses change.
    pub fn shipped(host: &str, launches: Vec<Launch>) -> (Self, Vec<Launch>) {
        Self::start(host, launches, shipped_on_loopback)
    }

    fn start(
        host: &str,
        launches: Vec<Launch>,
        config: impl FnOnce(u16, &[u16]) -> String,
    ) -> (Self, Vec<Launch>) {
        let (port, folder) = (free_ports(PORTS + 1) + 1, scratch("haproxy-"));
        let replicas: Vec<_> = launches.iter().map(|it| it.port).collect();
        fs::write(folder.join("haproxy.cfg"), config(port, &replicas)).unwrap();
        fs::write(folder.join("statistics.cfg"), statistics(port - 1)).unwrap();
        let mut balancer = Self {
            current: HaProxy::start(Command::new("haproxy"), &folder, &[]),
            replaced: Vec::new(),
            port,
            folder,
        };
        balancer.await_listening();
        let address = format!("{host}:{port}");
        let advertise = |it: Launch| it.flags(&["--advertise", &address]);
        (balancer, launches.into_iter().map(advertise).collect())
    }

    /// Sends it a signal by name, such as `STOP`.
    pub fn signal(&self, name: &str) {
        self.current.process.signal(name);
    }

    /// Ends it with `kill -9`, and starts it again after `down_for`.
    pub fn restart(&mut self, down_for: Duration) {
        self.restart_by("KILL", down_for);
    }

    pub fn restart_by(&mut self, signal: &str, down_for: Duration) {
        self.signal(signal);
        wait_until("HAProxy to end", || self.current.process.has_ended());
        sleep(down_for);
        self.current = HaProxy::start(Command::new("haproxy"), &self.folder, &[]);
        self.await_listening();
    }

    /// Starts a new process, which tells the old one to finish its connections and exit.
    pub fn reload(&mut self) {
        let flags = ["-sf", &self.current.process.0.id().to_string()];
        let next = HaProxy::start(Command::new("haproxy"), &self.folder, &flags);
        self.replaced.push(replace(&mut self.current, next));
        let log = self.folder.join("log");
        wait_until("the old process to close its ports", || {
            let stops = fs::read_to_string(&log).unwrap();
            stops.matches("Proxy statistics stopped").count() == self.replaced.len()
        });
        self.await_listening();
    }

    /// Each process that starts from now on closes its connections this long after it is replaced.
    pub fn set_hard_stop_after(&self, limit: Duration) {
        let text = format!("global\nhard-stop-after {}ms\n", limit.as_millis());
        fs::write(self.folder.join("stop.cfg"), text).unwrap();
    }

    /// How many of the processes that reloads have replaced are still running.
    pub fn old_processes(&mut self) -> usize {
        let running = self.replaced.iter_mut().map(|old| !old.process.has_ended());
        running.filter(|is_running| *is_running).count()
    }

    /// While `work` runs, the shipped balancer sends every new connection to one replica.
    pub fn steer_to<T>(&self, replica: usize, work: impl FnOnce() -> T) -> T {
        let set_others = |action: &str| {
            for other in (0..3).filter(|other| *other != replica) {
                let form = format!("b=kafka&s=fencepost-{}&action={action}", other + 1);
                http("POST", &self.statistics_url(), &[], &form).unwrap();
            }
        };
        set_others("drain");
        assert_eq!(self.healthy(), Some(1));
        let done = work();
        set_others("ready");
        done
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
        self.await_checks(|healthy| healthy == count);
    }

    /// Waits for the connection with which a proxy watches its balancer. Call it before any client starts.
    pub fn await_watch(&self) {
        let has_session = |row: &str| {
            let fields = Vec::from_iter(row.split(','));
            matches!(fields[..], [_, server, _, _, current, ..] if server.starts_with("replica") && current != "0")
        };
        wait_until("the proxy's own connection", || {
            http("GET", &(self.statistics_url() + ";csv"), &[], "")
                .is_some_and(|(_, table)| table.lines().any(has_session))
        });
    }

    fn await_listening(&mut self) {
        self.await_checks(|_| true);
    }

    fn await_checks(&mut self, are_right: impl Fn(usize) -> bool) {
        wait_until("HAProxy's checks", || {
            assert!(
                !self.current.process.has_ended(),
                "see {}",
                self.folder.display()
            );
            self.healthy().is_some_and(&are_right)
        });
    }

    fn healthy(&self) -> Option<usize> {
        let (_, table) = http("GET", &(self.statistics_url() + ";csv"), &[], "")?;
        let is_healthy = |row: &&str| row.contains(",UP,") && row.contains(",L7OK,");
        Some(table.lines().filter(is_healthy).count())
    }

    fn statistics_url(&self) -> String {
        format!("http://127.0.0.1:{}/", self.port - 1)
    }
}

fn statistics(port: u16) -> String {
    format!(
        "listen statistics
            mode http
            bind 127.0.0.1:{port}
            stats uri /
            stats admin if TRUE\n"
    )
}

/// Gives deploy/haproxy.cfg with each of these texts replaced, as an operator would edit it.
pub(crate) fn shipped_with(edits: &[(String, String)]) -> String {
    let shipped = fs::read_to_string(repository().join("deploy/haproxy.cfg")).unwrap();
    edits.iter().fold(shipped, |text, (old, new)| {
        assert_eq!(text.matches(old).count(), 1, "{old} in deploy/haproxy.cfg");
        text.replace(old, new)
    })
}

fn shipped_on_loopback(port: u16, replicas: &[u16]) -> String {
    assert_eq!(replicas.len(), 3);
    let ports = format!("127.0.0.1:{port}-{}", port + PORTS - 1);
    let mut edits = vec![(":19092-19098".to_owned(), ports)];
    for (own, number) in replicas.iter().zip(1..) {
        let offset = i32::from(*own) - i32::from(port);
        let address = format!("@127.0.0.1:{offset:+} port {}", own - 1);
        edits.push((format!("@fencepost-{number}"), address));
    }
    shipped_with(&edits)
}

/// Each port begins its round with another replica, so even a lone client is spread.
fn round_robin(port: u16, replicas: &[u16], header: &str) -> String {
    let mut text = String::from(
        "global
            nbthread 1
        defaults
            mode tcp
            balance static-rr
            option redispatch 1
            timeout connect 5s
            timeout client 1h
            timeout server 1h
        backend health
            option httpchk GET /readyz\n",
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
