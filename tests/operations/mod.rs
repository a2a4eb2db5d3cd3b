//! Every operation of every back end, in both precisions, against a float64 reference.
//!
//! Tests are named `OPERATION::cpu` and `OPERATION::cuda`, so `cargo test
//! operations::gemm::cuda` runs one operation on one back end.

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod amx;
mod comparison;
#[cfg(feature = "cuda")]
mod doctor;
mod dropout_masks;
mod reference;
mod sliced_sum;
mod sparse_input;

use anyhow::{Result, ensure};
use vrgnn::backend::Precision;
use vrgnn::backend::cpu::{Cpu, Instructions};
use vrgnn::check::{Case, OPERATIONS, Output};

use crate::oracle::functions::Row;

const PRECISIONS: [Precision; 2] = [Precision::F32, Precision::Bf16];

fn cases(operation: &str, precision: Precision) -> Vec<Case> {
    OPERATIONS.iter().find(|known| known.name == operation).unwrap().cases(1, precision)
}

/// Collects failures, so that one run shows which shapes break and which do not.
#[derive(Default)]
struct Verdict {
    checked: usize,
    worst_share: f64,
    failures: Vec<String>,
}

impl Verdict {
    fn add(&mut self, label: &str, case: &Case, outputs: &Result<Vec<Output>>, expected: &[Row]) {
        let mut check = || {
            let outputs = outputs.as_ref().map_err(|error| anyhow::anyhow!("{error:#}"))?;
            ensure!(outputs.len() == expected.len(), "the reference has other outputs");
            for (output, expected) in outputs.iter().zip(expected) {
                self.worst_share = self.worst_share.max(output.check(expected)?);
            }
            Ok(())
        };
        if let Err(error) = check() {
            self.failures.push(format!("{label}: {error:#}\n    {:?}", case.shape()));
        }
        self.checked += 1;
    }

    fn conclude(self) {
        let Verdict { checked, worst_share, failures } = self;
        let first = failures[..failures.len().min(12)].join("\n");
        assert!(failures.is_empty(), "{} of {checked} cases fail:\n{first}", failures.len());
        assert!(checked > 0);
        println!("{checked} cases; the worst error is {worst_share:.2} of its tolerance");
    }
}

/// Every instruction set matches the reference, and the number of threads changes no bit.
fn check_cpu(operation: &str) {
    let pool = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let (one_thread, three_threads) = (pool(1), pool(3));
    let mut verdict = Verdict::default();
    for precision in PRECISIONS {
        let open = |set| (set, one_thread.install(|| Cpu::with_instructions(precision, set)));
        let mut backends: Vec<_> = Instructions::available().into_iter().map(open).collect();
        let mut threaded = three_threads.install(|| Cpu::new(precision));
        for case in cases(operation, precision) {
            let expected = reference::expected(&case);
            for (set, cpu) in &mut backends {
                let outputs = one_thread.install(|| case.run(cpu));
                verdict.add(&format!("{set}, {precision:?}"), &case, &outputs, &expected);
                if *set == Instructions::best()
                    && let Ok(outputs) = outputs
                {
                    let again = three_threads.install(|| case.run(&mut threaded)).unwrap();
                    assert!(again == outputs, "threads change the result of {:?}", case.shape());
                }
            }
        }
    }
    verdict.conclude();
}

#[cfg(feature = "cuda")]
fn check_cuda(operation: &str) {
    let mut verdict = Verdict::default();
    for precision in PRECISIONS {
        let mut cuda = crate::emulator::open(precision);
        for case in cases(operation, precision) {
            // A kernel that strays ends the process; `--nocapture` then shows where.
            println!("{precision:?} {:?}", case.shape());
            let expected = reference::expected(&case);
            verdict.add(&format!("{precision:?}"), &case, &case.run(&mut cuda), &expected);
        }
    }
    verdict.conclude();
}

macro_rules! test_operations {
    ($($operation:ident)*) => {
        $(mod $operation {
            #[test]
            fn cpu() {
                super::check_cpu(stringify!($operation));
            }

            #[test]
            #[cfg(feature = "cuda")]
            fn cuda() {
                super::check_cuda(stringify!($operation));
            }
        })*

        #[test]
        fn every_operation_is_tested() {
            let names: Vec<_> = OPERATIONS.iter().map(|operation| operation.name).collect();
            assert_eq!(names, [$(stringify!($operation)),*]);
        }
    };
}

test_operations! {
    advance_clock select_batch list_pairs
    sample_neighbor sample_labor sample_layer transpose weigh_edges root_scales
    aggregate aggregate_backward aggregate_products aggregate_products_backward
    attention_scores attention attention_backward sum_history scatter gather
    moving_average_lookup moving_average_decay moving_average_invalidate moving_average
    dropout gemm gemm_input_gradient gemm_weight_gradient
    relation_gemm relation_gemm_input_gradient relation_gemm_weight_gradient bias_gradient rearrange
    collect_sparse sparse_product sparse_weight_gradient batch_norm batch_norm_backward
    layer_norm layer_norm_backward loss adam lazy_adam thin_edges count_answers count_not_finite
    select_links hide_links propagate propagate_backward link_loss top_k rank_links
}
