//! The generator behind dropout. The reference shares it with the kernels, so it is tested apart.

use vrgnn::random::{Key, Purpose};

use crate::oracle::draws::dropout_factor;

#[test]
fn masks_keep_the_mean_and_are_uncorrelated_along_every_index() {
    const DRAWS: u32 = 40 * 100 * 100;
    for rate in [0.1, 0.5, 0.9] {
        let noise = |[layer, step, node, column]: [u32; 4]| {
            let key = Key::new(0, Purpose::Dropout, layer as usize).at(step);
            dropout_factor(key, rate, node, column as usize) - 1.0
        };
        let mean_of = |value: &dyn Fn([u32; 4]) -> f64| {
            let places = (0..DRAWS).map(|i| [0, i / 10_000, i / 100 % 100, i % 100]);
            places.map(value).sum::<f64>() / f64::from(DRAWS)
        };
        let variance = f64::from(rate / (1.0 - rate));
        let five_standard_errors = 5.0 / f64::from(DRAWS).sqrt();
        assert!(mean_of(&noise).abs() / variance.sqrt() < five_standard_errors, "rate {rate}");
        for (axis, gap) in [(0, 1), (1, 1), (2, 1), (3, 1), (3, 2), (3, 8)] {
            let product = |place: [u32; 4]| {
                let mut other = place;
                other[axis] += gap;
                noise(place) * noise(other)
            };
            let correlation = mean_of(&product) / variance;
            assert!(
                correlation.abs() < five_standard_errors,
                "{correlation} along {axis}, rate {rate}"
            );
        }
    }
}
