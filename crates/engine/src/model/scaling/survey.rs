//! Tells what kind of values each column holds, from a sample of the nodes.

use super::Population;

/// Evenly spaced nodes stand for the rest, so that few pages of a large store are read.
const MOST_ROWS: usize = 10_000;
/// From this many columns that are mostly zeros, the features are like a text's words.
const LEAST_WORDS: usize = 64;
/// A word is absent from at least one node in this many.
const NODES_AN_ABSENCE: usize = 10;
/// A word's typical size is within this many doublings of the middle word's.
const WORD_DOUBLINGS: f64 = 5.0;
/// With this many words a node, the loss of some leaves enough to go by.
const REDUNDANT_WORDS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum ColumnKind {
    /// It holds only zeros and ones.
    Flag,
    /// It is one of many that are often 0, and whose sizes can be compared: counts, or TF-IDF.
    Word,
    /// It has a unit of its own.
    Measure,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    filled: usize,
    ones: usize,
    /// The sum of the binary exponents of the values that are not 0.
    exponents: i64,
}

impl Tally {
    fn typical_exponent(self) -> f64 {
        self.exponents as f64 / self.filled as f64
    }
}

pub struct Survey {
    pub(super) nodes: Vec<u32>,
    /// For each column of numbers.
    pub(super) kinds: Vec<ColumnKind>,
    /// The binary exponent of the middle word's typical size, if there are words.
    pub(super) word_exponent: Option<f64>,
    /// The largest absolute value.
    pub(super) largest: f32,
    /// Of numbers and of text.
    filled_cells: usize,
    has_text: bool,
}

impl Survey {
    pub fn of(population: Population) -> Self {
        let nodes = population.sample(MOST_ROWS);
        let mut tallies = vec![Tally::default(); population.numbers];
        let mut largest = 0f32;
        let mut further_cells = 0;
        for &node in &nodes {
            population.features.for_each_nonzero(node, |column, value| {
                let Some(tally) = tallies.get_mut(column as usize) else {
                    return further_cells += 1;
                };
                tally.filled += 1;
                tally.ones += usize::from(value == 1.0);
                tally.exponents += i64::from(libm::ilogbf(value));
                largest = largest.max(value.abs());
            });
        }

        let mostly_zeros = tallies.iter().filter(|tally| 2 * tally.filled <= nodes.len());
        let has_words = mostly_zeros.clone().count() >= LEAST_WORDS;
        let seen = mostly_zeros.filter(|tally| has_words && tally.filled > 0);
        let mut exponents = Vec::from_iter(seen.map(|tally| tally.typical_exponent()));
        exponents.sort_unstable_by(f64::total_cmp);
        let word_exponent = exponents.get(exponents.len() / 2).copied();

        // Words come in all frequencies. A column that is far fuller than any of them is something else.
        let sparse_words = tallies
            .iter()
            .filter(|tally| 2 * tally.filled <= nodes.len() && tally.ones < tally.filled);
        let fullest = sparse_words.map(|tally| tally.filled).max().unwrap_or(0);
        let kind = |tally: &Tally| {
            let is_often_zero = NODES_AN_ABSENCE * (nodes.len() - tally.filled) >= nodes.len()
                && tally.filled <= 2 * fullest;
            let is_like = |middle: f64| (tally.typical_exponent() - middle).abs() <= WORD_DOUBLINGS;
            match word_exponent {
                // Among words, one that the sample happens to lack is a word too.
                Some(_) if tally.filled == 0 => ColumnKind::Word,
                _ if tally.ones == tally.filled => ColumnKind::Flag,
                Some(middle) if is_often_zero && is_like(middle) => ColumnKind::Word,
                _ => ColumnKind::Measure,
            }
        };
        // Beside categories, text is no longer all that matters.
        let has_text = population.words >= LEAST_WORDS
            && population.numbers + population.words == population.features.width;
        Survey {
            kinds: tallies.iter().map(kind).collect(),
            filled_cells: tallies.iter().map(|tally| tally.filled).sum::<usize>()
                + if has_text { further_cells } else { 0 },
            has_text,
            nodes,
            word_exponent,
            largest,
        }
    }

    /// Whether no single column matters much: each node has many words, and nothing else.
    pub fn is_redundant(&self) -> bool {
        (self.word_exponent.is_some() || self.has_text)
            && !self.kinds.contains(&ColumnKind::Measure)
            && self.filled_cells >= REDUNDANT_WORDS * self.nodes.len()
    }
}
