//! Which models a search tries on links. docs/links.md gives the reasons.

use crate::config::Config;
use crate::data::{Dataset, Links, limits};

const SHARED: &str = "--model light --lr 0.003 --link-score cosine";
/// It ranks by likeness alone, which suits features that say what a node is about.
const BY_LIKENESS: &str = "--layers 2 --temperature 0.07";
/// It also learns which targets everybody links to.
const BY_POPULARITY: &str =
    "--layers 3 --popular-negatives 0.5 --link-score between --hide-links=false";
const WITH_ACTIVATIONS: &str = "--model sage --dropout-first";
/// One product of the features.
const WITHOUT_EDGES: &str = "--model mlp --layers 1 --head=false";

/// A full step costs the same whatever its batch, so an epoch has only so many.
const FULL_STEPS: usize = 12;
pub const SAMPLED: &str = "--fanout 10 --batch-size 4096";
const MOST_WIDTH: usize = 256;

pub fn with_every_edge(links: &Links) -> String {
    format!("--sampler full --batch-size {}", links.counts()[0].div_ceil(FULL_STEPS))
}

/// The most promising first, each trained in this `way`. The last is the MLP.
pub fn recipes(dataset: &Dataset, links: &Links, way: &str) -> Vec<String> {
    let has_room = dataset.features.width + dataset.graph.nodes() <= limits::FEATURES;
    // Features seldom tell all nodes apart, but where they say much, embeddings only add noise.
    let embedded = |model: &str| match has_room && !dataset.has_identities() {
        true => format!("{model} --node-embeddings"),
        false => model.to_owned(),
    };
    let mut models = match dataset.has_identities() || !links.ends.are_of_one_kind() {
        true => vec![embedded(BY_POPULARITY), embedded(BY_LIKENESS), BY_LIKENESS.to_owned()],
        false => vec![
            BY_LIKENESS.to_owned(),
            embedded(BY_LIKENESS),
            embedded(BY_POPULARITY),
            WITH_ACTIVATIONS.to_owned(),
        ],
    };
    models.dedup();
    models.push(WITHOUT_EDGES.to_owned());
    models.iter().map(|model| format!("{SHARED} {way} {model}")).collect()
}

pub fn wider(config: &Config) -> Option<Config> {
    (config.hidden < MOST_WIDTH).then(|| Config { hidden: MOST_WIDTH, ..config.clone() })
}
