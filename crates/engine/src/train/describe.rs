//! Settles all that a run's model holds beside its weights.

use anyhow::{Context, Result, ensure};
use vrgnn_store::dataset::numbered;
use vrgnn_store::wording::{listed, quoted};
use vrgnn_store::{ClassNames, Dataset, Recipe};

use super::check_metric;
use crate::config::{Config, Normalize, Usage};
use crate::model::{
    Architecture, Description, InitialWeights, LinkModel, Population, Scaling, Shelf,
    TrainingNodes, Unit, rarer_class,
};

/// A quantity is no longer the `--init` model's if its mean or its deviation has moved this many deviations.
const MOST_DRIFT: f64 = 10.0;

/// `dataset` has the features of the `initial` model, if there is one.
pub fn describe(
    dataset: &Dataset,
    config: &Config,
    population: Population,
    initial: Option<&InitialWeights>,
    shelf: &Shelf,
) -> Result<Description> {
    let train = population.train;
    let metric = config.metric.unwrap_or_else(|| dataset.default_metric());
    check_metric(metric, dataset.labels.are_quantities(), dataset.links.is_some())?;
    let initial = initial.and_then(|initial| initial.description.as_ref());
    let kept = initial.filter(|initial| keeps_scaling(config, initial));
    let kind = config.normalize.unwrap_or(Normalize::ByColumn);
    let fit = || shelf.take_or_make(kind, || Ok(Scaling::fit(kind, dataset, population)));
    let inherited = initial
        .map(|initial| initial.training_nodes.clone().unwrap_or_else(TrainingNodes::unrecorded));

    let recipe = dataset.provenance.recipe.clone();
    let recipe = recipe.map(|recipe| Recipe { schema: recipe.schema.for_model(), ..recipe });
    let own_ids = || {
        let ids = dataset.ids.as_ref()?;
        Some((0..dataset.graph.nodes()).map(|node| ids.get(node).into_owned()).collect())
    };
    let architecture = Architecture::for_data(config, dataset, initial.map(|it| &it.architecture));
    let mut training_nodes = inherited.unwrap_or_default();
    let mut class_names = dataset.class_names.clone();
    let mut link_model = None;
    if let Some(links) = &dataset.links {
        let inherited = initial.and_then(|initial| initial.links.clone());
        let inherited = inherited.map(|it| it.training_links).unwrap_or_default();
        let record = || Ok(inherited.and(dataset, links, training_nodes.bytes()));
        let training_links = shelf.take_or_make("training links", record)?;
        link_model = Some(LinkModel { score: config.link_settings().score, training_links });
        class_names = numbered(architecture.classes);
    } else {
        training_nodes = training_nodes.and(dataset, train);
    }
    Ok(Description {
        architecture,
        links: link_model,
        scaling: kept.map_or_else(fit, |kept| Ok(kept.scaling.clone()))?,
        feature_names: dataset.feature_names.clone(),
        class_names,
        class_numbers: dataset.provenance.class_numbers.clone(),
        from_pyg: false,
        multi_label: dataset.labels.is_multi(),
        directed: dataset.is_directed(),
        metric,
        split: config.split,
        training_nodes: Some(training_nodes),
        units: units(dataset, train, kept)?,
        positive_class: positive_class(dataset, train, config.positive_class.as_deref())?,
        weighted: dataset.graph.weights.is_some(),
        recipe,
        node_ids: match initial.filter(|initial| initial.recipe.is_some()) {
            Some(initial) => initial.node_ids.clone(),
            None => dataset.has_identities().then(own_ids).flatten(),
        },
    })
}

pub fn keeps_scaling(config: &Config, initial: &Description) -> bool {
    let names_no_other = config.normalize.is_none_or(|named| named == initial.scaling.kind());
    config.keep_scaling.unwrap_or(names_no_other)
}

/// The `kept` model's for the quantities that it knows, so that its predictions carry over.
fn units(dataset: &Dataset, train: &[u32], kept: Option<&Description>) -> Result<Vec<Unit>> {
    let mut units = Unit::fit(dataset, train)?;
    let Some(kept) = kept else { return Ok(units) };
    let known = ClassNames::of(&kept.class_names);
    for (unit, name) in units.iter_mut().zip(&dataset.class_names) {
        let Some(earlier) = known.find(name).and_then(|column| kept.units.get(column)) else {
            continue;
        };
        let earlier = earlier.beside(unit.offset);
        let drift = (unit.mean - earlier.mean).abs().max(unit.deviation) / earlier.deviation;
        if drift <= MOST_DRIFT && earlier.deviation <= MOST_DRIFT * unit.deviation {
            *unit = earlier;
        }
    }
    Ok(units)
}

fn positive_class(dataset: &Dataset, train: &[u32], name: Option<&str>) -> Result<Option<usize>> {
    let rarer = rarer_class(dataset, train);
    let Some(name) = name else { return Ok(rarer) };
    let names = &dataset.class_names;
    ensure!(
        rarer.is_some(),
        Usage("--positive-class is for two classes, one a node; drop the flag".to_owned())
    );
    ClassNames::of(names).find(name).map(Some).with_context(|| {
        Usage(format!(
            "--positive-class {} is none of {}",
            quoted(name),
            listed(names.iter().map(quoted))
        ))
    })
}
