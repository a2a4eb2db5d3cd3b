//! The last layer's inputs, where they are the embeddings but not what that layer sums.

use anyhow::Result;

use crate::backend::{Backend, Dropout, Matrix, Memory, Source};
use crate::model::{Chunk, Subject, Table, staging};

pub struct KeptInputs<M: Memory> {
    table: Table<M>,
    /// Those of a chunk.
    rows: Matrix<M>,
}

impl<M: Memory> KeptInputs<M> {
    pub fn new(memory: &mut M, subject: Subject, width: usize) -> Result<Self> {
        Ok(KeptInputs {
            table: Table::new(memory, subject.placement.tables, subject.nodes(), width)?,
            rows: staging(memory, subject.chunk_rows(), width)?,
        })
    }
}

impl<B: Backend> KeptInputs<B> {
    pub fn keep(&mut self, backend: &mut B, chunk: &Chunk<B>, source: Source<B>) -> Result<()> {
        backend.dropout(Dropout {
            rows: chunk.rows(),
            source,
            mask: None,
            first_column: 0,
            output: &mut self.rows,
        });
        chunk.store(backend, &self.rows, &mut self.table)
    }

    pub fn recall(&mut self, backend: &mut B, chunk: &Chunk<B>) -> Result<&Matrix<B>> {
        self.table.stage(backend, chunk.nodes(), &mut self.rows)?;
        if let Some(source) = self.table.source() {
            backend.dropout(Dropout {
                rows: chunk.rows(),
                source,
                mask: None,
                first_column: 0,
                output: &mut self.rows,
            });
        }
        Ok(&self.rows)
    }
}
