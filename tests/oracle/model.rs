//! A layer's dropout and dense steps, forward and backward.

use std::collections::BTreeMap;

use vrgnn::config::{Config, InputDropout, ModelKind, Norm, Relations};
use vrgnn::data::padded;
use vrgnn::random::{Key, Purpose};

use super::attention::Attention;
use super::draws::dropout_factor;
use super::functions::{Row, activate, add_scaled, dot, slope};
use super::graph::{Propagation, Rows};
use super::norm::{Normalized, RunningFigures};
use super::projection::PROJECTION;
use super::rounding::Rounding;

/// By the names in a model file, in PyTorch's layout.
pub type Parameters = BTreeMap<String, Row>;

/// Whether Adam updates this tensor. The others are batch norm's running figures.
pub fn is_trained(name: &str) -> bool {
    !name.contains(".running_")
}

/// What a forward pass is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Drops with the masks of this step.
    Training { step: u32 },
    /// CVD's companion pass drops nothing, but normalises as training does.
    WithoutDropout,
    /// Batch norm uses its running figures.
    Evaluation,
}

pub struct Model {
    config: Config,
    steps: Vec<Dense>,
    features: usize,
    /// By relation and node: what stands for the node in a mask. Empty without relations.
    lists: Vec<Vec<u32>>,
    /// Where the backward pass takes the leaky ReLU's bend to be.
    pub bend: f64,
    pub rounding: Rounding,
}

struct Dense {
    name: String,
    layer: usize,
    input: Input,
    /// The own row and the aggregates, or only one of those.
    parts: usize,
    /// The width of each part.
    width: usize,
    outputs: usize,
    is_last: bool,
}

/// What a dense step multiplies.
#[derive(Clone, Copy, PartialEq)]
enum Input {
    /// The output of the layer's previous dense step.
    Previous,
    /// `z_u`.
    Aggregate,
    /// GraphSAGE's `[h_u, z_u]`, or `[h_u, z_0u, z_1u, …]` under relations, with one weight for all.
    Joined,
    /// `[h_u, z_u]`, with a weight for each half.
    Residual,
    /// Nothing: `z_u` is the attention's output, which only lacks the bias.
    Attended,
}

/// What one dense step did, with a row for each of the pass's nodes.
struct Trace {
    index: usize,
    masks: Vec<Row>,
    /// The inputs are those after dropout.
    inputs: Vec<Row>,
    products: Vec<Row>,
    normalized: Option<Normalized>,
    outputs: Vec<Row>,
}

/// One layer's forward pass.
pub struct Pass {
    traces: Vec<Trace>,
    pub output: Rows,
}

impl Pass {
    pub fn last_inputs(&self) -> Rows {
        let inputs = &self.traces[self.traces.len() - 1].inputs;
        self.output.keys().copied().zip(inputs.iter().cloned()).collect()
    }
}

impl Model {
    /// `graphs` are those that it trains on.
    pub fn new(config: &Config, features: usize, classes: usize, graphs: &[Propagation]) -> Self {
        let has_relations = config.relations != Relations::None;
        let mut steps: Vec<Dense> = vec![];
        let mut push = |name: String, layer, input| {
            let width =
                if steps.is_empty() { config.project.unwrap_or(features) } else { config.hidden };
            let has_own_row = matches!(input, Input::Joined | Input::Residual);
            let parts = if has_own_row { 1 + graphs.len() } else { 1 };
            let outputs = config.hidden;
            steps.push(Dense { name, layer, input, parts, width, outputs, is_last: false });
        };
        let first_input = match config.model {
            _ if has_relations => Input::Joined,
            ModelKind::Gat => Input::Attended,
            ModelKind::Sage => Input::Joined,
            ModelKind::Gcn if config.residual => Input::Residual,
            _ => Input::Aggregate,
        };
        for layer in 0..config.layers {
            for j in 0..config.dense_layers {
                let input = if j == 0 { first_input } else { Input::Previous };
                push(format!("layers.{layer}.dense.{j}"), layer, input);
            }
        }
        if config.head {
            push("head".into(), config.layers - 1, Input::Previous);
        }
        let last = steps.last_mut().unwrap();
        last.outputs = classes;
        last.is_last = true;
        let of_graph = |graph: &Propagation| {
            (0..graph.neighbors.len() as u32).map(|node| graph.list(node)).collect()
        };
        let lists = graphs.iter().filter(|_| has_relations).map(of_graph).collect();
        let mut config = config.clone();
        if config.model == ModelKind::Light {
            steps.clear();
            config.project = Some(classes);
        }
        Model { config, steps, features, lists, bend: 0.0, rounding: Rounding::NONE }
    }

