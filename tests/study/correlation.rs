//! `vrgnn variance --correlation`.

use vrgnn::data::{Dataset, Features, Graph, Labels};

use super::{SMALL, Sandbox, events, number, read};

const QUICK: &str = "--samples 2 --warmup-epochs 1 --variant Exact --correlation";

#[test]
fn rows_that_share_all_their_noise_are_wholly_correlated() {
    // In a complete graph, a GCN gives every node the same aggregate. Dropping the features before
    // that, and nothing after, leaves all nodes with one row.
    const NODES: u32 = 6;
    let edges = Vec::from_iter((0..NODES).flat_map(|u| (0..u).map(move |v| [u, v])));
    let dataset = Dataset::new(
        Graph::from_edges(NODES as usize, &edges, false),
        Features::from_rows(&[1.0; NODES as usize], 1),
        Labels::Single(vec![0, 1, 1, 1, 1, 1].into()),
        2,
        [Vec::from_iter(0..NODES), Vec::new(), Vec::new()].into(),
    );
    let sandbox = Sandbox::new();
    sandbox.store("complete", dataset);
    // With one feature and no bias, the columns that ReLU passes are multiples of each other too.
    let model = "--model gcn --hidden 20 --norm none --dropout-first --dropout 0 --input-dropout 0.5 --normalize none";
    let lines =
        sandbox.json(&format!("variance complete {model} --train-steps 0 {QUICK} --masks 50"));
    let [layer] = events(&lines, "correlation")[..] else { panic!("{lines:?}") };
    for key in ["feature", "neighbor"] {
        assert!((number(layer, key) - 1.0).abs() < 1e-5, "{layer}");
    }
}

#[test]
fn preaggregated_neighbours_are_uncorrelated_and_later_ones_are_not() {
    let sandbox = Sandbox::new();
    let study = format!(
        "variance demo {SMALL} --model gcn --layers 3 --preaggregate --batch-size 50 --train-steps 5 \
         --sampler full --dropout 0 --input-dropout 0.5 {QUICK} --masks 200"
    );
    let lines = sandbox.json(&format!("{study} --out noise"));
    let layers = events(&lines, "correlation");
    let [first, second] = layers[..] else { panic!("{lines:?}") };
    assert_eq!([&first["layer"], &second["layer"], &first["masks"]], [1, 2, 200]);
    assert!(
        number(first, "neighbor").abs() < 0.005 && number(second, "neighbor") > 0.02,
        "{layers:?}"
    );
    assert_eq!(
        events(&sandbox.json(&format!("{study} --placement staged")), "correlation"),
        layers
    );

    assert!(read(&sandbox, "noise/report.html").contains("neighbour correlation"));
    assert!(read(&sandbox, "noise/correlation.svg").contains("neighbour"));
    assert_eq!(read(&sandbox, "noise/results.jsonl").matches(r#""correlation""#).count(), 2);
}

#[test]
fn settings_with_nothing_to_measure_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.fails("variance demo --correlation --dropout 0", 2, &["--dropout"]);
    sandbox.fails("variance demo --correlation --layers 1", 2, &["--layers 2"]);
    sandbox.fails("variance demo --correlation --model mlp", 2, &["edges"]);
    sandbox.fails("variance demo --masks 10", 2, &["--correlation"]);
}
