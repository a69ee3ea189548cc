//! Earlier releases of the proxy, built from this repository's history.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use crate::process::repository;

/// Gives a debug build of the commit. The first call takes minutes, and the result stays in `target/`.
pub fn build_commit(commit: &str) -> PathBuf {
    static BUILDING: Mutex<()> = Mutex::new(());
    let _alone = BUILDING.lock().unwrap();
    let folder = repository().join("target/commits").join(commit);
    let binary = folder.join("target/debug/fencepost");
    if !binary.exists() {
        fs::create_dir_all(&folder).unwrap();
        let script = r#"git archive "$0" | tar -x -C "$1"
            cd "$1"
            cargo build --locked --bin fencepost --target-dir target"#;
        let mut shell = Command::new("bash");
        shell
            .args(["-eo", "pipefail", "-c", script, commit])
            .arg(&folder);
        let status = shell.current_dir(repository()).status().unwrap();
        assert!(status.success(), "cannot build the commit {commit}");
    }
    binary.canonicalize().unwrap()
}