    /// `None` unless the model is a GAT.
    pub fn attention(&self, layer: usize) -> Option<Attention> {
        let dense = self.steps.get(layer * self.config.dense_layers)?;
        let heads = self.config.heads;
        (dense.input == Input::Attended).then(|| Attention {
            layer,
            heads,
            width: if dense.is_last { dense.outputs } else { dense.outputs / heads },
            inputs: dense.width,
            is_averaged: dense.is_last,
            has_residual: self.config.residual,
            bend: self.bend,
            rounding: self.rounding,
        })
    }

    fn drops_first(&self) -> bool {
        self.config.dropout_first || self.config.model == ModelKind::Gat
    }

    fn norm(&self, dense: &Dense) -> Norm {
        if dense.is_last { Norm::None } else { self.config.norm }
    }

    pub fn zeros(&self) -> Parameters {
        let mut zeros = Parameters::new();
        let projection = self.config.project.map(|columns| vec![0.0; columns * self.features]);
        zeros.extend(projection.map(|weight| (PROJECTION.to_owned(), weight)));
        for dense in &self.steps {
            let weights = dense.weight_names();
            let len = dense.outputs * dense.inputs() / weights.len().max(1);
            zeros.extend(weights.into_iter().map(|name| (name, vec![0.0; len])));
            let mut vectors = vec!["bias"];
            if self.norm(dense) != Norm::None {
                vectors.extend(["norm.weight", "norm.bias"]);
            }
            if self.norm(dense) == Norm::Batch {
                vectors.extend(["norm.running_mean", "norm.running_var"]);
            }
            zeros.extend(vectors.iter().map(|part| (dense.tensor(part), vec![0.0; dense.outputs])));
        }
        zeros.extend(
            (0..self.config.layers)
                .filter_map(|layer| self.attention(layer))
                .flat_map(|attention| attention.zeros()),
        );
        zeros
    }

    /// What a dense step's dropout multiplies the first `columns` of a node's row by.
    fn mask(&self, index: usize, mode: Mode, node: u32, columns: usize) -> Row {
        let width = self.steps[index].width;
        let number = index + usize::from(self.config.project.is_some());
        // Masks count columns as the product stores them: with each half padded, or a row to a relation.
        let of_part = |part: usize| match part.checked_sub(1).and_then(|it| self.lists.get(it)) {
            Some(lists) => self.keyed_mask(number, mode, lists[node as usize], 0..width),
            None => self.keyed_mask(number, mode, node, (part * padded(width)..).take(width)),
        };
        (0..columns.div_ceil(width)).flat_map(of_part).take(columns).collect()
    }

    /// `index` counts the projection among the dense steps.
    pub(super) fn keyed_mask(
        &self,
        index: usize,
        mode: Mode,
        row: u32,
        columns: impl Iterator<Item = usize>,
    ) -> Row {
        let Mode::Training { step } = mode else { return columns.map(|_| 1.0).collect() };
        let Config { seed, dropout, input_dropout, .. } = self.config;
        let rate = match input_dropout {
            InputDropout::Rate(rate) if index == 0 => rate as f32,
            InputDropout::Auto => unreachable!("the tests' settings name the input's dropout"),
            _ => dropout as f32,
        };
        let key = Key::new(seed, Purpose::Dropout, index).at(step);
        columns.map(|column| dropout_factor(key, rate, row, column)).collect()
    }

    /// The dropout that `--dropout-first` puts before a layer's aggregation. It only scales each
    /// value, so it is also its own backward pass.
    pub fn drop_sources(&self, layer: usize, mode: Mode, mut rows: Rows) -> Rows {
        if self.drops_first() {
            let index = layer * self.config.dense_layers;
            for (&node, row) in &mut rows {
                *row = times(row, &self.mask(index, mode, node, row.len()));
            }
        }
        rows
    }

