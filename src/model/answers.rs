//! The columns of a table of predictions.

use super::{Description, argmax, sigmoid, softmax};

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
    fn has_one_label(&self) -> bool {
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

    /// The figure under an answer, from a node's predictions. A label's is its class.
    pub fn figure(&self, answer: Answer, outputs: &[f32]) -> f32 {
        match answer {
            Answer::Label => argmax(outputs) as f32,
            Answer::Confidence => softmax(outputs, argmax(outputs)) as f32,
            Answer::Output(class) if self.has_one_label() => softmax(outputs, class) as f32,
            Answer::Output(class) if self.multi_label => sigmoid(outputs[class]) as f32,
            Answer::Output(column) => outputs[column],
        }
    }

    /// It orders nodes as [`Answer::Output`] does, and still tells them apart where that rounds to 1.
    pub fn rank(&self, class: usize, outputs: &[f32]) -> f32 {
        if self.has_one_label() { super::score::log_odds(outputs, class) } else { outputs[class] }
    }
}
