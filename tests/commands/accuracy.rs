//! Scores on real graphs, against the papers' and an independent PyTorch implementation's.

use super::graphs::number;
use crate::support::seeds::seeds;
use crate::support::{Sandbox, real_data};

/// The mean of one figure of the last line over some seeds, unless the data is absent.
fn mean(data: &str, flags: &str, seeds: u32, key: &str) -> Option<f64> {
    let (sandbox, path) = (Sandbox::new(), real_data(data)?);
    std::os::unix::fs::symlink(&path, sandbox.path(path.file_name()?.to_str()?)).unwrap();
    let train = |seed| {
        sandbox.done(&format!(
            "train {} {flags} --threads 1 --seed {seed}",
            path.file_name().unwrap().display()
        ))
    };
    let mean = (0..seeds).map(|seed| number(&train(seed)[key])).sum::<f64>() / f64::from(seeds);
    println!("{data} {flags}: {key} {mean:.4}");
    Some(mean)
}

fn assert_spsc_reaches(data: &str, flags: &str, independent: f64) {
    const SPSC: &str = "--layers 3 --dense-layers 1 --hidden 64 --norm layer --activation relu --head --dropout 0.1 --lr 0.01 \
        --weight-decay 0 --sampler ladies --layer-size 512 --batch-size 256 --estimator spsc --preaggregate=false --epochs 15";
    if let Some(score) = mean(data, &format!("{SPSC} {flags}"), seeds(3), "test") {
        assert!(score >= independent - 0.015, "{score}");
    }
}

#[test]
fn spsc_with_sage_on_amazon_computers() {
    assert_spsc_reaches("arrays/amazon-computers.npz", "--model sage --normalize none", 0.910);
}

#[test]
fn spsc_with_gcn_on_amazon_computers() {
    assert_spsc_reaches("arrays/amazon-computers.npz", "--model gcn --normalize none", 0.902);
}

#[test]
fn spsc_on_tolokers() {
    assert_spsc_reaches(
        "tolokers/tolokers.npz",
        "--model sage --normalize standardize --metric roc-auc",
        0.808,
    );
}

fn assert_vrgcn_reaches(name: &str, seeds: u32, paper: f64) {
    if let Some(score) =
        mean(&format!("arrays/{name}.npz"), "--preset vrgcn-citation", seeds, "test")
    {
        assert!(score >= paper - 0.01, "{score}");
    }
}

#[test]
fn vrgcn_on_cora() {
    // The bound is on the mean, and one seed can lie two points below that.
    assert_vrgcn_reaches("cora", 10, 0.819);
}

#[test]
fn vrgcn_on_citeseer() {
    assert_vrgcn_reaches("citeseer", seeds(10), 0.709);
}

#[test]
fn vrgcn_on_pubmed() {
    assert_vrgcn_reaches("pubmed", seeds(10), 0.789);
}

#[test]
fn variance_reduction_lowers_the_loss_on_tolokers() {
    const COMMON: &str = "--model gcn --layers 2 --dense-layers 1 --hidden 64 --norm layer --activation relu --head=false \
        --dropout 0 --lr 0.01 --weight-decay 0 --normalize standardize --sampler neighbor --fanout 1 --batch-size 512 \
        --epochs 40 --metric roc-auc --eval-every 0";
    let losses = ["plain --preaggregate=false", "plain --preaggregate", "cv --preaggregate"].map(
        |variant| {
            mean(
                "tolokers/tolokers.npz",
                &format!("{COMMON} --estimator {variant}"),
                seeds(3),
                "train_loss",
            )
        },
    );
    if let [Some(sampled), Some(preaggregated), Some(controlled)] = losses {
        assert!(
            sampled > preaggregated && preaggregated > controlled && controlled < 0.449,
            "{losses:?}"
        );
    }
}

#[test]
fn vrgcn_on_nell_in_little_memory() {
    let flags = "--preset vrgcn-nell --epochs 50 --memory-limit 256MiB";
    if let Some(score) = mean("arrays/nell.npz", flags, seeds(3), "test") {
        assert!(score >= 0.56, "{score}");
    }
}

#[test]
#[ignore = "it takes minutes; scripts/all-seeds runs it"]
fn a_deep_gcn_on_minesweeper() {
    if let Some(score) =
        mean("arrays/minesweeper.npz", "--preset deep-gcn --metric roc-auc", 1, "test")
    {
        assert!(score >= 0.967, "{score}");
    }
}
