//! The splits that import makes: at random, by class, by date, or from lists of ids.

use std::iter::successors;

use anyhow::{Context, Result, bail};
use rand::seq::SliceRandom;
use vrgnn_store::buffer::Buffer;
use vrgnn_store::random::{Key, Purpose};
use vrgnn_store::wording::counted;
use vrgnn_store::{Dataset, Labels, Split, TableFlags};

use super::{Importer, splits};
use crate::read_node_list;

const USUAL_SHARES: [f64; 3] = [60.0, 20.0, 20.0];

fn labelled(dataset: &Dataset) -> impl Iterator<Item = u32> + Clone {
    let is_known = |&node: &u32| dataset.labels.is_known(node as usize, dataset.class_names.len());
    (0..dataset.graph.nodes() as u32).filter(is_known)
}

impl Importer<'_> {
    /// Keeps the source's splits, unless it has none or the user asks for another.
    pub(super) fn settle_splits(
        &mut self,
        dataset: &mut Dataset,
        are_tables: bool,
        keys: Option<&[f64]>,
    ) -> Result<()> {
        let rules = &self.rules;
        if rules.is_of_links() {
            dataset.splits = vec![Split::from([0; 3].map(|_| Vec::new()))];
            return Ok(());
        }
        if !dataset.splits.is_empty() && !rules.asks_for_split() && keys.is_none() {
            return if are_tables { self.leave_out_unlabelled(dataset) } else { Ok(()) };
        }
        let has_lists = rules.lists() != [None; 3];
        if !dataset.splits.is_empty() {
            self.note("the source's own split is left unused, for the one that the flags ask for");
        }
        let split = if has_lists {
            self.listed_split(dataset)?
        } else {
            self.ordered_split(dataset, keys)?
        };
        dataset.splits = vec![split];
        Ok(())
    }

    /// A table may call the rows that are to be predicted `test`.
    fn leave_out_unlabelled(&mut self, dataset: &mut Dataset) -> Result<()> {
        let parts = dataset.splits[0].parts();
        let is_known =
            |node: &u32| dataset.labels.is_known(*node as usize, dataset.class_names.len());
        let count = parts.iter().copied().flatten().filter(|node| !is_known(node)).count();
        if count > 0 {
            self.note(format!("left out of the split {} without a label", counted(count, "node")));
            let spill = &self.workspace.spill;
            dataset.splits[0] = splits::from_lists(parts, |nodes| {
                spill.collect(nodes.iter().copied().filter(is_known))
            })?;
        }
        Ok(())
    }

    fn listed_split(&mut self, dataset: &Dataset) -> Result<Split> {
        let options =
            TableFlags { delimiter: self.given.tables.delimiter, ..TableFlags::default() };
        let lists = self.rules.lists();
        let mut split = splits::from_lists(lists, |path| {
            let mut nodes =
                path.map_or(Ok(Vec::new()), |path| read_node_list(path, dataset, &options))?;
            nodes.sort_unstable();
            nodes.dedup();
            Ok(nodes.into())
        })?;
        if lists[0].is_none() {
            let is_free = |node: &u32| {
                split.val.binary_search(node).is_err() && split.test.binary_search(node).is_err()
            };
            split.train =
                self.workspace.spill.collect(labelled(dataset).filter(is_free))?.into_array()?;
        }
        let files = lists.into_iter().flatten().map(|path| path.display().to_string());
        self.note(format!("took the split from {}", Vec::from_iter(files).join(", ")));
        Ok(split)
    }

    /// Cuts the labelled nodes by the shares: in the order of their keys, or else in a random one.
    fn ordered_split(&mut self, dataset: &Dataset, keys: Option<&[f64]>) -> Result<Split> {
        let spill = &self.workspace.spill;
        let seed = self.rules.split_seed.unwrap_or(0);
        let shares = self.rules.split_shares.unwrap_or(USUAL_SHARES);
        let key = Key::new(seed, Purpose::Split, 0);
        let has_key = |&node: &u32| keys.is_none_or(|keys| !keys[node as usize].is_nan());
        let mut nodes = spill.collect(labelled(dataset).filter(has_key))?;
        if let keyless @ 1.. = labelled(dataset).count() - nodes.len() {
            self.note(format!(
                "warning: left out of the split {} with an empty cell for --split-by",
                counted(keyless, "node")
            ));
        }
        let mut classes = None;
        let manner = match keys {
            Some(keys) => {
                // Nodes that tie are ordered by their ids, so the order of the rows does not count.
                let draw = |node: u32| dataset.node_id(node).bytes().fold(key, Key::at).0;
                nodes.sort_unstable_by(|&a, &b| {
                    keys[a as usize]
                        .total_cmp(&keys[b as usize])
                        .then_with(|| draw(a).cmp(&draw(b)))
                });
                "in the order of --split-by".to_owned()
            }
            None if self.rules.stratify == Some(true) && !nodes.is_empty() => {
                let Labels::Single(labels) = &dataset.labels else {
                    bail!("--stratify needs one class a node; drop the flag");
                };
                nodes.sort_unstable_by_key(|&node| (labels[node as usize], key.at(node).0));
                classes = Some(labels);
                format!("at random within each class (--split-seed {seed})")
            }
            None => {
                nodes.shuffle(&mut key.stream());
                format!("at random (--split-seed {seed})")
            }
        };
        self.unused_flags.remove("split-seed");
        if !nodes.is_empty() {
            let reason = if self.rules.asks_for_split() || keys.is_some() {
                ""
            } else {
                "no split is given, so "
            };
            self.note(format!(
                "{reason}the labelled nodes are split {} {manner}",
                shares.map(|share| share.to_string()).join("/")
            ));
        }

        let mut parts: [Buffer<u32>; 3] = [0; 3].map(|_| spill.empty());
        let class_of = |node: u32| classes.map(|labels| labels[node as usize]);
        for group in nodes.chunk_by(|&a, &b| class_of(a) == class_of(b)) {
            let by_shares = [1, 2].map(|parts| {
                let share = shares[..parts].iter().sum::<f64>();
                (share * group.len() as f64 / shares.iter().sum::<f64>()).round() as usize
            });
            let [first, second] = match keys {
                Some(keys) if self.rules.cuts_within_values != Some(true) => {
                    cuts_between_values(group, keys, by_shares, "labelled node")?
                }
                _ => by_shares,
            };
            let members = [&group[..first], &group[first..second], &group[second..]];
            parts.iter_mut().zip(members).try_for_each(|(part, members)| part.extend(members))?;
        }
        splits::from_lists(parts, Ok)
    }
}

