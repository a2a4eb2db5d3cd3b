//! `vrgnn bench` on tiny layers. No test depends on how long anything takes.

use serde_json::{Value, json};
use vrgnn::backend::Precision;
use vrgnn::bench::{Benchmark, CUSTOM, LAYERS, Layer, Outcome, Samples, Timing};
use vrgnn::check::{Case, OPERATIONS};
use vrgnn::config::Config;
use vrgnn::machine::Machine;

use crate::support::{Sandbox, finish};

const QUICK: &str = "--flush-size 64KiB --repeats 2";
const TINY: &str = "--rows 20 --width 12 --outputs 5 --degree 3";

fn number(line: &Value, key: &str) -> f64 {
    line[key].as_f64().unwrap_or_else(|| panic!("no {key} in {line}"))
}

/// Every kernel is right, and its figures follow from its time and the limits.
fn assert_complete(lines: &[Value], device: &str, precision: &str) {
    let [limits, kernels @ .., done] = lines else { panic!("{lines:?}") };
    let heading = json!([limits["event"], limits["device"], limits["precision"]]);
    assert_eq!(heading, json!(["limits", device, precision]));
    assert_eq!(done, &json!({"event": "done", "passed": OPERATIONS.len(), "failed": 0}));
    assert_eq!(kernels.len(), OPERATIONS.len());
    for (line, operation) in kernels.iter().zip(OPERATIONS) {
        let heading = json!([line["event"], line["kernel"], line["layer"], line["passed"]]);
        assert_eq!(heading, json!(["kernel", operation.name, "custom", true]));
        let of = |key| number(line, key);
        let agree = |a: f64, b: f64| assert!((a - b).abs() <= 1e-9 * b, "{a} ≠ {b} in {line}");
        assert!(of("min_seconds") <= of("seconds") && of("seconds") <= of("max_seconds"), "{line}");
        agree(1e9 * of("gbs") * of("seconds"), of("bytes"));
        agree(1e9 * of("gflops") * of("seconds"), of("flops"));
        let of_memory = of("gbs") / number(limits, "bandwidth_gbs");
        agree(of("share"), of_memory.max(of("gflops") / number(limits, "peak_gflops")));
    }
}

#[test]
fn every_kernel_runs_on_the_cpu() {
    for (precision, threads) in [("f32", 1), ("bf16", 2)] {
        let machine = format!("--device cpu --precision {precision} --threads {threads}");
        let lines = Sandbox::new().json(&format!("bench {QUICK} {TINY} {machine}"));
        assert_complete(&lines, "cpu", precision);
        assert_eq!(lines[0]["threads"], threads);
    }
}

#[test]
#[cfg(feature = "cuda")]
fn every_kernel_runs_on_the_emulator() {
    for precision in ["f32", "bf16"] {
        let sandbox = Sandbox::new();
        let machine = format!("--device cuda --precision {precision} --threads 1");
        let mut command = sandbox.command(&format!("bench {QUICK} {TINY} {machine} --json"));
        let lines =
            crate::support::json_lines(command.env("VRGNN_CUDA_DRIVER", crate::emulator::path()));
        assert_complete(&lines, "cuda:0", precision);
    }
}

#[test]
#[cfg(feature = "cuda")]
fn the_probes_do_the_work_that_they_report() {
    use vrgnn::backend::Memory;

    // The emulator holds four blocks of eight warps. A warp's round is 256 FMA a lane, or eight mma.
    for (precision, a_round) in [(Precision::F32, 32 * 256), (Precision::Bf16, 8 * 16 * 8 * 16)] {
        let mut cuda = crate::emulator::open(precision);
        let mut count = cuda.filled(1, 0).unwrap();
        cuda.probe_arithmetic(3, &mut count);
        assert_eq!(cuda.read(&count, 1).unwrap(), [3 * 32 * a_round]);
    }
    let mut cuda = crate::emulator::open(Precision::F32);
    let words = Vec::from_iter(0..40_008u32);
    let mut area = cuda.upload(&words).unwrap();
    assert_eq!([cuda.probe_read(&area), cuda.probe_copy(&mut area)], [4 * words.len(); 2]);
    assert_eq!(cuda.read(&area, words.len()).unwrap(), words[..20_004].repeat(2));
}

