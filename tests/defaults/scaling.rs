//! The default scaling and input dropout, on the columns that tables really have.

use std::fmt::Write;

use super::tables::{assert_at_least, class, measures, normal, uniform};
use crate::commands::graphs::number;
use crate::data::files::{Files, npy, npz};
use crate::support::Sandbox;

#[test]
fn two_features_that_both_matter_are_not_dropped() {
    let sandbox = Sandbox::new();
    sandbox.tables("g", "floor,size,label", 0..2000, |node| {
        let floor = (20.0 * uniform(node, 0)) as usize;
        let size = (3.0 * normal(node, 1)).exp();
        format!("{floor},{size},use{}", (floor / 5 + 2 * usize::from(size > 1.0)) % 4)
    });
    assert_at_least(sandbox.test_score("g"), 0.9);
}

#[test]
fn neither_a_sentinel_nor_a_heavy_tail_ruins_a_column() {
    let rare_sentinel: fn(usize) -> f64 =
        |node| if uniform(node, 0) < 0.01 { -9999.0 } else { 50.0 + normal(node, 0) };
    let common_sentinel: fn(usize) -> f64 =
        |node| if uniform(node, 0) < 0.1 { 999_999.0 } else { 50.0 + normal(node, 0) };
    let heavy_tail: fn(usize) -> f64 = |node| (6.0 * normal(node, 0)).exp();
    for column in [rare_sentinel, common_sentinel, heavy_tail] {
        let sandbox = Sandbox::new();
        sandbox.tables("g", "tenure,noise,label", 0..2000, |node| {
            format!("{},{},{}", column(node), normal(node, 1), normal(node, 0) > 0.0)
        });
        assert_at_least(sandbox.test_score("g --epochs 20"), 0.9);
    }
}

#[test]
fn tiny_columns_count_as_much_as_the_flags_beside_them() {
    let sandbox = Sandbox::new();
    sandbox.tables("g", "a,b,c,f0,f1,f2,f3,f4,f5,f6,f7,label", 0..1000, |node| {
        let tiny = (0..3).map(|draw| format!("{:e},", 1e-5 * normal(node, draw)));
        let flags = (0..8).map(|draw| format!("{},", u8::from(uniform(node, draw) < 0.15)));
        format!("{}{}", String::from_iter(tiny.chain(flags)), class(node, 3))
    });
    assert_at_least(sandbox.test_score("g"), 0.88);
}

/// Customers have the labels and only merchants have a rate, so that is 0 at each training node.
#[test]
fn a_column_that_is_constant_on_the_training_nodes_is_scaled_too() {
    const CUSTOMERS: usize = 1500;
    const MERCHANTS: usize = 300;
    let rate = |merchant: usize| 1e-3 * uniform(merchant, 0);
    let mut nodes = String::from("id,age,rate,label\n");
    let mut edges = String::from("source,target\n");
    for customer in 0..CUSTOMERS {
        let merchant = customer % MERCHANTS;
        let age = 45.0 + 12.0 * normal(customer, 1);
        writeln!(nodes, "c{customer},{age},0,{}", rate(merchant) > 5e-4).unwrap();
        writeln!(edges, "c{customer},m{merchant}").unwrap();
    }
    for merchant in 0..MERCHANTS {
        writeln!(nodes, "m{merchant},0,{},", rate(merchant)).unwrap();
    }
    let sandbox = Sandbox::new();
    sandbox.write("g/nodes.csv", nodes).write("g/edges.csv", edges);
    for scaling in ["", "--normalize standardize", "--normalize quantile"] {
        assert_at_least(sandbox.test_score(&format!("g --epochs 20 {scaling}")), 0.9);
    }
}

#[test]
fn sparse_features_stay_sparse_whatever_their_values() {
    const NODES: usize = 2000;
    const WIDTH: usize = 5000;
    const WORDS: usize = 20;
    let values: [fn(f64, usize) -> f64; 6] = [
        |unit, _| (1.0 / (1.001 - unit)).floor(),
        |unit, _| 1e9 * unit,
        |unit, _| 1e-9 * unit,
        |unit, _| 100.0 * (unit - 0.5),
        |unit, _| 1e6 + unit,
        |unit, column| unit * 10f64.powi(column as i32 % 13 - 6),
    ];
    let column = |entry: usize| {
        let stretch = WIDTH / WORDS;
        entry % WORDS * stretch + (uniform(entry, 1) * stretch as f64) as usize
    };
    for value in values {
        let entries = 0..NODES * WORDS;
        let data = entries.clone().map(|entry| value(uniform(entry, 0), column(entry)));
        let indices = entries.map(|entry| column(entry) as u32);
        let starts = (0..=NODES).map(|node| (node * WORDS) as u32);
        let sandbox = Sandbox::new();
        let arrays = [
            ("x_data", npy("<f4", &[NODES * WORDS], &Vec::from_iter(data))),
            ("x_indices", npy("<i4", &[NODES * WORDS], &Vec::from_iter(indices))),
            ("x_indptr", npy("<i4", &[NODES + 1], &Vec::from_iter(starts))),
            ("x_shape", npy("<i8", &[2], &[NODES as u32, WIDTH as u32])),
            ("y", npy("<i8", &[NODES], &Vec::from_iter((0..NODES as u32).map(|node| node % 2)))),
            ("edge_index", npy("<i8", &[2, 1], &[0, 1])),
        ];
        sandbox.write("g.npz", npz(arrays));
        let memory = &sandbox.done("info g.npz --hidden 8 --batch-size 16")["memory"];
        // Dense features alone would take four bytes a cell.
        assert!(number(&memory["host_bytes"]) < (2 * NODES * WIDTH) as f64, "{memory}");
    }
}

