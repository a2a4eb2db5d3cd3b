//! What the variables of a launcher make of a process.

use std::process::{Command, Stdio};

use crate::mock_system::{MockSystem, write_cgroups};
use crate::support::{Sandbox, finish, json_lines};

type Environment<'a> = &'a [(&'a str, &'a str)];

/// What `srun -n 8 --pty bash` gives its shell.
const SLURM_SHELL: [(&str, &str); 3] =
    [("SLURM_STEP_NUM_TASKS", "8"), ("SLURM_PROCID", "0"), ("SLURM_PTY_PORT", "40000")];

fn trains_alone(command: &mut Command) {
    assert_eq!(json_lines(command).pop().unwrap()["ranks"], 1, "{command:?}");
}

fn train(sandbox: &Sandbox) -> Command {
    sandbox.command("train demo --max-steps 1 --hidden 8 --json")
}

fn refusal(command: &mut Command) -> String {
    String::from_utf8(finish(command, 1).stderr).unwrap()
}

#[test]
#[cfg(not(feature = "mpi"))]
fn a_build_without_mpi_refuses_to_be_one_of_several_ranks() {
    let sizes =
        ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"].map(|size| (size, "4"));
    for (variable, value) in sizes.into_iter().chain([("PMIX_RANK", "0"), ("PALS_RANKID", "2")]) {
        assert!(refusal(train(&Sandbox::new()).env(variable, value)).contains("--features mpi"));
    }
}

#[test]
fn a_lone_rank_a_batch_script_and_independent_ranks_train_as_usual() {
    let environments: [Environment; 4] = [
        &[("OMPI_COMM_WORLD_SIZE", "1"), ("PMIX_RANK", "0")],
        &[("SLURM_NTASKS", "4")],
        &[("SLURM_STEP_NUM_TASKS", "4"), ("VRGNN_INDEPENDENT", "1")],
        &[("PMIX_RANK", "3"), ("VRGNN_INDEPENDENT", "1")],
    ];
    for environment in environments {
        trains_alone(train(&Sandbox::new()).envs(environment.to_vec()));
    }
}

#[test]
fn a_command_in_the_shell_of_srun_is_one_process() {
    let from_mpi_plugins: [Environment; 3] = [&[], &[("PMIX_RANK", "0")], &[("PMI_SIZE", "8")]];
    for environment in from_mpi_plugins {
        trains_alone(train(&Sandbox::new()).envs(SLURM_SHELL).envs(environment.to_vec()));
    }

    // The task that `srun` started is the shell, which reads from a terminal.
    let mut ends = [0; 2];
    let [master, slave] = &mut ends;
    // SAFETY: the call writes only the two descriptors, and the second becomes `terminal`'s own.
    let terminal: Stdio = unsafe {
        assert_eq!(
            libc::openpty(master, slave, std::ptr::null_mut(), std::ptr::null(), std::ptr::null()),
            0
        );
        std::os::fd::FromRawFd::from_raw_fd(*slave)
    };
    let sandbox = Sandbox::new();
    trains_alone(as_slurm_task(&train(&sandbox), IN_A_SHELL).stdin(terminal));
}

const IN_A_SHELL: &str = r#""$0" "$@"; exit $?"#;

/// Runs `script` as a task of `srun`, with the command as its arguments.
fn as_slurm_task(command: &Command, script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(format!("export SLURM_TASK_PID=$$; {script}"));
    shell.arg(command.get_program()).args(command.get_args());
    shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.envs(SLURM_SHELL);
    shell
}

#[test]
#[cfg(not(feature = "mpi"))]
fn ranks_that_are_launched_from_the_shell_of_srun_are_still_ranks() {
    let sandbox = Sandbox::new();
    for script in [r#"exec "$0" "$@""#, IN_A_SHELL] {
        assert!(refusal(&mut as_slurm_task(&train(&sandbox), script)).contains("one of 8 ranks"));
    }
    let mut under_mpirun = train(&sandbox);
    under_mpirun.envs(SLURM_SHELL).env("OMPI_COMM_WORLD_SIZE", "2");
    assert!(refusal(&mut under_mpirun).contains("one of 2 ranks"));
}

#[test]
fn independent_ranks_each_plan_for_their_share_of_the_memory() {
    let sandbox = Sandbox::new();
    write_cgroups(&sandbox, "0::/job\n", &[("job/memory.max", "67108864")]);
    let launchers: [Environment; 2] = [
        &[("OMPI_COMM_WORLD_SIZE", "8"), ("OMPI_COMM_WORLD_LOCAL_SIZE", "4")],
        &[("SLURM_STEP_NUM_TASKS", "11"), ("SLURM_STEP_TASKS_PER_NODE", "4(x2),3")],
    ];
    for launcher in launchers {
        let mut command = sandbox.command("train demo --hidden 2048 --max-steps 1");
        command.in_cgroups_of(&sandbox).envs(launcher.to_vec()).env("VRGNN_INDEPENDENT", "1");
        let refusal = refusal(&mut command);
        assert!(refusal.contains("/job leaves, for each of 4 ranks, 15.00 MiB"), "{refusal}");
    }
}
