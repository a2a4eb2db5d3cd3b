//! What a layer works on: the rows that it is given, and the edges between them and its own.

use crate::backend::*;
use crate::estimator::{Estimator, Role, Site};
use crate::sampler::Draw;

/// The rows that a layer reads. Only a first layer gets any but dense ones.
pub enum Input<'a, M: Memory> {
    Dense(Source<'a, M>),
    /// With a row for every node.
    Sparse(&'a SparseMatrix<M>),
    /// The exact aggregates, and the nodes' own rows if those stand beside them.
    Aggregates {
        own: Option<Source<'a, M>>,
        aggregates: Source<'a, M>,
    },
    /// Scored rows: the history's, of the whole neighbourhood, and the sources' differences from those.
    Corrected {
        history: &'a Matrix<M>,
        differences: &'a Matrix<M>,
    },
}

copy_for_any_memory!(Input);

impl<'a, M: Memory> Input<'a, M> {
    pub fn by_row(matrix: &'a Matrix<M>) -> Self {
        Input::Dense(Source { matrix, by_node: false })
    }

    pub fn dense(self) -> Source<'a, M> {
        let Input::Dense(source) = self else {
            unreachable!("the plan gives this layer dense rows")
        };
        source
    }

    pub fn sparse(self) -> &'a SparseMatrix<M> {
        let Input::Sparse(table) = self else {
            unreachable!("the plan gives this layer sparse rows")
        };
        table
    }
}

/// A layer's rows with their edges: a sampled block and its estimator, or a part of the whole graph.
pub struct Neighborhood<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    pub rows: Rows<'a, M>,
    /// Those of the rows, if the graph has pairs. The neighbours are then the pairs'.
    pub pairs: Option<&'a PairRows<M>>,
    pub neighbors: Neighbors<'a, M>,
    estimation: Option<(&'a mut Estimator<M>, Site<'a, M>, Role<'a, M>)>,
}

impl<'a, M: Memory> Neighborhood<'a, M> {
    /// With no estimator: `neighbors` stand for all the edges of the rows.
    pub fn exact(
        graph: &'a Propagation<M>,
        rows: Rows<'a, M>,
        pairs: Option<&'a PairRows<M>>,
        neighbors: Neighbors<'a, M>,
    ) -> Self {
        Neighborhood { graph, rows, pairs, neighbors, estimation: None }
    }

    pub fn sampled(site: Site<'a, M>, estimator: &'a mut Estimator<M>, role: Role<'a, M>) -> Self {
        Neighborhood {
            graph: site.graph,
            rows: site.destinations,
            pairs: site.sample.pairs.as_ref(),
            neighbors: site.sample.neighbors(site.sources),
            estimation: Some((estimator, site, role)),
        }
    }

    /// Whether an estimator's state has a say in the aggregates.
    pub fn has_state(&self) -> bool {
        self.estimation
            .as_ref()
            .is_some_and(|(estimator, ..)| !matches!(estimator, Estimator::Plain))
    }

    /// Every edge of the rows, if the step has listed them beside the sampled ones.
    pub fn whole(&self) -> Option<&'a Draw<M>> {
        self.estimation.as_ref().and_then(|(_, site, _)| site.sample.whole.as_deref())
    }
}

impl<B: Backend> Neighborhood<'_, B> {
    /// The exact aggregate of dense rows, or the estimator's, for each row or each pair.
    pub fn aggregate(
        &mut self,
        backend: &mut B,
        source: Source<B>,
        own_row: OwnRow,
        mask: Option<Mask<B>>,
        output: &mut Matrix<B>,
    ) {
        let Neighborhood { graph, rows, pairs, neighbors, .. } = *self;
        let rows = pairs.map_or(rows, PairRows::rows);
        match &mut self.estimation {
            Some((estimator, site, role)) => {
                estimator.forward(backend, site, role, source, (output, mask))
            }
            None => {
                let exact = Aggregate::exact(graph, rows, source, own_row, output);
                backend.aggregate(Aggregate { neighbors, mask, ..exact });
            }
        }
    }
}
