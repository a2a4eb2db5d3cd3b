//! The counter-based generator behind every random choice; `kernels/common/random.cuh` is its twin.
//!
//! A number depends only on its key (seed, step, purpose, layer, node, draw), so neither the order
//! of execution nor the device can change a result.

use std::convert::Infallible;

const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

/// Keeps the streams of different uses apart.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Dropout = 1,
    Neighbor = 2,
    Priority = 3,
    Shuffle = 4,
    Weights = 5,
    Split = 6,
    Generate = 7,
    Check = 8,
    Labor = 9,
    Evaluation = 10,
    Negatives = 11,
    /// What links are scored on: the sample of nodes, and the pairs without a link.
    Exam = 12,
}

/// SplitMix64's finaliser: a bijection in which every input bit reaches every output bit.
#[inline(always)]
fn mix(mut x: u64) -> u64 {
    x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}

/// A point in a tree of streams. Kernels get `Key::new(..)` and go on with `.at(step).at(node)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Key(pub u64);

impl Key {
    pub fn new(seed: u64, purpose: Purpose, layer: usize) -> Self {
        Key(mix(seed)).at(purpose as u64).at(layer as u64)
    }

    /// The child with this index. Its bits are the random number.
    #[inline(always)]
    pub fn at(self, index: impl Into<u64>) -> Self {
        Key(mix(self.0.wrapping_add(index.into().wrapping_add(1).wrapping_mul(GOLDEN))))
    }

    /// Uniform in `0..bound`.
    #[inline(always)]
    pub fn below(self, bound: u64) -> u64 {
        ((u128::from(self.0) * u128::from(bound)) >> 64) as u64
    }

    /// Uniform in (0, 1], in steps of 2⁻²⁴.
    #[inline(always)]
    pub fn unit(self) -> f32 {
        ((self.0 >> 40) as u32 + 1) as f32 / (1 << 24) as f32
    }

    /// Sixteen bits each for columns `2 * pair` (low half) and `2 * pair + 1` of a dropout mask.
    /// Only 32-bit multiplications, which vector units and GPUs do at full rate.
    #[inline(always)]
    pub fn pair_bits(self, pair: u32) -> u32 {
        let mut x = (self.0 as u32).wrapping_add(pair);
        x = (x ^ (x >> 16)).wrapping_mul(0x21F0_AAAD) ^ (self.0 >> 32) as u32;
        x = (x ^ (x >> 15)).wrapping_mul(0x735A_2D97);
        x ^ (x >> 15)
    }

    /// This key's children in order, as a source for `rand`.
    pub fn stream(self) -> Stream {
        Stream { key: self, drawn: 0 }
    }
}

/// See [`Key::stream`].
#[derive(Clone, Debug)]
pub struct Stream {
    key: Key,
    drawn: u64,
}

impl rand::TryRng for Stream {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.try_next_u64().map(|bits| (bits >> 32) as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.drawn += 1;
        Ok(self.key.at(self.drawn - 1).0)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        for chunk in bytes.chunks_mut(8) {
            chunk.copy_from_slice(&self.try_next_u64()?.to_le_bytes()[..chunk.len()]);
        }
        Ok(())
    }
}
