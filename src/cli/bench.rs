//! `vrgnn bench`: each kernel's speed, against the device's limits.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::bench::{
    self, Baseline, Benchmark, CUSTOM, Change, LAYERS, Layer, Limits, Outcome, Timing,
};
use crate::check::OPERATIONS;
use crate::config::{Bytes, Config, Overlay, Usage, spelling};
use crate::data::{OpenSource, Source};
use crate::files::Replacement;
use crate::job::Settings;
use crate::machine::{Machine, Setup};
use anyhow::{Result, bail, ensure};
use clap::builder::{PossibleValuesParser, RangedU64ValueParser};
use serde_json::{Value, json};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use super::doctor::kernel_names;
use super::settings::start_threads;
use super::{Output, remark};

/// Time each kernel against the limits of the device
///
/// Kernels run on the layers of two training steps, w1 (the ogb-sage preset) and w2 (the spsc preset
/// with GCN), on a layer of your own, or on a step of your own graph. The peak arithmetic rate and the memory bandwidth are
/// measured first. Every result is checked, and the exit status is 1 if one is wrong.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  vrgnn bench\n  vrgnn bench gemm --layer w2 --precision bf16\n  \
    vrgnn bench aggregate --rows 20000 --sources 90000 --degree 25 --width 602\n  \
    vrgnn bench --data graph.store --preset spsc --out before.jsonl\n  \
    vrgnn bench --data graph.store --preset spsc --baseline before.jsonl\n  \
    vrgnn bench --limits --threads 1 --json"
)]
pub struct Bench {
    /// Time only these kernels
    #[arg(value_name = "KERNEL", value_parser = kernel_names())]
    kernels: Vec<String>,
    /// Only these layers, or groups of layers
    #[arg(long, value_delimiter = ',', value_parser = layer_names(), conflicts_with = "Custom")]
    layer: Vec<String>,
    /// Measure the device's limits, and no kernel
    #[arg(long, conflicts_with_all = ["kernels", "layer", "Custom"])]
    limits: bool,
    /// Timed launches of each case
    #[arg(long, value_name = "N", default_value_t = 11, value_parser = up_to(100_000))]
    repeats: usize,
    /// The state of the caches before each launch
    #[arg(long, default_value = "step")]
    cache: Cache,
    /// The memory that is read to flush the caches, and swept to measure the bandwidth [default:
    /// 1GiB on a GPU; on the CPU 16MiB a thread, and at least 256MiB]
    #[arg(long, value_name = "SIZE")]
    flush_size: Option<Bytes>,
    /// Take the layers and their blocks from a step on this data set, with the settings of `train`
    #[arg(long, value_name = "DATA", conflicts_with_all = ["layer", "limits", "Custom"])]
    data: Option<PathBuf>,
    /// Also save the run, as JSON lines
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Replace the run that the file holds
    #[arg(long, requires = "out")]
    force: bool,
    /// Show how each time has changed since this saved run, beside the noise of both
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    custom: Custom,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Cache {
    /// Flushed where a training step would find the operands cold
    Step,
    /// Always flushed
    Cold,
    /// Never flushed
    Warm,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "A layer of your own")]
struct Custom {
    /// Rows that the layer computes [default: 8192]
    #[arg(long, value_name = "N", value_parser = up_to(1 << 28))]
    rows: Option<usize>,
    /// Rows that it reads, its own among them [default: twice --rows]
    #[arg(long, value_name = "N", value_parser = up_to(1 << 29))]
    sources: Option<usize>,
    /// Nodes of the graph [default: twice --sources]
    #[arg(long, value_name = "N", value_parser = up_to(1 << 30))]
    nodes: Option<usize>,
    /// Mean edges a row, in the graph and in the block [default: 10]
    #[arg(long, value_name = "N", value_parser = up_to(1 << 20))]
    degree: Option<usize>,
    /// Columns that it aggregates and multiplies [default: 256]
    #[arg(long, value_name = "N", value_parser = up_to(1 << 20))]
    width: Option<usize>,
    /// Columns of the product, the layer norm and the loss [default: --width]
    #[arg(long, value_name = "N", value_parser = up_to(1 << 20))]
    outputs: Option<usize>,
    /// Parameters that adam updates [default: --width times --outputs]
    #[arg(long, value_name = "N", value_parser = up_to(1 << 31))]
    parameters: Option<usize>,
}

fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

fn layer_names() -> PossibleValuesParser {
    let mut names: Vec<_> = LAYERS.iter().flat_map(|layer| [layer.group(), layer.name]).collect();
    names.sort_unstable();
    names.dedup();
    PossibleValuesParser::new(names)
}

impl Custom {
    fn layer(&self, fanout: u32) -> Result<Layer> {
        let rows = self.rows.unwrap_or(CUSTOM.rows);
        let sources = self.sources.unwrap_or((2 * rows).min(self.nodes.unwrap_or(usize::MAX)));
        let nodes = self.nodes.unwrap_or(2 * sources);
        if rows > sources || sources > nodes {
            bail!(Usage(format!(
                "a layer's rows are among its sources, and those among the nodes, but there are \
                 {rows}, {sources} and {nodes}: make --rows ≤ --sources ≤ --nodes"
            )));
        }
        let (degree, width) =
            (self.degree.unwrap_or(CUSTOM.degree), self.width.unwrap_or(CUSTOM.width));
        let outputs = self.outputs.unwrap_or(width);
        Ok(Layer {
            nodes,
            graph_degree: degree,
            rows,
            sources,
            degree,
            fanout,
            width,
            outputs,
            parameters: self.parameters.unwrap_or(width * outputs),
            ..CUSTOM
        })
    }
}

/// Choosing none is choosing all.
fn among(chosen: &[String], name: &str) -> bool {
    chosen.is_empty() || chosen.iter().any(|one| one == name)
}

impl Bench {
    /// Without data, only the machine's settings and a layer's fan-out mean anything.
    fn check_settings(&self) -> Result<()> {
        let flags = &self.settings.flags;
        let Overlay {
            device, precision, threads, memory_limit, gpu_memory_limit, placement, ..
        } = *flags;
        let fanout = flags.fanout.clone().filter(|_| self.layer.is_empty() && !self.limits);
        let meaningful = Overlay {
            device,
            precision,
            threads,
            memory_limit,
            gpu_memory_limit,
            placement,
            fanout,
            ..Overlay::default()
        };
        ensure!(
            self.data.is_some() || (*flags == meaningful && self.settings.file.is_none()),
            Usage("a training step's settings need --data; add it, or leave them out".into())
        );
        Ok(())
    }

    fn layers(&self, config: &Config, machine: &Machine) -> Result<Vec<Layer>> {
        if let Some(data) = &self.data {
            let dataset = super::data::open(
                &Source::resolve(data, &Default::default())?,
                config.memory_limit,
            )?;
            return bench::layers_of_step(&dataset, config, machine);
        }
        if self.custom != Custom::default() || self.settings.flags.fanout.is_some() {
            return Ok(vec![self.custom.layer(config.fanout.at(0))?]);
        }
        let is_chosen =
            |layer: &&Layer| among(&self.layer, layer.name) || among(&self.layer, layer.group());
        Ok(LAYERS.iter().filter(is_chosen).copied().collect())
    }

    /// Each kernel with each layer to time it on.
    fn cases(&self, layers: &[Layer]) -> Result<Vec<(&'static str, Layer)>> {
        let mut cases = vec![];
        for kernel in OPERATIONS.iter().map(|operation| operation.name) {
            let on_layers = layers.iter().filter(|layer| layer.runs(kernel));
            if among(&self.kernels, kernel) {
                cases.extend(on_layers.map(|&layer| (kernel, layer)));
            }
        }
        let is_left_out = |kernel: &&String| cases.iter().all(|(name, _)| name != kernel);
        if let Some(kernel) = self.kernels.iter().find(is_left_out) {
            bail!(Usage(match self.data {
                Some(_) => format!(
                    "a step with these settings has no {kernel}: name another kernel, or none"
                ),
                None => format!(
                    "{kernel} does not run on {}: leave out --layer",
                    self.layer.join(" or ")
                ),
            }));
        }
        Ok(cases)
    }
}

