//! Splits the links of `--task links`, and takes the held-out ones out of the edges.
//!
//! A *pair* is two nodes that some link joins, the lower first. Both directions and all repeats of
//! a pair share a part.

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use vrgnn_store::buffer::Buffer;
use vrgnn_store::graph::Edge;
use vrgnn_store::random::{Key, Purpose};
use vrgnn_store::wording::{counted, listed, quoted};
use vrgnn_store::{ClassNames, LinkEnds, Links, NodeNames, Rules, TableFlags};

use super::Importer;
use super::adjacency::Listed;
use super::made_split::cuts_between_values;
use crate::pair_list::PairList;

const USUAL_SHARES: [f64; 3] = [80.0, 10.0, 10.0];
const TRAIN: u8 = 0;

pub struct LinkSplit {
    pub links: Links,
    /// The edges that training may read.
    pub training: Listed,
    /// For each edge of the source, 1 if it is none of those.
    pub is_held_out: Buffer<u8>,
}

fn pair_of([source, target]: Edge) -> Edge {
    [source.min(target), source.max(target)]
}

/// Ascending and distinct.
fn distinct(mut edges: Buffer<Edge>, importer: &Importer) -> Result<Buffer<Edge>> {
    edges.par_sort_unstable();
    importer.workspace.spill.collect(edges.chunk_by(|a, b| a == b).map(|repeats| repeats[0]))
}

/// The number of the kind of edge to predict.
fn link_kind(edges: &Listed, rules: &Rules, only_kind: Option<&str>) -> Result<u16> {
    let only = Vec::from_iter(only_kind.map(String::from));
    let names = edges.kinds.as_ref().map_or(&only, |(names, _)| names);
    let all = listed(names.iter().map(quoted));
    let Some(name) = &rules.link_kind else {
        ensure!(
            names.len() <= 1,
            "the edges are of the kinds {all}; name the one to predict with --link-kind"
        );
        return Ok(0);
    };
    match ClassNames::of(names).find(name) {
        Some(kind) => Ok(kind as u16),
        None if names.is_empty() => bail!(
            "the edges have no kinds; drop --link-kind, or name their column with --edge-kind"
        ),
        None => bail!("--link-kind {} is none of {all}", quoted(name)),
    }
}

/// The kinds of node that the links lead from and to.
fn ends_of(mut links: impl Iterator<Item = Edge>, names: NodeNames) -> Result<LinkEnds> {
    let first =
        links.next().context("there is no edge between two nodes, and so no link to learn from")?;
    let [sources, targets] = first.map(|node| names.kind_of(node).1);
    let leads = |from: u32, to: u32| sources.contains(&from) && targets.contains(&to);
    if let Some(other) = links.find(|&[from, to]| !leads(from, to) && !leads(to, from)) {
        let [first, other] = [first, other].map(|link| {
            link.map(|node| quoted(names.kind_of(node).0.unwrap_or_default())).join(" to ")
        });
        bail!(
            "some links lead from {first}, and others from {other}; give each sort a table or a kind of its own, and name one with --link-kind"
        );
    }
    Ok(LinkEnds { sources, targets })
}

