//! The comparison itself: it must be able to fail.

use std::collections::BTreeMap;

use vrgnn::backend::Precision;
use vrgnn::backend::cpu::Cpu;
use vrgnn::check::{Extent, OPERATIONS, Output, Tolerance};

use super::{PRECISIONS, cases};

fn output(value: f64, tolerance: Tolerance) -> Output {
    Output { name: "output".into(), values: vec![0.0, value], width: 1, tolerance }
}

#[test]
fn nan_infinity_and_excess_fail() {
    let tolerance = Tolerance { relative: 0.25, absolute: 0.5 };
    assert_eq!(output(2.5, tolerance).check(&[0.0, 2.0]).unwrap(), 0.5);
    for (actual, expected) in
        [(3.01, 2.0), (f64::NAN, 2.0), (f64::NAN, f64::NAN), (2.0, f64::INFINITY)]
    {
        let error = output(actual, tolerance).check(&[0.0, expected]).unwrap_err();
        assert!(error.to_string().starts_with("output[1, 0]"), "{error}");
    }
    assert!(output(2.0, tolerance).check(&[0.0]).is_err());
    assert!(output(1.0, Tolerance::EXACT).check(&[0.0, 1.0 + f64::EPSILON]).is_err());
}

#[test]
fn a_second_launch_gives_the_same_outputs() {
    let mut cpu = Cpu::new(Precision::F32);
    for operation in ["sample_layer", "transpose", "gemm_weight_gradient", "loss"] {
        for case in cases(operation, Precision::F32) {
            let mut loaded = case.load(&mut cpu).unwrap();
            let [first, second] = [(); 2].map(|()| {
                loaded.launch(&mut cpu);
                loaded.read(&mut cpu).unwrap()
            });
            assert!(first == second, "{operation} {:?}", case.shape());
        }
    }
}

/// The short cases and the doubled tolerance are those of the check on a GPU's first use.
#[test]
fn zeros_in_place_of_any_output_fail_a_short_case() {
    for precision in PRECISIONS {
        let mut cpu = Cpu::reference(precision);
        for operation in OPERATIONS {
            let mut is_rejected: BTreeMap<String, bool> = BTreeMap::new();
            for case in operation.each_case(0, precision, Extent::Short) {
                for right in case.run(&mut cpu).unwrap() {
                    let values = vec![0.0; right.values.len()];
                    if right.values == values {
                        continue;
                    }
                    let zeros = Output { name: right.name.clone(), values, ..right };
                    let fails = zeros.check_against_peer(&right).is_err();
                    *is_rejected.entry(right.name).or_default() |= fails;
                }
            }
            assert!(
                !is_rejected.is_empty() && is_rejected.values().all(|&rejected| rejected),
                "{} in {precision:?}: {is_rejected:?}",
                operation.name
            );
        }
    }
}