#[test]
fn features_far_from_0_keep_their_differences() {
    let sandbox = Sandbox::new();
    let seconds = |node| (40.0 * uniform(node, 0)).floor();
    sandbox.tables("g", "time,label", 0..1000, |node| {
        format!("{},{}", 1.7e9 + seconds(node), seconds(node) >= 20.0)
    });
    assert_at_least(sandbox.test_score("g --epochs 20 --out run"), 0.95);
    // A later export has another median, and must be read with the model's offset all the same.
    let late = (1000..2000).filter(|&node| seconds(node) >= 15.0);
    sandbox.tables("late", "time,label", late, |node| {
        format!("{},{}", 1.7e9 + seconds(node), seconds(node) >= 20.0)
    });
    sandbox.import("late");
    for data in ["late", "store"] {
        assert_at_least(number(&sandbox.done(&format!("evaluate run {data}"))["test"]), 0.95);
    }
}

#[test]
fn quantities_far_from_0_are_learnt_and_predicted_to_their_last_digits() {
    let sandbox = Sandbox::new();
    let distance = |node| (30.0 * normal(node, 0)).round();
    let target = |node| 1.7e9 + distance(node);
    for (folder, origin) in [("near", 0.0), ("g", 1.7e9)] {
        sandbox.tables(folder, "a,b,label", 0..1000, |node| {
            format!("{},{}", measures(node, 2), origin + distance(node))
        });
    }
    let near = sandbox.test_score("near --regression");
    assert_at_least(near, 0.8);
    assert_at_least(sandbox.test_score("g --regression --out run"), near - 0.02);
    sandbox.json("predict run g --out p.csv");
    let rows = sandbox.cells("p.csv");
    let error =
        |(node, row): (usize, &Vec<String>)| (row[1].parse::<f64>().unwrap() - target(node)).abs();
    let mean_error = rows.iter().enumerate().map(error).sum::<f64>() / 1000.0;
    assert!(mean_error < 8.0, "{mean_error}");
}

#[test]
fn a_columns_unit_and_origin_change_the_score_less_than_a_seed_does() {
    let sandbox = Sandbox::new();
    let write = |changed: usize, factor: f64, constant: f64| {
        sandbox.tables("g", "normal,tail,count,flag,label", 0..1000, |node| {
            let mut cells = [
                normal(node, 0),
                (2.0 * normal(node, 1)).exp(),
                (2.0 * normal(node, 2) + 1.0).round().max(0.0),
            ];
            cells[changed] = factor * cells[changed] + constant;
            let [a, b, c] = cells;
            let label = if uniform(node, 0) < 0.1 { node % 3 } else { class(node, 3) };
            format!("{a:e},{b:e},{c:e},{},{label}", node % 2)
        });
    };
    write(0, 1.0, 0.0);
    let by_seed =
        Vec::from_iter((0..6).map(|seed| sandbox.test_score(&format!("g --seed {seed}"))));
    let pairs = (0..6).flat_map(|first| (0..first).map(move |second| (first, second)));
    let gaps =
        Vec::from_iter(pairs.map(|(first, second)| (by_seed[first] - by_seed[second]).abs()));
    let widest_gap = gaps.iter().copied().fold(0.0, f64::max);
    assert!(by_seed[0] > 0.75 && widest_gap < 0.06, "{by_seed:?}");

    let mut changes = Vec::new();
    for case in 0..12 {
        let (factor, constant) = match case % 2 {
            0 => (10f64.powf(50.0 * uniform(case, 5) - 25.0), 0.0),
            _ => (1.0, 10f64.powf(11.0 * uniform(case, 5)).copysign(normal(case, 6))),
        };
        write(case % 3, factor, constant);
        // Another rounding sends a run down another path, so its score is one more draw among the seeds'.
        let score = sandbox.test_score("g");
        assert!(
            (score - mean(&by_seed)).abs() <= widest_gap,
            "{score} against {by_seed:?}, with column {} times {factor:e} plus {constant:e}",
            case % 3
        );
        changes.push((score - by_seed[0]).abs());
    }
    assert!(mean(&changes) <= mean(&gaps), "{changes:?} against {gaps:?}");
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

#[test]
fn times_that_float32_cannot_tell_apart_are_still_learnt_from() {
    for origin in [1_700_000_000u64, 1_700_000_000_000_000] {
        let sandbox = Sandbox::new();
        sandbox.tables("g", "seen,label", 0..1000, |node| {
            let later = (40.0 * uniform(node, 0)) as u64;
            format!("{},{}", origin + later, u8::from(later + (node % 2) as u64 > 20))
        });
        assert_at_least(sandbox.test_score("g --hidden 16 --epochs 15"), 0.9);
    }
}
