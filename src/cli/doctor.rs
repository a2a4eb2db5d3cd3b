//! `vrgnn doctor`: the back ends, the devices, and every GPU kernel against the CPU.

use crate::backend::cpu::Instructions;
use crate::check::{Extent, OPERATIONS};
use anyhow::Result;
use clap::builder::PossibleValuesParser;
use serde_json::json;

use super::Output;

/// Show the back ends and devices, and check every GPU kernel against the CPU
///
/// Each kernel runs on awkward shapes, on every device and in each precision that it has: once on the whole of it,
/// and once as if it had one multiprocessor. The exit status is 1 if a check fails. Having no driver
/// or no GPU is not a failure.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  vrgnn doctor\n  vrgnn doctor aggregate gemm --json")]
pub struct Doctor {
    /// Check only these kernels
    #[arg(value_name = "KERNEL", value_parser = kernel_names())]
    kernels: Vec<String>,
    /// Leave out the large shapes, as the check on a GPU's first use does
    #[arg(long)]
    short: bool,
}

pub fn kernel_names() -> PossibleValuesParser {
    PossibleValuesParser::new(OPERATIONS.iter().map(|operation| operation.name))
}

pub fn run(doctor: Doctor, output: Output) -> Result<()> {
    let instructions = Instructions::best().to_string();
    let threads = rayon::current_num_threads();
    let warning = Instructions::warning();
    let mut text = format!("cpu: {instructions}, {threads} threads");
    text.extend(warning.iter().map(|warning| format!("\n  {warning}")));
    output.result(
        &json!({"event": "backend", "name": "cpu", "usable": true, "instructions": instructions, "threads": threads, "warning": warning}),
        text,
    )?;
    let extent = if doctor.short { Extent::Short } else { Extent::Full };
    let Tally { passed, failed } = gpu::check(&doctor.kernels, extent, output)?;
    output.result(
        &json!({"event": "done", "passed": passed, "failed": failed}),
        match passed + failed {
            0 => "no GPU to check; training runs on the CPU".into(),
            total => format!("{passed} of {total} checks passed"),
        },
    )?;
    anyhow::ensure!(
        failed == 0,
        "{failed} GPU checks failed: train with `--device cpu`, and report the output of `vrgnn doctor`"
    );
    Ok(())
}

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
}

/// `architectures` are those of the embedded kernels, and `obstacle` is why no GPU can be used.
fn describe_cuda(architectures: &str, obstacle: Option<String>, output: Output) -> Result<()> {
    let mut text = match architectures {
        "" => "cuda: no kernels in this build".into(),
        _ => format!("cuda: kernels for {architectures}"),
    };
    text.extend(obstacle.iter().map(|obstacle| format!("\n  {obstacle}")));
    output.result(
        &json!({"event": "backend", "name": "cuda", "usable": obstacle.is_none(), "architectures": architectures, "reason": obstacle}),
        text,
    )
}

#[cfg(not(feature = "cuda"))]
mod gpu {
    use super::*;

    pub fn check(_kernels: &[String], _extent: Extent, output: Output) -> Result<Tally> {
        let obstacle = "built without the `cuda` feature: rebuild with the default features";
        describe_cuda("", Some(obstacle.into()), output)?;
        Ok(Tally::default())
    }
}

#[cfg(feature = "cuda")]
mod gpu {
    use crate::backend::cuda::{self, Gpu};
    use crate::check::{GpuCheck, Verdict};

    use super::*;

    /// Checks the named kernels, or all, on every device.
    pub fn check(kernels: &[String], extent: Extent, output: Output) -> Result<Tally> {
        let devices = cuda::devices();
        let obstacle = devices.as_ref().err().map(|error| format!("{error:#}"));
        describe_cuda(cuda::architectures(), obstacle, output)?;
        let mut tally = Tally::default();
        for device in devices.unwrap_or_default() {
            check_device(&device, kernels, extent, output, &mut tally)?;
        }
        Ok(tally)
    }

    fn check_device(
        device: &Gpu,
        kernels: &[String],
        extent: Extent,
        output: Output,
        tally: &mut Tally,
    ) -> Result<()> {
        let Gpu { ordinal, name, compute_capability: [major, minor], multiprocessors, .. } = device;
        let label = format!("cuda:{ordinal}");
        let open = |precision| GpuCheck::open(*ordinal, precision).map(|check| (precision, check));
        let backends = device.precisions().iter().copied().map(open);
        let backends: Result<Vec<_>> = backends.collect();
        let obstacle = backends.as_ref().err().map(|error| format!("{error:#}"));

        let mut record = json!({"event": "device", "device": label, "reason": obstacle});
        for (key, value) in serde_json::to_value(device)?.as_object().into_iter().flatten() {
            record[key] = value.clone();
        }
        let memory = indicatif::HumanBytes(device.memory_bytes);
        let mut text =
            format!("{label}: {name}, sm_{major}{minor}, {multiprocessors} SMs, {memory}");
        text.extend(obstacle.iter().map(|obstacle| format!("\n  FAILED: {obstacle}")));
        output.result(&record, text)?;
        tally.failed += usize::from(obstacle.is_some());

        let wanted = |name| kernels.is_empty() || kernels.iter().any(|kernel| kernel == name);
        for (precision, mut check) in backends.unwrap_or_default() {
            for operation in OPERATIONS.iter().filter(|operation| wanted(operation.name)) {
                let Verdict { cases, failure } = check.run(operation, extent);
                let error = failure.map(|error| format!("{error:#}"));
                *if error.is_none() { &mut tally.passed } else { &mut tally.failed } += 1;
                let kernel = operation.name;
                let verdict = match &error {
                    None => format!("ok ({cases} cases)"),
                    Some(error) => format!("FAILED: {error}"),
                };
                output.result(
                    &json!({"event": "check", "device": label, "kernel": kernel, "precision": precision, "cases": cases, "passed": error.is_none(), "error": error}),
                    format_args!("  {kernel:26} {:4} {verdict}", format!("{precision:?}").to_lowercase()),
                )?;
            }
        }
        Ok(())
    }
}
