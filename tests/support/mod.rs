//! What the test suites share: a scratch folder to run the binary in, and the real data sets.

// Each suite uses its own part of this.
#![allow(dead_code)]

pub mod seeds;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// A working folder with a cache of its own, and no CUDA driver unless one is set. A GPU is trusted
/// without the check on first use, which would take seconds in every sandbox.
pub struct Sandbox {
    folder: TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        Sandbox { folder: TempDir::new().unwrap() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `vrgnn` with these space-separated arguments.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vrgnn"));
        command
            .args(arguments.split_whitespace())
            .current_dir(self.folder.path())
            .env("VRGNN_HOME", self.path("home"))
            .env("VRGNN_SKIP_GPU_CHECK", "1")
            .env("VRGNN_NCCL_LIBRARY", "")
            .env("VRGNN_CUDA_DRIVER", self.path("no-driver.so"));
        // Under `nohup` or in a background job, the child would inherit these as ignored.
        let heed_signals = || {
            for signal in [libc::SIGINT, libc::SIGHUP] {
                // SAFETY: the default action needs no handler.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(())
        };
        // SAFETY: `signal` may be called between fork and exec.
        unsafe { command.pre_exec(heed_signals) };
        command
    }

    /// Runs a command that must succeed, with `--json`, and gives its lines.
    pub fn json(&self, arguments: &str) -> Vec<Value> {
        json_lines(self.command(arguments).arg("--json"))
    }

    /// Runs a command that must succeed, and gives its stderr.
    pub fn remarks(&self, arguments: &str) -> String {
        String::from_utf8(finish(&mut self.command(arguments), 0).stderr).unwrap()
    }

    /// Runs a command that must end with this status and a message that holds all of `words`.
    pub fn fails(&self, arguments: &str, status: i32, words: &[&str]) {
        let message =
            String::from_utf8(finish(&mut self.command(arguments), status).stderr).unwrap();
        for word in words {
            assert!(message.contains(word), "`{arguments}` does not mention {word:?}:\n{message}");
        }
    }
}

pub fn finish(command: &mut Command, status: i32) -> Output {
    let output = command.output().unwrap();
    assert_eq!(
        output.status.code(),
        Some(status),
        "{command:?}\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    output
}

pub fn json_lines(command: &mut Command) -> Vec<Value> {
    let stdout = String::from_utf8(finish(command, 0).stdout).unwrap();
    stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A file of the real data sets, or `None`, said aloud, if they are absent. A `VRGNN_DATA` that is
/// set must hold it, which is how CI forbids skipping.
pub fn real_data(name: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("VRGNN_DATA").map(PathBuf::from);
    let default = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data");
    match folder.as_ref().unwrap_or(&default).join(name).canonicalize() {
        Ok(path) => Some(path),
        Err(error) => {
            assert!(folder.is_none(), "VRGNN_DATA lacks {name}: {error}");
            // Straight to the stream, because the harness hides what passing tests print.
            let notice = format!("skipped: needs {name} under VRGNN_DATA\n");
            std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
            None
        }
    }
}
