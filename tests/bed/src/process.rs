//! Child processes that end with their owner, and the line protocol that drivers speak.
//!
//! A command is one line of tab-separated words. Its reply is `ok` or `error`, then more words.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::Duration;

use crate::namespaces::on_current_host;
use crate::{Line, PATIENCE};

/// A test that another process has started keeps its files in this folder of that process's run.
pub(crate) const RUN_FOLDER_VARIABLE: &str = "TESTBED_RUN_FOLDER";

pub(crate) fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// `.cache/`, filled by `scripts/setup`.
pub(crate) fn cache() -> PathBuf {
    cache_with(None)
}

/// `.cache/`, with a part that `scripts/setup` gets only when asked.
pub(crate) fn cache_with(part: Option<&'static str>) -> PathBuf {
    static SET_UP: Mutex<BTreeMap<Option<&str>, bool>> = Mutex::new(BTreeMap::new());
    let set_up = *SET_UP.lock().unwrap().entry(part).or_insert_with(|| {
        let mut setup = Command::new(repository().join("scripts/setup"));
        setup.args(part).status().is_ok_and(|it| it.success())
    });
    let part = part.unwrap_or_default();
    assert!(set_up, "setup failed: run scripts/setup --install {part}");
    repository().join(".cache").canonicalize().unwrap()
}

/// A new folder for one process's files. It stays, for its logs, until the program's next run.
pub fn scratch(name: &str) -> PathBuf {
    static RUN: LazyLock<PathBuf> = LazyLock::new(|| {
        if let Some(folder) = std::env::var_os(RUN_FOLDER_VARIABLE) {
            return folder.into();
        }
        let program = std::env::current_exe().unwrap();
        let program = program.file_name().unwrap().to_string_lossy();
        let run = repository()
            .join("target/run")
            .join(program.split('-').next().unwrap());
        let _ = fs::remove_dir_all(&run);
        fs::create_dir_all(&run).unwrap();
        run.canonicalize().unwrap()
    });
    let folder = tempfile::Builder::new().prefix(name).tempdir_in(&*RUN);
    folder.unwrap().keep()
}

/// A JVM tuned to start fast, with Kafka, the drivers and the plugins on its class path.
pub(crate) fn java(main_class: &str) -> Command {
    java_on(Line::Newest, main_class)
}

pub(crate) fn java_on(line: Line, main_class: &str) -> Command {
    let (jars, plugins) = (line.jars(), cache().join("plugins"));
    let mut command = jvm(&format!("{}/*:{}", jars.display(), plugins.display()));
    let archive = cache().join("archive/kafka.jsa");
    if line == Line::Newest && archive.exists() {
        command.arg(format!("-XX:SharedArchiveFile={}", archive.display()));
    }
    command.arg(main_class);
    command
}

/// Undoes that, for a benchmark. Unlike `JDK_JAVA_OPTIONS`, this variable wins over the arguments.
pub(crate) const FULL_SPEED: (&str, &str) =
    ("_JAVA_OPTIONS", "-XX:TieredStopAtLevel=4 -Xms2g -Xmx2g");

/// With the jars and classes in `folder` in place of Kafka's.
pub(crate) fn java_with(folder: &Path, main_class: &str) -> Command {
    let mut command = jvm(&format!("{0}:{0}/*", folder.display()));
    command.arg(main_class);
    command
}

/// The drivers come first on the class path, as they did when `scripts/setup` made the class archive.
fn jvm(class_path: &str) -> Command {
    let drivers = cache().join("classes/drivers.jar");
    let mut command = Command::new("java");
    command
        .args(["-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"])
        .args(["-XX:-UsePerfData", "-XX:+UnlockDiagnosticVMOptions"])
        .arg("-XX:-BytecodeVerificationRemote")
        // The JVM's own warnings would otherwise appear among a driver's replies.
        .args(["-Xlog:disable", "-Xlog:all=warning:stderr"])
        .arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
        .arg("-Dorg.slf4j.simpleLogger.showDateTime=true")
        .arg("-cp")
        .arg(format!("{}:{class_path}", drivers.display()));
    command
}

/// Killed with SIGKILL when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let child = command.stdin(Stdio::piped()).spawn();
        Self(child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")))
    }

    /// For a program that does not end with its standard input: a shell that ends it, should this
    /// process die without dropping anything.
    pub fn lifeline(&self) -> Self {
        let script = format!("read -r _; kill {} 2>/dev/null", self.0.id());
        Self::start(Command::new("sh").args(["-c", &script]))
    }

    /// Writes one command to its standard input.
    pub fn tell(&self, words: &[&str]) {
        let mut input = self.0.stdin.as_ref().unwrap();
        let _ = input.write_all((words.join("\t") + "\n").as_bytes());
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }

    /// The far ports of its TCP connections.
    pub fn peers(&self) -> Vec<u16> {
        let mut lsof = Command::new("lsof");
        lsof.args(["-a", "-nP", "-Fn", "-iTCP", "-p", &self.0.id().to_string()]);
        let output = lsof.output().expect("cannot run lsof").stdout;
        let output = String::from_utf8(output).unwrap();
        let connections = output.lines().filter(|line| line.contains("->"));
        let ports = connections.map(|line| line.rsplit(':').next().unwrap().parse().unwrap());
        ports.collect()
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.0.id());
        let status = Command::new("sh").args(["-c", &kill]).status().unwrap();
        assert!(status.success(), "{kill} failed");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Driver {
    pub process: Process,
    replies: Receiver<String>,
    pub log: PathBuf,
}

impl Driver {
    /// The benchmark's Java clients.
    pub fn load() -> Self {
        let mut command = java("Load");
        command.envs([FULL_SPEED]);
        Self::start("load-", command)
    }

    pub fn start(name: &str, command: Command) -> Self {
        let mut command = on_current_host(command);
        let log = scratch(name).join("log");
        command.stdout(Stdio::piped());
        let mut process = Process::start(command.stderr(File::create(&log).unwrap()));
        let lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
        let (sender, replies) = mpsc::channel();
        thread::spawn(move || {
            lines
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self {
            process,
            replies,
            log,
        }
    }

    pub fn ask(&mut self, words: &[&str]) -> Result<Vec<String>, String> {
        let reply = self.ask_within(PATIENCE, words);
        reply.unwrap_or_else(|| panic!("no reply to {:?}: see {}", words[0], self.log.display()))
    }

    /// `None` if it is still at work after `limit`.
    pub fn ask_within(
        &mut self,
        limit: Duration,
        words: &[&str],
    ) -> Option<Result<Vec<String>, String>> {
        self.process.tell(words);
        self.reply_within(limit, words[0])
    }

    /// The reply to a command that its process has been told.
    pub fn reply_within(
        &mut self,
        limit: Duration,
        command: &str,
    ) -> Option<Result<Vec<String>, String>> {
        let reply = match self.replies.recv_timeout(limit) {
            Ok(reply) => reply,
            Err(RecvTimeoutError::Timeout) => return None,
            Err(_) => panic!("it ended at {command:?}: see {}", self.log.display()),
        };
        Some(match reply.strip_prefix("error\t") {
            Some(error) => Err(error.replace('\t', ", caused by ")),
            None => Ok(reply.split('\t').skip(1).map(String::from).collect()),
        })
    }
}
