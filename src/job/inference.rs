//! Applies a trained model to some data.

use anyhow::{Result, ensure};

use super::front::announce_placement;
use super::{Data, Front, choose_machine};
use crate::cluster::World;
use crate::config::Config;
use crate::data::{Check, Dataset, Resources, transient};
use crate::machine::{Machine, Plan};
use crate::model::{Model, Outputs, Thinning};
use crate::report::evaluation::{Evaluation, Request};
use crate::train::Interrupted;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Evaluation,
    Prediction,
    /// A few nodes take far less time than a check of the whole store.
    PredictionOfSome,
}

/// A model, with data that has been read as its own was.
pub struct Applied<'a> {
    pub(super) model: &'a Model,
    pub dataset: Dataset,
    pub machine: Machine,
}

impl<'a> Applied<'a> {
    /// Of the settings, only the machine's count.
    pub fn new(
        model: &'a Model,
        data: Data,
        purpose: Purpose,
        config: &Config,
        front: &mut dyn Front,
    ) -> Result<Self> {
        let machine = choose_machine(World::ALONE, config, front)?;
        let expectation =
            || Ok(Some(model.description.expectation(purpose == Purpose::Evaluation)));
        let check =
            if purpose == Purpose::PredictionOfSome { Check::IfChanged } else { Check::Always };
        let mut dataset = data.prepare(expectation, check, config, front)?.dataset;
        // What import said of the data has been said. Only a new encoding has more to say.
        dataset.provenance.notes.clear();
        if !model.description.suits_inference(&dataset)? {
            let observer = &*front.import_observer();
            let resources = Resources { observer, ..Resources::within(config.memory_limit) };
            dataset =
                transient::recoded(&dataset, model.description.expectation(false), resources)?;
        }
        dataset.provenance.notes.iter().for_each(|note| front.remark(note));
        if purpose != Purpose::Evaluation {
            dataset = dataset.with_every_link();
        }
        Ok(Applied { model, dataset, machine })
    }

    pub fn evaluate(&self, request: &Request, front: &mut dyn Front) -> Result<Evaluation> {
        let evaluation = request.evaluate(
            self.model.clone(),
            &self.dataset,
            &self.machine,
            &mut progress(front),
        )?;
        announce_placement(evaluation.placement, &self.machine, front);
        evaluation.doubt.iter().for_each(|text| front.remark(text));
        Ok(evaluation)
    }

    /// As [`Model::predict`].
    pub fn predict(
        &self,
        nodes: Vec<u32>,
        thinning: Thinning,
        embeddings: bool,
        front: &mut dyn Front,
        receive: &mut dyn FnMut(Outputs) -> Result<()>,
    ) -> Result<Plan> {
        let on = (&self.dataset, &self.machine);
        let plan =
            self.model.predict(on, thinning, nodes, embeddings, &mut progress(front), receive)?;
        announce_placement(plan.placement, &self.machine, front);
        Ok(plan)
    }
}

pub(super) fn progress(front: &mut dyn Front) -> impl FnMut(usize, usize) -> Result<()> {
    |done, total| {
        front.inferred(done, total);
        ensure!(!front.interrupted(), Interrupted::default());
        Ok(())
    }
}