    /// Takes the nodes of `z` through a layer's dense steps.
    pub fn forward(
        &self,
        weights: &Parameters,
        layer: usize,
        h: &Rows,
        z: &Rows,
        mode: Mode,
    ) -> Pass {
        let nodes: Vec<u32> = z.keys().copied().collect();
        let mut rows: Vec<Row> = z.values().cloned().collect();
        let mut traces = vec![];
        for (index, dense) in self.steps.iter().enumerate().filter(|(_, d)| d.layer == layer) {
            if dense.has_own_row() {
                rows = nodes.iter().map(|u| [&h[u][..], &z[u]].concat()).collect();
            }
            let is_dropped = self.drops_first() && dense.input != Input::Previous;
            let mask_mode = if is_dropped { Mode::WithoutDropout } else { mode };
            let masks = nodes.iter().map(|&u| self.mask(index, mask_mode, u, dense.inputs()));
            let trace = self.dense_forward(weights, index, &rows, masks.collect(), mode);
            rows = trace.outputs.clone();
            traces.push(trace);
        }
        Pass { traces, output: nodes.into_iter().zip(rows).collect() }
    }

    fn dense_forward(
        &self,
        weights: &Parameters,
        index: usize,
        rows: &[Row],
        masks: Vec<Row>,
        mode: Mode,
    ) -> Trace {
        let dense = &self.steps[index];
        let tensor = |part| &weights[&dense.tensor(part)];
        let mut inputs: Vec<Row> =
            rows.iter().zip(&masks).map(|(row, mask)| times(row, mask)).collect();
        inputs.iter_mut().for_each(|row| self.rounding.store(row));
        let matrix = dense.matrix(weights);
        let bias = tensor("bias");
        let multiply = |x: &Row| matrix.iter().zip(bias).map(|(w, b)| dot(x, w) + b).collect();
        let mut products: Vec<Row> = inputs.iter().map(multiply).collect();
        // The logits stay in float32.
        if !dense.is_last {
            products.iter_mut().for_each(|row| self.rounding.store(row));
        }

        let mut normalized = None;
        let mut outputs = match self.norm(dense) {
            Norm::None => products.clone(),
            Norm::Batch if mode == Mode::Evaluation => {
                let running = dense.running_figures(weights);
                products.iter().map(|row| running.normalize(row)).collect()
            }
            kind => normalized.insert(Normalized::new(kind, &products, self.rounding)).rows.clone(),
        };
        for row in &mut outputs {
            if self.norm(dense) != Norm::None {
                *row = times(row, tensor("norm.weight"));
                add_scaled(row, 1.0, tensor("norm.bias"));
            }
            if !dense.is_last {
                row.iter_mut().for_each(|x| *x = activate(self.config.activation, *x));
            }
        }
        Trace { index, masks, inputs, products, normalized, outputs }
    }

    /// The running figures of a pass's batch norms, once they have taken in its rows.
    pub fn running_figures_after(&self, weights: &Parameters, pass: &Pass) -> Parameters {
        let mut figures = Parameters::new();
        for trace in &pass.traces {
            let dense = &self.steps[trace.index];
            if self.norm(dense) == Norm::Batch {
                let mut running = dense.running_figures(weights);
                running.update(&trace.products);
                figures.insert(dense.tensor("norm.running_mean"), running.means);
                figures.insert(dense.tensor("norm.running_var"), running.variances);
            }
        }
        figures
    }

    /// Adds to the parameters' gradients, and gives those of the own rows, if any, and of z.
    pub fn backward(
        &self,
        weights: &Parameters,
        pass: &Pass,
        of_output: Rows,
        gradients: &mut Parameters,
    ) -> (Rows, Rows) {
        assert!(of_output.keys().eq(pass.output.keys()));
        let mut rows: Vec<Row> = of_output.into_values().collect();
        for trace in pass.traces.iter().rev() {
            rows = self.dense_backward(weights, trace, rows, gradients);
        }
        let first = &self.steps[pass.traces[0].index];
        let mut of_own = Rows::new();
        let mut of_z = Rows::new();
        for (&u, mut row) in pass.output.keys().zip(rows) {
            if first.has_own_row() {
                of_own.insert(u, row.drain(..first.width).collect());
            }
            of_z.insert(u, row);
        }
        (of_own, of_z)
    }

