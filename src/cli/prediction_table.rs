//! Turns each node's outputs into a row of predictions.

use anyhow::Result;

use super::table_file::{Cell, Holds, Sink, TableFile};
use crate::data::Dataset;
use crate::model::{Answer, Description};

pub trait Rows {
    fn push(&mut self, node: u32, outputs: &[f32]) -> Result<()>;
    /// As [`TableFile::finish`].
    fn finish(self: Box<Self>) -> Result<usize>;
}

/// A table with the nodes' ids, and then these answers.
pub struct Answers<'a> {
    pub model: &'a Description,
    pub dataset: &'a Dataset,
    pub answers: &'a [(String, Answer)],
    pub file: Box<dyn TableFile + 'a>,
}

pub fn holds(model: &Description, answer: Answer) -> Holds<'static> {
    match answer {
        Answer::Label => Holds::Text,
        _ if model.needs_float64() => Holds::Float64,
        _ => Holds::Float32,
    }
}

impl Rows for Answers<'_> {
    fn push(&mut self, node: u32, outputs: &[f32]) -> Result<()> {
        let Answers { model, dataset, answers, .. } = *self;
        let cell = |((_, answer), figure): (&(String, Answer), f64)| match answer {
            Answer::Label => Cell::Text(model.class_names[figure as usize].as_str().into()),
            _ => Cell::Number(figure),
        };
        let cells = answers.iter().zip(model.figures(answers, outputs)).map(cell);
        self.file.push(&mut [Cell::Text(dataset.node_id(node))].into_iter().chain(cells))
    }

    fn finish(self: Box<Self>) -> Result<usize> {
        self.file.finish()
    }
}

/// The raw outputs, as the data of a `.npy` file.
pub struct Raw<'a> {
    pub model: &'a Description,
    pub sink: Sink<'a>,
}

impl Rows for Raw<'_> {
    fn push(&mut self, _: u32, outputs: &[f32]) -> Result<()> {
        if self.model.needs_float64() {
            let quantities = Vec::from_iter(self.model.with_offsets(outputs));
            return Ok(self.sink.write_all(bytemuck::cast_slice(&quantities))?);
        }
        Ok(self.sink.write_all(bytemuck::cast_slice(outputs))?)
    }

    fn finish(self: Box<Self>) -> Result<usize> {
        Ok(0)
    }
}

/// Holds rows back, and in the end passes on those that rank highest for a class, in that order.
pub struct Top<'a> {
    pub model: &'a Description,
    pub class: usize,
    pub count: usize,
    /// Each one's rank, node and outputs.
    pub held: Vec<(f32, u32, Box<[f32]>)>,
    pub rest: Box<dyn Rows + 'a>,
}

impl Top<'_> {
    /// Of two that tie, the earlier stays.
    fn trim(&mut self) {
        self.held.sort_by(|a, b| b.0.total_cmp(&a.0));
        self.held.truncate(self.count);
    }
}

impl Rows for Top<'_> {
    fn push(&mut self, node: u32, outputs: &[f32]) -> Result<()> {
        self.held.push((self.model.rank(self.class, outputs), node, outputs.into()));
        if self.held.len() >= 2 * self.count + 1024 {
            self.trim();
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<usize> {
        self.trim();
        self.held.iter().try_for_each(|(_, node, outputs)| self.rest.push(*node, outputs))?;
        self.rest.finish()
    }
}
