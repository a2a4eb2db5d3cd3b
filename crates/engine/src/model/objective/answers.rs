//! The columns of a table of predictions.

use crate::backend::log_sum_exp;
use crate::model::objective::logits::log_odds;
use crate::model::{Description, argmax, sigmoid};

/// What a column holds for each node.
#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    /// The name of the likeliest class.
    Label,
    /// The probability of that class.
    Confidence,
    /// The probability of this class, or the value of this quantity.
    Output(usize),
}

impl Description {
    pub fn has_one_label(&self) -> bool {
        !self.multi_label && self.units.is_empty()
    }

    /// With their headings. A model that gives one label also has the probabilities of these classes.
    pub fn answers(&self, classes: impl Iterator<Item = usize>) -> Vec<(String, Answer)> {
        if !self.has_one_label() {
            return self.class_names.iter().cloned().zip((0..).map(Answer::Output)).collect();
        }
        let usual =
            [("label".to_owned(), Answer::Label), ("probability".to_owned(), Answer::Confidence)];
        let probabilities =
            classes.map(|class| (format!("p_{}", self.class_names[class]), Answer::Output(class)));
        usual.into_iter().chain(probabilities).collect()
    }

    /// The figure under each answer, from a node's predictions. A label's is its class.
    pub fn figures<'a>(
        &'a self,
        answers: &'a [(String, Answer)],
        outputs: &'a [f32],
    ) -> impl Iterator<Item = f64> + 'a {
        // Once for the node, or else its probabilities would take time quadratic in the classes.
        let log_total = self.has_one_label().then(|| log_sum_exp(outputs));
        let output = move |column: usize| match log_total {
            Some(log_total) => (f64::from(outputs[column]) - log_total).exp(),
            None if self.multi_label => sigmoid(outputs[column]),
            None => f64::from(outputs[column]) + self.units[column].offset,
        };
        answers.iter().map(move |(_, answer)| match *answer {
            Answer::Label => argmax(outputs) as f64,
            Answer::Confidence => output(argmax(outputs)),
            Answer::Output(column) => output(column),
        })
    }

    /// Whether its quantities lie so far from 0 that only float64 tells them apart.
    pub fn needs_float64(&self) -> bool {
        self.units.iter().any(|unit| unit.offset != 0.0)
    }

    /// Rows of quantities, with their offsets added.
    pub fn with_offsets<'a>(&'a self, outputs: &'a [f32]) -> impl Iterator<Item = f64> + 'a {
        let units = self.units.iter().cycle();
        outputs.iter().zip(units).map(|(&output, unit)| f64::from(output) + unit.offset)
    }

    /// It orders nodes as [`Answer::Output`] does, and still tells them apart where that rounds to 1.
    pub fn rank(&self, class: usize, outputs: &[f32]) -> f32 {
        if self.has_one_label() { log_odds(outputs, class) } else { outputs[class] }
    }
}
