//! The user's own names for nodes and classes, and the way back from a name to its number.

use std::array::from_fn;
use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::{BuildHasher, Hasher};
use std::hint::black_box;

use anyhow::Result;
use rayon::prelude::*;

use super::Array;
use super::buffer::{Buffer, Spill};
use super::formula::other_spelling;

/// Strings, end to end.
#[derive(Clone)]
pub struct Texts {
    /// One more than there are strings; ascending, from 0 to the number of bytes.
    pub offsets: Array<u64>,
    pub bytes: Array<u8>,
}

impl Texts {
    pub fn empty(count: usize, spill: &Spill) -> Result<Self> {
        Ok(Texts { offsets: spill.zeros(count + 1)?.into_array()?, bytes: Vec::new().into() })
    }

    pub fn get(&self, index: usize) -> Cow<'_, str> {
        String::from_utf8_lossy(slice(&self.offsets, &self.bytes, index))
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Finds all of `wanted` in one pass over the strings, with memory for the wanted ones alone.
    fn search(&self, wanted: &[&[u8]], numbers: &mut [u32]) {
        let mut found: HashMap<&[u8], u32, foldhash::fast::RandomState> =
            wanted.iter().map(|&text| (text, IdLookup::UNKNOWN)).collect();
        let offsets = &*self.offsets;
        let bytes = &*self.bytes;
        let matches: Vec<usize> = (0..self.count())
            .into_par_iter()
            .filter(|&number| found.contains_key(slice(offsets, bytes, number)))
            .collect();
        found.extend(
            matches.into_iter().map(|number| (slice(offsets, bytes, number), number as u32)),
        );
        numbers.iter_mut().zip(wanted).for_each(|(number, text)| *number = found[text]);
    }
}

fn slice<'a>(offsets: &[u64], bytes: &'a [u8], index: usize) -> &'a [u8] {
    &bytes[offsets[index] as usize..offsets[index + 1] as usize]
}

/// Numbers distinct strings in the order in which they come.
pub struct Interner {
    offsets: Buffer<u64>,
    bytes: Buffer<u8>,
    /// Open addressing, at most half full: a hash's top half, then the number plus one; 0 if free.
    slots: Buffer<u64>,
    spill: Spill,
    hasher: foldhash::fast::RandomState,
}

impl Interner {
    pub fn new(spill: &Spill) -> Result<Self> {
        Ok(Interner {
            offsets: spill.zeros(1)?,
            bytes: spill.empty(),
            slots: spill.zeros(16)?,
            spill: spill.clone(),
            hasher: Default::default(),
        })
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn get(&self, number: usize) -> &[u8] {
        slice(&self.offsets, &self.bytes, number)
    }

    /// The string's number, and whether it is new. The caller keeps the count below `u32::MAX`.
    pub fn insert(&mut self, text: &[u8]) -> Result<(u32, bool)> {
        let tag = self.tag(text);
        let slot = match self.probe(text, tag) {
            Ok(number) => return Ok((number, false)),
            Err(slot) => slot,
        };
        self.bytes.extend(text)?;
        self.offsets.push(self.bytes.len() as u64)?;
        let count = self.count() as u64;
        self.slots[slot] = u64::from(tag) << 32 | count;
        if self.count() * 2 > self.slots.len() {
            self.grow()?;
        }
        Ok((count as u32 - 1, true))
    }

    /// Brings the slots of these strings into the cache, in a loop where the processor overlaps the misses.
    pub fn fetch<'a>(&self, texts: impl Iterator<Item = &'a [u8]>) {
        let slots = &*self.slots;
        let homes = Vec::from_iter(texts.map(|text| self.home(self.tag(text))));
        black_box(homes.iter().fold(0, |sum, &home| sum ^ slots[home]));
    }

    pub fn find(&self, text: &[u8]) -> Option<u32> {
        self.probe(text, self.tag(text)).ok()
    }

