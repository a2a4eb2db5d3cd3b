//! A graph's edges, sorted into a list for each pair of a node and a relation.
//!
//! A *relation* is a kind of edge read in one direction. Kind k gives part `2k + 1` as listed, in
//! which a target receives from its sources, and part `2k + 2` reversed.

use anyhow::{Context, Result, ensure};
use vrgnn_store::buffer::{Buffer, Spill};
use vrgnn_store::wording::{counted, listed, quoted};
use vrgnn_store::{Dataset, Graph};

use crate::backend::cpu::spill_folder;
use crate::backend::{MOST_OTHER_PARTS, NONE, other_parts};
use crate::config::{ModelKind, Relations};
use crate::model::{Architecture, PairTable, Weighing, Wiring};

/// Beyond these, the rarest kinds share the last place.
pub const MOST_KINDS: usize = MOST_OTHER_PARTS / 2;
/// A larger array lies in a mapped temporary file, as a store's edges do.
const MOST_HELD_BYTES: usize = 16 << 20;

/// With the own row's, for a model with these [`Architecture::edge_kinds`].
pub fn parts(edge_kinds: &[Vec<String>]) -> usize {
    1 + 2 * edge_kinds.len().max(1)
}

/// The [`Architecture::edge_kinds`] of a new model.
pub fn grouped_kinds(dataset: &Dataset) -> Vec<Vec<String>> {
    let names = dataset.edge_kind_names();
    let mut counts = vec![0u64; names.len()];
    let kinds = dataset.listing.kinds.iter().flat_map(|kinds| kinds.iter());
    kinds.for_each(|&kind| counts[usize::from(kind)] += 1);
    let mut common = Vec::from_iter(0..names.len());
    common.sort_by_key(|&kind| std::cmp::Reverse(counts[kind]));
    let mut rare =
        common.split_off(if names.len() > MOST_KINDS { MOST_KINDS - 1 } else { names.len() });
    common.sort_unstable();
    rare.sort_unstable();
    let groups = common.into_iter().map(|kind| vec![kind]).chain([rare]);
    let named =
        |group: Vec<usize>| Vec::from_iter(group.into_iter().map(|kind| names[kind].clone()));
    groups.filter(|group| !group.is_empty()).map(named).collect()
}

/// What a model keeps apart, in a sentence.
pub fn summary(model: &Architecture) -> Option<String> {
    let groups = &model.edge_kinds;
    let shared = groups.last().map_or(0, Vec::len);
    Some(match (model.relations, groups.len()) {
        (Relations::None | Relations::Direction, _) => return None,
        (Relations::Kind, 0) => {
            "warning: the edges have no kinds, so --relations kind keeps only their directions apart".into()
        }
        (Relations::Kind, count) if shared > 1 => format!(
            "keeping the {} commonest kinds of edge apart, each in both directions; the other {shared} share their weights",
            count - 1
        ),
        (Relations::Kind, count) => {
            format!("keeping {} of edge apart, each in both directions", counted(count, "kind"))
        }
    })
}

/// For each of the data set's kinds, its place among the model's.
fn places(edge_kinds: &[Vec<String>], dataset: &Dataset) -> Result<Vec<usize>> {
    if edge_kinds.is_empty() {
        return Ok(vec![0; dataset.listing.kind_names.len().max(1)]);
    }
    let known = || listed(edge_kinds.iter().flatten().map(quoted));
    let table = dataset.edge_table_name().filter(|name| edge_kinds.concat().contains(name));
    let names = match dataset.edge_kind_names() {
        [] => table.as_slice(),
        names => names,
    };
    ensure!(
        !names.is_empty() || dataset.graph.neighbors.is_empty(),
        "the model keeps the kinds of edge {} apart, and this graph's edges have no kinds; import it with them (--edge-kind names their column)",
        known()
    );
    let place = |name: &String| {
        edge_kinds.iter().position(|group| group.contains(name)).with_context(|| {
            format!(
                "the graph has edges of the kind {}, and the model knows only {}; leave those edges out, or train anew",
                quoted(name),
                known()
            )
        })
    };
    names.iter().map(place).collect()
}

/// A listed edge as one of its ends receives it.
#[derive(Clone, Copy)]
struct Term {
    node: u32,
    part: usize,
    neighbor: u32,
    weight: f32,
    /// Whether another kind that shares the relation has given the same edge already.
    is_repeat: bool,
}

/// Each list gets its neighbours in ascending order, because the entries come by target and then by source.
fn terms<'a>(
    dataset: &'a Dataset,
    places: &'a [usize],
    kept: Option<&'a [bool]>,
) -> impl Iterator<Item = Term> {
    let is_kept = move |node: u32| kept.is_none_or(|kept| kept[node as usize]);
    let entries = dataset.listing.entries(&dataset.graph);
    let mut edge = [NONE; 2];
    let mut seen_places = 0u64;
    entries.filter(move |entry| is_kept(entry.source) && is_kept(entry.target)).flat_map(
        move |entry| {
            let ends = [entry.target, entry.source];
            if std::mem::replace(&mut edge, ends) != ends {
                seen_places = 0;
            }
            let place = places[usize::from(entry.kind)];
            let is_repeat = seen_places >> place & 1 == 1;
            seen_places |= 1 << place;
            [0, 1].map(|reversed| Term {
                node: ends[reversed],
                part: 1 + 2 * place + reversed,
                neighbor: ends[1 - reversed],
                weight: entry.weight,
                is_repeat,
            })
        },
    )
}

