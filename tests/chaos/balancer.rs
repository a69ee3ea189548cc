//! HAProxy with deploy/haproxy.cfg. Only that file's addresses are changed, to loopback ports.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use testbed::{Launch, Process, free_ports, scratch, wait_until};

const SHIPPED: &str = include_str!("../../deploy/haproxy.cfg");
/// The bootstrap port and the nodes' ports.
const PORTS: u16 = 7;

pub struct ShippedBalancer {
    pub port: u16,
    folder: PathBuf,
    /// Each process with its lifeline. A reload leaves the old process to finish its connections.
    processes: Vec<(Process, Process)>,
}

impl ShippedBalancer {
    /// Writes the config file, and starts nothing.
    pub fn before(replicas: &[Launch]) -> Self {
        let (port, folder) = (free_ports(PORTS), scratch("haproxy-"));
        let ports = format!("127.0.0.1:{port}-{}", port + PORTS - 1);
        let mut config = replace_once(SHIPPED, ":19092-19098", &ports);
        for (replica, number) in replicas.iter().zip(1..) {
            let (offset, admin) = (i32::from(replica.port) - i32::from(port), replica.port - 1);
            let address = format!("127.0.0.1:{offset:+} port {admin}");
            config = replace_once(&config, &format!("ipv4@fencepost-{number}"), &address);
        }
        fs::write(folder.join("haproxy.cfg"), config).unwrap();
        Self {
            port,
            folder,
            processes: Vec::new(),
        }
    }

    /// The bootstrap address, and then the nodes' addresses.
    pub fn addresses(&self) -> impl Iterator<Item = String> + use<> {
        (self.port..self.port + PORTS).map(|port| format!("127.0.0.1:{port}"))
    }

    /// Starts a process. If another is running, this is a reload.
    pub fn start(&mut self) {
        self.processes.retain_mut(|(old, _)| !old.has_ended());
        let mut command = Command::new("haproxy");
        // The file's `maxconn` needs more open files than many machines allow.
        command.args(["-db", "-n", "2000", "-f", "haproxy.cfg"]);
        if let Some((last, _)) = self.processes.last() {
            command.args(["-sf", &last.0.id().to_string()]);
        }
        let log = self.folder.join("log");
        let output = File::options().create(true).append(true).open(&log);
        let mut process = Process::start(command.current_dir(&self.folder).stderr(output.unwrap()));
        wait_until("HAProxy to listen", || {
            assert!(!process.has_ended(), "see {}", log.display());
            TcpStream::connect(("127.0.0.1", self.port)).is_ok()
        });
        let lifeline = process.lifeline();
        self.processes.push((process, lifeline));
    }

    /// Ends every process with a signal, such as `KILL`.
    pub fn stop(&mut self, signal: &str) {
        for (process, _) in &self.processes {
            process.signal(signal);
        }
        for (mut process, _) in self.processes.drain(..) {
            wait_until("HAProxy to end", || process.has_ended());
        }
    }
}

fn replace_once(config: &str, from: &str, to: &str) -> String {
    assert_eq!(config.matches(from).count(), 1, "{from} in haproxy.cfg");
    config.replace(from, to)
}
