//! Graphs that are larger than the GPU's memory, and than the machine's.

mod addresses;
mod limits;
mod placements;
mod read_ahead;

/// Runs the calling test again in a process of its own, and there runs `test`, which reads from its
/// environment a cache folder of its own and the size of a vast emulated GPU.
fn isolated(test: impl FnOnce()) {
    const MARK: &str = "VRGNN_TEST_ISOLATED";
    if std::env::var_os(MARK).is_some() {
        return test();
    }
    let (sandbox, thread) = (crate::support::Sandbox::new(), std::thread::current());
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    again.args([thread.name().unwrap(), "--exact", "--nocapture"]).env(MARK, "1");
    again.env("VRGNN_HOME", sandbox.path("home")).env("VRGNN_EMULATOR_MEMORY", "1000000000000");
    again.env("VRGNN_SKIP_GPU_CHECK", "1");
    let report = String::from_utf8(crate::support::finish(&mut again, 0).stdout).unwrap();
    assert!(report.contains("1 passed"), "{report}");
}
