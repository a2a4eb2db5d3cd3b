//! Small data sets with awkward structure.

use vrgnn::backend::Precision;
use vrgnn::check::Random;
use vrgnn::data::buffer::Spill;
use vrgnn::data::{
    Dataset, FeatureValues, Features, Graph, Labels, LinkEnds, Links, Listing, SparseFeatures,
    Split,
};

#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    pub nodes: usize,
    /// Random ones. They leave out the last node, which stays isolated.
    pub edges: usize,
    /// Further edges of node 0, each way.
    pub hub: usize,
    pub directed: bool,
    pub weighted: bool,
    /// Of edge. With none, the store does not say how the edges were listed either.
    pub kinds: usize,
    pub features: usize,
    /// Whether the features are mostly zeros, and held in compressed rows.
    pub sparse: bool,
    pub classes: usize,
    pub multi_label: bool,
    /// Whether each class is a quantity.
    pub regression: bool,
    /// The hub and the isolated node come first.
    pub train: usize,
    /// Whether a multi-label entry can be unknown.
    pub gaps: bool,
    /// Whether every edge is a training link, in place of the labels.
    pub links: bool,
}

pub const SMALL: Recipe = Recipe {
    nodes: 90,
    edges: 220,
    hub: 30,
    directed: false,
    weighted: false,
    kinds: 0,
    regression: false,
    features: 5,
    sparse: false,
    classes: 3,
    multi_label: false,
    train: 13,
    gaps: true,
    links: false,
};

/// Its features are wide, and a batch reaches most of its nodes, so a first layer is cheaper with the
/// product before the aggregation.
pub const WIDE: Recipe = Recipe { nodes: 48, edges: 400, features: 70, train: 40, ..SMALL };

pub const SPARSE: Recipe = Recipe { sparse: true, ..WIDE };

impl Recipe {
    /// Node 1's features are all zero, and column 1 is constant.
    pub fn build(self) -> Dataset {
        let Recipe { nodes, features: width, classes, .. } = self;
        let mut random = Random::new(3, Precision::F32);
        // Half of the ends fall among the training nodes, so that their subgraph has edges too.
        let mut end = || {
            let bound = if random.below(2) == 0 { self.train.clamp(2, nodes) } else { nodes };
            random.below(bound - 1) as u32
        };
        let mut edges: Vec<[u32; 2]> = (0..self.edges).map(|_| [end(), end()]).collect();
        edges.extend((1..=self.hub as u32).flat_map(|other| [[0, other], [other, 0]]));

        let mut features = random.floats(nodes * width, -1.0, 2.0);
        for (node, row) in features.chunks_mut(width).enumerate() {
            row.iter_mut()
                .enumerate()
                .filter(|(j, _)| node == 1 || *j == 1)
                .for_each(|(_, x)| *x = 0.0);
        }
        let labels = if self.regression {
            let mut targets = random.floats(nodes * classes, -30.0, 500.0);
            targets.iter_mut().skip(1).step_by(4).for_each(|target| *target = f32::NAN);
            Labels::Quantities(targets.into())
        } else if self.multi_label {
            let mut entry =
                |i: usize| match self.gaps && !i.is_multiple_of(classes) && random.below(4) == 0 {
                    true => -1,
                    false => random.below(2) as i8,
                };
            Labels::Multi(Vec::from_iter((0..nodes * classes).map(&mut entry)).into())
        } else {
            Labels::Single(Vec::from_iter((0..nodes).map(|_| random.below(classes) as i32)).into())
        };
        let mut train: Vec<u32> = (0..nodes as u32).collect();
        train[1..].rotate_right(1);
        let mut val = train.split_off(self.train);
        let test = val.split_off(val.len() / 2);
        let mut graph = Graph::from_edges(nodes, &edges, self.directed);
        graph.weights =
            self.weighted.then(|| random.floats(graph.neighbors.len(), 0.1, 4.0).into());
        let listing = (self.kinds > 0).then(|| self.listing(&graph, &edges, &mut random));
        let dataset = Dataset::new(
            graph,
            if self.sparse {
                thinned(features, width, &mut random)
            } else {
                Features::from_rows(&features, width)
            },
            labels,
            classes,
            Split::from([train, val, test]),
        );
        let links = self.links.then(|| every_edge(&dataset.graph));
        Dataset { listing: listing.unwrap_or_default(), links, ..dataset }
    }

    /// Later kinds are rarer, and some pairs are listed under two.
    fn listing(self, graph: &Graph, edges: &[[u32; 2]], random: &mut Random) -> Listing {
        let edges = [edges, &edges[..edges.len() / 8]].concat();
        let draw = |_| random.below(self.kinds).min(random.below(self.kinds)) as u16;
        let kinds = Vec::from_iter(edges.iter().map(draw));
        let names = (0..self.kinds).map(|kind| format!("kind {kind:02}")).collect();
        let weights = self.weighted.then(|| random.floats(edges.len(), 0.1, 4.0));
        let kinds = Some((names, &kinds[..]));
        Listing::of(graph, &edges, kinds, weights.as_deref(), &Spill::default()).unwrap()
    }
}

fn every_edge(graph: &Graph) -> Links {
    let nodes = 0..graph.nodes() as u32;
    let into = |target| graph.neighbors_of(target).iter().map(move |&source| [source, target]);
    let mut links = Vec::from_iter(nodes.clone().flat_map(into));
    links.sort_unstable();
    let part = |links: &[_]| Links::part_of(graph.nodes(), links, &Spill::default()).unwrap();
    let ends = LinkEnds { sources: nodes.clone(), targets: nodes };
    Links { ends, parts: [part(&links), part(&[]), part(&[])], whole: None }
}

/// Keeps all of column 2, and a twentieth of the other values.
fn thinned(mut rows: Vec<f32>, width: usize, random: &mut Random) -> Features {
    for (index, value) in rows.iter_mut().enumerate().filter(|(_, value)| **value != 0.0) {
        let is_kept = index % width == 2 || random.below(20) == 0;
        // A column whose only training value is near 0 would be standardised to huge values.
        *value = if is_kept { *value + 0.5 * value.signum() } else { 0.0 };
    }
    Features { values: FeatureValues::Sparse(SparseFeatures::from_rows(&rows, width)), width }
}

/// The graphs that the combinations of settings take turns on.
pub fn in_turn(index: usize) -> Recipe {
    let turn = index + index / 8;
    Recipe { directed: turn % 3 == 1, multi_label: turn % 4 == 2, ..SMALL }
}
