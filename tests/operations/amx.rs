//! The code around Intel's tile unit, and its trial, with a scalar stand-in for the instructions.
//!
//! A process tries its tile unit only once, so each test starts a process of its own.

use std::io::Write;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use vrgnn::backend::Precision;
use vrgnn::backend::cpu::{Cpu, Instructions, TileProduct, set_tile_stand_in};
use vrgnn::config::Config;
use vrgnn::machine::Machine;

use super::{Verdict, cases, reference};

const PRODUCTS: [&str; 3] = ["gemm", "gemm_input_gradient", "gemm_weight_gradient"];
/// A tile has this many rows, each of this many pairs of bf16.
const TILE: usize = 16;

/// How many products the stand-in has been given.
static CALLS: AtomicUsize = AtomicUsize::new(0);

/// What `tdpbf16ps` computes, for every pair of tiles: a left tile has a row for each row of the
/// sums, and a right one has a row for each pair of depths.
fn scalar_tiles(product: &mut TileProduct) {
    CALLS.fetch_add(1, Ordering::Relaxed);
    let TileProduct { steps, left, right, sums_stride, accumulate, .. } = *product;
    let pair = |operand: &[f32], index: usize, step: usize, within: usize| {
        let tile = 2 * (index / (2 * TILE) * steps + step) + index / TILE % 2;
        let bits = operand[tile * TILE * TILE + within].to_bits();
        [bits << 16, bits & 0xFFFF_0000].map(f32::from_bits)
    };
    for row in 0..left.len() / (steps * TILE) {
        for column in 0..right.len() / (steps * TILE) {
            let cell = &mut product.sums[row * sums_stride + column];
            let mut sum = if accumulate { *cell } else { 0.0 };
            for step in 0..steps {
                for depth in 0..TILE {
                    let of_left = pair(left, row, step, row % TILE * TILE + depth);
                    let of_right = pair(right, column, step, depth * TILE + column % TILE);
                    sum += of_left[0] * of_right[0] + of_left[1] * of_right[1];
                }
            }
            *cell = sum;
        }
    }
}

/// Runs the test of this name again in a new process, where it sets the stand-in and runs `body`.
fn with_stand_in(test: &str, stand_in: fn(TileProduct), body: impl FnOnce()) {
    const IS_CHILD: &str = "VRGNN_TEST_HAS_OWN_PROCESS";
    if std::env::var_os(IS_CHILD).is_some() {
        set_tile_stand_in(stand_in);
        return body();
    }
    if !Instructions::available().contains(&Instructions::Avx512) {
        // Straight to the stream, because the harness hides what passing tests print.
        let _ = writeln!(std::io::stderr(), "skipped: packing tiles needs AVX-512");
        return;
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", &format!("operations::amx::{test}")])
        .env(IS_CHILD, "1")
        .env_remove("VRGNN_AMX")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains(" 1 passed;"), "{report}");
}

/// Holds the default back end's products to float64, and says of each whether it used the tiles.
fn check_products() -> [bool; 3] {
    let mut cpu = Cpu::new(Precision::Bf16);
    PRODUCTS.map(|operation| {
        let calls = CALLS.load(Ordering::Relaxed);
        let mut verdict = Verdict::default();
        for case in cases(operation, Precision::Bf16) {
            verdict.add(operation, &case, &case.run(&mut cpu), &reference::expected(&case));
        }
        verdict.conclude();
        CALLS.load(Ordering::Relaxed) > calls
    })
}

/// What a command or the library tells the user before it starts.
fn explanation() -> String {
    let config = Config::from_flags("--device cpu --precision bf16").unwrap();
    Machine::choose(&config).unwrap().explanation
}

fn right_tiles(mut product: TileProduct) {
    scalar_tiles(&mut product);
}

#[test]
fn right_tiles_are_tried_once_and_used() {
    with_stand_in("right_tiles_are_tried_once_and_used", right_tiles, || {
        // The first use may come from several threads of a pool at once.
        assert!((0..64).into_par_iter().all(|_| Instructions::best() == Instructions::Amx));
        let calls = CALLS.load(Ordering::Relaxed);
        assert!(calls > 0);
        let explanation = explanation();
        assert!(explanation.ends_with("AVX-512 with AMX)"), "{explanation}");
        assert_eq!(CALLS.load(Ordering::Relaxed), calls);
        assert_eq!(check_products(), [true; 3]);
    });
}

#[test]
#[cfg(feature = "cuda")]
fn a_gpu_is_not_compared_with_tiles() {
    use vrgnn::check::{Extent, GpuCheck, OPERATIONS};

    with_stand_in("a_gpu_is_not_compared_with_tiles", right_tiles, || {
        assert_eq!(Instructions::best(), Instructions::Amx);
        let calls = CALLS.load(Ordering::Relaxed);
        vrgnn::backend::cuda::load_driver(crate::emulator::path()).unwrap();
        let gemm = OPERATIONS.iter().find(|operation| operation.name == "gemm").unwrap();
        let verdict = GpuCheck::open(0, Precision::Bf16).unwrap().run(gemm, Extent::Short);
        assert!(verdict.cases > 0 && verdict.failure.is_none(), "{:?}", verdict.failure);
        assert_eq!(CALLS.load(Ordering::Relaxed), calls);
    });
}

fn assert_refused(cause: &str) {
    let explanation = explanation();
    let (choice, warning) = explanation.split_once('\n').expect("there is a warning");
    assert!(!choice.contains("AMX"), "{explanation}");
    assert!(warning.starts_with("AMX failed its check") && warning.contains(cause), "{warning}");
    assert_eq!(check_products(), [false; 3]);
}

/// Each test has a stand-in with one fault, and the words that the warning must hold.
macro_rules! test_faults {
    ($($test:ident, $cause:literal: |$product:ident| $fault:block)*) => {$(
        #[test]
        fn $test() {
            let stand_in = |mut $product: TileProduct| $fault;
            with_stand_in(stringify!($test), stand_in, || assert_refused($cause));
        }
    )*};
}

test_faults! {
    a_wrong_last_bit_is_refused, "gemm of 1 × 1 × 1": |product| {
        scalar_tiles(&mut product);
        product.sums[0] = f32::from_bits(product.sums[0].to_bits() ^ 1);
    }
    nan_is_refused, "gives NaN": |product| {
        scalar_tiles(&mut product);
        product.sums[0] = f32::NAN;
    }
    forgetting_an_earlier_chunk_is_refused, "gemm_weight_gradient of 401 ×": |product| {
        product.accumulate = false;
        scalar_tiles(&mut product);
    }
    a_panic_is_refused, "panicked": |product| {
        scalar_tiles(&mut product);
        panic!("planted");
    }
}
