//! The ids that nodes have within their own kind, as the user's tables give them.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::Result;

use super::buffer::Spill;
use super::dataset::node_id;
use super::random::Key;
use super::{Dataset, IdLookup, NodeKind, Texts};

#[derive(Clone, Copy)]
pub struct NodeNames<'a> {
    /// As in a [`Dataset`].
    pub ids: Option<&'a Texts>,
    pub kinds: &'a [NodeKind],
    pub nodes: usize,
}

/// Finds the nodes of one kind by their own ids.
pub struct KindLookup {
    /// It counts from `first`.
    pub ids: IdLookup,
    pub first: u32,
    /// `None` if there is only one kind.
    pub kind: Option<String>,
}

impl Dataset {
    pub fn node_names(&self) -> NodeNames<'_> {
        NodeNames { ids: self.ids.as_ref(), kinds: &self.node_kinds, nodes: self.graph.nodes() }
    }
}

impl<'a> NodeNames<'a> {
    pub fn kind_ranges(self) -> impl Iterator<Item = (&'a str, Range<u32>)> {
        self.kinds.iter().scan(0, |end, kind| {
            let start = std::mem::replace(end, *end + kind.nodes as u32);
            Some((&*kind.name, start..*end))
        })
    }

    /// The name of a node's kind, if there are several, and all the nodes of that kind.
    pub fn kind_of(self, node: u32) -> (Option<&'a str>, Range<u32>) {
        let found = self.kind_ranges().find(|(_, nodes)| nodes.contains(&node));
        found.map_or((None, 0..self.nodes as u32), |(name, nodes)| (Some(name), nodes))
    }

    /// Without the `merchants:` that sets the ids of a later kind apart.
    pub fn own_id(self, node: u32) -> Cow<'a, str> {
        let id = node_id(self.ids, node as usize);
        let (kind, nodes) = self.kind_of(node);
        let own = kind.filter(|_| nodes.start > 0).and_then(|kind| id.strip_prefix(kind));
        let own_len = own.and_then(|rest| rest.strip_prefix(':')).map_or(id.len(), str::len);
        match id {
            Cow::Borrowed(id) => id[id.len() - own_len..].into(),
            Cow::Owned(mut id) => id.split_off(id.len() - own_len).into(),
        }
    }

    /// Whether all these nodes' own ids are integers, as programs write them.
    pub fn are_integers(self, mut nodes: Range<u32>) -> bool {
        let is_integer =
            |id: Cow<str>| id.parse::<i64>().is_ok_and(|number| number.to_string() == id);
        self.ids.is_none() || nodes.all(|node| is_integer(self.own_id(node)))
    }

    /// For the kind that this node is of.
    pub fn lookup_like(self, node: u32) -> Result<KindLookup> {
        let (kind, nodes) = self.kind_of(node);
        let first = nodes.start;
        if kind.is_none() {
            return Ok(KindLookup { ids: IdLookup::new(self.ids, self.nodes), first, kind: None });
        }
        let spill = Spill::default();
        let mut offsets = spill.collect([0u64])?;
        let mut bytes = spill.empty();
        for node in nodes {
            bytes.extend(self.own_id(node).as_bytes())?;
            offsets.push(bytes.len() as u64)?;
        }
        let ids = Texts { offsets: offsets.into_array()?, bytes: bytes.into_array()? };
        Ok(KindLookup { ids: IdLookup::Stored(ids), first, kind: kind.map(String::from) })
    }

    /// It does not change with the order of the rows, or when pandas has made the id a float.
    pub fn hash(self, node: u32) -> u64 {
        let id = node_id(self.ids, node as usize);
        super::same_number(super::formula::unescaped(&id)).bytes().fold(Key(0), Key::at).0
    }
}
