//! The settings that only links have. A run on labels leaves them unset.

use super::{ClassWeights, Config, EstimatorKind, LinkScore, Usage, spelling};

/// With the defaults in place of what is not named.
#[derive(Clone, Copy, Debug)]
pub struct LinkSettings {
    pub negatives: usize,
    pub popular_negatives: f64,
    pub temperature: f64,
    pub score: LinkScore,
    pub hides: bool,
}

impl Config {
    pub fn link_settings(&self) -> LinkSettings {
        LinkSettings {
            negatives: self.negatives.unwrap_or(256),
            popular_negatives: self.popular_negatives.unwrap_or(0.0),
            temperature: self.temperature.unwrap_or(0.1),
            score: self.link_score.unwrap_or(LinkScore::Cosine),
            hides: self.hide_links.unwrap_or(true) && self.model.reads_edges(),
        }
    }

    /// With those written in, so that a later default changes no saved run.
    pub fn with_link_settings(self) -> Self {
        let settings = self.link_settings();
        Config {
            negatives: Some(settings.negatives),
            popular_negatives: Some(settings.popular_negatives),
            temperature: Some(settings.temperature),
            link_score: Some(settings.score),
            hide_links: Some(self.hide_links.unwrap_or(true)),
            ..self
        }
    }

    /// Refuses the settings that the data's task has no use for, or cannot keep its promises under.
    pub fn check_task(&self, is_of_links: bool) -> Result<(), Usage> {
        let first = |flags: &[(&'static str, bool)]| {
            flags.iter().find(|(_, is_set)| *is_set).map(|(flag, _)| *flag)
        };
        let of_links = first(&[
            ("--negatives", self.negatives.is_some()),
            ("--popular-negatives", self.popular_negatives.is_some()),
            ("--temperature", self.temperature.is_some()),
            ("--link-score", self.link_score.is_some()),
            ("--hide-links", self.hide_links.is_some()),
            ("--node-embeddings", self.node_embeddings.is_some()),
        ]);
        let of_labels = first(&[
            ("--inductive", self.inductive),
            ("--class-weights", self.class_weights != ClassWeights::None),
            ("--positive-class", self.positive_class.is_some()),
        ]);
        let hides = is_of_links && self.link_settings().hides;
        let problem = match (of_links, of_labels) {
            (Some(flag), _) if !is_of_links => {
                format!("{flag} is for links; import the data with --task links, or drop the flag")
            }
            (_, Some(flag)) if is_of_links => {
                format!("{flag} is for labels, and this data set has --task links; drop the flag")
            }
            _ if hides && self.estimator != EstimatorKind::Plain => format!(
                "the {} estimator remembers sums over a step's own links, so those cannot be hidden; \
                 use --estimator plain, or add --hide-links=false",
                spelling(self.estimator)
            ),
            _ if hides && self.preaggregate => "--preaggregate sums over every link once, so a \
                step's own cannot be hidden; add --preaggregate=false, or --hide-links=false"
                .to_owned(),
            _ => return Ok(()),
        };
        Err(Usage(problem))
    }
}
