//! The CUDA back end as a whole, on the emulator. `tests/operations` has the single operations.

mod first_use;
mod grids;
mod host;
mod machines;
mod queue;
mod replay;
mod training;

use std::process::Command;

use crate::support::Sandbox;

/// Settings for twelve steps in four epochs on the graphs of [`with_graphs`].
const SMALL: &str = "--dropout 0.2 --lr 0.01 --batch-size 64 --layer-size 48 --fanout 3,2 \
                     --chunks 2 --epochs 4 --eval-every 0";

/// A folder with two stores of about 300 nodes: `sparse` has one label a node, and `dense` has
/// several, and hubs.
fn with_graphs() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.json("generate arxiv --scale 0.002 --out sparse");
    sandbox.json("generate proteins --scale 0.002 --out dense");
    sandbox
}

/// `vrgnn` on the emulator, with space-separated `NAME=value` pairs in its environment.
fn emulated(sandbox: &Sandbox, variables: &str, arguments: &str) -> Command {
    let mut command = sandbox.command(arguments);
    command.env("VRGNN_CUDA_DRIVER", crate::emulator::path());
    command.envs(variables.split_whitespace().map(|pair| pair.split_once('=').unwrap()));
    command
}
