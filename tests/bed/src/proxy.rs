//! The fencepost binary as an operator runs it, with its log and its admin port.

use std::fs::{self, File};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::process::{Process, scratch};
use crate::{Ended, documented, free_ports, http, wait_for, wait_until};

/// How a proxy is to be started. Its ports are known before it is.
pub struct Launch {
    command: Command,
    binary: PathBuf,
    limits: String,
    /// The admin port is the one before this.
    pub port: u16,
    /// Where it runs, and where its files are.
    pub folder: PathBuf,
}

impl Launch {
    /// With a JSON log.
    pub fn new(binary: &Path, upstream: &str) -> Self {
        Self::of("run", binary, upstream)
    }

    /// The same for `fencepost watch`.
    pub fn watcher(binary: &Path, upstream: &str) -> Self {
        Self::of("watch", binary, upstream)
    }

    fn of(subcommand: &str, binary: &Path, upstream: &str) -> Self {
        let (port, folder) = (free_ports(8) + 1, scratch("proxy-"));
        let mut command = Command::new("sh");
        command
            .current_dir(&folder)
            .args(["-c", r#"eval "$LIMITS" 'exec "$0" "$@"'"#])
            .arg(binary)
            .args([subcommand, "--upstream", upstream])
            .env("FENCEPOST_LISTEN", format!("127.0.0.1:{port}"))
            .env("FENCEPOST_ADMIN", format!("127.0.0.1:{}", port - 1))
            .env("FENCEPOST_STATE_DIR", &folder)
            .env("FENCEPOST_LOG_FORMAT", "json");
        Self {
            command,
            binary: binary.to_owned(),
            limits: String::new(),
            port,
            folder,
        }
    }

    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.command.args(flags);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn file(self, name: &str, text: &str) -> Self {
        fs::write(self.folder.join(name), text).unwrap();
        self
    }

    /// A policy's text, without its version.
    pub fn policy(self, text: &str) -> Self {
        self.file("policy.toml", &format!("version = 1\n{text}"))
            .flags(&["--policy", "policy.toml"])
    }

    /// A config file's text, without its version.
    pub fn config(self, text: &str) -> Self {
        self.rewrite_config(text)
            .flags(&["--config", "config.toml"])
    }

    /// For one that already has a config file.
    pub fn rewrite_config(self, text: &str) -> Self {
        self.file("config.toml", &format!("version = 1\n{text}"))
    }

    /// Under a limit as `ulimit` takes it, such as `-n 64`.
    pub fn ulimit(mut self, limit: &str) -> Self {
        self.limits += &format!("ulimit {limit} && ");
        self
    }

    /// Joins its standard output to its standard error, as a container's log does.
    pub fn with_output_in_its_log(mut self) -> Self {
        self.limits += "exec >&2 && ";
        self
    }

    /// Starts it without waiting.
    pub fn spawn(mut self) -> Proxy {
        let log = self.folder.join("log");
        let output = File::options().create(true).append(true).open(&log);
        let command = self.command.env("LIMITS", &self.limits);
        let process = Process::start(command.stderr(output.unwrap()));
        Proxy {
            _lifeline: process.lifeline(),
            process,
            launch: self,
            log: LogFile(log),
        }
    }

    pub fn ready(self) -> Proxy {
        self.spawn().ready()
    }
}

pub struct Proxy {
    _lifeline: Process,
    process: Process,
    launch: Launch,
    log: LogFile,
}

/// Prints the end of the log when a test fails, since a later run deletes the file.
struct LogFile(PathBuf);

impl Drop for LogFile {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(&self.0).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            let last = lines[lines.len().saturating_sub(10)..].join("\n");
            println!("{} ends with:\n{last}", self.0.display());
        }
    }
}

impl Proxy {
    /// Ends it with a signal, such as `TERM`. It can be started again, and then adds to its log.
    pub fn stop(self, signal: &str) -> Launch {
        self.signal(signal);
        self.into_launch()
    }

