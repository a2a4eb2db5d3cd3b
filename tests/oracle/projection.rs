//! The product that `--project` puts before the first layer.

use super::functions::{add_scaled, dot};
use super::graph::Rows;
use super::model::{Mode, Model, Parameters, times};

pub const PROJECTION: &str = "projection.weight";

impl Model {
    /// The features as the projection reads them.
    fn dropped_features(&self, mode: Mode, features: &Rows) -> Rows {
        let dropped = |(&node, row): (&u32, &Vec<f64>)| {
            (node, times(row, &self.keyed_mask(0, mode, node, 0..row.len())))
        };
        self.rounding.stored(features.iter().map(dropped).collect())
    }

    /// Without a projection, these are the features.
    pub fn project(&self, weights: &Parameters, mode: Mode, features: Rows) -> Rows {
        let Some(weight) = weights.get(PROJECTION) else { return features };
        let mut rows = self.dropped_features(mode, &features);
        for row in rows.values_mut() {
            *row = weight.chunks(row.len()).map(|w| dot(row, w)).collect();
        }
        self.rounding.stored(rows)
    }

    pub fn project_backward(
        &self,
        mode: Mode,
        features: &Rows,
        of_output: Rows,
        gradients: &mut Parameters,
    ) {
        let Some(gradient) = gradients.get_mut(PROJECTION) else { return };
        let inputs = self.dropped_features(mode, features);
        for (node, of_row) in self.rounding.stored(of_output) {
            for (sum, g) in gradient.chunks_mut(inputs[&node].len()).zip(of_row) {
                add_scaled(sum, g, &inputs[&node]);
            }
        }
    }
}
