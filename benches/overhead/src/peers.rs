//! The plain TCP proxies that fencepost is compared with. They copy every byte, as they do by default, where fencepost
//! may splice.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use testbed::{Certificate, Process, scratch, wait_until};

use crate::bench::Bench;
use crate::gauge::Gauge;

/// The series of a second HAProxy. Its ratio to the first is what the machine's noise alone makes.
pub const TWIN: &str = "HAProxy again";
/// The last is the base of every ratio.
pub const PEERS: [(&str, Program); 3] = [
    ("nginx", Program::Nginx),
    (TWIN, Program::HaProxy),
    ("HAProxy", Program::HaProxy),
];
/// Debian builds the stream proxy as a module.
const NGINX_STREAM: &str = "/usr/lib/nginx/modules/ngx_stream_module.so";

#[derive(Clone, Copy)]
pub enum Program {
    HaProxy,
    Nginx,
}

pub struct Peer {
    _lifeline: Process,
    process: Process,
    pub address: String,
}

impl Peer {
    pub fn gauge(&self) -> Gauge {
        Gauge(self.process.0.id())
    }
}

impl Program {
    pub fn start(
        self,
        bench: &Bench,
        port: u16,
        upstream: &str,
        tls: Option<&Certificate>,
    ) -> anyhow::Result<Peer> {
        let (folder, address) = (scratch("peer-"), format!("127.0.0.1:{port}"));
        let (file, log) = (folder.join("config"), folder.join("log"));
        let files = bench.max_files - 200;
        let (config, flags) = match self {
            Self::HaProxy => (haproxy_config(files, &address, upstream, tls), "-db -f"),
            Self::Nginx => (
                nginx_config(files, &address, upstream, tls),
                "-e stderr -p . -c",
            ),
        };
        fs::write(&file, config)?;
        self.version()?;
        let mut command = Command::new(self.name());
        command.current_dir(folder).args(flags.split(' ')).arg(file);
        let mut process = Process::start(command.stderr(File::create(&log)?));
        wait_until("a peer to listen", || {
            process.has_ended() || TcpStream::connect(&address).is_ok()
        });
        let ended = process.has_ended();
        ensure!(
            !ended,
            "{} ended: {}",
            self.name(),
            fs::read_to_string(log)?
        );
        Ok(Peer {
            _lifeline: process.lifeline(),
            process,
            address,
        })
    }

    pub fn version(self) -> anyhow::Result<String> {
        let output = Command::new(self.name()).arg("-v").output();
        let output = output.with_context(|| format!("cannot run {}", self.name()))?;
        let text = String::from_utf8([output.stdout, output.stderr].concat())?;
        let version = text.split_whitespace().nth(2).unwrap_or_default();
        Ok(version.trim_start_matches("nginx/").to_owned())
    }

    fn name(self) -> &'static str {
        match self {
            Self::HaProxy => "haproxy",
            Self::Nginx => "nginx",
        }
    }
}

/// TCP mode, and otherwise the defaults, which give it a thread for each core.
fn haproxy_config(
    files: usize,
    address: &str,
    upstream: &str,
    tls: Option<&Certificate>,
) -> String {
    let tls = tls.map_or(String::new(), |own| format!("ssl crt '{}'", own.both()));
    format!(
        "global
            tune.bufsize 262144
            maxconn {}
        listen kafka
            mode tcp
            timeout connect 10s
            timeout client 1h
            timeout server 1h
            bind {address} {tls}
            server broker {upstream}\n",
        files / 2
    )
}

/// One worker, as by default, in the process whose CPU is measured. It keeps two buffers for each connection, so they
/// are smaller than HAProxy's.
fn nginx_config(files: usize, address: &str, upstream: &str, tls: Option<&Certificate>) -> String {
    let module = match Path::new(NGINX_STREAM).exists() {
        true => format!("load_module {NGINX_STREAM};"),
        false => String::new(),
    };
    let tls = tls.map_or(String::new(), |own| {
        let both = own.both();
        format!(
            "ssl; ssl_protocols TLSv1.3; ssl_certificate '{both}'; ssl_certificate_key '{both}'"
        )
    });
    format!(
        "{module}
        daemon off;
        master_process off;
        pid pid;
        error_log stderr;
        events {{ worker_connections {files}; }}
        stream {{
            server {{
                listen {address} backlog=4096 {tls};
                proxy_pass {upstream};
                proxy_timeout 1h;
                proxy_buffer_size 64k;
            }}
        }}\n"
    )
}
