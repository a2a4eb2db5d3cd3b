//! The lists that a task sums, and how long they are.

use anyhow::Result;
use vrgnn_store::Dataset;

use crate::model::{Architecture, Wiring};
use crate::sampler::Degrees;

/// Its fields are those of a [`Task`](super::Task).
#[derive(Clone)]
pub struct Wired {
    pub wiring: Wiring,
    pub inductive_wiring: Option<Wiring>,
    pub degrees: Degrees,
    pub batch_degrees: Degrees,
}

impl Wired {
    pub fn new(
        architecture: &Architecture,
        dataset: &Dataset,
        train: &[u32],
        is_inductive: bool,
    ) -> Result<Self> {
        let wiring = architecture.wiring(dataset, None)?;
        let inductive_wiring = is_inductive.then(|| {
            // The other kinds of node have no labels to hide, and may be all that links the training nodes.
            let mut kept = vec![false; dataset.predicted_nodes()];
            kept.resize(dataset.graph.nodes(), true);
            train.iter().for_each(|&node| kept[node as usize] = true);
            architecture.wiring(dataset, Some(&kept))
        });
        let inductive_wiring = inductive_wiring.transpose()?;
        let trained_on = inductive_wiring.as_ref().unwrap_or(&wiring);
        let degrees = Degrees::count(trained_on, 0..wiring.nodes() as u32);
        Ok(Wired {
            batch_degrees: match dataset.links {
                Some(_) => degrees.clone(),
                None => Degrees::count(trained_on, train.iter().copied()),
            },
            degrees,
            wiring,
            inductive_wiring,
        })
    }
}