#[test]
#[cfg(all(feature = "cuda", target_os = "linux"))]
fn a_wrong_result_fails_and_gets_no_time() {
    let sandbox = Sandbox::new();
    // With this driver, what the host uploads never arrives. Its other symbols are the emulator's.
    let source = "extern \"C\" int cuMemcpyHtoDAsync_v2() { return 0; }";
    std::fs::write(sandbox.path("lossy.cpp"), source).unwrap();
    let mut compile = std::process::Command::new(std::env::var_os("CXX").unwrap_or("c++".into()));
    compile.current_dir(sandbox.path("")).args(["-shared", "-fPIC", "-o", "lossy.so", "lossy.cpp"]);
    finish(compile.arg("-Wl,--no-as-needed").arg(crate::emulator::path()), 0);

    let mut command = sandbox.command(&format!("bench adam {QUICK} {TINY} --device cuda --json"));
    let stdout = finish(command.env("VRGNN_CUDA_DRIVER", sandbox.path("lossy.so")), 1).stdout;
    let lines = serde_json::Deserializer::from_slice(&stdout).into_iter::<Value>();
    let lines: Vec<_> = lines.map(Result::unwrap).collect();
    assert_eq!((&lines[1]["passed"], lines[1].get("seconds")), (&json!(false), None));
    assert!(lines[1]["error"].as_str().unwrap().contains("did not advance"), "{}", lines[1]);
    assert_eq!(lines[2], json!({"event": "done", "passed": 0, "failed": 1}));
}

#[test]
fn a_layer_may_be_one_number() {
    let layer = "--rows 1 --nodes 1 --width 1 --degree 1000";
    let lines = Sandbox::new().json(&format!("bench {QUICK} {layer} --threads 1"));
    assert_complete(&lines, "cpu", "f32");
}

#[test]
fn the_limits_come_alone() {
    let lines = Sandbox::new().json("bench --limits --flush-size 64KiB --threads 1");
    let [line] = &lines[..] else { panic!("{lines:?}") };
    assert!(number(line, "peak_gflops") > 0.0 && number(line, "bandwidth_gbs") > 0.0);
}

#[test]
fn kernels_layers_and_the_cache_can_be_chosen() {
    let run = |flags: &str| {
        let lines = Sandbox::new().json(&format!("bench {QUICK} --threads 1 {flags}"));
        let kernels = lines.iter().filter(|line| line["event"] == "kernel");
        Value::from_iter(kernels.map(|line| json!([line["kernel"], line["layer"], line["cache"]])))
    };
    let expected = json!([["loss", "w1.3", "warm"], ["adam", "w1.3", "cold"]]);
    assert_eq!(run("adam loss --layer w1"), expected);
    assert_eq!(run("loss --layer w2.head --cache cold"), json!([["loss", "w2.head", "cold"]]));
    assert_eq!(run("adam --parameters 9 --cache warm"), json!([["adam", "custom", "warm"]]));
}

#[test]
fn text_has_a_row_a_case() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&format!("bench gemm {QUICK} {TINY} --threads 1"));
    let text = String::from_utf8(finish(&mut command, 0).stdout).unwrap();
    let [limits, _, row, done] = text.lines().collect::<Vec<_>>()[..] else { panic!("{text}") };
    assert!(limits.contains("GFLOP/s in f32") && done == "1 of 1 results are right", "{text}");
    assert!(row.starts_with("gemm ") && row.ends_with("rows 20, inputs 12, outputs 5"), "{text}");
}

