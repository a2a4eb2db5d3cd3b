//! The dense steps that follow each aggregation, forward and backward, one node at a time.

use std::collections::BTreeMap;

use vrgnn::config::{Config, ModelKind, Norm};
use vrgnn::data::padded;
use vrgnn::random::{Key, Purpose};

use super::draws::dropout_factor;
use super::functions::*;
use super::graph::Rows;

/// By the names in a model file, in PyTorch's layout.
pub type Parameters = BTreeMap<String, Row>;

pub struct Model {
    config: Config,
    steps: Vec<Dense>,
}

struct Dense {
    name: String,
    layer: usize,
    /// The input is `[h_u, z_u]`.
    halves: bool,
    inputs: usize,
    outputs: usize,
    is_last: bool,
}

/// What one dense step did to one node.
struct Trace {
    step: usize,
    mask: Row,
    /// After dropout.
    input: Row,
    /// The normalised product and its inverse deviation.
    norm: Option<(Row, f64)>,
    output: Row,
}

/// One layer's forward pass.
pub struct Pass {
    traces: BTreeMap<u32, Vec<Trace>>,
    pub output: Rows,
}

impl Pass {
    pub fn last_inputs(&self) -> Rows {
        self.traces.iter().map(|(&u, traces)| (u, traces[traces.len() - 1].input.clone())).collect()
    }
}

impl Model {
    pub fn new(config: &Config, features: usize, classes: usize) -> Self {
        let mut steps: Vec<Dense> = vec![];
        let mut push = |name: String, layer, halves| {
            let width = if steps.is_empty() { features } else { config.hidden };
            let inputs = if halves { 2 * width } else { width };
            steps.push(Dense {
                name,
                layer,
                halves,
                inputs,
                outputs: config.hidden,
                is_last: false,
            });
        };
        for layer in 0..config.layers {
            for j in 0..config.dense_layers {
                let halves = j == 0 && config.model == ModelKind::Sage;
                push(format!("layers.{layer}.dense.{j}"), layer, halves);
            }
        }
        if config.head {
            push("head".into(), config.layers - 1, false);
        }
        let last = steps.last_mut().unwrap();
        (last.outputs, last.is_last) = (classes, true);
        Model { config: config.clone(), steps }
    }

    fn has_norm(&self, dense: &Dense) -> bool {
        self.config.norm == Norm::Layer && !dense.is_last
    }

    pub fn zeros(&self) -> Parameters {
        let mut zeros = Parameters::new();
        for dense in &self.steps {
            let mut lens = vec![("weight", dense.outputs * dense.inputs), ("bias", dense.outputs)];
            if self.has_norm(dense) {
                lens.extend([("norm.weight", dense.outputs), ("norm.bias", dense.outputs)]);
            }
            zeros.extend(lens.into_iter().map(|(part, len)| (dense.tensor(part), vec![0.0; len])));
        }
        zeros
    }

    /// What dropout multiplies each input of a dense step by, at a training step.
    fn mask(&self, index: usize, step: Option<u32>, node: u32) -> Row {
        let Dense { halves, inputs, .. } = self.steps[index];
        let Some(step) = step else { return vec![1.0; inputs] };
        let Config { seed, dropout, input_dropout, .. } = self.config;
        let rate = input_dropout.filter(|_| index == 0).unwrap_or(dropout) as f32;
        let key = Key::new(seed, Purpose::Dropout, index).at(step);
        // Masks count columns as the product stores them, with each half padded.
        let half = if halves { inputs / 2 } else { inputs };
        (0..inputs)
            .map(|j| dropout_factor(key, rate, node, j / half * padded(half) + j % half))
            .collect()
    }

    /// Takes the nodes of `z` through a layer's dense steps, with the masks of `step` if given.
    pub fn forward(
        &self,
        weights: &Parameters,
        layer: usize,
        h: &Rows,
        z: &Rows,
        step: Option<u32>,
    ) -> Pass {
        let mut pass = Pass { traces: BTreeMap::new(), output: Rows::new() };
        for (&u, z) in z {
            let mut x = z.clone();
            for (index, dense) in self.steps.iter().enumerate().filter(|(_, d)| d.layer == layer) {
                if dense.halves {
                    x = [h[&u].clone(), x].concat();
                }
                let mask = self.mask(index, step, u);
                let input: Row = x.iter().zip(&mask).map(|(x, factor)| x * factor).collect();
                let tensor = |part| &weights[&dense.tensor(part)];
                let rows = tensor("weight").chunks(dense.inputs).zip(tensor("bias"));
                x = rows.map(|(w, b)| dot(&input, w) + b).collect();
                let mut norm = None;
                if self.has_norm(dense) {
                    let statistics = norm_statistics(&x);
                    let normalized = normalize(&x, statistics);
                    let affine = tensor("norm.weight").iter().zip(tensor("norm.bias"));
                    x = normalized.iter().zip(affine).map(|(x, (w, b))| x * w + b).collect();
                    norm = Some((normalized, statistics[1]));
                }
                if !dense.is_last {
                    x.iter_mut().for_each(|x| *x = activate(self.config.activation, *x));
                }
                let trace = Trace { step: index, mask, input, norm, output: x.clone() };
                pass.traces.entry(u).or_default().push(trace);
            }
            pass.output.insert(u, x);
        }
        pass
    }

    /// Adds to the parameters' gradients, and gives those of GraphSAGE's own rows and of z.
    pub fn backward(
        &self,
        weights: &Parameters,
        pass: &Pass,
        of_output: Rows,
        gradients: &mut Parameters,
    ) -> (Rows, Rows) {
        let (mut of_own, mut of_z) = (Rows::new(), Rows::new());
        for (u, mut g) in of_output {
            for trace in pass.traces[&u].iter().rev() {
                let dense = &self.steps[trace.step];
                let mut add_to = |part, row: &[f64]| {
                    add_scaled(gradients.get_mut(&dense.tensor(part)).unwrap(), 1.0, row);
                };
                if !dense.is_last {
                    let slopes = trace.output.iter().map(|&y| slope(self.config.activation, y));
                    g = times(&g, &Row::from_iter(slopes));
                }
                if let Some((normalized, inverse_deviation)) = &trace.norm {
                    add_to("norm.weight", &times(&g, normalized));
                    add_to("norm.bias", &g);
                    let of_normalized = times(&g, &weights[&dense.tensor("norm.weight")]);
                    g = normalize_backward(normalized, *inverse_deviation, &of_normalized);
                }
                let outer = g.iter().flat_map(|g| trace.input.iter().map(move |x| g * x));
                add_to("weight", &Row::from_iter(outer));
                add_to("bias", &g);
                let mut of_input = vec![0.0; dense.inputs];
                for (w, &g) in weights[&dense.tensor("weight")].chunks(dense.inputs).zip(&g) {
                    add_scaled(&mut of_input, g, w);
                }
                g = times(&of_input, &trace.mask);
                if dense.halves {
                    of_own.insert(u, g.drain(..dense.inputs / 2).collect());
                }
            }
            of_z.insert(u, g);
        }
        (of_own, of_z)
    }
}

impl Dense {
    fn tensor(&self, part: &str) -> String {
        format!("{}.{part}", self.name)
    }
}

fn times(a: &[f64], b: &[f64]) -> Row {
    a.iter().zip(b).map(|(a, b)| a * b).collect()
}
