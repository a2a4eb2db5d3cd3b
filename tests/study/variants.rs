//! How variants are written, and which settings win.

use vrgnn::config::{EstimatorKind, Fanout, Overlay, SamplerKind};
use vrgnn::study::Variant;

use super::Sandbox;

fn resolve(flags: &str, variant: &str) -> Variant {
    let (proposals, flags) = ([variant.parse().unwrap()], Overlay::from_flags(flags).unwrap());
    Variant::resolve(&proposals, &flags, None).unwrap().remove(0)
}

#[test]
fn a_value_may_hold_commas() {
    let variant = resolve("--hidden 5", "deep net: fanout=15, -1,5,layers=3,estimator=cv");
    assert_eq!(variant.name, "deep net");
    let config = variant.config;
    assert_eq!(config.fanout, Fanout(vec![15, -1, 5]));
    assert_eq!((config.layers, config.estimator, config.hidden), (3, EstimatorKind::Cv, 5));
}

#[test]
fn flags_win_over_a_variants_preset_and_lose_to_its_settings() {
    let flags = "--preset vrgcn-citation --epochs 3 --lr 0.5";
    let config = resolve(flags, "A:lr=0.25,preset=spsc").config;
    assert_eq!((config.sampler, config.hidden), (SamplerKind::Ladies, 512));
    assert_eq!((config.epochs, config.lr), (3, 0.25));
}

#[test]
fn a_name_from_the_line_up_needs_no_settings() {
    let variant = resolve("--preset vrgcn-citation", "spsc");
    assert_eq!(variant.name, "SpSC");
    assert_eq!(variant.config.estimator, EstimatorKind::Spsc);
    assert!(!variant.config.preaggregate);
    assert_eq!(resolve("--preset spsc", "same:").config.estimator, EstimatorKind::Spsc);
}

#[test]
fn mistakes_are_refused_with_the_remedy() {
    let sandbox = Sandbox::new();
    for (arguments, word) in [
        ("--variant A:estimater=cv", "did you mean `estimator`"),
        ("--variant A:estimator=cdv", "cvd"),
        ("--variant A:estimator=cv,preaggregate", "preaggregate=true"),
        ("--variant A:fanout=2,0", "15,10,5"),
        ("--variant estimator=cv", "NAME:key=value"),
        ("--variant :estimator=cv", "start with a name"),
        ("--variant A\u{1b}:", "control"),
        ("--variant A:metric=roc-auc", "--metric"),
        ("--variant NS --variant NS:fanout=3", "two variants"),
        ("--seeds 0", "--seeds"),
        ("--target 90", "from 0 to 1"),
    ] {
        sandbox.fails(&format!("compare demo {arguments}"), 2, &[word]);
    }
    sandbox.fails("variance demo --variant A:hidden=3", 2, &["`A`", "--hidden"]);
    sandbox.fails("variance demo --samples 1", 2, &["--samples"]);
    sandbox.fails("variance demo --epochs 1 --train-steps 999", 2, &["--epochs"]);
    sandbox.fails("variance demo --warmup-epochs 4294967295", 2, &["--warmup-epochs"]);
}