#[test]
fn bad_requests_are_refused_with_a_remedy() {
    let sandbox = Sandbox::new();
    sandbox.fails("bench gem", 2, &["gemm"]);
    sandbox.fails("bench --layer w3", 2, &["w2.head"]);
    sandbox.fails("bench layer_norm --layer w1", 2, &["layer_norm", "leave out --layer"]);
    sandbox.fails("bench --layer w1 --rows 5", 2, &["--layer", "--rows"]);
    sandbox.fails("bench --rows 9 --sources 8", 2, &["--rows ≤ --sources"]);
    sandbox.fails("bench --repeats 0", 2, &["--repeats"]);
    sandbox.fails("bench --limits --flush-size 8", 2, &["1KiB"]);
    sandbox.fails("bench --rows 200000000 --width 1000000", 1, &["smaller layer"]);
    sandbox.fails("bench --memory-limit 1MiB", 1, &["--memory-limit"]);
    sandbox.fails("bench --device cuda", 1, &["--device cpu"]);
}

#[test]
fn the_built_in_layers_cover_every_kernel_and_pass_when_shrunk() {
    let machine = Machine::choose(&Config::from_flags("--device cpu").unwrap()).unwrap();
    let mut bench = vrgnn::bench::open(&machine, 1 << 10).unwrap();
    let names: Vec<_> = OPERATIONS.iter().map(|operation| operation.name).collect();
    for name in &names {
        assert!(LAYERS.iter().any(|layer| layer.runs(name)), "no layer runs {name}");
    }
    for layer in LAYERS {
        let small = Layer { nodes: 300, rows: 20, sources: 50, parameters: 64, ..*layer };
        for kernel in layer.kernels.unwrap().split_whitespace() {
            let case = Benchmark::new(kernel, &small, Precision::F32).unwrap().case;
            let outcome = bench.measure(kernel, &case, Timing { repeats: 1, cold: true }).unwrap();
            assert!(matches!(outcome, Outcome::Timed(_)), "{kernel} on {}", layer.name);
        }
    }
}

#[test]
fn work_is_counted_as_documented() {
    let layer =
        Layer { nodes: 90, rows: 10, sources: 40, width: 12, outputs: 5, degree: 2, ..CUSTOM };
    let benchmark = |kernel| Benchmark::new(kernel, &layer, Precision::Bf16).unwrap();
    let work = |kernel| (benchmark(kernel).bytes, benchmark(kernel).flops);
    // Padded rows are 16 and 8 wide.
    assert_eq!(work("gemm"), (2 * (160 + 80 + 128), 1200));
    assert_eq!(work("gemm_weight_gradient"), (2 * (160 + 80) + 4 * 128, 1200));
    assert_eq!(work("layer_norm_backward"), (3 * 2 * 80 + 80, 0));
    assert_eq!(work("adam"), (30 * layer.parameters, 0));

    let Benchmark { case: Case::Aggregate(case), bytes, shape, .. } = benchmark("aggregate") else {
        panic!("not an aggregation")
    };
    let columns = case.neighborhood.block.rows.concat();
    let read = (0..40).filter(|row| *row < 10 || columns.contains(row)).count();
    assert!(read < 40 && read < 10 + columns.len(), "the case must skip a row and repeat one");
    assert_eq!(shape["edges"], columns.len());
    assert_eq!(bytes, (32 + 4) * read + (32 + 12) * 10 + 4 * columns.len());
}

#[test]
fn an_outlier_moves_neither_median_nor_spread() {
    let samples = Samples::new(vec![5.0, 900.0, 3.0, 4.0, 1.0]);
    assert_eq!((samples.median(), samples.spread()), (4.0, 0.5));
    assert_eq!((samples.quantile(0.0), samples.quantile(1.0)), (1.0, 900.0));
    assert_eq!(Samples::new(vec![2.0, 1.0]).median(), 1.5);
}

