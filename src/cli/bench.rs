//! `vrgnn bench`: each kernel's speed, against the device's limits.

use anyhow::{Result, bail, ensure};
use clap::builder::{PossibleValuesParser, RangedU64ValueParser};
use serde_json::{Value, json};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};
use vrgnn::bench::{self, Benchmark, CUSTOM, LAYERS, Layer, Limits, Outcome, Timing};
use vrgnn::check::OPERATIONS;
use vrgnn::config::{Bytes, Usage, spelling};
use vrgnn::machine::Machine;

use super::doctor::kernel_names;
use super::settings::{MachineSettings, start_threads};
use super::{Output, remark};

/// Time each kernel against the limits of the device
///
/// Kernels run on the layers of two training steps, w1 (the ogb-sage preset) and w2 (the spsc preset
/// with GCN), or on a layer of your own. The peak arithmetic rate and the memory bandwidth are
/// measured first. Every result is checked, and the exit status is 1 if one is wrong.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  vrgnn bench\n  vrgnn bench gemm --layer w2 --precision bf16\n  \
    vrgnn bench aggregate --rows 20000 --sources 90000 --degree 25 --width 602\n  \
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
    #[command(flatten)]
    custom: Custom,
    #[command(flatten)]
    machine: MachineSettings,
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
    /// Neighbours that sample_neighbor keeps [default: 10]
    #[arg(long, value_name = "N", value_parser = up_to(1 << 20))]
    fanout: Option<usize>,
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
    fn layer(&self) -> Result<Layer> {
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
            fanout: self.fanout.map_or(CUSTOM.fanout, |fanout| fanout as u32),
            width,
            outputs,
            parameters: self.parameters.unwrap_or(width * outputs),
            ..CUSTOM
        })
    }
}

impl Bench {
    /// Each kernel with each layer to time it on.
    fn cases(&self) -> Result<Vec<(&'static str, Layer)>> {
        let among = |chosen: &[String], name: &str| {
            chosen.is_empty() || chosen.iter().any(|one| one == name)
        };
        let mut layers = LAYERS.to_vec();
        layers.retain(|layer| among(&self.layer, layer.name) || among(&self.layer, layer.group()));
        if self.custom != Custom::default() {
            layers = vec![self.custom.layer()?];
        }
        let mut cases = vec![];
        for kernel in OPERATIONS.iter().map(|operation| operation.name) {
            let on_layers = layers.iter().filter(|layer| layer.runs(kernel));
            if among(&self.kernels, kernel) {
                cases.extend(on_layers.map(|&layer| (kernel, layer)));
            }
        }
        let is_left_out = |kernel: &&String| cases.iter().all(|(name, _)| name != kernel);
        if let Some(kernel) = self.kernels.iter().find(is_left_out) {
            let layers = self.layer.join(" or ");
            bail!(Usage(format!("{kernel} does not run on {layers}: leave out --layer")));
        }
        Ok(cases)
    }
}

pub fn run(bench: Bench, output: Output) -> Result<()> {
    let cases = if bench.limits { vec![] } else { bench.cases()? };
    start_threads(&bench.machine.0)?;
    let machine = Machine::choose_unchecked(&bench.machine.0)?;
    remark(&machine.explanation);
    let flush_bytes =
        bench.flush_size.map_or(bench::default_flush_bytes(&machine), |size| size.0 as usize);
    ensure!(flush_bytes >= 1 << 10, Usage("--flush-size must be at least 1KiB".into()));
    ensure_room(&machine, &cases, flush_bytes)?;

    let mut device = bench::open(&machine, flush_bytes)?;
    let limits = device.limits()?;
    let (gflops, gbs) = (limits.flops_per_second / 1e9, limits.bytes_per_second / 1e9);
    output.result(
        &json!({
            "event": "limits",
            "device": machine.gpu().map_or("cpu".into(), |ordinal| format!("cuda:{ordinal}")),
            "precision": machine.precision,
            "threads": machine.gpu().is_none().then(rayon::current_num_threads),
            "peak_gflops": gflops,
            "bandwidth_gbs": gbs,
        }),
        format_args!(
            "limits: {gflops:.1} GFLOP/s in {}, {gbs:.1} GB/s",
            spelling(machine.precision)
        ),
    )?;
    if bench.limits {
        return Ok(());
    }

    if !output.json {
        let heading = "kernel                    layer   cache  median µs spread              rate  share  shape";
        output.result(&(), heading)?;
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
        output.result(&record, format_args!("{kernel:26}{name:8}{cache:5}{text}"))?;
    }
    let (total, passed) = (cases.len(), cases.len() - failed);
    output.result(
        &json!({"event": "done", "passed": passed, "failed": failed}),
        format_args!("{passed} of {total} results are right"),
    )?;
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
    let sizes = benchmark.shape.as_object().into_iter().flatten();
    let sizes: Vec<_> = sizes.map(|(name, size)| format!("{name} {size}")).collect();
    let (micros, spread, share) = (1e6 * seconds, 1e2 * spread, 1e2 * share);
    format!("{micros:>11.1}{spread:>6.0}%{rate:>10.1} {unit:7}{share:>6.0}%  {}", sizes.join(", "))
}