    /// Takes the gradient's rows from a dense step's outputs back to its inputs.
    fn dense_backward(
        &self,
        weights: &Parameters,
        trace: &Trace,
        mut rows: Vec<Row>,
        gradients: &mut Parameters,
    ) -> Vec<Row> {
        let dense = &self.steps[trace.index];
        let mut add_to = |name: &String, row: &[f64]| {
            let sums = gradients.get_mut(name).unwrap();
            add_scaled(sums, 1.0, row);
            sums.iter_mut().for_each(|sum| *sum = self.rounding.computed(*sum));
        };
        if !dense.is_last {
            for (g, output) in rows.iter_mut().zip(&trace.outputs) {
                let slopes = output.iter().map(|&y| slope(self.config.activation, y));
                *g = times(g, &Row::from_iter(slopes));
            }
        }
        rows.iter_mut().for_each(|row| self.rounding.store(row));
        if let Some(normalized) = &trace.normalized {
            for (g, x) in rows.iter_mut().zip(&normalized.rows) {
                add_to(&dense.tensor("norm.weight"), &times(g, x));
                add_to(&dense.tensor("norm.bias"), g);
                *g = times(g, &weights[&dense.tensor("norm.weight")]);
            }
            rows = normalized.backward(&rows, self.rounding);
            rows.iter_mut().for_each(|row| self.rounding.store(row));
        }
        let names = dense.weight_names();
        let matrix = dense.matrix(weights);
        for ((g, input), mask) in rows.iter_mut().zip(&trace.inputs).zip(&trace.masks) {
            for (name, part) in names.iter().zip(input.chunks(input.len() / names.len().max(1))) {
                let outer = g.iter().flat_map(|g| part.iter().map(move |x| g * x));
                add_to(name, &Row::from_iter(outer));
            }
            add_to(&dense.tensor("bias"), g);
            let mut of_input = vec![0.0; input.len()];
            matrix.iter().zip(&*g).for_each(|(w, &g)| add_scaled(&mut of_input, g, w));
            *g = times(&of_input, mask);
            if dense.input != Input::Attended {
                self.rounding.store(g);
            }
        }
        rows
    }
}

impl Dense {
    fn tensor(&self, part: &str) -> String {
        format!("{}.{part}", self.name)
    }

    fn has_own_row(&self) -> bool {
        self.parts > 1
    }

    fn inputs(&self) -> usize {
        match self.input {
            Input::Attended => self.outputs,
            _ => self.parts * self.width,
        }
    }

    /// The tensors that multiply the input, in the order of its columns.
    fn weight_names(&self) -> Vec<String> {
        if self.input == Input::Attended {
            return Vec::new();
        }
        let mut names = vec![self.tensor("weight")];
        if self.input == Input::Residual {
            names.insert(0, format!("layers.{}.residual.weight", self.layer));
        }
        names
    }

    /// Those tensors side by side, with a row for each output.
    fn matrix(&self, weights: &Parameters) -> Vec<Row> {
        if self.input == Input::Attended {
            let unit = |i| (0..self.outputs).map(|j| f64::from(i == j)).collect();
            return (0..self.outputs).map(unit).collect();
        }
        let mut matrix = vec![Row::new(); self.outputs];
        for name in self.weight_names() {
            let parts = weights[&name].chunks(weights[&name].len() / self.outputs);
            matrix.iter_mut().zip(parts).for_each(|(row, part)| row.extend(part));
        }
        matrix
    }

    fn running_figures(&self, weights: &Parameters) -> RunningFigures {
        RunningFigures {
            means: weights[&self.tensor("norm.running_mean")].clone(),
            variances: weights[&self.tensor("norm.running_var")].clone(),
        }
    }
}

pub fn times(a: &[f64], b: &[f64]) -> Row {
    a.iter().zip(b).map(|(a, b)| a * b).collect()
}
