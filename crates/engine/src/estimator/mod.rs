//! Turns a layer's sampled edges into an estimate of its exact aggregate.
//!
//! CVD and SCSC need a second forward pass over the same blocks, which carries no gradient. It runs
//! first, as the *companion*, and leaves in the estimator what the main pass needs.

use anyhow::Result;

use crate::backend::*;
use crate::config::{Config, EstimatorKind};
use crate::model::Wiring;
use crate::sampler::{Draw, HopPlan, Sample};

/// One layer's state.
pub enum Estimator<M: Memory> {
    Plain,
    /// CV, or with `roots` CVD.
    Control {
        history: Matrix<M>,
        /// The exact sum over the history; after CVD's companion, the whole estimate for μ.
        offset: Matrix<M>,
        roots: Option<Scales<M>>,
        /// Whether the history never changes.
        is_frozen: bool,
    },
    /// SCO and SpSC, or with `recalled` SCSC.
    MovingAverage {
        state: MovingAverage<M>,
        beta: Beta,
        debias: bool,
        recalled: Option<Matrix<M>>,
    },
}

/// Which forward pass this is.
pub enum Role<'a, M: Memory> {
    /// With the companion's input to this layer, if there is a companion.
    Main(Option<Source<'a, M>>),
    Companion,
}

/// A sampled layer's place in a step.
pub struct Site<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    pub destinations: Rows<'a, M>,
    pub sources: Rows<'a, M>,
    /// By node: its place among the step's nodes.
    pub position: &'a M::Buffer<u32>,
    pub sample: &'a Sample<M>,
    pub own_row: OwnRow,
    pub clock: &'a Clock<M>,
}

impl<'a, M: Memory> Site<'a, M> {
    /// The rows of the block: the destinations, or their pairs.
    fn lists(&self) -> Rows<'a, M> {
        self.sample.lists(self.destinations)
    }
}

/// A control variate's history, for a layer that reads it itself because it attends.
pub struct Recall<'a, M: Memory> {
    /// Every edge of the layer's rows.
    pub whole: &'a Draw<M>,
    pub history: &'a mut Matrix<M>,
    /// Whether the history never changes.
    pub is_frozen: bool,
}

impl EstimatorKind {
    pub fn has_companion(self) -> bool {
        matches!(self, Self::Cvd | Self::Scsc)
    }

    pub fn has_moving_average(self) -> bool {
        matches!(self, Self::Sco | Self::Spsc | Self::Scsc)
    }

    pub fn is_control_variate(self) -> bool {
        matches!(self, Self::Cv | Self::Cvd)
    }
}

impl<M: Memory> Estimator<M> {
    pub fn new(
        memory: &mut M,
        home: Home,
        config: &Config,
        beta: Beta,
        wiring: &Wiring,
        plan: &HopPlan,
        width: usize,
    ) -> Result<Self> {
        let kind = config.estimator;
        let hop = plan.capacity;
        let by_row =
            |memory: &mut M| Matrix::with_precision(memory, hop.lists, width, Precision::F32);
        Ok(match kind {
            EstimatorKind::Plain => Estimator::Plain,
            EstimatorKind::Cv | EstimatorKind::Cvd => {
                let history = Matrix::zeros(memory, home, wiring.nodes(), width)?;
                let roots = kind
                    .has_companion()
                    .then(|| Scales::new(memory, hop.lists, hop.sources))
                    .transpose()?;
                // A layer that is given its whole neighbourhood sums the history itself.
                let offset_rows = if plan.whole.is_some() { 0 } else { hop.lists };
                let offset = Matrix::with_precision(memory, offset_rows, width, Precision::F32)?;
                Estimator::Control { history, offset, roots, is_frozen: false }
            }
            EstimatorKind::Sco | EstimatorKind::Spsc | EstimatorKind::Scsc => {
                let lifetime = if kind == EstimatorKind::Sco { u32::MAX } else { config.chunks };
                Estimator::MovingAverage {
                    state: MovingAverage::new(
                        memory,
                        home,
                        wiring.list_count(),
                        plan.ring_rows,
                        width,
                        lifetime,
                    )?,
                    beta,
                    debias: config.debias,
                    recalled: kind.has_companion().then(|| by_row(memory)).transpose()?,
                }
            }
        })
    }

    /// Stops a control variate from updating its history, and gives that to be filled.
    pub fn freeze_history(&mut self) -> Option<&mut Matrix<M>> {
        let Estimator::Control { history, is_frozen, .. } = self else { return None };
        *is_frozen = true;
        Some(history)
    }

    pub fn recall<'a>(&'a mut self, site: &Site<'a, M>) -> Option<Recall<'a, M>> {
        let Estimator::Control { history, is_frozen, .. } = self else { return None };
        Some(Recall { whole: site.sample.whole.as_deref()?, history, is_frozen: *is_frozen })
    }