impl PairTable {
    /// That of a pair that exists, and is not of part 0.
    fn list(&self, node: u32, part: usize) -> usize {
        let earlier = self.present[node as usize] & ((1 << (part - 1)) - 1);
        (self.first[node as usize] + earlier.count_ones()) as usize
    }
}

/// Gives the number of lists too.
fn pair_table(
    nodes: usize,
    parts: usize,
    terms: impl Iterator<Item = Term>,
    spill: &Spill,
) -> Result<(PairTable, usize)> {
    let mut present = spill.zeros::<u64>(nodes)?;
    terms.for_each(|term| present[term.node as usize] |= 1 << (term.part - 1));
    let mut first = spill.zeros::<u32>(nodes)?;
    let mut lists = nodes;
    for (first, present) in first.iter_mut().zip(present.iter()) {
        *first = lists as u32;
        lists += present.count_ones() as usize;
    }
    ensure!(
        lists < NONE as usize,
        "the graph has {lists} pairs of a node and a relation, which is more than a run can count; keep fewer apart with --relations"
    );
    Ok((PairTable { parts, present: present.into_array()?, first: first.into_array()? }, lists))
}

/// As [`Architecture::wiring`].
pub fn wiring(model: &Architecture, dataset: &Dataset, kept: Option<&[bool]>) -> Result<Wiring> {
    ensure!(
        !dataset.provenance.has_lost_directions,
        "this store is of an earlier version, which did not keep the directions that relations need; import it again"
    );
    let nodes = dataset.graph.nodes();
    let places = places(&model.edge_kinds, dataset)?;
    let terms = || terms(dataset, &places, kept);
    let most_edges = nodes + 2 * dataset.listing.entry_count(&dataset.graph);
    let spill = match most_edges * size_of::<u64>() > MOST_HELD_BYTES {
        true => Spill { folder: spill_folder()?, above: MOST_HELD_BYTES },
        false => Spill::default(),
    };
    let (pairs, lists) = pair_table(nodes, parts(&model.edge_kinds), terms(), &spill)?;

    // Until the lists are full, entry `list + 1` is where that list's next edge goes.
    let mut offsets = spill.zeros::<u64>(lists + 1)?;
    offsets[1..=nodes].fill(1);
    let distinct = terms().filter(|term| !term.is_repeat);
    distinct.for_each(|term| offsets[pairs.list(term.node, term.part) + 1] += 1);
    let mut edges = 0;
    for offset in &mut offsets[1..] {
        edges += std::mem::replace(offset, edges);
    }

    let is_weighted = dataset.graph.weights.is_some();
    let is_gcn = model.model == ModelKind::Gcn;
    let mut neighbors = spill.zeros::<u32>(edges as usize)?;
    let mut weights = spill.zeros::<f32>(if is_weighted || is_gcn { edges as usize } else { 0 })?;
    let own_terms = (0..nodes as u32).map(|node| (node as usize, node, 1.0, false));
    let other_terms = terms()
        .map(|term| (pairs.list(term.node, term.part), term.neighbor, term.weight, term.is_repeat));
    for (list, neighbor, weight, is_repeat) in own_terms.chain(other_terms) {
        offsets[list + 1] += u64::from(!is_repeat);
        let edge = offsets[list + 1] as usize - 1;
        neighbors[edge] = neighbor;
        if let Some(sum) = weights.get_mut(edge) {
            *sum = if is_weighted { *sum + weight } else { 1.0 };
        }
    }
    let mut lists =
        Graph { offsets: offsets.into_array()?, neighbors: neighbors.into_array()?, weights: None };
    if is_gcn {
        divide_by_degrees(&lists, &pairs, &mut weights, &spill)?;
    }
    lists.weights = (is_weighted || is_gcn).then(|| weights.into_array()).transpose()?;
    Ok(Wiring::new(lists, Some(pairs), if is_gcn { Weighing::Given } else { Weighing::Mean }))
}

/// Divides each weight by the root of its list's degree, and by that of its neighbour's under the
/// reverse relation. The second depends on the relation, so it cannot be a scale of the node.
fn divide_by_degrees(
    lists: &Graph,
    pairs: &PairTable,
    weights: &mut Buffer<f32>,
    spill: &Spill,
) -> Result<()> {
    let mut degrees = spill.zeros::<f64>(lists.nodes())?;
    for (list, degree) in (0..).zip(degrees.iter_mut()) {
        *degree = weights[lists.edges_of(list)].iter().copied().map(f64::from).sum();
    }
    for (&present, &first) in pairs.present.iter().zip(pairs.first.iter()) {
        for (part, list) in other_parts(present).zip(first..) {
            let reverse = if part % 2 == 1 { part + 1 } else { part - 1 };
            for edge in lists.edges_of(list) {
                let of_neighbor = degrees[pairs.list(lists.neighbors[edge], reverse)];
                let root = (degrees[list as usize] * of_neighbor).sqrt();
                weights[edge] = (f64::from(weights[edge]) / root) as f32;
            }
        }
    }
    Ok(())
}
