//! A command that has run to its end.

use std::io::Write;
use std::process::{Child, Command, Stdio};

#[derive(Debug)]
pub struct Ended {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    /// With nothing on its standard input.
    pub fn after(command: &mut Command) -> Self {
        Self::answering(Self::spawn(command), "")
    }

    pub fn spawn(command: &mut Command) -> Child {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn answering(mut child: Child, input: &str) -> Self {
        // It may end without reading.
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        Self {
            code: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// It exited with `code`, and printed these words on either stream, wrapped or not.
    #[track_caller]
    pub fn assert(&self, code: i32, words: &str) {
        let unwrapped = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
        let printed = [&self.stdout, &self.stderr]
            .iter()
            .any(|text| text.contains(words) || unwrapped(text).contains(words));
        assert!(self.code == code && printed, "{self:?}");
    }

    pub fn json(&self) -> serde_json::Value {
        self.stdout.parse().expect(&self.stdout)
    }
}
