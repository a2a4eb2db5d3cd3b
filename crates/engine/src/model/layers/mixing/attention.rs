//! Multiplies and scores each source first, and then sums the products with weights from the scores.
//!
//! With a control variate the weights come from the history alone, over every edge. So the history
//! of the rows' whole neighbourhood is multiplied and scored like any sources, and the sampled
//! sources only correct it, by their difference from it.

use anyhow::Result;

use super::source_product::SourceProduct;
use super::{Backward, Mixer, Products, Sources, Summands};
use crate::backend::*;
use crate::estimator::{Recall, Site};
use crate::model::layers::arranged::ArrangedWeight;
use crate::model::layers::dense_step::DenseUnit;
use crate::model::{
    Arithmetic, AttentionPlan, BackwardPass, Input, LayerCapacity, LayerPlan, LayerSize,
    Neighborhood, Pass,
};
use crate::sampler::{Draw, Sample};

pub struct Attending<M: Memory> {
    product: SourceProduct<M>,
    sources: ScoredSources<M>,
    /// The forward pass leaves it for the backward one.
    saved: Matrix<M>,
}

pub fn arithmetic(plan: &LayerPlan, heads: Heads, size: LayerSize) -> Arithmetic {
    let values = (heads.count * heads.width) as f64;
    let products = values + f64::from(heads.has_residual) * plan.steps[0].outputs as f64;
    Arithmetic {
        aggregation: (plan.terms(size) + size.rows as f64) * values,
        product: size.sources as f64 * plan.row_values() * products,
    }
}

impl<M: Memory> Attending<M> {
    pub fn new(
        memory: &mut M,
        plan: &LayerPlan,
        capacity: LayerCapacity,
        pass: Pass,
    ) -> Result<Self> {
        let attention = plan.steps[0].attention.as_ref().expect("the layer attends");
        Ok(Attending {
            product: SourceProduct::new(memory, plan, capacity, pass)?,
            sources: ScoredSources::new(memory, attention, plan.source_width(), capacity)?,
            saved: Matrix::with_precision(
                memory,
                capacity.rows,
                attention.heads.saved_width(),
                Precision::F32,
            )?,
        })
    }
}

impl<B: Backend> Mixer<B> for Attending<B> {
    fn load_weights(&mut self, backend: &mut B, weights: &Weights<B>) {
        self.product.load_weights(backend, weights);
    }

    fn prepare(&mut self, backend: &mut B, sources: Sources<B>, products: &mut Products<B>) {
        self.product.forward(backend, &sources, products);
        let Sources { rows, input, weights, recall, .. } = sources;
        let whole = recall.as_ref().map(|recall| recall.whole);
        if let Some((recall, weight)) = recall.zip(self.product.dense_weight()) {
            self.sources.recall(backend, recall, (rows, input.dense().matrix), weight, weights);
        }
        self.sources.score(backend, rows, products.matrix(), weights, whole);
    }

    fn prepared<'a>(&'a self, _input: Input<'a, B>, _products: &'a Products<B>) -> Input<'a, B> {
        self.sources.output()
    }

    fn mix(
        &mut self,
        backend: &mut B,
        neighborhood: Neighborhood<B>,
        summands: Summands<B>,
        first: Option<&mut DenseUnit<B>>,
        weights: &Weights<B>,
        clock: Option<&Clock<B>>,
    ) {
        let Some(first) = first else { return };
        let Neighborhood { graph, rows, neighbors, .. } = neighborhood;
        let input = match summands {
            Summands::Fresh(..) => self.sources.output(),
            Summands::Stored(input) => input,
        };
        let by_row =
            |neighbors, matrix| Attended { neighbors, scored: Source { matrix, by_node: false } };
        let (main, correction) = match (input, neighborhood.whole()) {
            (Input::Corrected { history, differences }, Some(whole)) => (
                by_row(whole.samples[0].neighbors(whole.frontier.rows(1)), history),
                Some(by_row(neighbors, differences)),
            ),
            _ => (Attended { neighbors, scored: input.dense() }, None),
        };
        let (epilogue, output) = first.product_target(weights, clock);
        let heads = self.sources.heads;
        backend.attention(Attention {
            graph,
            rows,
            heads,
            main,
            correction,
            epilogue,
            saved: &mut self.saved,
            output,
        });
    }

    fn backward(&mut self, backend: &mut B, backward: Backward<B>, pass: &mut BackwardPass<B>) {
        backward.bias_gradient(backend, pass);
        let Backward { first, block, previous, features, products, .. } = backward;
        let (site, _) = block.expect("an attending layer has a block");
        let output = products.with_width(first.step.products_width());
        self.sources.backward(
            backend,
            &site,
            (first.output.gradient(), &mut self.saved),
            output,
            pass,
        );
        let input = previous.as_ref().map(|previous| &previous.values).or(features);
        self.product.weight_gradient(backend, site.sources, input, output, pass);
        if let Some(weight) = self.product.dense_weight() {
            self.sources.add_history_gradient(backend, &site, weight, pass);
        }
        self.product.input_gradient(backend, site.sources, output, previous, pass);
    }
}

