//! What a process has used, as Linux counts it.

use std::fs;
use std::time::Duration;

use anyhow::Context;

pub const KIB: f64 = 1024.0;
pub const MIB: f64 = 1024.0 * KIB;

#[derive(Clone, Copy)]
pub struct Gauge(pub u32);

impl Gauge {
    /// User and system time of all its threads. `/proc` has it only to the nearest 10 ms.
    #[cfg(target_os = "linux")]
    pub fn cpu(self) -> anyhow::Result<Duration> {
        let pid = nix::unistd::Pid::from_raw(self.0.try_into()?);
        Ok(nix::time::clock_getcpuclockid(pid)?.now()?.into())
    }

    #[cfg(not(target_os = "linux"))]
    pub fn cpu(self) -> anyhow::Result<Duration> {
        anyhow::bail!("measuring a proxy's CPU needs Linux")
    }

    /// In bytes.
    pub fn resident(self) -> anyhow::Result<f64> {
        self.status("VmRSS:")
    }

    pub fn peak_resident(self) -> anyhow::Result<f64> {
        self.status("VmHWM:")
    }

    fn status(self, key: &str) -> anyhow::Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0));
        let status = status.context("cannot read a proxy's memory from /proc")?;
        let value = status.lines().find_map(|line| line.strip_prefix(key));
        let kib = value.and_then(|it| it.split_whitespace().next()?.parse::<f64>().ok());
        Ok(kib.context("the proxy has ended")? * KIB)
    }
}
