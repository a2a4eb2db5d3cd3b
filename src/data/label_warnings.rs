//! Signs that a data set's labels are not what the user meant to learn.

use super::wording::{counted, listed, quoted};
use super::{Dataset, Labels};

/// Names that people give to a label that they do not know, in lower case.
const PLACEHOLDERS: [&str; 10] =
    ["?", "??", "-", "unknown", "unk", "unlabeled", "unlabelled", "missing", "undefined", "none"];

/// With fewer classes, that many are rare may only mean that the graph is small.
const MANY_CLASSES: usize = 10;
/// A class of at most this many nodes cannot be in all three parts of a split.
const RARE_NODES: usize = 2;
/// With fewer classes, numbers that start anywhere or leave gaps are likely to be codes.
const MANY_NUMBERS: usize = 20;

/// Lines to show the user, each with its remedy, about the labels and the split of this number.
pub fn label_warnings(dataset: &Dataset, split: usize) -> Vec<String> {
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
    let unlearnable = unlearnable.or_else(|| untrained(dataset, split, &classes));
    let warnings = unlearnable.into_iter().chain(classes.iter().filter_map(placeholder));
    warnings.map(|warning| format!("warning: {warning}")).collect()
}

struct Class<'a> {
    index: usize,
    name: &'a str,
    nodes: usize,
}

/// A count or a display name has many values, which are rare or are numbers that do not enumerate.
fn not_classes(classes: &[Class]) -> Option<String> {
    let rare = classes.iter().filter(|class| class.nodes <= RARE_NODES).count();
    let are_rare = classes.len() >= MANY_CLASSES && 4 * rare >= classes.len();
    let numbers: Option<Vec<f64>> = classes.iter().map(|class| class.name.parse().ok()).collect();
    let count = counted(classes.len(), "class");
    let Some(numbers) = numbers else {
        return are_rare.then(|| {
            format!(
                "the labels look like names, not classes: of {count}, {rare} have one or two \
                 nodes; choose another column with --label, or merge the rare classes"
            )
        });
    };
    let least = numbers.iter().copied().reduce(f64::min)?;
    let most = numbers.iter().copied().reduce(f64::max)?;
    let enumerate = least <= 1.0 && most < 2.0 * classes.len() as f64;
    (are_rare || (classes.len() >= MANY_NUMBERS && !enumerate)).then(|| {
        format!(
            "the labels look like a count or a measure, from {least} to {most}, and are read as \
             {count} with no order; import with --regression, bin them into a few classes, or choose another column with \
             --label"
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

fn placeholder(class: &Class) -> Option<String> {
    PLACEHOLDERS.contains(&class.name.to_lowercase().as_str()).then(|| {
        format!(
            "{} is a class, of {}; if it means that they have no label, import with \
             --missing-label='{}', or give them -1 in an array of numbers",
            quoted(class.name),
            counted(class.nodes, "node"),
            class.name
        )
    })
}
