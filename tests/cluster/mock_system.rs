//! Runs the binary as if on a node of a cluster. Nothing of the real machine is changed.

// Each suite uses its own part of this.
#![allow(dead_code)]

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{Sandbox, finish};

/// `mock_system.cpp`, built to be named in `LD_PRELOAD`.
pub fn library() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/mock_system.cpp");
        // Another test binary may have the last build loaded, so that file is not written to.
        let built = tempfile::NamedTempFile::new_in(folder).unwrap();
        finish(
            Command::new("c++").args(["-shared", "-fPIC", source, "-ldl", "-o"]).arg(built.path()),
            0,
        );
        let path = folder.join("mock_system.so");
        built.persist(&path).unwrap();
        path
    });
    &PATH
}

pub trait MockSystem {
    /// Shows the command only the control groups that [`write_cgroups`] has put in the sandbox.
    fn in_cgroups_of(&mut self, sandbox: &Sandbox) -> &mut Self;
    fn on_nfs(&mut self) -> &mut Self;
    fn without_fallocate(&mut self) -> &mut Self;
}

impl MockSystem for Command {
    fn in_cgroups_of(&mut self, sandbox: &Sandbox) -> &mut Self {
        self.env("LD_PRELOAD", library()).env("MOCK_ROOT", sandbox.path("root"))
    }

    fn on_nfs(&mut self) -> &mut Self {
        self.env("LD_PRELOAD", library()).env("MOCK_NFS", "1")
    }

    /// A filter on system calls, since a preloaded library does not see those that the C library makes.
    fn without_fallocate(&mut self) -> &mut Self {
        use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
        let instruction = |code: u32, skip_if_false, k| libc::sock_filter {
            code: code as u16,
            jt: 0,
            jf: skip_if_false,
            k,
        };
        let mut filter = [
            instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0),
            instruction(BPF_JMP | BPF_JEQ, 1, libc::SYS_fallocate as u32),
            instruction(BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EOPNOTSUPP as u32),
            instruction(BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
        ];
        let install = move || {
            let program =
                libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
            // SAFETY: the calls only read `program`, and bind only the child process.
            let is_installed = unsafe {
                libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64) == 0
                    && libc::prctl(
                        libc::PR_SET_SECCOMP,
                        u64::from(libc::SECCOMP_MODE_FILTER),
                        &program,
                    ) == 0
            };
            if is_installed { Ok(()) } else { Err(std::io::Error::last_os_error()) }
        };
        // SAFETY: `install` neither allocates nor takes a lock, so it may run after a fork.
        unsafe { self.pre_exec(install) }
    }
}

/// `memberships` is the text of `/proc/self/cgroup`, and `files` lie under `/sys/fs/cgroup`.
pub fn write_cgroups(sandbox: &Sandbox, memberships: &str, files: &[(&str, &str)]) {
    let files = files.iter().map(|&(name, text)| (format!("root/sys/fs/cgroup/{name}"), text));
    for (name, text) in files.chain([("root/proc/self/cgroup".to_owned(), memberships)]) {
        std::fs::create_dir_all(sandbox.path(&name).parent().unwrap()).unwrap();
        std::fs::write(sandbox.path(&name), text).unwrap();
    }
}
