//! What each of one machine's ranks takes of it.

use crate::mock_system::{library, write_cgroups};
use crate::support::{Sandbox, finish};

/// Runs a rank for each of these prefixes of `env`, and gives what they say on stderr.
fn remarks(sandbox: &Sandbox, prefixes: [&str; 2], arguments: &str, status: i32) -> String {
    let mock = format!("LD_PRELOAD={} MOCK_ROOT=root", library().display());
    let mut mpirun = sandbox.mpirun(&[]);
    for (rank, prefix) in prefixes.into_iter().enumerate() {
        let command = sandbox.command(arguments);
        mpirun.args((rank > 0).then_some(":")).args(["-n", "1", "env"]);
        mpirun.args(prefix.split_whitespace()).args(mock.split_whitespace());
        mpirun.arg(command.get_program()).args(command.get_args());
        mpirun.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    }
    String::from_utf8(finish(&mut mpirun, status).stderr).unwrap()
}

const TRAIN: &str = "train demo --max-steps 1 --hidden 8";

#[test]
fn ranks_share_the_allocations_cores_and_not_the_machines() {
    for (cores, threads) in [
        (["MOCK_CORES=0-5", "MOCK_CORES=0-5"], "(3 threads"),
        (["MOCK_CORES=0-5", "MOCK_CORES=6-11"], "(6 threads"),
    ] {
        let remarks = remarks(&Sandbox::new(), cores, TRAIN, 0);
        assert!(remarks.contains(threads), "{remarks}");
    }
}

#[test]
fn ranks_each_plan_for_their_share_of_the_memory() {
    let sandbox = Sandbox::new();
    write_cgroups(&sandbox, "0::/job\n", &[("job/memory.max", "67108864")]);
    let refusal = remarks(&sandbox, [""; 2], &format!("{TRAIN} --hidden 2048"), 1);
    assert!(refusal.contains("/job leaves, for each of 2 ranks, 30.00 MiB"), "{refusal}");
}

#[test]
fn ranks_that_are_told_only_their_number_train_together() {
    let remarks = remarks(&Sandbox::new(), ["-u OMPI_COMM_WORLD_SIZE"; 2], TRAIN, 0);
    assert!(remarks.contains("2 ranks share each batch"), "{remarks}");
}
