//! Starts the binary under Open MPI's `mpirun`, on this machine alone.

use std::process::Command;

use serde_json::Value;

use crate::support::{Sandbox, json_lines};

const OPEN_MPI: [(&str, &str); 8] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_btl_vader_single_copy_mechanism", "none"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
    ("OMPI_MCA_plm", "isolated"),
    // Tests share their cores, so a waiting rank must give way.
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
];

impl Sandbox {
    /// One rank for each of these command lines.
    pub fn mpirun(&self, ranks: &[&str]) -> Command {
        let mut mpirun = Command::new("mpirun");
        mpirun.args(["--oversubscribe", "--bind-to", "none", "--timeout", "240"]).envs(OPEN_MPI);
        // Two launchers that start at once race to make one session folder.
        mpirun.current_dir(self.path("")).env("TMPDIR", self.path(""));
        for (rank, arguments) in ranks.iter().enumerate() {
            let command = self.command(arguments);
            mpirun
                .args((rank > 0).then_some(":"))
                .args(["-n", "1"])
                .arg(command.get_program())
                .args(command.get_args());
            mpirun.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        }
        mpirun
    }

    /// As [`Sandbox::json`], on this many ranks.
    pub fn json_on(&self, ranks: usize, arguments: &str) -> Vec<Value> {
        json_lines(&mut self.mpirun(&vec![format!("{arguments} --json").as_str(); ranks]))
    }
}
