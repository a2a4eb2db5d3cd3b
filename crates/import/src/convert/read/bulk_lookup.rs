//! Finds the millions of ids in a table of edges. An [`IdLookup`] misses the cache three times for
//! each. Here a short id stands in its own slot, which makes that once.

use std::hash::BuildHasher;
use std::hint::black_box;

use anyhow::Result;
use vrgnn_store::IdLookup;
use vrgnn_store::buffer::{Buffer, Spill};

/// An id's bytes, padded with zeros, and last their count. That is 0 in a free slot.
type Key = [u8; 28];
/// A key, and then its node.
type Slot = [u8; 32];

/// This many ids have their slots fetched together, so that the misses overlap.
const GROUP: usize = 64;

pub struct BulkLookup<'a> {
    pub lookup: &'a IdLookup,
    /// Open addressing, at most half full. Empty for numbered rows, and where it would not fit in memory.
    slots: Buffer<Slot>,
    hasher: foldhash::fast::RandomState,
}

/// The keys of up to [`GROUP`] ids. One that is too long gets that of a free slot.
fn keys<'a>(ids: impl Iterator<Item = &'a [u8]>) -> [Key; GROUP] {
    let mut keys = [Key::default(); GROUP];
    for ([bytes @ .., length], id) in keys.iter_mut().zip(ids) {
        if let Some(start) = bytes.get_mut(..id.len()) {
            start.copy_from_slice(id);
            *length = id.len() as u8;
        }
    }
    keys
}

fn is_free(key: &Key) -> bool {
    key.last() == Some(&0)
}

impl<'a> BulkLookup<'a> {
    pub fn new(lookup: &'a IdLookup, spill: &Spill) -> Result<Self> {
        let mut bulk = BulkLookup { lookup, slots: spill.empty(), hasher: Default::default() };
        let count = 2 * lookup.nodes();
        let IdLookup::Named(ids) = lookup else { return Ok(bulk) };
        if count * size_of::<Slot>() > spill.above {
            return Ok(bulk);
        }
        bulk.slots = spill.zeros(count)?;
        for first in (0..ids.count()).step_by(GROUP) {
            let nodes = first..ids.count().min(first + GROUP);
            let keys = keys(nodes.clone().map(|node| ids.get(node)));
            let homes = bulk.homes(&keys);
            for ((node, key), home) in
                nodes.zip(&keys).zip(homes).filter(|((_, key), _)| !is_free(key))
            {
                let place = place(&bulk.slots, key, home);
                let (own_key, own_node) = bulk.slots[place].split_at_mut(key.len());
                own_key.copy_from_slice(key);
                own_node.copy_from_slice(&(node as u32).to_le_bytes());
            }
        }
        Ok(bulk)
    }

    /// As [`IdLookup::find_all`].
    pub fn find_all(&self, ids: &[&[u8]], nodes: &mut [u32]) {
        if self.slots.is_empty() {
            return self.lookup.find_all(ids, nodes);
        }
        for (ids, nodes) in ids.chunks(GROUP).zip(nodes.chunks_mut(GROUP)) {
            if !self.find_group(ids, nodes) {
                self.lookup.find_all(ids, nodes);
            }
        }
    }

    /// Says whether all of them have a slot.
    fn find_group(&self, ids: &[&[u8]], nodes: &mut [u32]) -> bool {
        let slots = &*self.slots;
        let keys = keys(ids.iter().copied());
        if keys[..ids.len()].iter().any(is_free) {
            return false;
        }
        keys.iter().zip(self.homes(&keys)).zip(nodes).all(|((key, home), node)| {
            let [found @ .., a, b, c, d] = &slots[place(slots, key, home)];
            *node = u32::from_le_bytes([*a, *b, *c, *d]);
            !is_free(found)
        })
    }

    /// Where the search for each key starts. That slot and the next are in the cache afterwards.
    fn homes(&self, keys: &[Key; GROUP]) -> [usize; GROUP] {
        let slots = &*self.slots;
        let homes = keys.each_ref().map(|key| {
            // The multiplication spreads ids that differ only in a counter over the top bits too.
            let hash =
                self.hasher.hash_one(&key[..key[27].into()]).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            ((u128::from(hash) * (slots.len() - 1) as u128) >> 64) as usize
        });
        black_box(homes.iter().fold(0, |sum, &home| sum ^ slots[home][0] ^ slots[home + 1][31]));
        homes
    }
}

/// The key's slot, or else the free one where it belongs.
#[inline]
fn place(slots: &[Slot], key: &Key, mut place: usize) -> usize {
    loop {
        let [found @ .., _, _, _, _] = &slots[place];
        if found == key || is_free(found) {
            return place;
        }
        place = if place + 1 == slots.len() { 0 } else { place + 1 };
    }
}
