//! Signs that a data set's labels are not what the user meant to learn.

use super::wording::{counted, listed, quoted};
use super::{Dataset, Labels};

/// With fewer classes, that many are rare may only mean that the graph is small.
const MANY_CLASSES: usize = 10;
/// A class of at most this many nodes cannot be in all three parts of a split.
const RARE_NODES: usize = 2;

/// A line to show the user, with its remedy, about the labels and the split of this number.
pub fn label_warning(dataset: &Dataset, split: usize) -> Option<String> {
    let all_nodes = 0..dataset.graph.nodes() as u32;
    let sizes = dataset.class_sizes(all_nodes);
    let classes: Vec<Class> = (dataset.class_names.iter().zip(sizes).enumerate())
        .map(|(index, (name, nodes))| Class { index, name, nodes })
        .filter(|class| class.nodes > 0)
        .collect();
    // Labels that are no classes leave many untrained, which needs no second warning.
    let unlearnable = match dataset.labels {
        Labels::Single(_) => not_classes(&classes),
        Labels::Multi(_) | Labels::Quantities(_) => None,
    };
    let warning = unlearnable.or_else(|| untrained(dataset, split, &classes));
    warning.map(|warning| format!("warning: {warning}"))
}

struct Class<'a> {
    index: usize,
    name: &'a str,
    nodes: usize,
}

/// A count or a display name has many values that are rare.
fn not_classes(classes: &[Class]) -> Option<String> {
    let rare = classes.iter().filter(|class| class.nodes <= RARE_NODES).count();
    (classes.len() >= MANY_CLASSES && 4 * rare >= classes.len()).then(|| {
        format!(
            "of {}, {rare} have one or two nodes, as names or a count would; choose another column \
             with --label, merge the rare classes, or pass --regression",
            counted(classes.len(), "class")
        )
    })
}

fn untrained(dataset: &Dataset, split: usize, classes: &[Class]) -> Option<String> {
    // A split that is absent or has no training nodes at all is refused by whatever needs one.
    let train = &dataset.splits.get(split).filter(|split| !split.train.is_empty())?.train;
    let trained = dataset.class_sizes(train.iter().copied());
    let names: Vec<String> = classes
        .iter()
        .filter(|class| trained[class.index] == 0)
        .map(|class| quoted(class.name))
        .collect();
    (!names.is_empty()).then(|| {
        format!(
            "no training node has the {} {}, which a model therefore cannot learn; put some in \
             the training split, or merge rare classes",
            if names.len() == 1 { "class" } else { "classes" },
            listed(&names)
        )
    })
}