    /// Finding one string takes three dependent cache misses. Here each of the three is made for a
    /// whole group in a loop of its own, where the processor overlaps them.
    fn find_group(&self, texts: &[&[u8]], numbers: &mut [u32]) {
        const GROUP: usize = IdLookup::GROUP;
        let (slots, offsets, bytes) = (&*self.slots, &*self.offsets, &*self.bytes);
        let tags: [u32; GROUP] = from_fn(|index| texts.get(index).map_or(0, |text| self.tag(text)));
        let homes = tags.map(|tag| self.home(tag));
        black_box(homes.iter().fold(0, |sum, &home| sum ^ slots[home]));
        // The first string with the same tag is nearly always the one.
        let guesses: [usize; GROUP] = from_fn(|index| {
            let mut run = slots[homes[index]..].iter().take_while(|&&slot| slot != 0);
            run.find(|&&slot| (slot >> 32) as u32 == tags[index])
                .map_or(0, |&slot| slot as u32 as usize)
        });
        let candidates = guesses.map(|guess| {
            &bytes[offsets[guess.saturating_sub(1)] as usize..offsets[guess] as usize]
        });
        let ends = |text: &[u8]| text.first().unwrap_or(&0) ^ text.last().unwrap_or(&0);
        black_box(candidates.iter().fold(0, |sum, text| sum ^ ends(text)));
        for (index, (number, &text)) in numbers.iter_mut().zip(texts).enumerate() {
            *number = match guesses[index] {
                guess @ 1.. if candidates[index] == text => guess as u32 - 1,
                _ => self.probe(text, tags[index]).unwrap_or(IdLookup::UNKNOWN),
            };
        }
    }

    fn tag(&self, text: &[u8]) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(text);
        // The multiplication spreads ids that differ only in a counter over the top bits too.
        (hasher.finish().wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32
    }

    fn home(&self, tag: u32) -> usize {
        ((u128::from(tag) * self.slots.len() as u128) >> 32) as usize
    }

    /// The string's number, or else the free slot where it belongs.
    fn probe(&self, text: &[u8], tag: u32) -> Result<u32, usize> {
        let mut at = self.home(tag);
        loop {
            match self.slots[at] {
                0 => return Err(at),
                slot if (slot >> 32) as u32 == tag
                    && self.get(slot as u32 as usize - 1) == text =>
                {
                    return Ok(slot as u32 - 1);
                }
                _ => at = (at + 1) & (self.slots.len() - 1),
            }
        }
    }

    fn grow(&mut self) -> Result<()> {
        let size = self.slots.len() * 2;
        let old = std::mem::replace(&mut self.slots, self.spill.zeros(size)?);
        for &slot in old.iter().filter(|&&slot| slot != 0) {
            let mut at = self.home((slot >> 32) as u32);
            while self.slots[at] != 0 {
                at = (at + 1) & (size - 1);
            }
            self.slots[at] = slot;
        }
        Ok(())
    }
}

/// Finds nodes by the user's ids.
pub enum IdLookup {
    /// This many nodes, known by their row.
    Rows(usize),
    Named(Box<Interner>),
    /// A store's ids, with no table of them. Each call takes a pass over them all, so ask for many
    /// at once.
    Stored(Texts),
}

impl IdLookup {
    /// What [`IdLookup::find_all`] gives for an id that is no node's.
    pub const UNKNOWN: u32 = u32::MAX;
    const GROUP: usize = 64;

    pub(super) fn new(ids: Option<&Texts>, nodes: usize) -> Self {
        ids.cloned().map_or(IdLookup::Rows(nodes), IdLookup::Stored)
    }

    pub fn nodes(&self) -> usize {
        match self {
            IdLookup::Rows(nodes) => *nodes,
            IdLookup::Named(interner) => interner.count(),
            IdLookup::Stored(ids) => ids.count(),
        }
    }

