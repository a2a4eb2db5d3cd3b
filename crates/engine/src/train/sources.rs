//! The rows that a step's first layer reads, and how they reach the device.

use anyhow::Result;

use super::Task;
use crate::backend::*;
use crate::model::{
    Chunk, Input, Inputs, LayerPlan, Mixing, ScaledFeatures, Shelved, SparseTable, Table,
    fill_with, staging,
};
use crate::sampler::Draw;

pub struct Sources<M: Memory> {
    first_layer: LayerPlan,
    /// The features of the frontier's last level, unless operations read them by node.
    feature_rows: Option<Matrix<M>>,
    /// With it the device gathers `feature_rows`. Without it the host stages them.
    cache: Option<Cache<M>>,
    preaggregated: Option<Preaggregated<M>>,
    /// All that a sparse first layer's first step reads, if it is preaggregated.
    sparse_aggregates: Option<Shelved<SparseTable<M>>>,
}

/// The first layer's aggregate, without the own row that may stand beside it.
struct Preaggregated<M: Memory> {
    table: Shelved<Table<M>>,
    /// Those of the frontier's last level, if the table must be staged.
    rows: Option<Matrix<M>>,
    /// What filling the table takes, until it is filled.
    workspace: Option<(Chunk<M>, Matrix<M>)>,
}

impl<M: Memory + 'static> Sources<M> {
    /// The frontier's last level has at most `rows` rows.
    pub fn new(memory: &mut M, task: &Task, rows: usize) -> Result<Self> {
        let placement = task.placement;
        let nodes = task.dataset.graph.nodes();
        let layer = &task.shape.model.layers[0];
        let width = layer.source_width();
        let staged = placement.features == Home::Staged && !layer.is_sparse();
        let is_preaggregated = layer.is_preaggregated && !layer.is_sparse();
        let reads_features = !is_preaggregated || layer.mixing.has_two_parts();

        memory.account_to(Part::Data);
        let cache = placement.cached_rows.filter(|_| !layer.is_sparse()).map(|cached| {
            let rows = Matrix::new(memory, cached.min(nodes), width)?;
            anyhow::Ok(Cache { slot_of: memory.allocate(nodes)?, rows })
        });
        memory.account_to(Part::Activations);
        let feature_rows = match &cache {
            Some(_) => Some(Matrix::new(memory, rows, width)?),
            None => (staged && reads_features).then(|| staging(memory, rows, width)).transpose()?,
        };
        memory.account_to(Part::Preaggregated);
        let home = placement.preaggregated;
        // The weighing says whether a node's own row is in the sum, and a dense table has no row beside it.
        let sums = (task.training_wiring().clone(), task.description.scaling.clone(), home);
        let preaggregated = is_preaggregated.then(|| {
            let table = task
                .shelf
                .take_or_begin(sums.clone(), || Table::new(memory, home, nodes, width))?;
            let rows =
                table.source().is_none().then(|| staging(memory, rows, width)).transpose()?;
            let chunk = Chunk::new(
                memory,
                task.subject(),
                task.training_wiring(),
                staged.then_some(width),
            )?;
            let output = Matrix::new(memory, chunk.rows().capacity, width)?;
            anyhow::Ok(Preaggregated { table, rows, workspace: Some((chunk, output)) })
        });
        let preaggregated = preaggregated.transpose()?;
        let sparse_aggregates = task.shape.preaggregated_bounds.map(|bounds| {
            let width = layer.steps[0].input_width();
            task.shelf.take_or_begin((sums, layer.mixing), || {
                SparseTable::new(memory, home, nodes, width, bounds)
            })
        });
        Ok(Sources {
            first_layer: layer.clone(),
            sparse_aggregates: sparse_aggregates.transpose()?,
            feature_rows,
            cache: cache.transpose()?,
            preaggregated,
        })
    }

    /// Whether each step needs [`Sources::stage`].
    pub fn are_staged(&self) -> bool {
        (self.feature_rows.is_some() && self.cache.is_none())
            || self.preaggregated.as_ref().is_some_and(|it| it.rows.is_some())
    }

    /// What the first layer reads.
    pub fn input<'a>(&'a self, inputs: &'a Inputs<M>) -> Input<'a, M> {
        if let Some(table) = &self.sparse_aggregates {
            return Input::Sparse(&table.matrix);
        }
        let features =
            self.feature_rows.as_ref().map(Input::by_row).or(inputs.by_node(&self.first_layer));
        match self.preaggregated() {
            Some(aggregates) => {
                let own =
                    features.filter(|_| self.first_layer.mixing.has_two_parts()).map(Input::dense);
                Input::Aggregates { own, aggregates }
            }
            None => features.expect("the features are staged or addressable"),
        }
    }

    pub fn preaggregated(&self) -> Option<Source<'_, M>> {
        self.preaggregated.as_ref().and_then(|it| source(&it.rows, &it.table))
    }

    /// Starts reading from disk what `stage` will need for these nodes.
    pub fn read_ahead(&self, inputs: &Inputs<M>, nodes: &[u32]) {
        self.feature_rows.iter().for_each(|_| inputs.features.read_ahead(nodes));
        self.preaggregated.iter().for_each(|it| it.table.read_ahead(nodes));
    }

    /// For the nodes of the frontier's last level. Earlier queued work still sees the old rows.
    pub fn stage(&mut self, memory: &mut M, inputs: &Inputs<M>, nodes: &[u32]) -> Result<()> {
        if let Some(rows) = &mut self.feature_rows {
            inputs.features.stage(memory, nodes, rows)?;
        }
        if let Some(Preaggregated { table, rows: Some(rows), .. }) = &mut self.preaggregated {
            table.stage(memory, nodes, rows)?;
        }
        Ok(())
    }
}

