//! Bearer tokens from the operator's own program, such as a cloud's signer.

use std::process::Stdio;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::tokens::{Issued, MAX_ANSWER_BYTES, TIMEOUT};
use crate::config::TokenCommand;

/// Runs the program. No error quotes its arguments or its output, which may hold a secret.
pub(super) async fn run(command: &TokenCommand) -> Result<Issued, String> {
    let child = Command::new(&command.program)
        .args(&command.arguments)
        .current_dir(&command.folder)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn();
    let mut running =
        Running(child.map_err(|cause| format!("its program cannot be run: {cause}"))?);
    let output = timeout(TIMEOUT, running.output()).await;
    let output = output.map_err(|_| format!("it did not end within {TIMEOUT:?}"))??;
    let output = output.trim();
    if output.starts_with('{') {
        return Issued::from_json(output.as_bytes());
    }
    if output.is_empty() || !output.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("it must print the token and nothing else, or JSON with `access_token`".into());
    }
    Ok(Issued {
        text: output.to_owned(),
        lifetime: time_left(output),
    })
}

/// Dropping this ends the program, and whatever it has started, unless it has ended by itself.
struct Running(Child);

impl Running {
    async fn output(&mut self) -> Result<String, String> {
        let mut output = String::new();
        if let Some(pipe) = self.0.stdout.take() {
            let mut pipe = pipe.take(MAX_ANSWER_BYTES);
            let read = pipe.read_to_string(&mut output).await;
            read.map_err(|cause| format!("its output cannot be read: {cause}"))?;
            if pipe.limit() == 0 {
                return Err(format!("it printed {} KiB or more", MAX_ANSWER_BYTES >> 10));
            }
        }
        match self.0.wait().await.map_err(|cause| cause.to_string())? {
            status if status.success() => Ok(output),
            status => Err(format!("it failed ({status}). Run it by hand to see why")),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// Returns the time until a JWT expires.
fn time_left(token: &str) -> Option<Duration> {
    let payload = BASE64.decode(token.split('.').nth(1)?).ok()?;
    let expiry = serde_json::from_slice::<Value>(&payload).ok()?["exp"].as_f64()?;
    let now = SystemTime::UNIX_EPOCH.elapsed().ok()?;
    Some(
        Duration::try_from_secs_f64(expiry)
            .ok()?
            .saturating_sub(now),
    )
}
