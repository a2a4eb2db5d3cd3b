//! Text as features: TF-IDF of its commonest words.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use anyhow::Result;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use vrgnn_store::buffer::Spill;
use vrgnn_store::ids::Interner;
use vrgnn_store::{Texts, Vocabulary};

const MOST_WORDS: usize = 1 << 15;
/// Anything longer is a hash or a blob, which would only swell the model.
const LONGEST_WORD_BYTES: usize = 64;

/// A column of text.
#[derive(Clone)]
pub struct TextColumn {
    pub name: String,
    /// By node.
    pub texts: Texts,
}

/// Whether a character's script puts no spaces between words: Thai, Lao, Burmese, Khmer, Japanese and Chinese.
fn is_unspaced(character: char) -> bool {
    matches!(character as u32,
        0x0E00..=0x0EFF | 0x1000..=0x109F | 0x1780..=0x17FF | 0x3040..=0x30FA | 0x30FC..=0x30FF
        | 0x3400..=0x4DBF | 0x4E00..=0x9FFF | 0xF900..=0xFAFF | 0xFF66..=0xFF9F | 0x20000..=0x323AF)
}

/// Whether a cell has several words, and not a name, a code or an address that is one.
pub fn is_phrase(text: &str) -> bool {
    text.contains(char::is_whitespace)
        || text.starts_with(['[', '{'])
        || (!text.is_ascii()
            && text.chars().filter(|&character| is_unspaced(character)).count() > 3)
}

/// Visits the words in lower case. Where a script has no spaces, each pair of characters is one.
pub fn for_each_word(text: &str, mut visit: impl FnMut(&str)) {
    let lower = text.to_lowercase();
    let text = if lower.is_ascii() { lower } else { lower.nfc().collect() };
    let is_in_word = |character: char| {
        character.is_alphanumeric() || (!character.is_ascii() && is_combining_mark(character))
    };
    for mut rest in text.split(|character| !is_in_word(character)) {
        while let Some(first) = rest.chars().next() {
            let end = rest.find(|character| is_unspaced(character) != is_unspaced(first));
            let (run, after) = rest.split_at(end.unwrap_or(rest.len()));
            rest = after;
            let starts = run.char_indices().map(|(start, _)| start);
            if is_unspaced(first) && run.len() > first.len_utf8() {
                let ends = starts.clone().chain([run.len()]).skip(2);
                starts.zip(ends).for_each(|(start, end)| visit(&run[start..end]));
            } else if run.len() <= LONGEST_WORD_BYTES {
                visit(run);
            }
        }
    }
}

impl TextColumn {
    /// The commonest words that two nodes have. It does not depend on the order of the rows.
    pub fn vocabulary(&self, spill: &Spill) -> Result<Vocabulary> {
        let mut words = Interner::new(spill)?;
        // For each word: the nodes that have it, and the last of those.
        let mut tallies = spill.empty::<[u32; 2]>();
        let mut documents = 0;
        for node in 0..self.texts.count() as u32 {
            let text = self.texts.get(node as usize);
            documents += u32::from(!text.is_empty());
            let mut counted = Ok(());
            for_each_word(&text, |word| match words.insert(word.as_bytes()) {
                Ok((_, true)) if counted.is_ok() => counted = tallies.push([1, node]),
                Ok((number, false)) if counted.is_ok() => {
                    let [nodes, last] = &mut tallies[number as usize];
                    *nodes += u32::from(std::mem::replace(last, node) != node);
                }
                Err(error) => counted = Err(error),
                Ok(_) => {}
            });
            counted?;
        }

        let mut commonest = BinaryHeap::new();
        for (number, &[nodes, _]) in tallies.iter().enumerate().filter(|(_, tally)| tally[0] >= 2) {
            commonest.push((Reverse(nodes), words.get(number)));
            if commonest.len() > MOST_WORDS {
                commonest.pop();
            }
        }
        let mut kept = commonest.into_vec();
        kept.sort_unstable_by_key(|&(_, word)| word);
        Ok(Vocabulary {
            column: self.name.clone(),
            documents,
            words: kept
                .iter()
                .map(|(_, word)| String::from_utf8_lossy(word).into_owned())
                .collect(),
            counts: kept.iter().map(|(nodes, _)| nodes.0).collect(),
        })
    }
}

/// Turns texts into rows of unit length.
pub struct Weigher<'a> {
    places: HashMap<&'a str, u32, foldhash::fast::RandomState>,
    rarities: Vec<f64>,
    found: Vec<u32>,
}

impl<'a> Weigher<'a> {
    pub fn new(Vocabulary { documents, words, counts, .. }: &'a Vocabulary) -> Self {
        let rarity = |&nodes: &u32| {
            1.0 + libm::log((1.0 + f64::from(*documents)) / (1.0 + f64::from(nodes)))
        };
        Weigher {
            places: words.iter().map(String::as_str).zip(0..).collect(),
            rarities: counts.iter().map(rarity).collect(),
            found: Vec::new(),
        }
    }

    /// The places and values of a text's known words, in ascending order.
    pub fn row<'s>(&'s mut self, text: &str) -> impl Iterator<Item = (u32, f32)> + use<'a, 's> {
        self.found.clear();
        for_each_word(text, |word| self.found.extend(self.places.get(word)));
        self.found.sort_unstable();
        let weigh = |repeats: &[u32]| {
            (
                repeats[0],
                (1.0 + libm::log(repeats.len() as f64)) * self.rarities[repeats[0] as usize],
            )
        };
        let weights = self.found.chunk_by(|a, b| a == b).map(weigh);
        let length = weights.clone().map(|(_, weight)| weight * weight).sum::<f64>().sqrt();
        weights.map(move |(place, weight)| (place, (weight / length) as f32))
    }
}
