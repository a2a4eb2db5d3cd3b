//! The kind of each listed edge, as it is read.

use anyhow::{Result, ensure};
use vrgnn_store::buffer::{Buffer, Spill};
use vrgnn_store::ids::Interner;
use vrgnn_store::limits;

use crate::table::cell;

pub struct EdgeKinds {
    names: Interner,
    numbers: Buffer<u16>,
}

impl EdgeKinds {
    pub fn new(spill: &Spill) -> Result<Self> {
        Ok(EdgeKinds { names: Interner::new(spill)?, numbers: spill.empty() })
    }

    pub fn push(&mut self, name: &[u8]) -> Result<()> {
        let (number, _) =
            self.names.insert(vrgnn_store::names::same_number(cell::text(name)?).as_bytes())?;
        ensure!(
            self.names.count() <= limits::EDGE_KINDS,
            "there are more kinds of edge than the limit of {}; group them, or leave their column out with --ignore",
            limits::EDGE_KINDS
        );
        self.numbers.push(number as u16)
    }

    /// The name that all edges share, if they do.
    pub fn only_name(&self) -> Option<String> {
        (self.names.count() == 1).then(|| String::from_utf8_lossy(self.names.get(0)).into_owned())
    }

    /// The names in order, by value if all are numbers, and each edge's place among them. `None` for one kind.
    pub fn finish(mut self) -> Option<(Vec<String>, Buffer<u16>)> {
        let name = |number: usize| String::from_utf8_lossy(self.names.get(number)).into_owned();
        let mut named =
            Vec::from_iter((0..self.names.count()).map(|number| (name(number), number)));
        named.sort_unstable();
        if named.iter().all(|(name, _)| name.parse::<i64>().is_ok()) {
            named.sort_by_key(|(name, _)| name.parse::<i64>().ok());
        }
        let mut places = vec![0; named.len()];
        named.iter().zip(0..=u16::MAX).for_each(|(&(_, number), place)| places[number] = place);
        self.numbers.iter_mut().for_each(|number| *number = places[usize::from(*number)]);
        (named.len() > 1).then(|| (named.into_iter().map(|(name, _)| name).collect(), self.numbers))
    }
}
