//! What the environment says of the launcher that started this process.

use std::env::{var, var_os};

/// The variables in which Open MPI, MPICH and `srun` give the number of ranks.
const SIZE_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];
/// Some launchers give only the rank, and leave the size to MPI.
const RANK_VARIABLES: [&str; 3] = ["PMIX_RANK", "PALS_RANKID", "PMI_RANK"];
/// The number of ranks on this machine, from the launchers of Open MPI, MPICH and Cray.
const LOCAL_SIZE_VARIABLES: [&str; 3] =
    ["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "PALS_LOCAL_SIZE"];
/// Only `mpirun` or `mpiexec` sets one of these. No shell inherits them from Slurm.
const MPIRUN_VARIABLES: [&str; 2] = ["OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS"];

pub enum Launch {
    Alone,
    /// One of several processes that each train a model of their own.
    Independent {
        local_size: usize,
    },
    /// One of several ranks that train one model.
    Together(Ranks),
}

/// What the launcher has said of the ranks.
#[derive(Clone, Copy)]
pub struct Ranks {
    pub size: Option<usize>,
    pub own: Option<usize>,
}

impl std::fmt::Display for Ranks {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (self.size, self.own) {
            (Some(size), _) => write!(formatter, "one of {size} ranks"),
            (None, own) => write!(formatter, "rank {} of several", own.unwrap_or(0)),
        }
    }
}

impl Launch {
    pub fn detect() -> Self {
        let ranks = Ranks { size: number(&SIZE_VARIABLES), own: number(&RANK_VARIABLES) };
        let are_several = ranks.size.map_or(ranks.own.is_some(), |size| size > 1);
        if !are_several || is_in_slurm_shell() {
            Launch::Alone
        } else if var_os("VRGNN_INDEPENDENT").is_some_and(|value| value != "0") {
            let local_size = number(&LOCAL_SIZE_VARIABLES).or_else(most_slurm_tasks_a_machine);
            Launch::Independent { local_size: local_size.unwrap_or(1) }
        } else {
            Launch::Together(ranks)
        }
    }
}

/// The value of the first of these variables that holds a number.
fn number(variables: &[&str]) -> Option<usize> {
    variables.iter().find_map(|variable| var(variable).ok()?.parse().ok())
}

/// From a list such as `4(x2),3`.
fn most_slurm_tasks_a_machine() -> Option<usize> {
    let counts = var("SLURM_STEP_TASKS_PER_NODE").ok()?;
    counts.split(',').filter_map(|count| count.split('(').next()?.parse().ok()).max()
}

/// Whether the command was typed into the shell of `srun -n 8 --pty`, whose variables speak of
/// eight tasks though only one runs the command.
fn is_in_slurm_shell() -> bool {
    // An `srun` that is typed there hands the terminal's variables on to real ranks. The task that
    // it starts is this process, or else a script that has no terminal.
    let is_rank = |task: usize| {
        let input = std::fs::read_link(format!("/proc/{task}/fd/0"));
        task == std::process::id() as usize
            || input.is_ok_and(|input| !input.starts_with("/dev/pts"))
    };
    var_os("SLURM_PTY_PORT").is_some()
        && number(&MPIRUN_VARIABLES).is_none()
        && number(&["SLURM_PROCID"]).is_none_or(|task| task == 0)
        && !number(&["SLURM_TASK_PID"]).is_some_and(is_rank)
}
