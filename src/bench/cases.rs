//! Makes a kernel's case on a layer, and counts the work in it.
//!
//! Bytes are those that must move: each operand once, padded, however often it is used.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::{Layer, Place, Recipe};
use crate::backend::{Activation, Beta, OwnRow, Precision};
use crate::check::aggregate::{Estimator, Pass};
use crate::check::gemm::Product;
use crate::check::moving_average::{Averages, Schedule, Stage};
use crate::check::sample::Sampler;
use crate::check::{self, Case, NeighborhoodShape, Random, Route, Size};
use crate::data::padded;

/// One kernel on one layer.
pub struct Benchmark {
    pub case: Case,
    /// Its sizes by name.
    pub shape: Value,
    pub bytes: usize,
    /// Counted for the products only.
    pub flops: usize,
    /// Whether a step finds its main operand out of the cache, and not just written.
    pub cold: bool,
}

impl Benchmark {
    pub fn new(kernel: &str, layer: &Layer, precision: Precision) -> Result<Self> {
        let maker = &mut Maker { layer: *layer, random: Random::new(0, precision) };
        let Layer { fanout, place, rows, sources, .. } = *layer;
        Ok(match kernel {
            "advance_clock" => {
                let case = check::clock::Case::new(0, &mut maker.random);
                Benchmark::warm(case, json!({}), 8)
            }
            "select_batch" => maker.sample(None),
            "sample_neighbor" | "sample_labor" => {
                let is_labor = kernel == "sample_labor";
                maker.sample(Some(Sampler::Neighbor {
                    fanout,
                    by_node: place == Place::First,
                    is_labor,
                }))
            }
            "sample_layer" => {
                let size = (sources - rows).max(1);
                maker.sample(Some(Sampler::Layer { size, fixed_scores: false }))
            }
            "transpose" => maker.transpose(),
            "weigh_edges" => maker.weigh_edges(),
            "root_scales" => maker.root_scales(),
            "aggregate" => maker.aggregate(layer.estimator()),
            "aggregate_backward" => maker.aggregate_backward(false),
            "aggregate_products" => maker.aggregate_products(),
            "aggregate_products_backward" => maker.aggregate_backward(true),
            "attention_scores" => maker.attention_scores(),
            "attention" => maker.attention(false),
            "attention_backward" => maker.attention(true),
            "sum_history" => maker.aggregate(Estimator::History),
            "scatter" => maker.scatter(),
            "gather" => maker.gather(),
            "moving_average_lookup" => maker.moving_average(Stage::Lookup),
            "moving_average_decay" => maker.moving_average(Stage::Decay),
            "moving_average_invalidate" => maker.moving_average(Stage::Invalidate),
            "moving_average" => maker.moving_average(Stage::Fused),
            "dropout" => maker.dropout(),
            "gemm" if place == Place::Last => maker.gemm(Product::Logits),
            "gemm" => maker.gemm(Product::Forward),
            "gemm_input_gradient" => maker.gemm(Product::InputGradient),
            "gemm_weight_gradient" => maker.gemm(Product::WeightGradient),
            "list_pairs" => maker.list_pairs(),
            "relation_gemm" => maker.relation_gemm(Product::Forward),
            "relation_gemm_input_gradient" => maker.relation_gemm(Product::InputGradient),
            "relation_gemm_weight_gradient" => maker.relation_gemm(Product::WeightGradient),
            "bias_gradient" => maker.bias_gradient(),
            "rearrange" => maker.rearrange(),
            "collect_sparse" => maker.collect_sparse(),
            "sparse_product" => maker.sparse_product(false),
            "sparse_weight_gradient" => maker.sparse_product(true),
            "batch_norm" => maker.batch_norm(false),
            "batch_norm_backward" => maker.batch_norm(true),
            "layer_norm" => maker.layer_norm(false),
            "layer_norm_backward" => maker.layer_norm(true),
            "loss" => maker.loss(),
            "adam" => maker.adam(),
            "lazy_adam" => maker.lazy_adam(),
            "thin_edges" => maker.thin_edges(),
            "count_answers" => maker.count_answers(),
            "count_not_finite" => maker.count_not_finite(),
            "select_links" => maker.select_links(),
            "hide_links" => maker.hide_links(),
            "propagate" => maker.propagate(),
            "propagate_backward" => maker.propagate_backward(),
            "link_loss" => maker.link_loss(),
            "top_k" => maker.retrieval(false),
            "rank_links" => maker.retrieval(true),
            _ => bail!("{kernel} has no benchmark"),
        })
    }