#[test]
fn a_saved_run_says_what_it_ran_on_and_is_a_baseline() {
    let sandbox = Sandbox::new();
    let bench = format!("bench gemm {QUICK} {TINY} --threads 1");
    let printed = sandbox.json(&format!("{bench} --out before.jsonl"));
    let saved = sandbox.text("before.jsonl");
    assert_eq!(saved, String::from_iter(printed.iter().map(|line| format!("{line}\n"))));
    let setup = json!([printed[0]["version"], printed[0]["threads"], printed[0]["repeats"]]);
    assert_eq!(setup, json!([env!("CARGO_PKG_VERSION"), 1, 2]));
    assert!(["chip", "instructions"].iter().all(|key| printed[0][key].as_str() > Some("")));

    for (seconds, spread, verdict) in
        [(1e3, 0.0, "faster"), (1e-15, 0.0, "slower"), (1e3, 2.0, "same")]
    {
        let mut lines = printed.clone();
        lines[1]["seconds"] = json!(seconds);
        lines[1]["spread"] = json!(spread);
        std::fs::write(sandbox.path("edited"), format!("\u{feff}{}\r\n{}\r\n", lines[0], lines[1]))
            .unwrap();
        // One launch has no spread of its own.
        let line = &sandbox.json(&format!("{bench} --baseline edited --repeats 1"))[1];
        assert_eq!(json!([line["verdict"], line["noise"]]), json!([verdict, spread]));
        assert_eq!(number(line, "change"), number(line, "seconds") / seconds - 1.0);
    }
    let other = format!("{bench} --baseline before.jsonl --rows 21 --precision bf16");
    assert!(sandbox.json(&other)[1]["change"].is_null());
    assert!(sandbox.remarks(&other).contains(r#"the baseline has precision "f32", not "bf16""#));

    sandbox.fails(&format!("{bench} --out before.jsonl"), 1, &["--force"]);
    sandbox.json(&format!("{bench} --baseline before.jsonl --out before.jsonl --force"));
    std::fs::write(sandbox.path("notes"), "mine").unwrap();
    sandbox.fails(&format!("{bench} --out notes --force"), 1, &["not even --force"]);
    sandbox.fails(&format!("{bench} --baseline notes"), 1, &["notes", "--out"]);
}

#[test]
fn a_step_on_the_users_graph_gives_the_shapes_and_the_blocks() {
    let sandbox = Sandbox::with_graph();
    let bench = format!("bench --data graph {QUICK} --threads 1 --hidden 12");
    let edges = vrgnn::data::store::open(&sandbox.path("graph")).unwrap().graph.neighbors.len();
    let lines = sandbox
        .json(&format!("{bench} --model gat --heads 3 --layers 6 --sampler full --batch-size all"));
    let find = |kernel: &str, layer: &str| {
        lines.iter().find(|line| line["kernel"] == kernel && line["layer"] == layer)
    };
    for kernel in ["attention", "attention_backward"] {
        let shape = &find(kernel, "data.1").unwrap()["shape"];
        assert_eq!([&shape["edges"], &shape["heads"], &shape["width"]], [edges, 3, 12]);
    }
    assert!(find("gemm_input_gradient", "data.1").is_none() && find("loss", "data.6.2").is_some());

    for settings in [
        "",
        "--preset spsc --model gcn",
        "--estimator cvd --preaggregate",
        "--model mlp --norm batch",
        "--estimator cv --sampler labor",
        "--relations direction --project 8",
    ] {
        let profile =
            sandbox.json(&format!("train graph --hidden 12 {settings} --max-steps 1 --profile"));
        let lines = sandbox.json(&format!("{bench} {settings}"));
        for ran in profile.iter().filter(|line| line["event"] == "profile") {
            assert!(
                lines.iter().any(|line| line["kernel"] == ran["kernel"]),
                "`{settings}` lacks {ran}"
            );
        }
    }
    sandbox.fails(&format!("{bench} attention"), 2, &["no attention"]);
    sandbox.fails("bench --preset spsc", 2, &["--data"]);
}