/// Moves two cuts to the nearest places where the keys change, so that no value lies in two parts.
/// A part that has nodes keeps some. `nodes` are in the order of their keys, and `noun` says what they are.
pub fn cuts_between_values(
    nodes: &[u32],
    keys: &[f64],
    wanted: [usize; 2],
    noun: &str,
) -> Result<[usize; 2]> {
    let key = |node: &u32| keys[*node as usize];
    // A cut may have to give way to the other, so each has two places on either side to choose from.
    let places = |cut: usize| {
        let start_of = |place: usize| nodes.partition_point(|node| key(node) < key(&nodes[place]));
        let end_of = |place: usize| nodes.partition_point(|node| key(node) <= key(&nodes[place]));
        let first = if cut < nodes.len() { start_of(cut) } else { cut };
        let earlier = successors(Some(first), move |&place| Some(start_of(place.checked_sub(1)?)));
        let later =
            successors(Some(first), move |&place| (place < nodes.len()).then(|| end_of(place)));
        earlier.take(2).chain(later.skip(1).take(2))
    };
    let are_filled =
        |[first, second]: [usize; 2]| [first > 0, second > first, nodes.len() > second];
    let pairs =
        places(wanted[0]).flat_map(|first| places(wanted[1]).map(move |second| [first, second]));
    let cuts = pairs
        .filter(|&cuts| cuts[0] <= cuts[1] && are_filled(cuts) == are_filled(wanted))
        .min_by_key(|cuts| cuts[0].abs_diff(wanted[0]) + cuts[1].abs_diff(wanted[1]));
    cuts.with_context(|| match key(&nodes[0]) == key(&nodes[nodes.len() - 1]) {
        true => format!("every {noun} has the same value for --split-by; name another column"),
        false => {
            format!(
                "the {noun}s have only two values for --split-by, and a value lies in one part; \
             name another column, or leave a part out, as with --split-shares 80,0,20"
            )
        }
    })
}