    pub(super) fn warm(case: impl Into<Case>, shape: Value, bytes: usize) -> Self {
        Benchmark { case: case.into(), shape, bytes, flops: 0, cold: false }
    }

    pub(super) fn cold(case: impl Into<Case>, shape: Value, bytes: usize) -> Self {
        Benchmark { cold: true, ..Self::warm(case, shape, bytes) }
    }
}

impl Layer {
    fn schedule(&self, lifetime: u32) -> Schedule {
        let ring = (lifetime as usize + 1) * self.rows < self.nodes;
        Schedule { step: 100, beta: Beta { initial: 0.2, halve_at: [u32::MAX; 2] }, lifetime, ring }
    }

    fn estimator(&self) -> Estimator {
        match self.recipe {
            Recipe::OgbSage | Recipe::Plain => Estimator::Plain,
            Recipe::VrGcn => Estimator::Control { baseline_by_node: true, accumulate: false },
            // A blend touches as many rows of a short ring as of a long one, which is slow to check.
            Recipe::Spsc => {
                Estimator::Blend { pass: Pass::Average, debias: true, schedule: self.schedule(2) }
            }
        }
    }
}

/// An offset and a scale.
pub(super) const ROW_BYTES: usize = 12;

pub(super) struct Maker {
    pub layer: Layer,
    pub random: Random,
}

impl Maker {
    pub fn rows(&self) -> Size {
        Size::full(self.layer.rows)
    }

    pub fn sources(&self) -> Size {
        Size::full(self.layer.sources)
    }

    /// In the device's precision.
    pub fn matrix_bytes(&self, rows: usize, width: usize) -> usize {
        rows * padded(width) * if self.random.precision == Precision::Bf16 { 2 } else { 4 }
    }

    pub fn neighborhood(&self, route: Route) -> NeighborhoodShape {
        NeighborhoodShape {
            rows: self.rows(),
            sources: self.sources(),
            graph_nodes: self.layer.nodes,
            degrees: self.layer.block_degrees(),
            route,
        }
    }

    /// A batch of the layer's rows, and at most one hop from it.
    fn sample(&mut self, sampler: Option<Sampler>) -> Benchmark {
        let Layer { nodes, rows, .. } = self.layer;
        let shape = check::sample::Shape {
            graph_nodes: nodes,
            degrees: self.layer.graph_degrees(),
            order_len: nodes.min(2 * rows),
            batch_size: rows,
            step: 2,
            hops: sampler.into_iter().collect(),
            ties: false,
            is_given: false,
        };
        let case = check::sample::Case::new(shape, &mut self.random);
        let degrees = case.order[..rows].iter().map(|&node| case.graph.rows[node as usize].len());
        let (edges, edge_bytes) = match sampler {
            None => return Benchmark::cold(case, json!({"rows": rows}), 20 * rows),
            Some(Sampler::Neighbor { fanout, by_node, is_labor }) => {
                let kept: usize = degrees.clone().map(|degree| degree.min(fanout as usize)).sum();
                let passed_over = if is_labor { degrees.sum::<usize>() - kept } else { 0 };
                (kept, kept * if by_node { 8 } else { 12 } + 4 * passed_over)
            }
            Some(Sampler::Layer { .. }) => {
                let scanned: usize = degrees.sum();
                (scanned, 20 * scanned)
            }
        };
        let bytes = edge_bytes + rows * (4 + 2 * ROW_BYTES);
        Benchmark::cold(case, json!({"rows": rows, "edges": edges}), bytes)
    }

