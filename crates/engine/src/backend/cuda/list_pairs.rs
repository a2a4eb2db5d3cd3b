//! Launches `kernels/list_pairs.cu`.

use super::Cuda;
use super::kernels::{LIST_PAIRS_COUNT, LIST_PAIRS_MARK, LIST_PAIRS_PLACE, ListPairsArgs};
use super::launch::Work;
use super::prefix::{prefix, prefix_bytes};
use crate::backend::ListPairs;

fn table_words(rows: usize, parts: usize) -> usize {
    (parts - 1) * rows.div_ceil(32)
}

pub fn scratch_bytes(rows: usize, parts: usize) -> usize {
    let words = table_words(rows, parts);
    words * size_of::<u32>() + prefix_bytes(words) + prefix_bytes(rows)
}

pub fn list_pairs(cuda: &mut Cuda, op: ListPairs<Cuda>) {
    let pairs = op.graph.pairs.as_ref().expect("the graph has pairs");
    let output = op.output;
    assert_eq!(pairs.parts, output.parts);
    let rows = op.rows.capacity;
    let words = table_words(rows, pairs.parts);
    let (before, each_word) = prefix(cuda, ["pairs before", "pairs before tiles"], words);
    let (owned, each_row) = prefix(cuda, ["owned pairs", "owned pair tiles"], rows);
    let arguments = ListPairsArgs {
        rows: op.rows.into(),
        present: pairs.present.range(0, op.graph.nodes),
        first: pairs.first.range(0, op.graph.nodes),
        other_parts: pairs.parts as u32 - 1,
        table: cuda.scratch("pair table", words),
        before,
        owned,
        lists: output.lists.range_mut(0, output.capacity),
        owners: output.owners.range_mut(0, output.capacity),
        starts: output.starts.range_mut(0, output.parts + 1),
        by_owner: output.by_owner.output(rows),
    };
    cuda.launch(LIST_PAIRS_MARK, each_row, arguments);
    cuda.launch(LIST_PAIRS_COUNT, each_word, arguments);
    cuda.launch(LIST_PAIRS_PLACE, Work::Threads(rows), arguments);
}
