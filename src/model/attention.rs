//! An attending layer's passes, from its sources' products to its first step's product.
//!
//! With a control variate the weights come from the history alone, over every edge. So the history
//! of the rows' whole neighbourhood is multiplied and scored like any sources, and the sampled
//! sources only correct it, by their difference from it.

use anyhow::Result;

use super::arranged::ArrangedWeight;
use super::{AttentionPlan, BackwardPass, Input, LayerCapacity, Neighborhood};
use crate::backend::*;
use crate::estimator::{Recall, Site};
use crate::sampler::{Draw, Sample};

/// The sources' scored rows, which the backward pass needs too.
pub struct ScoredSources<M: Memory> {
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
    pub fn new(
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

    pub fn output(&self) -> Input<'_, M> {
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
    pub fn recall(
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
    pub fn score(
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
    pub fn backward(
        &mut self,
        backend: &mut B,
        site: &Site<B>,
        (gradient, saved): (&Matrix<B>, &mut Matrix<B>),
        output: &mut Matrix<B>,
        pass: &mut BackwardPass<B>,
    ) {
        let sampled = from_sources(site.sample, site.sources, &self.scored, output);
        let (main, correction) = match self.history.as_mut().zip(site.sample.whole.as_deref()) {
            Some((history, Draw { frontier, samples })) => (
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
    pub fn add_history_gradient(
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

impl<B: Backend> Neighborhood<'_, B> {
    /// `input` is what [`ScoredSources::output`] gave, or a table of such rows.
    pub fn attend(
        &self,
        backend: &mut B,
        input: Input<B>,
        heads: Heads,
        saved: &mut Matrix<B>,
        (epilogue, output): (Epilogue<B>, &mut Matrix<B>),
    ) {
        let by_row =
            |neighbors, matrix| Attended { neighbors, scored: Source { matrix, by_node: false } };
        let (main, correction) = match (input, self.whole()) {
            (Input::Corrected { history, differences }, Some(whole)) => (
                by_row(whole.samples[0].neighbors(), history),
                Some(by_row(self.neighbors, differences)),
            ),
            _ => (Attended { neighbors: self.neighbors, scored: input.dense() }, None),
        };
        backend.attention(Attention {
            graph: self.graph,
            rows: self.rows,
            heads,
            main,
            correction,
            epilogue,
            saved,
            output,
        });
    }
}