    fn transpose(&mut self) -> Benchmark {
        let Layer { rows, sources, hubs, .. } = self.layer;
        let degrees = self.layer.block_degrees().with_popular(hubs);
        let shape =
            check::transpose::Shape { destinations: self.rows(), sources: self.sources(), degrees };
        let case = check::transpose::Case::new(shape, &mut self.random);
        let edges = case.block.rows.iter().map(Vec::len).sum::<usize>();
        let shape = json!({"rows": rows, "sources": sources, "edges": edges});
        Benchmark::warm(case, shape, 8 * (rows + sources + edges))
    }

    fn weigh_edges(&mut self) -> Benchmark {
        let Layer { rows, sources, .. } = self.layer;
        let shape = check::weigh_edges::Shape {
            destinations: self.rows(),
            sources: self.sources(),
            degrees: self.layer.block_degrees(),
            by_node: false,
            is_transposed: false,
        };
        let case = check::weigh_edges::Case::new(shape, &mut self.random);
        let edges = case.block.rows.iter().map(Vec::len).sum::<usize>();
        let shape = json!({"rows": rows, "sources": sources, "edges": edges});
        Benchmark::cold(case, shape, 16 * edges + 20 * rows + 4 * sources)
    }

    fn root_scales(&mut self) -> Benchmark {
        let Layer { rows, sources, .. } = self.layer;
        let shape =
            check::root_scales::Shape { destinations: self.rows(), sources: self.sources() };
        let case = check::root_scales::Case::new(shape, &mut self.random);
        Benchmark::warm(case, json!({"rows": rows, "sources": sources}), 16 * (rows + sources))
    }

    fn aggregate(&mut self, estimator: Estimator) -> Benchmark {
        let layer = self.layer;
        let Layer { rows, width, .. } = layer;
        let route = match (layer.place, layer.recipe) {
            (Place::First, Recipe::OgbSage) => Route::Nodes,
            (Place::First, _) => Route::RowsToNodes,
            _ => Route::Rows,
        };
        let mut shape = check::aggregate::Shape {
            neighborhood: self.neighborhood(route),
            width,
            own_row: layer.own_row(),
            estimator,
            dropout: layer.dropout(),
            ones: false,
        };
        if let Estimator::History = estimator {
            shape.neighborhood.degrees = layer.graph_degrees();
            shape.neighborhood.route = Route::Graph;
            shape.own_row = OwnRow::Omitted;
            shape.dropout = 0.0;
        }
        let case = check::aggregate::Case::new(shape, &mut self.random);
        let own_nodes = case.neighborhood.row_nodes();
        let columns =
            Vec::from_iter((0..rows).flat_map(|row| case.neighborhood.columns_of(row)).copied());
        let own_rows = match shape.neighborhood.route {
            Route::Graph => vec![],
            Route::Nodes => own_nodes.to_vec(),
            _ => (0..rows as u32).collect(),
        };
        let (edges, read) = (columns.len(), count_distinct(&[&columns, &own_rows]));
        let (output, in_f32) = (self.matrix_bytes(rows, layer.inputs()), 4 * rows * padded(width));
        let beside_source = match (estimator, &case.averages) {
            (Estimator::History, _) => in_f32,
            (Estimator::Control { .. }, _) => {
                output + in_f32 + self.matrix_bytes(count_distinct(&[&columns]), width)
            }
            (_, Some(averages)) => {
                output + self.matrix_bytes(rows + count_hits(averages, own_nodes), width)
            }
            _ => output,
        };
        let indices = 4 * (edges + read) + ROW_BYTES * rows;
        let bytes = self.matrix_bytes(read, width) + beside_source + indices;
        let cold =
            shape.neighborhood.route != Route::Rows || !matches!(estimator, Estimator::Plain);
        let sources = case.source.rows.live;
        let shape = json!({"rows": rows, "sources": sources, "edges": edges, "width": width});
        Benchmark { cold, ..Benchmark::warm(case, shape, bytes) }
    }

