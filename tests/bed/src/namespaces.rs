//! A network of Linux network namespaces, in which a client's host can be lost.
//!
//! The test, the brokers and the proxy share one namespace, and each host has another. All hosts have
//! the same address, as they would behind NAT, and packets find their host by its range of ports.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::{self, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::{env, fs, thread};

use crate::process::{Process, RUN_FOLDER_VARIABLE, scratch};
use crate::{Launch, Proxy, wait_until};

const NEEDS: &str =
    "this test needs Linux, iproute2, and the right to run `unshare --map-root-user --net`";
/// A test's second run has this variable, which names the namespace of its first.
const OUTER_NAMESPACE_VARIABLE: &str = "TESTBED_OUTER_NAMESPACE";
/// These addresses are reserved for documentation. No route leads out of the namespaces.
const PROXY_ADDRESS: &str = "192.0.2.1";
const HOST_ADDRESS: &str = "192.0.2.2";
const FIRST_PORT: u16 = 10_000;
const PORTS_PER_HOST: u16 = 500;
/// With ARP off, each end of a link sends its frames to its own MAC address.
const SHARED_MAC: &str = "02:00:00:00:00:01";
const OTHER_MAC: &str = "02:00:00:00:00:02";
/// This routing table sends every packet down a link whose far end discards it.
const SINK_TABLE: u16 = 9;

thread_local! {
    /// A process in the namespace of the host on which this thread starts its drivers.
    static CURRENT_HOST: Cell<Option<u32>> = const { Cell::new(None) };
}

pub struct Network {
    hosts: AtomicU16,
}

impl Network {
    /// Runs the calling test again in a namespace of its own, and there calls `test`. So the machine's
    /// own network never changes.
    pub fn isolate(test: impl FnOnce(&Self)) {
        let Ok(outer_namespace) = env::var(OUTER_NAMESPACE_VARIABLE) else {
            return run_this_test_again();
        };
        assert_ne!(namespace_of(process::id()), outer_namespace);
        thread::spawn(|| {
            // This process ends when the one that started it does.
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            process::exit(1);
        });
        configure(&format!(
            "ip link set lo up
            ip address add {PROXY_ADDRESS} dev lo
            echo 0 >/proc/sys/net/ipv4/conf/all/rp_filter
            echo 0 >/proc/sys/net/ipv4/conf/default/rp_filter
            ip rule add priority 2 table local
            ip rule delete priority 0
            ip link add sink address {SHARED_MAC} type veth peer name drain address {OTHER_MAC}
            ip link set sink arp off up
            ip link set drain up
            echo 1 >/proc/sys/net/ipv4/conf/sink/route_localnet
            ip route add default dev sink table {SINK_TABLE}"
        ));
        let hosts = AtomicU16::new(0);
        test(&Self { hosts });
    }

    /// Starts a proxy that the hosts can reach, and gives its bootstrap address too.
    pub fn serve(&self, launch: Launch) -> (Proxy, String) {
        let address = format!("{PROXY_ADDRESS}:{}", launch.port);
        (launch.env("FENCEPOST_LISTEN", &address).ready(), address)
    }

    /// Gives the test's own namespace one more address.
    pub fn add_address(&self, address: &str) {
        configure(&format!("ip address add {address} dev lo"));
    }

    /// Until the result is dropped, each packet to or from one of the proxy's ports vanishes, as if its
    /// machine were lost. No sender gets an error.
    pub fn cut_ports_of(&self, proxy: &Proxy) -> Cut {
        let ports = proxy.ports();
        let rules = ["sport", "dport"].map(|end| {
            let (first, last) = (ports.start(), ports.end());
            format!("priority 1 ipproto tcp {end} {first}-{last} table {SINK_TABLE}")
        });
        rules
            .iter()
            .for_each(|rule| configure(&format!("ip rule add {rule}")));
        Cut { rules }
    }