    /// What carries over from one step to the next.
    pub fn state(&mut self, prefix: &str, graph_lists: usize) -> Vec<Named<'_, M>> {
        let name = |part: &str| format!("{prefix}.{part}");
        match self {
            Estimator::Plain | Estimator::Control { is_frozen: true, .. } => Vec::new(),
            Estimator::Control { history, .. } => vec![Named::matrix(name("history"), history)],
            Estimator::MovingAverage { state, .. } => {
                let slots = state.mean.rows;
                let mut buffers = vec![
                    Named::matrix(name("mean"), &mut state.mean),
                    Named::vector(name("mass"), slots, AnyBuffer::F32(&mut state.mass)),
                    Named::vector(
                        name("stamp"),
                        slots,
                        AnyBuffer::Index(&mut state.stamp, usize::MAX),
                    ),
                ];
                if state.slots != Slots::PerNode {
                    buffers.extend([
                        Named::vector(
                            name("slot_of"),
                            graph_lists,
                            AnyBuffer::Index(&mut state.slot_of, slots),
                        ),
                        Named::vector(
                            name("owner"),
                            slots,
                            AnyBuffer::Index(&mut state.owner, graph_lists),
                        ),
                    ]);
                }
                buffers
            }
        }
    }
}

impl<B: Backend> Estimator<B> {
    pub fn forward(
        &mut self,
        backend: &mut B,
        site: &Site<B>,
        role: &Role<B>,
        source: Source<B>,
        (output, mask): (&mut Matrix<B>, Option<Mask<B>>),
    ) {
        let Site { graph, sources, own_row, clock, sample: Sample { block, .. }, .. } = *site;
        let rows = site.lists();
        let mut aggregate = |backend: &mut B, scales: &Scales<B>, estimate: Estimate<B>| {
            let neighbors =
                Neighbors::Sampled { edges: &block.edges, scales, sources, by_node: block.by_node };
            backend.aggregate(Aggregate {
                graph,
                rows,
                neighbors,
                source,
                own_row,
                estimate,
                mask,
                output,
            });
        };
        match (self, role) {
            (Estimator::Plain, _) => aggregate(backend, &block.scales, Estimate::Plain),
            (
                Estimator::Control { offset, roots: Some(roots), .. },
                &Role::Main(Some(baseline)),
            ) => {
                backend.root_scales(RootScales {
                    graph,
                    destinations: rows,
                    sources,
                    scales: &block.scales,
                    roots,
                });
                aggregate(
                    backend,
                    roots,
                    Estimate::Control { baseline, offset, accumulate: false },
                );
            }
            (Estimator::Control { history, offset, is_frozen, .. }, _) => {
                backend.sum_history(SumHistory { graph, rows, history, output: offset });
                let (baseline, accumulate) =
                    (Source { matrix: history, by_node: true }, matches!(role, Role::Companion));
                aggregate(
                    backend,
                    &block.scales,
                    Estimate::Control { baseline, offset, accumulate },
                );
                if !*is_frozen {
                    backend.scatter(Scatter {
                        rows: sources,
                        source: source.matrix,
                        table: history,
                    });
                }
            }
            (
                &mut Estimator::MovingAverage { ref mut state, beta, debias, ref mut recalled },
                _,
            ) => {
                let pass = match (recalled, role) {
                    (None, _) => BlendPass::Average,
                    (Some(recalled), Role::Companion) => BlendPass::Recall(recalled),
                    (Some(recalled), Role::Main(_)) => BlendPass::Correct(recalled),
                };
                if !matches!(pass, BlendPass::Correct(_)) {
                    backend.moving_average(&mut MovingAverageStep { rows, beta, clock, state });
                }
                aggregate(
                    backend,
                    &block.scales,
                    Estimate::MovingAverage(Blend { state, beta, debias, clock, pass }),
                );
            }
        }
    }

    /// No gradient flows into any state, so this is the sampled sum's backward pass.
    pub fn backward(
        &self,
        backend: &mut B,
        site: &Site<B>,
        gradient: &Matrix<B>,
        GradientTarget { mask, gate, output }: GradientTarget<B>,
    ) {
        let Site { graph, sources, own_row, sample, .. } = *site;
        let destinations = site.lists();
        let scales = match self {
            Estimator::Control { roots: Some(roots), .. } => roots,
            _ => &sample.block.scales,
        };
        let transposed = sample.transposed();
        backend.aggregate_backward(AggregateBackward {
            graph,
            destinations,
            sources,
            transposed,
            scales,
            own_row,
            gradient,
            mask,
            gate,
            output,
        });
    }
}