/// Prints the results, and keeps them if there is a file.
struct Results {
    output: Output,
    file: Option<Replacement>,
}

impl Results {
    fn new(output: Output, path: Option<&Path>, force: bool) -> Result<Self> {
        if let Some(path) = path.filter(|path| path.exists()) {
            let name = path.display();
            ensure!(
                Baseline::read(path).is_ok(),
                "{name} is no benchmark, so not even --force replaces it; choose another --out"
            );
            ensure!(
                force,
                "{name} already holds a run; replace it with --force, or choose another --out"
            );
        }
        Ok(Results { output, file: path.map(Replacement::new).transpose()? })
    }

    fn add(&mut self, record: &Value, text: impl std::fmt::Display) -> Result<()> {
        self.file.as_mut().map_or(Ok(()), |file| writeln!(file, "{record}"))?;
        self.output.result(record, text)
    }

    fn save(self) -> Result<()> {
        self.file.map_or(Ok(()), Replacement::commit)
    }
}

pub fn run(bench: Bench, output: Output) -> Result<()> {
    bench.check_settings()?;
    let config = bench.settings.resolve()?;
    let baseline = bench.baseline.as_deref().map(Baseline::read).transpose()?;
    let mut results = Results::new(output, bench.out.as_deref(), bench.force)?;
    start_threads(&config)?;
    let machine = Machine::choose_unchecked(&config)?;
    let cases =
        if bench.limits { vec![] } else { bench.cases(&bench.layers(&config, &machine)?)? };
    remark(&machine.explanation);
    let flush_bytes =
        bench.flush_size.map_or(bench::default_flush_bytes(&machine), |size| size.0 as usize);
    ensure!(flush_bytes >= 1 << 10, Usage("--flush-size must be at least 1KiB".into()));
    ensure_room(&machine, &cases, flush_bytes)?;

    let mut device = bench::open(&machine, flush_bytes)?;
    let limits = device.limits()?;
    let (gflops, gbs) = (limits.flops_per_second / 1e9, limits.bytes_per_second / 1e9);
    let setup = Setup::new(&machine, bench.repeats);
    let mut record = json!({"event": "limits", "peak_gflops": gflops, "bandwidth_gbs": gbs});
    setup.add_to(&mut record)?;
    let precision = spelling(machine.precision);
    results.add(
        &record,
        format_args!("limits: {gflops:.1} GFLOP/s in {precision}, {gbs:.1} GB/s; {setup}"),
    )?;
    for difference in baseline.iter().flat_map(|baseline| baseline.differences(&record)) {
        remark(format_args!("warning: the baseline has {difference}"));
    }
    if bench.limits {
        return results.save();
    }

    if !output.json {
        let heading = "kernel                         layer     cache  median µs spread              rate  share";
        let of_change = if baseline.is_some() { "  change  noise       " } else { "" };
        output.result(&(), format_args!("{heading}{of_change}  shape"))?;
    }
    let mut failed = 0;
    for (kernel, layer) in &cases {
        let benchmark = Benchmark::new(kernel, layer, machine.precision)?;
        let cold = bench.cache == Cache::Cold || bench.cache == Cache::Step && benchmark.cold;
        let outcome =
            device.measure(kernel, &benchmark.case, Timing { repeats: bench.repeats, cold })?;
        failed += usize::from(matches!(outcome, Outcome::Wrong(_)));
        let (name, cache) = (layer.name, if cold { "cold" } else { "warm" });
        let mut record = json!({
            "event": "kernel", "kernel": kernel, "layer": name, "shape": benchmark.shape,
            "cache": cache, "bytes": benchmark.bytes, "flops": benchmark.flops,
        });
        let text = describe(&benchmark, &outcome, limits, &mut record);
        let change = baseline
            .as_ref()
            .map(|baseline| describe_change(baseline, &mut record))
            .unwrap_or_default();
        let sizes = benchmark.shape.as_object().into_iter().flatten();
        let sizes = Vec::from_iter(sizes.map(|(name, size)| format!("{name} {size}"))).join(", ");
        results
            .add(&record, format_args!("{kernel:31}{name:10}{cache:5}{text}{change}  {sizes}"))?;
    }
    let (total, passed) = (cases.len(), cases.len() - failed);
    results.add(
        &json!({"event": "done", "passed": passed, "failed": failed}),
        format_args!("{passed} of {total} results are right"),
    )?;
    results.save()?;
    ensure!(
        failed == 0,
        "{failed} results are wrong: report this output and that of `vrgnn doctor`"
    );
    Ok(())
}

