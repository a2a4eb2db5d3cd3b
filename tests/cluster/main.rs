//! Several ranks on one machine, over shared memory. All but the refusal need `--features mpi`.

#[cfg(all(feature = "mpi", feature = "cuda"))]
#[path = "../emulator/mod.rs"]
mod emulator;
#[cfg(feature = "mpi")]
mod faults;
#[cfg(feature = "mpi")]
mod launcher;
#[cfg(all(feature = "mpi", feature = "cuda"))]
mod nccl;
#[path = "../support/mod.rs"]
mod support;
#[cfg(feature = "mpi")]
mod training;

use support::{Sandbox, finish};

#[test]
#[cfg(not(feature = "mpi"))]
fn a_build_without_mpi_refuses_to_be_one_of_several_ranks() {
    for variable in ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"] {
        let refusal = finish(Sandbox::new().command("train demo").env(variable, "4"), 1);
        assert!(String::from_utf8(refusal.stderr).unwrap().contains("--features mpi"));
    }
}

#[test]
fn a_lone_rank_a_batch_script_and_independent_ranks_train_as_usual() {
    let environments: [&[(&str, &str)]; 3] = [
        &[("OMPI_COMM_WORLD_SIZE", "1")],
        &[("SLURM_NTASKS", "4")],
        &[("SLURM_STEP_NUM_TASKS", "4"), ("VRGNN_INDEPENDENT", "1")],
    ];
    for environment in environments {
        let output = finish(
            Sandbox::new().command("train demo --max-steps 1 --json").envs(environment.to_vec()),
            0,
        );
        assert!(String::from_utf8(output.stdout).unwrap().contains(r#""ranks":1"#));
    }
}
