//! Which parts of a file are asked for.

use std::collections::BTreeSet;
use std::sync::Mutex;

use proptest::prelude::*;
use rayon::prelude::*;
use vrgnn::read_ahead::for_each_window;

const WINDOW: usize = 64;

proptest! {
    #[test]
    fn each_window_with_a_wanted_element_is_asked_for_once(
        skipped in 0..40usize,
        spans in prop::collection::vec((0..=3000usize, 0..50usize), 0..30),
    ) {
        let array = &vec![0u32; skipped + 3000][skipped..];
        let ranges = Vec::from_iter(spans.iter().map(|&(first, len)| first..3000.min(first + len)));
        let window_of = |index: usize| (&raw const array[index]).addr() / WINDOW * WINDOW;
        let expected: BTreeSet<usize> = ranges.iter().cloned().flatten().map(window_of).collect();
        let asked = Mutex::new(Vec::new());
        for_each_window(array, ranges.into_par_iter(), WINDOW, |at| asked.lock().unwrap().push(at));
        let mut asked = asked.into_inner().unwrap();
        asked.sort_unstable();
        prop_assert_eq!(asked, Vec::from_iter(expected));
    }
}