fn source<'a, M: Memory>(
    rows: &'a Option<Matrix<M>>,
    table: &'a Table<M>,
) -> Option<Source<'a, M>> {
    rows.as_ref().map(|matrix| Source { matrix, by_node: false }).or(table.source())
}

impl<B: Backend> Sources<B> {
    /// The work that is done once, before the first step. `graph` is the training graph.
    pub fn load(
        &mut self,
        backend: &mut B,
        task: &Task,
        graph: &Propagation<B>,
        features: &Table<B>,
    ) -> Result<()> {
        if let Some(cache) = &mut self.cache {
            fill_cache(backend, task, cache)?;
        }
        let Mixing::Fixed(own_row) = self.first_layer.mixing else { return Ok(()) };
        if let Some(table) = &mut self.sparse_aggregates {
            table.finish(|table| {
                table.preaggregate(backend, task.subject(), task.training_wiring(), own_row)
            })?;
        }
        let Some(Preaggregated { table, workspace, .. }) = &mut self.preaggregated else {
            return Ok(());
        };
        let (mut chunk, mut output) = workspace.take().expect("a step is loaded once");
        let own_row = if own_row.is_added() { OwnRow::Added } else { OwnRow::Omitted };
        let mut nodes = (0..graph.nodes as u32).peekable();
        table.finish(|table| {
            while chunk.advance(backend, &mut nodes, Some(features))? {
                let (neighbors, source) = chunk.edges(features);
                let exact = Aggregate::exact(graph, chunk.rows(), source, own_row, &mut output);
                backend.aggregate(Aggregate { neighbors, ..exact });
                chunk.store(backend, &output, table)?;
            }
            backend.synchronize()
        })
    }

    /// The device's part in collecting a step's rows.
    pub fn gather(&mut self, backend: &mut B, inputs: &Inputs<B>, draw: &Draw<B>) {
        if let (Some(cache), Some(output), Some(Source { matrix: table, .. })) =
            (&self.cache, &mut self.feature_rows, inputs.features.source())
        {
            let rows = draw.frontier.rows(draw.samples.len());
            backend.gather(Gather { rows, table, cache, output });
        }
    }
}

/// Caches the nodes of the highest degree, which every sampler reaches most often.
fn fill_cache<M: Memory>(memory: &mut M, task: &Task, cache: &mut Cache<M>) -> Result<()> {
    let graph = task.training_wiring();
    let len = cache.rows.rows;
    let mut nodes = Vec::from_iter(0..graph.nodes() as u32);
    if len < nodes.len() {
        nodes.select_nth_unstable_by_key(len, |&node| usize::MAX - graph.edge_count(node));
        nodes.truncate(len);
        nodes.sort_unstable();
    }
    let slot = |node| nodes.binary_search(&(node as u32)).map_or(NONE, |slot| slot as u32);
    fill_with(memory, &mut cache.slot_of, graph.nodes(), slot)?;
    ScaledFeatures::of(task.subject()).load(memory, &mut cache.rows, |slot| nodes[slot])
}
