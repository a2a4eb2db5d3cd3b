//! No output takes the place of an input or of the user's own file, and none is left half written.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};

use super::dialects::{EDGES, NODES};
use super::files::Files;
use super::mock_system::MockSystem;
use crate::support::{Sandbox, finish};

#[test]
fn an_output_never_replaces_its_input_however_it_is_spelt() {
    let sandbox = Sandbox::new();
    sandbox.remarks("generate demo --out store");
    sandbox.remarks("export store --out arrays");
    for (command, input) in [("export", "arrays"), ("import", "store")] {
        symlink(input, sandbox.path(&format!("link-{input}"))).unwrap();
        for spelling in ["", "./", "link-", "absent/../"] {
            for (from, to) in [(spelling, ""), ("", spelling)] {
                if !from.starts_with("absent") {
                    let arguments = format!("{command} {from}{input} --out {to}{input} --force");
                    sandbox.fails(&arguments, 1, &["among the inputs"]);
                }
            }
        }
    }

    // One file of the input lies in the output.
    fs::create_dir(sandbox.path("linked")).unwrap();
    for name in ["x.npy", "edge_index.npy"] {
        symlink(sandbox.path("arrays").join(name), sandbox.path("linked").join(name)).unwrap();
    }
    sandbox.fails("export linked --out arrays --force", 1, &["among the inputs"]);
    let reuse = "import --edges e.csv --features store/features.npy --out store --force";
    sandbox.write("e.csv", "0,1\n").fails(reuse, 1, &["among the inputs"]);
}

#[test]
fn an_output_that_is_kept_beside_the_data_can_be_replaced() {
    let sandbox = Sandbox::new();
    sandbox.write("g/edges.csv", EDGES).write("g/nodes.csv", NODES);
    for _ in 0..2 {
        sandbox.remarks("import g --out g/store --force");
        sandbox.remarks("export g --out g/arrays --force");
    }
}

/// The same array, with its shape spelt as NumPy spells it.
fn as_numpy_saves(mut array: Vec<u8>) -> Vec<u8> {
    let at = array.windows(6).position(|end| end == b", ), }").unwrap();
    array[at..at + 6].copy_from_slice(b",), } ");
    array
}

#[test]
fn the_users_own_arrays_are_not_taken_for_an_export_or_a_store() {
    let sandbox = Sandbox::new();
    let labels = as_numpy_saves(super::files::integers(&[1, 2]));
    for folder in ["edited", "versioned"] {
        sandbox.remarks(&format!("export demo --out {folder}"));
    }
    sandbox
        .write("edited/y.npy", &labels)
        .write("versioned/.git/HEAD", "")
        .write("own/x.npy", &labels);
    for folder in ["edited", "versioned", "own"] {
        sandbox.fails(&format!("export demo --out {folder} --force"), 1, &["is no export"]);
    }

    for name in ["offsets", "neighbors", "features"] {
        sandbox.write(&format!("csr/{name}.npy"), &labels);
    }
    sandbox.remarks("generate demo --out store");
    sandbox.write("store/notes.txt", "mine");
    for command in ["generate demo", "import demo"] {
        sandbox.fails(&format!("{command} --out csr --force"), 1, &["is no store"]);
        sandbox.fails(&format!("{command} --out absent/../store --force"), 1, &["notes.txt"]);
    }

    // What is left of a real store can still be replaced.
    for name in ["notes.txt", "manifest.json"] {
        fs::remove_file(sandbox.path("store").join(name)).unwrap();
    }
    sandbox.remarks("generate demo --out store --force");
}

#[test]
fn manual_pages_replace_only_their_own_kind() {
    let sandbox = Sandbox::new();
    sandbox.remarks("man --out pages");
    sandbox.remarks("man --out pages");
    assert!(fs::read_to_string(sandbox.path("pages/vrgnn-train.1")).unwrap().contains("resume"));
    sandbox.write("pages/vrgnn.1", "my notes").fails("man --out pages", 1, &["vrgnn.1", "move it"]);
    assert_eq!(fs::read_to_string(sandbox.path("pages/vrgnn.1")).unwrap(), "my notes");
}

fn import_from(sandbox: &Sandbox, edges: &str) -> Command {
    sandbox.command(&format!("import --edges {edges} --nodes nodes.csv --out store"))
}

/// Starts an import of edges from its stdin, and returns once it is reading them.
fn stalled(command: &mut Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    // This is more than a pipe holds, and repeated edges change nothing.
    let edges = EDGES.to_owned() + &"n1,n2\n".repeat(200_000);
    child.stdin.as_mut().unwrap().write_all(edges.as_bytes()).unwrap();
    child
}

#[test]
fn a_signal_leaves_no_hidden_folder() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        let sandbox = Sandbox::new();
        let mut command = import_from(sandbox.write("nodes.csv", NODES), "/dev/stdin");
        // SAFETY: `signal` may be called after a fork. The tests may have been started to ignore it.
        unsafe {
            command.pre_exec(move || {
                libc::signal(signal, libc::SIG_DFL);
                Ok(())
            })
        };
        let mut child = stalled(&mut command);
        let _open_pipe = child.stdin.take();
        assert_eq!(sandbox.leftovers().len(), 1);
        // SAFETY: the process is this test's own child.
        unsafe { libc::kill(child.id() as i32, signal) };
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
        assert!(sandbox.leftovers().is_empty() && !sandbox.path("store").exists());
    }
}

#[test]
fn an_import_over_nfs_leaves_another_machines_alone() {
    let sandbox = Sandbox::new();
    sandbox.write("nodes.csv", NODES).write("edges.csv", EDGES);
    let mut slow = stalled(import_from(&sandbox, "/dev/stdin").on_nfs());
    finish(import_from(&sandbox, "edges.csv").on_nfs(), 0);
    assert!(slow.wait().unwrap().success() && sandbox.leftovers().is_empty());
}