    fn aggregate_backward(&mut self, of_products: bool) -> Benchmark {
        let layer = self.layer;
        let Layer { rows, sources, width, .. } = layer;
        let shape = check::aggregate_backward::Shape {
            destinations: self.rows(),
            sources: self.sources(),
            width,
            degrees: layer.transposed_degrees(),
            own_row: layer.own_row(),
            gate: layer.fused_activation().filter(|_| !of_products),
            dropout: 0.0,
            of_products,
            propagates: None,
        };
        let case = check::aggregate_backward::Case::new(shape, &mut self.random);
        let edges = case.transposed.rows.iter().map(Vec::len).sum::<usize>();
        let [read_width, written_width] =
            if of_products { [width, layer.inputs()] } else { [layer.inputs(), width] };
        let bytes = self.matrix_bytes(rows, read_width)
            + self.matrix_bytes(sources, written_width) * (1 + usize::from(shape.gate.is_some()))
            + 4 * (edges + rows)
            + ROW_BYTES * sources;
        let shape = json!({"rows": rows, "sources": sources, "edges": edges, "width": width});
        Benchmark::warm(case, shape, bytes)
    }

    /// For a kernel that copies rows to or from a table of all nodes.
    fn copy_of_rows(&self, case: impl Into<Case>) -> Benchmark {
        let Layer { rows, width, .. } = self.layer;
        let bytes = 2 * self.matrix_bytes(rows, width) + 4 * rows;
        Benchmark::cold(case, json!({"rows": rows, "width": width}), bytes)
    }

    fn scatter(&mut self) -> Benchmark {
        let Layer { nodes: graph_nodes, width, .. } = self.layer;
        let shape = check::scatter::Shape { rows: self.rows(), graph_nodes, width };
        let case = check::scatter::Case::new(shape, &mut self.random);
        self.copy_of_rows(case)
    }

    fn gather(&mut self) -> Benchmark {
        let Layer { nodes: graph_nodes, width, .. } = self.layer;
        let cached = graph_nodes / 2;
        let shape = check::gather::Shape { rows: self.rows(), graph_nodes, cached, width };
        let case = check::gather::Case::new(shape, &mut self.random);
        self.copy_of_rows(case)
    }

    fn dropout(&mut self) -> Benchmark {
        let Layer { nodes: graph_nodes, width, .. } = self.layer;
        let (rows, by_node) = (self.rows(), true);
        let shape =
            check::dropout::Shape { rows, graph_nodes, width, by_node, rate: 0.5, half: None };
        let case = check::dropout::Case::new(shape, &mut self.random);
        self.copy_of_rows(case)
    }

    fn moving_average(&mut self, stage: Stage) -> Benchmark {
        let Layer { nodes: graph_nodes, rows, .. } = self.layer;
        let schedule = self.layer.schedule(8);
        let shape =
            check::moving_average::Shape { stage, rows: self.rows(), graph_nodes, schedule };
        let case = check::moving_average::Case::new(shape, &mut self.random);
        // The four-byte fields that a row reads or writes; a ring has a slot and an owner more.
        let in_ring = 2 * usize::from(schedule.ring);
        let (fields, cold) = match stage {
            Stage::Lookup => (3 + in_ring, true),
            Stage::Decay => (4, true),
            Stage::Invalidate => (4 + in_ring, false),
            Stage::Fused => (7 + 2 * in_ring, true),
        };
        Benchmark { cold, ..Benchmark::warm(case, json!({"rows": rows}), 4 * fields * rows) }
    }