    pub fn id(&self, node: usize) -> Cow<'_, str> {
        match self {
            IdLookup::Rows(_) => node.to_string().into(),
            IdLookup::Named(interner) => String::from_utf8_lossy(interner.get(node)),
            IdLookup::Stored(ids) => ids.get(node),
        }
    }

    pub fn find(&self, id: impl AsRef<[u8]>) -> Option<u32> {
        match self {
            IdLookup::Rows(nodes) => row_number(id.as_ref()).filter(|&row| (row as usize) < *nodes),
            IdLookup::Named(interner) => interner
                .find(id.as_ref())
                .or_else(|| interner.find(other_spelling(id.as_ref())?.as_bytes())),
            IdLookup::Stored(_) => self.find_each(&[id.as_ref()]).next().flatten(),
        }
    }

    pub fn find_each(&self, ids: &[&[u8]]) -> impl Iterator<Item = Option<u32>> + use<> {
        let mut nodes = vec![Self::UNKNOWN; ids.len()];
        self.find_all(ids, &mut nodes);
        nodes.into_iter().map(|node| (node != Self::UNKNOWN).then_some(node))
    }

    /// An id that is a formula is found with an apostrophe before it and without.
    pub fn find_all(&self, ids: &[&[u8]], nodes: &mut [u32]) {
        self.find_exactly(ids, nodes);
        let unknown = (0..ids.len()).filter(|&place| nodes[place] == Self::UNKNOWN);
        let respelt =
            Vec::from_iter(unknown.filter_map(|place| Some((place, other_spelling(ids[place])?))));
        if !respelt.is_empty() {
            let mut found = vec![Self::UNKNOWN; respelt.len()];
            self.find_exactly(
                &Vec::from_iter(respelt.iter().map(|(_, id)| id.as_bytes())),
                &mut found,
            );
            respelt.iter().zip(found).for_each(|((place, _), node)| nodes[*place] = node);
        }
    }

    fn find_exactly(&self, ids: &[&[u8]], nodes: &mut [u32]) {
        match self {
            IdLookup::Rows(_) => {
                for (node, id) in nodes.iter_mut().zip(ids) {
                    *node = self.find(id).unwrap_or(Self::UNKNOWN);
                }
            }
            IdLookup::Named(interner) => {
                for (ids, nodes) in ids.chunks(Self::GROUP).zip(nodes.chunks_mut(Self::GROUP)) {
                    interner.find_group(ids, nodes);
                }
            }
            IdLookup::Stored(stored) => stored.search(ids, nodes),
        }
    }

    /// The same nodes known by their rows, if their ids only count those.
    pub fn simplified(self) -> Self {
        let counts_rows = |ids: &Interner| {
            (0..ids.count()).all(|node| ids.get(node) == node.to_string().as_bytes())
        };
        match self {
            IdLookup::Named(ids) if counts_rows(&ids) => IdLookup::Rows(ids.count()),
            other => other,
        }
    }

    /// The ids to store, if any.
    pub fn into_texts(self) -> Result<Option<Texts>> {
        Ok(match self.simplified() {
            IdLookup::Rows(_) => None,
            IdLookup::Named(ids) => {
                Some(Texts { offsets: ids.offsets.into_array()?, bytes: ids.bytes.into_array()? })
            }
            IdLookup::Stored(ids) => Some(ids),
        })
    }
}

/// A row's number as programs write it: `7`, `7.0` or `7.0e+00`, but not `007`, which is a name.
fn row_number(text: &[u8]) -> Option<u32> {
    match text {
        [] | [b'0', b'0'..=b'9', ..] => None,
        _ if text.iter().all(u8::is_ascii_digit) => text.iter().try_fold(0u32, |number, digit| {
            number.checked_mul(10)?.checked_add(u32::from(digit - b'0'))
        }),
        _ => {
            let number: f64 = str::from_utf8(text).ok()?.parse().ok()?;
            (f64::from(number as u32) == number).then_some(number as u32)
        }
    }
}