fn ensure_room(machine: &Machine, cases: &[(&str, Layer)], flush_bytes: usize) -> Result<()> {
    let largest = cases.iter().map(|(_, layer)| layer.host_bytes()).fold(0.0, f64::max);
    let needed = largest + if machine.gpu().is_none() { flush_bytes as f64 } else { 0.0 };
    let refresh = RefreshKind::nothing().with_memory(MemoryRefreshKind::everything());
    let room =
        machine.memory_limit.unwrap_or(Bytes(System::new_with_specifics(refresh).total_memory()));
    ensure!(
        needed <= room.0 as f64,
        "the benchmark may need {} of memory, and there is {}: choose a smaller layer or --flush-size, \
         or raise --memory-limit",
        indicatif::HumanBytes(needed as u64),
        indicatif::HumanBytes(room.0)
    );
    Ok(())
}

/// Adds the outcome to `record`, and gives it as text.
fn describe(
    benchmark: &Benchmark,
    outcome: &Outcome,
    limits: Limits,
    record: &mut Value,
) -> String {
    record["passed"] = matches!(outcome, Outcome::Timed(_)).into();
    let samples = match outcome {
        Outcome::Timed(samples) => samples,
        Outcome::Wrong(error) => {
            record["error"] = format!("{error:#}").into();
            return format!("  WRONG: {error:#}");
        }
    };
    let (seconds, (floor, bound)) = (samples.median(), limits.floor(benchmark));
    let [gbs, gflops] = [benchmark.bytes, benchmark.flops].map(|work| work as f64 / seconds / 1e9);
    let (spread, share) = (samples.spread(), floor / seconds);
    for (key, value) in [
        ("seconds", seconds),
        ("min_seconds", samples.quantile(0.0)),
        ("max_seconds", samples.quantile(1.0)),
        ("spread", spread),
        ("gbs", gbs),
        ("gflops", gflops),
        ("share", share),
    ] {
        record[key] = value.into();
    }
    record["bound"] = bound.into();
    let (rate, unit) = if bound == "memory" { (gbs, "GB/s") } else { (gflops, "GFLOP/s") };
    let (micros, spread, share) = (1e6 * seconds, 1e2 * spread, 1e2 * share);
    format!("{micros:>11.1}{spread:>6.0}%{rate:>10.1} {unit:7}{share:>6.0}%")
}

/// Adds the change since the baseline to `record`, and gives it as text.
fn describe_change(baseline: &Baseline, record: &mut Value) -> String {
    let found = baseline.change(record);
    record["change"] = json!(found.as_ref().map(|found| found.change));
    record["noise"] = json!(found.as_ref().map(|found| found.noise));
    record["verdict"] = json!(found.as_ref().map(Change::verdict));
    match found {
        Some(found) => format!(
            "{:>+7.0}%{:>6.0}% {:6}",
            1e2 * found.change,
            1e2 * found.noise,
            found.verdict()
        ),
        None => format!("{:^22}", "not in the baseline"),
    }
}