    /// Waits for it to end by itself, and gives what starts it again.
    pub fn into_launch(mut self) -> Launch {
        wait_until("the proxy to end", || self.has_ended());
        self.launch
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    pub fn folder(&self) -> &Path {
        &self.launch.folder
    }

    pub fn ready(mut self) -> Self {
        wait_until("the proxy to be ready", || {
            assert!(!self.has_ended(), "the proxy ended: {}", self.log());
            matches!(self.get("/readyz"), Some((200, _)))
        });
        self
    }

    /// Waits for it to end.
    pub fn exit_code(&mut self) -> Option<i32> {
        wait_for("the proxy to end", || self.process.0.try_wait().unwrap()).code()
    }

    pub fn has_ended(&mut self) -> bool {
        self.process.has_ended()
    }

    /// Sends it a signal by name, such as `STOP`.
    pub fn signal(&self, name: &str) {
        self.process.signal(name);
    }

    pub fn bootstrap(&self) -> String {
        format!("127.0.0.1:{}", self.launch.port)
    }

    pub fn port(&self, node: i64) -> u16 {
        self.launch.port + 1 + node as u16
    }

    /// The admin port, the bootstrap port and the nodes' ports.
    pub fn ports(&self) -> RangeInclusive<u16> {
        self.launch.port - 1..=self.launch.port + 6
    }

    pub fn address(&self, node: i64) -> String {
        format!("127.0.0.1:{}", self.port(node))
    }

    pub fn admin_address(&self) -> String {
        format!("127.0.0.1:{}", self.launch.port - 1)
    }

    pub fn admin_url(&self) -> String {
        format!("http://{}", self.admin_address())
    }

    /// The status and body of an admin route, if the port answers.
    pub fn get(&self, path: &str) -> Option<(u16, String)> {
        http("GET", &(self.admin_url() + path), &[], "")
    }

    /// The answer of a route under `/v1/`.
    #[track_caller]
    pub fn api(&self, route: &str) -> Value {
        let (status, body) = self.get(&format!("/v1/{route}")).unwrap();
        assert_eq!(status, 200, "{route}: {body}");
        body.parse().unwrap()
    }

    /// The one that it has made for itself.
    pub fn token(&self) -> String {
        let text = fs::read_to_string(self.folder().join("admin-token"));
        text.unwrap().trim().to_owned()
    }

    /// Runs one of its commands beside it, in its folder and with its variables.
    pub fn command(&self, arguments: &[&str]) -> Ended {
        Ended::after(self.beside(&self.launch.binary).args(arguments))
    }

    /// Runs a line in a shell beside it, as an operator would paste it, and types `input`.
    pub fn shell(&self, line: &str, input: &str) -> Ended {
        let mut shell = self.beside(Path::new("sh"));
        shell
            .arg("-c")
            .arg(format!("fencepost() {{ \"$0\" \"$@\"; }}\n{line}"));
        Ended::answering(Ended::spawn(shell.arg(&self.launch.binary)), input)
    }

    /// A program in its folder and with its variables, not yet started.
    pub fn beside(&self, program: &Path) -> Command {
        let (mut command, variables) = (Command::new(program), self.launch.command.get_envs());
        command.envs(variables.filter_map(|(name, value)| Some((name, value?))));
        command.current_dir(self.folder());
        command
    }

    /// The sum of a metric's series whose labels contain `labels`, or 0 if it has none yet.
    /// Panics if the proxy has no such metric.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &str) -> f64 {
        self.metric_if_present(name, labels).unwrap_or(0.0)
    }

    /// The same sum, but `None` if the metric has no such series now.
    #[track_caller]
    pub fn metric_if_present(&self, name: &str, labels: &str) -> Option<f64> {
        documented::assert_metric(name);
        let (_, page) = self.get("/metrics").expect("no answer from /metrics");
        page.lines()
            .filter_map(|line| line.rsplit_once(' '))
            .filter(|(series, _)| series.split('{').next() == Some(name) && series.contains(labels))
            .map(|(_, value)| value.parse::<f64>().unwrap())
            .reduce(|sum, value| sum + value)
    }

    pub fn log_file(&self) -> &Path {
        &self.log.0
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log.0).unwrap()
    }

    /// The JSON log's lines with this `event`, so far. Panics if the proxy has no such event.
    #[track_caller]
    pub fn events(&self, event: &str) -> Vec<Value> {
        documented::assert_event(event);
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
        let what = format!("{event:?} in {}", self.log.0.display());
        wait_for(&what, || self.events(event).into_iter().next())
    }

    /// The same, for one whose `field` has this value.
    #[track_caller]
    pub fn event_with(&self, event: &str, field: &str, value: &str) -> Value {
        let what = format!("{event:?} for {value} in {}", self.log.0.display());
        let found = || self.events(event).into_iter().find(|it| it[field] == value);
        wait_for(&what, found)
    }
}
