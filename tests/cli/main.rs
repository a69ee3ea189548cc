//! The command line, where no broker is needed: what it prints, and how it exits.

mod check;
mod config;
mod on_call;
mod review;
mod run;
mod schema;
mod upstream;

use std::fs;
use std::path::Path;
use std::process::Command;

use testbed::{Ended, unused_address};

const BINARY: &str = env!("CARGO_BIN_EXE_fencepost");

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn run_in(folder: &Path, arguments: &str, variables: &[(&str, &str)]) -> Ended {
    let mut command = Command::new(BINARY);
    command.current_dir(folder).args(arguments.split(' '));
    command.env("FENCEPOST_STATE_DIR", folder);
    // A developer's own proxy may be at the default addresses.
    command.env("FENCEPOST_ADMIN", unused_address());
    command.env("FENCEPOST_LISTEN", unused_address());
    Ended::after(command.envs(variables.iter().copied()))
}

fn folder_with(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    folder
}
