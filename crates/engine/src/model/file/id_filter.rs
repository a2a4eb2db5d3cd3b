//! A set of ids' hashes in a few bytes each: a Bloom filter. It never misses a member, and now and
//! then takes a stranger for one.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use vrgnn_store::random::Key;

/// Safetensors allows a description of 100 MB. A new filter takes at most half of what is left of this.
pub const FILTER_BYTES: usize = 48 << 20;
/// With these, about two strangers in a billion pass for members.
const BYTES_A_MEMBER: usize = 6;
const MOST_PROBES: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct IdFilter {
    /// Never empty.
    bits: Vec<u8>,
    /// How many bits each member sets.
    probes: u8,
}

#[derive(Serialize, Deserialize)]
struct Written {
    /// In Base64.
    bits: String,
    probes: u8,
}

impl IdFilter {
    /// More members than `most_bytes` has room for make strangers pass more often.
    pub fn of(hashes: impl Iterator<Item = u64> + Clone, most_bytes: usize) -> Self {
        let members = hashes.clone().count().max(1);
        let bytes = (BYTES_A_MEMBER * members).min(most_bytes).max(1);
        // Errors are rarest where half of the bits are set.
        let probes = (8.0 * bytes as f64 / members as f64 * std::f64::consts::LN_2) as usize;
        let mut filter =
            IdFilter { bits: vec![0; bytes], probes: probes.clamp(1, MOST_PROBES) as u8 };
        for hash in hashes {
            for (byte, mask) in filter.places(hash) {
                filter.bits[byte] |= mask;
            }
        }
        filter
    }

    pub fn contains(&self, hash: u64) -> bool {
        self.places(hash).all(|(byte, mask)| self.bits[byte] & mask != 0)
    }

    pub fn bytes(&self) -> usize {
        self.bits.len()
    }

    fn places(&self, hash: u64) -> impl Iterator<Item = (usize, u8)> + use<> {
        let count = 8 * self.bits.len() as u64;
        let bits = (0..self.probes).map(move |probe| Key(hash).at(probe).below(count));
        bits.map(|bit| ((bit / 8) as usize, 1 << (bit % 8)))
    }
}

impl From<IdFilter> for Written {
    fn from(filter: IdFilter) -> Self {
        Written { bits: BASE64_STANDARD.encode(filter.bits), probes: filter.probes }
    }
}

impl TryFrom<Written> for IdFilter {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        let bits = BASE64_STANDARD.decode(written.bits).ok().filter(|bits| !bits.is_empty());
        let bits = bits.ok_or("the filter of its training nodes is not Base64")?;
        Ok(IdFilter { bits, probes: written.probes })
    }
}
