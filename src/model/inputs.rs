//! A graph and its features, on a device.

use anyhow::Result;

use super::Scaling;
use crate::backend::{Edges, Matrix, Memory, Part, Precision, Propagation, Scales, Values};
use crate::config::ModelKind;
use crate::data::{Dataset, Graph};

/// The row and column scales of [`Propagation`].
pub fn propagation_scales(graph: &Graph, model: ModelKind) -> [Vec<f32>; 2] {
    let scales = |of_degree: fn(f64) -> f64| {
        graph.degrees().map(|degree| of_degree(degree as f64) as f32).collect()
    };
    match model {
        ModelKind::Gcn => [(); 2].map(|()| scales(|degree| 1.0 / (degree + 1.0).sqrt())),
        ModelKind::Sage => [scales(|degree| 1.0 / degree.max(1.0)), scales(|_| 1.0)],
    }
}

pub fn propagation<M: Memory>(
    memory: &mut M,
    graph: &Graph,
    model: ModelKind,
) -> Result<Propagation<M>> {
    let [row, column] = propagation_scales(graph, model);
    Ok(Propagation {
        nodes: graph.nodes(),
        edges: Edges {
            offsets: memory.share(&graph.offsets)?,
            columns: memory.share(&graph.neighbors)?,
            capacity: graph.neighbors.len(),
            longest_row: graph.degrees().max().unwrap_or(0),
        },
        scales: Scales { row: memory.upload(&row)?, column: memory.upload(&column)? },
    })
}

/// A data set, and how a model wants its features.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub dataset: &'a Dataset,
    pub scaling: &'a Scaling,
    /// The data set's column for each of the model's, if they differ.
    pub columns: Option<&'a [usize]>,
}

pub struct Inputs<M: Memory> {
    pub graph: Propagation<M>,
    pub features: Matrix<M>,
    /// Whether `features` still waits for [`Inputs::load`].
    pending: bool,
}

impl<M: Memory> Inputs<M> {
    pub fn new(memory: &mut M, subject: Subject, model: ModelKind) -> Result<Self> {
        let Dataset { graph, features, .. } = subject.dataset;
        memory.account_to(Part::Data);
        let (rows, width) = (graph.nodes(), subject.columns.map_or(features.width, <[_]>::len));
        let pending = *subject.scaling != Scaling::None
            || subject.columns.is_some()
            || memory.precision() != Precision::F32;
        let features = match pending {
            true => Matrix::new(memory, rows, width)?,
            false => Matrix { values: Values::F32(memory.share(&features.values)?), rows, width },
        };
        Ok(Inputs { graph: propagation(memory, graph, model)?, features, pending })
    }

    /// The slow part, which sizing a run leaves out.
    pub fn load(&mut self, memory: &mut M, subject: Subject) -> Result<()> {
        if std::mem::take(&mut self.pending) {
            subject.scaling.load(
                memory,
                &subject.dataset.features,
                subject.columns,
                &mut self.features,
            )?;
        }
        Ok(())
    }
}