    pub fn add_host(&self) -> Host {
        let number = self.hosts.fetch_add(1, Ordering::Relaxed);
        let first = FIRST_PORT + number * PORTS_PER_HOST;
        let last = first + PORTS_PER_HOST - 1;
        let holder = Process::start(Command::new("unshare").args(["--net", "cat"]));
        let pid = holder.0.id();
        wait_until("the host's namespace", || {
            namespace_of(pid) != namespace_of(process::id())
        });
        configure(&format!(
            "ip link add host{number} address {SHARED_MAC} type veth \
                peer name eth0 address {SHARED_MAC} netns {pid}
            ip link set host{number} arp off up
            ip route add {HOST_ADDRESS} dev host{number} table {first}
            ip rule add priority 3 to {HOST_ADDRESS} ipproto tcp dport {first}-{last} table {first}"
        ));
        let host = Host { holder };
        host.configure(&format!(
            "ip link set lo up
            ip link set eth0 arp off up
            ip address add {HOST_ADDRESS} peer {PROXY_ADDRESS} dev eth0
            echo {first} {last} >/proc/sys/net/ipv4/ip_local_port_range"
        ));
        host
    }
}

pub struct Cut {
    rules: [String; 2],
}

impl Drop for Cut {
    fn drop(&mut self) {
        for rule in &self.rules {
            configure(&format!("ip rule delete {rule}"));
        }
    }
}

/// The host's namespace lasts until this is dropped and its drivers have ended.
pub struct Host {
    holder: Process,
}

impl Host {
    /// The clients and applications that `start` starts run on this host.
    pub fn run<T>(&self, start: impl FnOnce() -> T) -> T {
        let outer = CURRENT_HOST.replace(Some(self.holder.0.id()));
        let started = catch_unwind(AssertUnwindSafe(start));
        CURRENT_HOST.set(outer);
        started.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// From now on each end of the link discards the other's frames, because they are for another
    /// MAC address. No sender gets an error, a reset or an ICMP message.
    pub fn lose(&self) {
        self.configure(&format!("ip link set eth0 address {OTHER_MAC}"));
    }

    pub fn restore(&self) {
        self.configure(&format!("ip link set eth0 address {SHARED_MAC}"));
    }

    fn configure(&self, script: &str) {
        self.run(|| configure(script));
    }
}

/// Makes the command run on the host of an enclosing [`Host::run`], if there is one.
pub(crate) fn on_current_host(command: Command) -> Command {
    let Some(pid) = CURRENT_HOST.get() else {
        return command;
    };
    let variables = command.get_envs();
    let mut nsenter = Command::new("nsenter");
    nsenter
        .args(["--net", "--target", &pid.to_string(), "--"])
        .arg(command.get_program())
        .args(command.get_args())
        .envs(variables.filter_map(|(name, value)| Some((name, value?))));
    nsenter
}

fn configure(script: &str) {
    let mut shell = Command::new("sh");
    shell.args(["-ec", &format!("PATH=$PATH:/usr/sbin:/sbin\n{script}")]);
    let output = on_current_host(shell).output().expect(NEEDS);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{NEEDS}: {script}: {errors}");
}

fn namespace_of(pid: u32) -> String {
    let link = fs::read_link(format!("/proc/{pid}/ns/net")).expect(NEEDS);
    link.display().to_string()
}

fn run_this_test_again() {
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "--net", "true"]);
    assert!(unshare.status().is_ok_and(|it| it.success()), "{NEEDS}");

    // The harness names a test's thread by its path.
    let name = thread::current().name().unwrap().to_owned();
    let (output, output_end) = io::pipe().unwrap();
    let mut child = Process::start(
        Command::new("unshare")
            .args(["--map-root-user", "--net"])
            .arg(env::current_exe().unwrap())
            .args([&name, "--exact", "--include-ignored", "--nocapture"])
            .env(RUN_FOLDER_VARIABLE, scratch("namespace-"))
            .env(OUTER_NAMESPACE_VARIABLE, namespace_of(process::id()))
            .stdout(Stdio::from(output_end.try_clone().unwrap()))
            .stderr(output_end),
    );
    let mut lines = BufReader::new(output).lines().map_while(Result::ok);
    let result = lines.find(|line| {
        println!("{line}");
        line.starts_with("test result:")
    });
    wait_until("the test's second run to end", || child.has_ended());
    let has_passed = result.is_some_and(|line| line.starts_with("test result: ok. 1 passed"));
    assert!(has_passed, "the test failed in its namespace");
}
