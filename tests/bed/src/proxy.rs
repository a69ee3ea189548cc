//! The fencepost binary as an operator runs it, with its log and its admin port.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::process::{Process, scratch};
use crate::{PATIENCE, free_ports, wait_for, wait_until};

pub struct Proxy {
    _lifeline: Process,
    process: Process,
    /// The admin port is the one before this.
    port: u16,
    log: PathBuf,
}

impl Proxy {
    /// Starts it with a JSON log and this policy text, and waits until it is ready.
    pub fn start(binary: &Path, upstream: &str, policy: &str) -> Self {
        Self::launch(binary, upstream, Some(policy), &["--log-format", "json"]).ready()
    }

    /// Starts it without waiting.
    pub fn launch(binary: &Path, upstream: &str, policy: Option<&str>, flags: &[&str]) -> Self {
        let port = free_ports(8) + 1;
        let folder = scratch("proxy-");
        let log = folder.join("log");
        let mut command = Command::new(binary);
        command
            .current_dir(&folder)
            .args(["run", "--upstream", upstream])
            .args(["--listen", &format!("127.0.0.1:{port}")])
            .args(["--admin", &format!("127.0.0.1:{}", port - 1)])
            .args(flags)
            .stderr(File::create(&log).unwrap());
        if let Some(policy) = policy {
            fs::write(folder.join("policy.toml"), policy).unwrap();
            command.args(["--policy", "policy.toml"]);
        }
        let process = Process::start(&mut command);
        Self {
            _lifeline: process.lifeline(),
            process,
            port,
            log,
        }
    }

    pub fn ready(mut self) -> Self {
        wait_until("the proxy to be ready", || {
            assert!(!self.has_ended(), "the proxy ended: {}", self.log());
            matches!(self.get("/readyz"), Some((200, _)))
        });
        self
    }

    pub fn has_ended(&mut self) -> bool {
        self.process.has_ended()
    }

    /// Sends it a signal by name, such as `STOP`.
    pub fn signal(&self, name: &str) {
        self.process.signal(name);
    }

    pub fn bootstrap(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn port(&self, node: i64) -> u16 {
        self.port + 1 + node as u16
    }

    pub fn address(&self, node: i64) -> String {
        format!("127.0.0.1:{}", self.port(node))
    }

    pub fn admin_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port - 1)
    }

    /// The status and body of an admin route, if the port answers.
    pub fn get(&self, path: &str) -> Option<(u16, String)> {
        let request = ureq::get(self.admin_url() + path).config();
        let request = request.timeout_global(Some(PATIENCE));
        let request = request.http_status_as_error(false).proxy(None).build();
        let mut response = request.call().ok()?;
        let body = response.body_mut().read_to_string().ok()?;
        Some((response.status().as_u16(), body))
    }

    /// The sum of a metric's series whose labels contain `labels`.
    pub fn metric(&self, name: &str, labels: &str) -> f64 {
        let (_, page) = self.get("/metrics").expect("no answer from /metrics");
        page.lines()
            .filter_map(|line| line.rsplit_once(' '))
            .filter(|(series, _)| series.split('{').next() == Some(name) && series.contains(labels))
            .map(|(_, value)| value.parse::<f64>().unwrap())
            .sum()
    }

    pub fn log_file(&self) -> &Path {
        &self.log
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// The JSON log's lines with this `event`, so far.
    pub fn events(&self, event: &str) -> Vec<Value> {
        self.log()
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str::<Value>(line).expect(line))
            .filter(|line| line["event"] == event)
            .collect()
    }

    /// Waits for the first JSON log line with this `event`.
    #[track_caller]
    pub fn event(&self, event: &str) -> Value {
        let what = format!("{event:?} in {}", self.log.display());
        wait_for(&what, || self.events(event).into_iter().next())
    }
}