    fn gemm(&mut self, product: Product) -> Benchmark {
        let layer = self.layer;
        let (rows, inputs, outputs) = (layer.rows, layer.inputs(), layer.outputs);
        let shape = check::gemm::Shape {
            product,
            rows: self.rows(),
            inputs,
            outputs,
            activation: layer.fused_activation().filter(|_| product == Product::Forward),
            dropout: if product == Product::InputGradient { layer.dropout() } else { 0.0 },
        };
        let case = check::gemm::Case::new(shape, &mut self.random);
        let [by_output, weight] = [(rows, outputs), (padded(outputs), inputs)];
        let in_f32 = |(rows, width)| 4 * rows * padded(width);
        let stored = |(rows, width)| self.matrix_bytes(rows, width);
        let bytes = stored((rows, inputs))
            + if product == Product::Logits { in_f32(by_output) } else { stored(by_output) }
            + if product == Product::WeightGradient { in_f32(weight) } else { stored(weight) };
        Benchmark {
            case: case.into(),
            shape: json!({"rows": rows, "inputs": inputs, "outputs": outputs}),
            bytes,
            flops: 2 * rows * inputs * outputs,
            cold: product == Product::WeightGradient,
        }
    }

    fn layer_norm(&mut self, backward: bool) -> Benchmark {
        let Layer { rows, outputs: width, .. } = self.layer;
        let shape = check::layer_norm::Shape {
            backward,
            rows: self.rows(),
            width,
            activation: Activation::Elu,
            dropout: 0.0,
            center: 0.5,
            spread: 1.0,
        };
        let case = check::layer_norm::Case::new(shape, &mut self.random);
        let bytes = (2 + usize::from(backward)) * self.matrix_bytes(rows, width) + 8 * rows;
        let shape = json!({"rows": rows, "width": width});
        Benchmark { cold: backward, ..Benchmark::warm(case, shape, bytes) }
    }

    /// With one class a node.
    pub fn loss_shape(&self) -> check::loss::Shape {
        check::loss::Shape {
            rows: self.rows(),
            classes: self.layer.outputs,
            task: check::loss::Task::Single,
            largest_logit: 4.0,
            weighted: false,
            total_weight: None,
        }
    }

    fn loss(&mut self) -> Benchmark {
        let Layer { rows, outputs: classes, .. } = self.layer;
        let case = check::loss::Case::new(self.loss_shape(), &mut self.random);
        let bytes = rows * (4 * padded(classes) + 8) + self.matrix_bytes(rows, classes);
        Benchmark::warm(case, json!({"rows": rows, "width": classes}), bytes)
    }

    fn adam(&mut self) -> Benchmark {
        let len = padded(self.layer.parameters);
        let shape =
            check::adam::Shape { len, start: 0, step: 100, learning_rate: 0.01, weight_decay: 0.0 };
        let case = check::adam::Case::new(shape, &mut self.random);
        let each = if self.random.precision == Precision::Bf16 { 30 } else { 28 };
        Benchmark::cold(case, json!({"len": len}), each * len)
    }
}

pub(super) fn count_distinct(lists: &[&[u32]]) -> usize {
    let mut all = lists.concat();
    all.sort_unstable();
    all.dedup();
    all.len()
}

/// How many of these nodes have a live average.
fn count_hits(averages: &Averages, nodes: &[u32]) -> usize {
    let Averages { schedule, slot_of, owner, stamp, .. } = averages;
    let is_live = |node: u32| {
        let slot = slot_of.get(node as usize).copied().unwrap_or(node) as usize;
        let age = stamp.get(slot).and_then(|&written| schedule.step.checked_sub(written));
        age.is_some_and(|age| age <= schedule.lifetime)
            && owner.get(slot).is_none_or(|&owner| owner == node)
    };
    nodes.iter().filter(|&&node| is_live(node)).count()
}
