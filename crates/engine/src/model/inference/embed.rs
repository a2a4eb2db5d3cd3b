//! A saved model's embeddings, and its scores on links.

use anyhow::{Result, bail};
use vrgnn_store::{Dataset, Links};

use crate::cluster::World;
use crate::config::{LinkScore, ModelKind};
use crate::machine::{Machine, Plan};
use crate::model::{
    Description, Detail, Embeddings, Exam, Model, Objective, Progress, Retrieval, Scores, Thinning,
    TrainingLinks,
};

impl Description {
    /// A model of links gives its embeddings, and so does one whose last layer has no dense step.
    /// Any other's are the input of its last dense step.
    pub(in crate::model) fn outputs_are_embeddings(&self) -> bool {
        self.links.is_some() || self.architecture.model == ModelKind::Light
    }

    pub fn embedding_width(&self) -> usize {
        match self.outputs_are_embeddings() {
            true => self.architecture.classes,
            false => self.architecture.plan().embedding_width(),
        }
    }

    /// How many of a data set's first nodes it has results for: of links, those of every kind.
    pub fn predicted_nodes(&self, dataset: &Dataset) -> usize {
        if self.links.is_some() { dataset.graph.nodes() } else { dataset.predicted_nodes() }
    }

    /// What its outputs are scaled for. Those of a model of labels stay as they are.
    pub fn link_score(&self) -> LinkScore {
        self.links.as_ref().map_or(LinkScore::Dot, |links| links.score)
    }
}

/// The nodes that a link may begin or end at.
pub fn link_ends(links: &Links) -> Vec<u32> {
    let sources = links.ends.sources.clone().filter(|_| !links.ends.are_of_one_kind());
    sources.chain(links.ends.targets.clone()).collect()
}

/// A model's scores on the validation and the test links, each with the baselines beside them.
pub struct LinkEvaluation {
    pub scores: [Scores; 2],
    /// Which links the scores leave out, if any.
    pub remark: Option<String>,
    pub plan: Plan,
}

impl Model {
    /// Those of these nodes, scaled to length 1 for cosines or else as the model scores links.
    pub fn embed(
        &self,
        on: (&Dataset, &Machine),
        thinning: Thinning,
        nodes: Vec<u32>,
        for_cosines: bool,
        progress: Progress,
    ) -> Result<(Embeddings, Plan)> {
        let shape = [on.0.graph.nodes(), self.description.embedding_width()];
        // Scaling them twice would change their last bits.
        let must_scale = for_cosines && self.description.link_score() != LinkScore::Cosine;
        let score = if must_scale { LinkScore::Cosine } else { LinkScore::Dot };
        Embeddings::collect(shape, score, |receive| {
            self.predict(on, thinning, nodes, true, progress, receive)
        })
    }

    pub fn evaluate_links(
        &self,
        (dataset, machine): (&Dataset, &Machine),
        thinning: Thinning,
        progress: Progress,
    ) -> Result<LinkEvaluation> {
        let objective = Objective::matching(&self.description, dataset, &[])?;
        let Some((links, all)) = objective.links().zip(dataset.links.as_ref()) else {
            bail!(
                "the model predicts links, and the data set has labels; import it with --task links"
            )
        };
        let (embeddings, plan) =
            self.embed((dataset, machine), thinning, link_ends(links), false, progress)?;
        let mut scores: [Scores; 2] = crate::with_backend!(machine, |backend| {
            let mut backend = backend;
            let retrieval = &mut Retrieval::new(&mut backend, &embeddings, plan.placement.tables)?;
            let mut score = |part| {
                let exam = Exam::new(links, part, self.description.metric, Detail::Full);
                let sums = exam.sums(retrieval, World::ALONE, progress)?;
                anyhow::Ok(exam.finish(&sums, World::ALONE))
            };
            [score(1)?, score(2)?]
        });
        for table in scores.iter_mut().filter_map(|scores| scores.links.as_mut()) {
            table.add_baselines(links, progress)?;
        }
        Ok(LinkEvaluation { scores, remark: TrainingLinks::remark(all, links), plan })
    }
}
