//! SciPy's sparse matrices, as edges and as features.

use anyhow::{Context, Result, bail, ensure};
use vrgnn_store::buffer::{Buffer, Spill};
use vrgnn_store::graph::Edge;
use vrgnn_store::npy::{Npy, whole_below};
use vrgnn_store::{Features, limits};

use super::feature_entries::FeatureEntries;
use super::features::check_width;
use super::{Importer, check_node_count, check_rows, edges};
use crate::npz::Arrays;

/// Where a matrix in compressed rows has its entries.
pub struct Pattern {
    offsets: Buffer<usize>,
    indices: Buffer<u32>,
}

impl Pattern {
    pub fn read(
        [rows, columns]: [usize; 2],
        arrays: &mut impl Members,
        spill: &Spill,
    ) -> Result<Self> {
        let indices = arrays.member("indices")?.map(spill, |entry, _, number| {
            let column = whole_below(number, columns).with_context(|| {
                format!(
                    "entry {entry} is {number}, but the matrix has {columns} columns, counted from \
                     0; correct the entry or the shape"
                )
            })?;
            Ok(column as u32)
        })?;
        let offsets = arrays.member("indptr")?;
        let (place, offsets) = (offsets.place.clone(), offsets.indices(indices.len() + 1, spill)?);
        ensure!(
            offsets.len() == rows + 1
                && offsets[0] == 0
                && offsets.is_sorted()
                && offsets[rows] == indices.len(),
            "{place} does not mark out {rows} rows of {} entries in all; save the matrix again, after .tocsr()",
            indices.len()
        );
        Ok(Pattern { offsets, indices })
    }

    fn entries(&self) -> impl Iterator<Item = (usize, u32)> {
        self.offsets.windows(2).enumerate().flat_map(|(row, bounds)| {
            self.indices[bounds[0]..bounds[1]].iter().map(move |&column| (row, column))
        })
    }

    /// Adds each entry of `data` to the row of the node that `node_of` gives.
    pub fn copy_rows(
        &self,
        data: Npy,
        features: &mut FeatureEntries,
        node_of: impl Fn(usize) -> usize,
    ) -> Result<()> {
        ensure!(
            data.count() == self.indices.len(),
            "{} does not have a value for each of {} entries",
            data.place,
            self.indices.len()
        );
        let mut entries = self.entries();
        data.for_each(|_, _, number| {
            let (row, column) = entries.next().context("there are too many values")?;
            features.add(node_of(row), column as usize, number)
        })
    }
}

/// The arrays of one matrix, by SciPy's names for them.
pub trait Members {
    fn member(&mut self, name: &str) -> Result<Npy<'_>>;
}

/// A matrix whose arrays' names begin alike.
pub struct Prefixed<'a, 'b>(pub &'a mut Arrays<'b>, pub &'a str);

impl Members for Prefixed<'_, '_> {
    fn member(&mut self, name: &str) -> Result<Npy<'_>> {
        self.0.get(&format!("{}{name}", self.1))
    }
}

impl Prefixed<'_, '_> {
    pub fn shape(&mut self) -> Result<[usize; 2]> {
        let shape = self.member("shape")?;
        let place = shape.place.clone();
        shape.indices(limits::NODES + 1, &Spill::default())?[..]
            .try_into()
            .ok()
            .with_context(|| format!("{place} is not the shape of a matrix"))
    }
}

impl Importer<'_> {
    /// The features in a matrix of compressed rows, which must have one for each node.
    pub(super) fn sparse_features(&self, mut matrix: Prefixed, nodes: usize) -> Result<Features> {
        let place = format!("the matrix `{}*` in {}", matrix.1, matrix.0.path.display());
        let [rows, width] = matrix.shape()?;
        check_rows(rows, nodes, &place)?;
        check_width(width, &place)?;
        let pattern = Pattern::read([nodes, width], &mut matrix, &self.workspace.spill)?;
        let mut features = FeatureEntries::new(self.workspace);
        pattern.copy_rows(matrix.member("data")?, &mut features, |row| row)?;
        features.finish(nodes, width).context(place)
    }

    /// An edge from row to column for each stored entry, whatever its value.
    pub(super) fn adjacency(&self, mut matrix: Prefixed, nodes: usize) -> Result<Buffer<Edge>> {
        let (shape, file) = (matrix.shape()?, matrix.0.path.display().to_string());
        ensure!(
            shape == [check_node_count(nodes, &file)?; 2],
            "{file} has a matrix of shape {shape:?}, but there are {nodes} nodes"
        );
        let format = matrix
            .0
            .optional("format")?
            .map(Npy::texts)
            .transpose()?
            .map_or("csr".into(), |texts| texts.concat());
        match &*format {
            "csr" | "csc" => {
                let pattern = Pattern::read(shape, &mut matrix, &self.workspace.spill)?;
                let mut edges = self.workspace.spill.zeros(pattern.indices.len())?;
                for (edge, (major, minor)) in edges.iter_mut().zip(pattern.entries()) {
                    *edge =
                        if format == "csr" { [major as u32, minor] } else { [minor, major as u32] };
                }
                Ok(edges)
            }
            "coo" => {
                let mut buffer =
                    self.workspace.spill.zeros::<Edge>(matrix.member("row")?.count())?;
                let edges = &mut *buffer;
                for (end, name) in ["row", "col"].into_iter().enumerate() {
                    let ends = matrix.member(name)?;
                    ensure!(
                        ends.shape == [edges.len()],
                        "{} is not a list of {} ids",
                        ends.place,
                        edges.len()
                    );
                    ends.for_each(|edge, _, number| {
                        edges::node(number, nodes).map(|node| edges[edge][end] = node)
                    })?;
                }
                Ok(buffer)
            }
            _ => bail!("{file} holds a matrix in the format `{format}`; save it after .tocsr()"),
        }
    }
}