/// The sources' scored rows, which the backward pass needs too.
struct ScoredSources<M: Memory> {
    heads: Heads,
    vectors: AttentionVectors,
    scored: Matrix<M>,
    history: Option<ScoredHistory<M>>,
}

/// With a row for each node of the whole neighbourhood.
struct ScoredHistory<M: Memory> {
    /// A copy, because the history moves on before the backward pass.
    inputs: Matrix<M>,
    /// The products, and later their gradient.
    products: Matrix<M>,
    scored: Matrix<M>,
}

impl<M: Memory> ScoredSources<M> {
    fn new(
        memory: &mut M,
        plan: &AttentionPlan,
        inputs: usize,
        capacity: LayerCapacity,
    ) -> Result<Self> {
        let heads = plan.heads;
        let history = capacity.whole_sources.map(|rows| {
            anyhow::Ok(ScoredHistory {
                inputs: Matrix::new(memory, rows, inputs)?,
                products: Matrix::new(memory, rows, heads.products_width())?,
                scored: Matrix::new(memory, rows, heads.scored_width())?,
            })
        });
        Ok(ScoredSources {
            heads,
            vectors: plan.vectors,
            history: history.transpose()?,
            scored: Matrix::new(memory, capacity.sources, heads.scored_width())?,
        })
    }

    fn output(&self) -> Input<'_, M> {
        match &self.history {
            Some(history) => {
                Input::Corrected { history: &history.scored, differences: &self.scored }
            }
            None => Input::by_row(&self.scored),
        }
    }
}

impl<B: Backend> ScoredSources<B> {
    /// Scores the history of the whole neighbourhood, and then puts the sources' `rows` in it.
    fn recall(
        &mut self,
        backend: &mut B,
        recall: Recall<B>,
        rows: (Rows<B>, &Matrix<B>),
        weight: &ArrangedWeight<B>,
        weights: &Weights<B>,
    ) {
        let ScoredHistory { inputs, products, scored } =
            self.history.as_mut().expect("a layer with a history has room for it");
        let whole = recall.whole.frontier.rows(1);
        let source = Source { matrix: recall.history, by_node: true };
        backend.dropout(Dropout {
            rows: whole,
            source,
            mask: None,
            first_column: 0,
            output: inputs,
        });
        weight.multiply(backend, whole, inputs, products);
        backend.attention_scores(AttentionScores {
            rows: whole,
            heads: self.heads,
            products,
            weights,
            vectors: self.vectors,
            baseline: None,
            output: scored,
        });
        if !recall.is_frozen {
            backend.scatter(Scatter { rows: rows.0, source: rows.1, table: recall.history });
        }
    }

    /// `whole` is the neighbourhood that has been recalled, if one has.
    fn score(
        &mut self,
        backend: &mut B,
        rows: Rows<B>,
        products: &Matrix<B>,
        weights: &Weights<B>,
        whole: Option<&Draw<B>>,
    ) {
        let baseline = self.history.as_ref().zip(whole).map(|(history, whole)| Baseline {
            scored: &history.scored,
            position: &whole.frontier.position,
        });
        backend.attention_scores(AttentionScores {
            rows,
            heads: self.heads,
            products,
            weights,
            vectors: self.vectors,
            baseline,
            output: &mut self.scored,
        });
    }

    /// From the gradient of the first step's product to those of the sources' products.
    fn backward(
        &mut self,
        backend: &mut B,
        site: &Site<B>,
        (gradient, saved): (&Matrix<B>, &mut Matrix<B>),
        output: &mut Matrix<B>,
        pass: &mut BackwardPass<B>,
    ) {
        let sampled = from_sources(site.sample, site.sources, &self.scored, output);
        let (main, correction) = match self.history.as_mut().zip(site.sample.whole.as_deref()) {
            Some((history, Draw { frontier, samples, .. })) => (
                from_sources(&samples[0], frontier.rows(1), &history.scored, &mut history.products),
                Some((sampled, site.position)),
            ),
            None => (sampled, None),
        };
        backend.attention_backward(AttentionBackward {
            graph: site.graph,
            destinations: site.destinations,
            heads: self.heads,
            main,
            correction,
            gradient,
            saved,
            weights: pass.weights,
            vectors: self.vectors,
            gradients: pass.gradients,
        });
    }

    /// Adds the weight's gradient through the history's products to that through the sources'.
    fn add_history_gradient(
        &self,
        backend: &mut B,
        site: &Site<B>,
        weight: &mut ArrangedWeight<B>,
        pass: &mut BackwardPass<B>,
    ) {
        if let Some((history, whole)) = self.history.as_ref().zip(site.sample.whole.as_deref()) {
            weight.multiply_backward(
                backend,
                whole.frontier.rows(1),
                &history.inputs,
                &history.products,
            );
            weight.add_gradient(backend, pass.gradients);
        }
    }
}

fn from_sources<'a, M: Memory>(
    sample: &'a Sample<M>,
    sources: Rows<'a, M>,
    scored: &'a Matrix<M>,
    output: &'a mut Matrix<M>,
) -> AttendedBackward<'a, M> {
    AttendedBackward {
        sources,
        transposed: sample.transposed(),
        scales: &sample.block.scales,
        scored,
        output,
    }
}