impl Importer<'_> {
    /// `keys` has each edge's value for `--split-by`.
    pub(super) fn split_links(
        &mut self,
        mut edges: Listed,
        names: NodeNames,
        only_kind: Option<&str>,
        keys: Option<&[f64]>,
    ) -> Result<LinkSplit> {
        let spill = &self.workspace.spill;
        let kind = link_kind(&edges, &self.rules, only_kind)?;
        let from_source = edges.edges.len();
        let ends = ends_of(links_among(&edges, kind).map(|edge| edges.edges[edge]), names)?;

        let given = self.given_links(names, &ends)?;
        for &link in given.iter().chain(self.held_out_arrays.iter().flatten()).flatten() {
            edges.edges.push(link)?;
            edges.weights.iter_mut().try_for_each(|weights| weights.push(1.0))?;
            edges.kinds.iter_mut().try_for_each(|(_, kinds)| kinds.push(kind))?;
        }
        let link_places = || links_among(&edges, kind);
        ends_of(link_places().map(|edge| edges.edges[edge]), names)?;
        // As for nodes, flags that ask for a split replace the source's own.
        if self.rules.split_shares.is_some() {
            self.held_out_arrays = [None, None];
        }
        let pairs = spill.collect(link_places().map(|edge| pair_of(edges.edges[edge])))?;
        let pairs = distinct(pairs, self)?;
        let place_of = |edge: Edge| pairs.binary_search(&pair_of(edge)).ok();

        let mut parts = spill.zeros::<u8>(pairs.len())?;
        let mut first_held_key = f64::INFINITY;
        let shares = self.link_shares()?;
        match keys {
            None => self.draw_parts(&pairs, names, shares, &mut parts)?,
            Some(keys) => {
                let mut earliest = spill.collect(pairs.iter().map(|_| f64::INFINITY))?;
                for edge in link_places().take_while(|&edge| edge < from_source) {
                    ensure!(
                        !keys[edge].is_nan(),
                        "the link from {} to {} has no value for --split-by; give each one, or remove it",
                        quoted(&*names.own_id(edges.edges[edge][0])),
                        quoted(&*names.own_id(edges.edges[edge][1]))
                    );
                    let key = &mut earliest[place_of(edges.edges[edge]).expect("it is a link")];
                    *key = key.min(keys[edge]);
                }
                first_held_key = self.cut_parts(&earliest, shares, &mut parts)?;
            }
        }
        for ((part, links), array) in (1..).zip(&given).zip(&self.held_out_arrays) {
            let links = links.iter().chain(array.iter().flatten());
            links.filter_map(|&link| place_of(link)).for_each(|pair| parts[pair] = part);
        }

        let twins = self.twin_kinds(&edges, &pairs, kind);
        let kind_of = |edge: usize| edges.kinds.as_ref().map_or(0, |(_, kinds)| kinds[edge]);
        let mut is_held_out = spill.zeros::<u8>(edges.edges.len())?;
        is_held_out.par_iter_mut().enumerate().for_each(|(edge, flag)| {
            let is_link = kind_of(edge) == kind || twins.contains(&kind_of(edge));
            let pair = place_of(edges.edges[edge]).filter(|_| is_link);
            // Under a split by time, training must not see the future through any other edge.
            let is_later =
                keys.and_then(|keys| keys.get(edge)).is_some_and(|&key| key >= first_held_key);
            *flag = u8::from(is_later || pair.is_some_and(|pair| parts[pair] != TRAIN));
        });

        let is_directed = self.rules.is_directed() && !edges.is_symmetric;
        let mut by_part = [0; 3].map(|_| spill.empty());
        for link in link_places().map(|edge| edges.edges[edge]) {
            let part = &mut by_part[usize::from(parts[place_of(link).expect("it is a link")])];
            let ways = [link, [link[1], link[0]]].into_iter();
            let ways = ways.filter(|[source, _]| ends.sources.contains(source));
            ways.take(if is_directed { 1 } else { 2 }).try_for_each(|way| part.push(way))?;
        }
        let [train, val, test] =
            by_part.map(|links| Links::part_of(names.nodes, &distinct(links, self)?, spill));
        let mut links = Links { ends, parts: [train?, val?, test?], whole: None };
        ensure!(
            links.counts()[0] > 0 || !self.given.needs_labels(),
            "the split leaves no link to train on; give a larger first share in --split-shares"
        );
        if !is_held_out.contains(&1) {
            return Ok(LinkSplit { links, training: edges, is_held_out });
        }
        // The mappings outlive the folder.
        let folder = tempfile::tempdir_in(&spill.folder)?;
        let apart = &self.workspace.with_folder(folder.path());
        let (graph, listing, _) = edges.graph(names.nodes, &self.rules, apart)?;
        links.whole = Some((graph, listing));
        let training = edges.only(|edge| is_held_out[edge] == 0, spill)?;
        Ok(LinkSplit { links, training, is_held_out })
    }

    /// Those of `--val-edges` and of `--test-edges`.
    fn given_links(&mut self, names: NodeNames, ends: &LinkEnds) -> Result<[Vec<Edge>; 2]> {
        let flags = TableFlags { delimiter: self.given.tables.delimiter, ..TableFlags::default() };
        let drops = self.rules.drop_dangling == Some(true);
        let mut given = [Vec::new(), Vec::new()];
        for (links, path) in given.iter_mut().zip([&self.rules.val_edges, &self.rules.test_edges]) {
            let Some(path) = path else { continue };
            let list = PairList { names, ends, schema: self.schema.as_ref(), flags: &flags };
            let (found, dangling) = list.read(path, Some(drops))?;
            *links = found;
            links.retain(|[source, target]| source != target);
            let path = path.display();
            self.notes.push(format!("held out the {} of {path}", counted(links.len(), "link")));
            if dangling > 0 {
                self.notes
                    .push(format!("dropped {} of {path}", counted(dangling, "dangling link")));
            }
        }
        Ok(given)
    }

    /// They sum to 1. A part that a file gives has none.
    fn link_shares(&self) -> Result<[f64; 3]> {
        let Rules { val_edges, test_edges, split_shares, .. } = &self.rules;
        let mut shares = split_shares.unwrap_or(USUAL_SHARES);
        let given = [val_edges, test_edges].into_iter().zip(&self.held_out_arrays);
        for (share, (file, array)) in shares[1..].iter_mut().zip(given) {
            ensure!(
                file.is_none() || split_shares.is_none() || *share == 0.0,
                "a part of the links has both a file and a share; make that share 0 in --split-shares"
            );
            if file.is_some() || array.is_some() {
                *share = 0.0;
            }
        }
        let sum: f64 = shares.iter().sum();
        Ok(shares.map(|share| share / sum))
    }

    /// Each pair draws its part from its ids, and so keeps it when rows are added or sorted.
    fn draw_parts(
        &mut self,
        pairs: &[Edge],
        names: NodeNames,
        shares: [f64; 3],
        parts: &mut [u8],
    ) -> Result<()> {
        let seed = self.rules.split_seed.unwrap_or(0);
        let key = Key::new(seed, Purpose::Split, 1);
        let hashes =
            self.workspace.spill.collect((0..names.nodes as u32).map(|node| names.hash(node)))?;
        parts.par_iter_mut().zip(pairs).for_each(|(part, pair)| {
            let draw = key.at(Links::pair_hash(pair.map(|node| hashes[node as usize]))).unit();
            // Counting from the last part keeps a share of 0 empty, whatever the rounding.
            let is_within = |share: f64| u8::from(f64::from(draw) <= share);
            *part = is_within(shares[2]) + is_within(shares[1] + shares[2]);
        });
        self.unused_flags.remove("split-seed");
        self.note_shares(shares, &format!("at random (--split-seed {seed})"));
        Ok(())
    }

    /// Cuts the pairs in the order of their keys, and gives the first key that is held out.
    fn cut_parts(&mut self, keys: &[f64], shares: [f64; 3], parts: &mut [u8]) -> Result<f64> {
        ensure!(
            keys.len() < u32::MAX as usize,
            "there are too many links for --split-by; split them at random"
        );
        let dated = (0..keys.len() as u32).filter(|&pair| keys[pair as usize] < f64::INFINITY);
        let mut order = self.workspace.spill.collect(dated)?;
        order.par_sort_unstable_by(|&a, &b| keys[a as usize].total_cmp(&keys[b as usize]));
        let wanted =
            [shares[0], 1.0 - shares[2]].map(|share| (share * order.len() as f64).round() as usize);
        let cuts = cuts_between_values(&order, keys, wanted, "link")?;
        for (part, cut) in (1..).zip(cuts) {
            order[cut..].iter().for_each(|&pair| parts[pair as usize] = part);
        }
        self.note_shares(shares, "in the order of --split-by");
        Ok(order.get(cuts[0]).map_or(f64::INFINITY, |&pair| keys[pair as usize]))
    }

    fn note_shares(&mut self, shares: [f64; 3], manner: &str) {
        if shares[0] < 1.0 && self.given.needs_labels() {
            let percents = shares.map(|share| ((1000.0 * share).round() / 10.0).to_string());
            self.note(format!("the links are split {} {manner}", percents.join("/")));
        }
    }

    /// The kinds of edge that mostly join the links' pairs, as PyG's `rev_` kinds do, and reviews
    /// those of purchases. They would give the held-out ones away.
    fn twin_kinds(&mut self, edges: &Listed, pairs: &[Edge], own: u16) -> Vec<u16> {
        let Some((names, kinds)) = &edges.kinds else { return Vec::new() };
        let mut counts = vec![0usize; names.len()];
        let mut shared = vec![0usize; names.len()];
        for (&edge, &kind) in edges.edges.iter().zip(kinds.iter()).filter(|([a, b], _)| a != b) {
            counts[usize::from(kind)] += 1;
            shared[usize::from(kind)] += usize::from(pairs.binary_search(&pair_of(edge)).is_ok());
        }
        let sharing = (0..names.len()).filter(|&kind| kind != usize::from(own) && shared[kind] > 0);
        let (twins, others): (Vec<_>, Vec<_>) =
            sharing.partition(|&kind| 2 * shared[kind] > counts[kind]);
        let named = |kinds: &[usize]| listed(kinds.iter().map(|&kind| quoted(&names[kind])));
        if !twins.is_empty() {
            let kinds = named(&twins);
            self.note(format!(
                "most edges of {kinds} join linked pairs, so a held-out pair loses those too"
            ));
        }
        if !others.is_empty() {
            let kinds = named(&others);
            self.note(format!(
                "some edges of {kinds} join linked pairs, and training reads them all; leave out any that followed from a link"
            ));
        }
        twins.into_iter().map(|kind| kind as u16).collect()
    }
}

/// The places of the edges of this kind that join two nodes.
fn links_among(edges: &Listed, kind: u16) -> impl Iterator<Item = usize> {
    (0..edges.edges.len()).filter(move |&edge| {
        let [source, target] = edges.edges[edge];
        source != target && edges.kinds.as_ref().is_none_or(|(_, kinds)| kinds[edge] == kind)
    })
}
