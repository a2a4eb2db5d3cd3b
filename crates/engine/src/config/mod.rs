//! The settings of a run. Each is declared once, and from that come its flag, its key in a
//! configuration file, its default and its checks.

mod file;
mod links;
mod overlay;
mod preset;
mod values;

use std::path::PathBuf;

use serde::Serialize;

pub use file::SettingsFile;
pub use links::LinkSettings;
pub use overlay::{Usage, parse_flags, parser_of};
pub use preset::Preset;
pub use values::*;

use vrgnn_store::Metric;

use crate::backend::{Activation, Precision, Thinning};

/// Each line is `name: type of the flag => type of the setting = default`.
macro_rules! settings {
    ($($heading:literal {$(
        #[doc = $help:literal]
        $(#[arg($($argument:tt)*)])?
        $name:ident: $flag:ty => $setting:ty = $default:expr;
    )*})*) => {
        /// Every setting. One that is `None` is off, or follows from the data or the device.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(rename_all = "kebab-case")]
        pub struct Config {$($(
            #[doc = $help]
            pub $name: $setting,
        )*)*}

        impl Default for Config {
            fn default() -> Self {
                Config {$($($name: $default,)*)*}
            }
        }

        /// The settings that one source (a preset, a file, the flags) names.
        #[derive(Clone, Debug, Default, PartialEq, clap::Args)]
        #[command(about = None, long_about = None)]
        pub struct Overlay {
            /// Start from the settings of a paper or a benchmark
            #[arg(long, ignore_case = true, value_name = "NAME", help_heading = "Settings")]
            pub preset: Option<Preset>,
            $($(
                #[arg(long, ignore_case = true, help_heading = $heading, help = overlay::help($help, stringify!($name)), $($($argument)*)?)]
                pub $name: Option<$flag>,
            )*)*
        }

        impl Overlay {
            /// The heading and the key of each setting that it names, apart from the preset.
            pub fn named(&self) -> Vec<(&'static str, String)> {
                let all = [$($(($heading, stringify!($name), self.$name.is_some()),)*)*];
                let named = all.into_iter().filter(|&(.., is_named)| is_named);
                named.map(|(heading, name, _)| (heading, name.replace('_', "-"))).collect()
            }

            fn apply_settings(&self, config: &mut Config) {
                $($(if let Some(value) = self.$name.clone() {
                    config.$name = value.into();
                })*)*
            }
        }
    };
}

// docs/choosing.md has the measurements behind the defaults.
settings! {
    "Search" {
        /// Try several models and keep the best, with the named settings fixed [default: unless you name a preset, --init, or how to train]
        #[arg(value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        search: bool => Option<bool> = None;
        /// Multiplies the work that the search may do [default: 1]
        #[arg(value_name = "N", value_parser = effort, allow_negative_numbers = true)]
        effort: f64 => Option<f64> = None;
    }
    "Model" {
        /// How a layer combines a node with its neighbours
        model: ModelKind => ModelKind = ModelKind::Sage;
        /// Aggregation layers
        #[arg(value_name = "N", value_parser = count::<usize, MOST_LAYERS>)]
        layers: usize => usize = 2;
        /// Dense steps after each aggregation
        #[arg(value_name = "N", value_parser = count::<usize, MOST_DENSE_LAYERS>)]
        dense_layers: usize => usize = 1;
        /// Width of every inner layer, and of the embeddings of links
        #[arg(value_name = "N", value_parser = count::<usize, MOST_HIDDEN>)]
        hidden: usize => usize = 128;
        /// Attention heads of gat, which share --hidden between them
        #[arg(value_name = "N", value_parser = count::<usize, MOST_HEADS>)]
        heads: usize => usize = 1;
        /// Which edges of sage and gcn get weights of their own
        relations: Relations => Relations = Relations::None;
        /// First multiply the features down to N columns; 0 is off [default: --hidden for wide sparse features under --relations, else off]
        #[arg(value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(..=u64::from(MOST_HIDDEN)))]
        project: usize => Option<usize> = None;
        /// Normalisation before each activation
        norm: Norm => Norm = Norm::Layer;
        /// Activation of every dense step but the last
        activation: Activation => Activation = Activation::Relu;
        /// End with an extra dense step
        #[arg(value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        head: bool => bool = true;
        /// Add a product of the node's own row to each layer's first dense step; sage and mlp have one already
        #[arg(value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        residual: bool => bool = false;
        /// Drop a layer's input rows before aggregating them, as PyG does, and not their aggregate
        #[arg(value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        dropout_first: bool => bool = false;
        /// Share of each dense step's inputs that is dropped
        #[arg(value_name = "RATE", value_parser = rate, allow_negative_numbers = true)]
        dropout: f64 => f64 = 0.3;
        /// The same for the features; `same` is --dropout, and so is `auto` on many words a node, but 0 elsewhere
        #[arg(value_name = "RATE", allow_negative_numbers = true)]
        input_dropout: InputDropout => InputDropout = InputDropout::Auto;
    }
    "Sampler" {
        /// Which edges a step sees
        sampler: SamplerKind => SamplerKind = SamplerKind::Neighbor;
        /// Neighbours kept of each node, from the batch outward; the last repeats, and -1 is all
        #[arg(value_name = "K,K,…", allow_hyphen_values = true)]
        fanout: Fanout => Fanout = Fanout(vec![10]);
        /// Nodes that ladies and fastgcn add to each layer
        #[arg(value_name = "N", value_parser = count::<usize, MOST_COUNT>)]
        layer_size: usize => usize = 4096;
        /// Training nodes or links a step, or all
        #[arg(value_name = "N")]
        batch_size: BatchSize => BatchSize = BatchSize::Nodes(512);
    }
    "Estimator" {
        /// How the sampled edges estimate the exact aggregate
        estimator: EstimatorKind => EstimatorKind = EstimatorKind::Plain;
        /// Aggregate the features once, exactly, so that the first layer samples nothing
        #[arg(value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        preaggregate: bool => bool = false;
        /// Weight of the newest value in a moving average
        #[arg(value_name = "WEIGHT", value_parser = weight, allow_negative_numbers = true)]
        beta: f64 => f64 = 0.2;
        /// How beta changes as training goes on
        #[arg(value_name = "SCHEDULE")]
        beta_schedule: BetaSchedule => BetaSchedule = BetaSchedule::Halve;
        /// Steps for which spsc and scsc remember a node
        #[arg(value_name = "N", value_parser = count::<u32, MOST_COUNT>)]
        chunks: u32 => u32 = 8;
        /// Correct a moving average for having started at zero
        #[arg(value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        debias: bool => bool = true;
    }
    "Links" {
        /// Targets that a link's own must be told from, which 512 links share [default: 256]
        #[arg(value_name = "N", value_parser = count::<usize, MOST_NEGATIVES>)]
        negatives: usize => Option<usize> = None;
        /// The share of those that are drawn by their number of links, and not evenly [default: 0]
        #[arg(value_name = "SHARE", value_parser = share, allow_negative_numbers = true)]
        popular_negatives: f64 => Option<f64> = None;
        /// What the loss divides each cosine by [default: 0.1]
        #[arg(value_name = "T", value_parser = temperature, allow_negative_numbers = true)]
        temperature: f64 => Option<f64> = None;
        /// What ranks a node's targets [default: cosine]
        #[arg(value_name = "SCORE")]
        link_score: LinkScore => Option<LinkScore> = None;
        /// Keep a step's own links out of its messages [default: true]
        #[arg(value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        hide_links: bool => Option<bool> = None;
        /// Learn a row for each node beside its features, if the data has none from --identity-features [default: false]
        #[arg(value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        node_embeddings: bool => Option<bool> = None;
    }
    "Training" {
        /// Passes over the training nodes or links
        #[arg(value_name = "N", value_parser = count::<u32, MOST_COUNT>)]
        epochs: u32 => u32 = 50;
        /// Adam's learning rate
        #[arg(value_name = "RATE", value_parser = not_negative, allow_negative_numbers = true)]
        lr: f64 => f64 = 0.01;
        /// Multiple of each parameter that is added to its gradient
        #[arg(value_name = "RATE", value_parser = not_negative, allow_negative_numbers = true)]
        weight_decay: f64 => f64 = 0.0;
        /// Update only the weights of the sparse features that a step uses, as PyTorch's SparseAdam does [default: where a step uses few, and nothing decays]
        #[arg(value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        lazy_adam: bool => Option<bool> = None;
        /// How much each class counts in the loss
        #[arg(value_name = "WEIGHTS")]
        class_weights: ClassWeights => ClassWeights = ClassWeights::None;
        /// Stop once the best validation score is this many epochs old [default: off]
        #[arg(value_name = "EPOCHS", value_parser = count::<u32, MOST_COUNT>)]
        patience: u32 => Option<u32> = None;
        /// Evaluate after every N epochs; 0 is only at the end
        #[arg(value_name = "N")]
        eval_every: u32 => u32 = 1;
        /// Evaluate on at most K seeded neighbours of each node, which is faster but not exact [default: all]
        #[arg(value_name = "K", value_parser = count::<u32, MOST_COUNT>)]
        eval_fanout: u32 => Option<u32> = None;
        /// Stop after this many steps in all
        #[arg(value_name = "N", value_parser = count::<u32, MOST_COUNT>)]
        max_steps: u32 => Option<u32> = None;
        /// Time between checkpoints; 0 is after every step
        #[arg(value_name = "SECONDS", value_parser = not_negative, allow_negative_numbers = true)]
        checkpoint_every: f64 => f64 = 60.0;
        /// Start from this model or file of weights; a model brings its architecture and its scaling
        #[arg(value_name = "FILE.safetensors")]
        init: PathBuf => Option<PathBuf> = None;
        /// Scale the features as the --init model did [default: unless --normalize names another way]
        #[arg(value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        keep_scaling: bool => Option<bool> = None;
        /// Fixes the initial weights, the batches, the samples and the dropout masks
        #[arg(value_name = "N", value_parser = clap::value_parser!(u64).range(..=i64::MAX as u64))]
        seed: u64 => u64 = 0;
    }
    "Data" {
        /// How features are scaled [default: by-column]
        normalize: Normalize => Option<Normalize> = None;
        /// Train on the subgraph of the training nodes alone
        #[arg(value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        inductive: bool => bool = false;
        /// Which of several stored splits, from 0
        #[arg(value_name = "N")]
        split: usize => usize = 0;
        /// The score [default: the data set's own; average-precision if positives are under a tenth; else accuracy, micro-f1 if multi-label, r2, or recall@20]
        metric: Metric => Option<Metric> = None;
        /// Of two classes, the one that precision and thresholds are about [default: the rarer]
        #[arg(value_name = "NAME", allow_negative_numbers = true)]
        positive_class: String => Option<String> = None;
    }
    "Machine" {
        /// Where to run: auto, cpu, cuda or cuda:N
        device: DeviceChoice => DeviceChoice = DeviceChoice::Auto;
        /// Type of activations and products [default: bf16 on a GPU, f32 on the CPU]
        precision: Precision => Option<Precision> = None;
        /// CPU threads; 0 is one a core
        #[arg(value_name = "N", value_parser = clap::value_parser!(u16).range(..=4096))]
        threads: u16 => u16 = 0;
        /// Most host memory to allocate, such as 8GiB [default: what is free]
        #[arg(value_name = "SIZE")]
        memory_limit: Bytes => Option<Bytes> = None;
        /// Most GPU memory to allocate [default: what is free]
        #[arg(value_name = "SIZE")]
        gpu_memory_limit: Bytes => Option<Bytes> = None;
        /// Where the features live; it changes no result
        #[arg(value_name = "PLACE")]
        placement: PlacementChoice => PlacementChoice = PlacementChoice::Auto;
    }
}

impl Config {
    /// Until the data has settled `auto`, this is the most that it can be.
    pub fn first_dropout(&self) -> f64 {
        match self.input_dropout {
            InputDropout::Auto | InputDropout::Same => self.dropout,
            InputDropout::Rate(rate) => rate,
        }
    }

    /// What evaluation keeps of the edges.
    pub fn thinning(&self) -> Thinning {
        Thinning::new(self.eval_fanout, self.seed)
    }

    /// Whether a layer drops its sources' rows, and not their aggregate.
    pub fn drops_first(&self) -> bool {
        self.model == ModelKind::Gat || (self.dropout_first && self.has_effect("dropout-first"))
    }

    /// Why these settings cannot preaggregate, if they cannot.
    pub fn bars_preaggregation(&self) -> Option<&'static str> {
        if self.model == ModelKind::Gat {
            return Some("gat learns how to weigh the features");
        }
        self.drops_features().then_some("--dropout-first drops the features")
    }

    /// Whether a mask falls on the features before they are aggregated.
    pub fn drops_features(&self) -> bool {
        self.drops_first() && self.first_dropout() > 0.0
    }

    /// Whether a layer has no product of a node's own row, unless `residual` adds one.
    pub fn lacks_own_product(&self) -> bool {
        matches!(self.model, ModelKind::Gcn | ModelKind::Gat) && self.relations.is_none()
    }

    /// False for a setting that the others leave without any effect.
    pub fn has_effect(&self, key: &str) -> bool {
        let has_edges = self.model.reads_edges();
        let is_light = self.model == ModelKind::Light;
        let has_average = has_edges && self.estimator.has_moving_average();
        match key {
            "heads" => self.model == ModelKind::Gat,
            "relations" => self.model.takes_relations(),
            "residual" => self.lacks_own_product(),
            "dense-layers" | "norm" | "activation" | "head" | "project" => !is_light,
            "dropout-first" => has_edges && !is_light && self.model != ModelKind::Gat,
            "sampler" | "estimator" | "preaggregate" | "eval-fanout" | "hide-links" => has_edges,
            "fanout" => has_edges && self.sampler.has_fanout(),
            "layer-size" => {
                has_edges && matches!(self.sampler, SamplerKind::Ladies | SamplerKind::Fastgcn)
            }
            "beta" | "beta-schedule" | "debias" => has_average,
            "chunks" => has_average && self.estimator != EstimatorKind::Sco,
            _ => true,
        }
    }

    fn defined_estimators(&self) -> &'static [EstimatorKind] {
        match self.model {
            ModelKind::Gat => &[EstimatorKind::Plain, EstimatorKind::Cv],
            ModelKind::Light => &[EstimatorKind::Plain],
            _ => clap::ValueEnum::value_variants(),
        }
    }

    pub fn has_defined_estimator(&self) -> bool {
        self.defined_estimators().contains(&self.estimator)
    }

    /// Refuses settings that have no meaning together.
    pub fn check(&self) -> Result<(), Usage> {
        let attends = self.model == ModelKind::Gat;
        let problem = if attends && !self.hidden.is_multiple_of(self.heads) {
            format!(
                "{} heads cannot share --hidden {} equally; make it a multiple of --heads",
                self.heads, self.hidden
            )
        } else if !self.relations.is_none() && !self.model.takes_relations() {
            format!(
                "--relations is for sage and gcn, and {} has none; change the model, or add --relations none",
                spelling(self.model)
            )
        } else if !self.has_defined_estimator() {
            format!(
                "no paper defines the {} estimator for {}; use --estimator {}",
                spelling(self.estimator),
                spelling(self.model),
                Vec::from_iter(self.defined_estimators().iter().copied().map(spelling))
                    .join(" or ")
            )
        } else if self.preaggregate && attends {
            "--preaggregate sums the features once, and gat learns how to weigh them; add --preaggregate=false".to_owned()
        } else if self.preaggregate
            && self.drops_features()
            && self.input_dropout != InputDropout::Auto
        {
            "--preaggregate sums the features once, so --dropout-first cannot drop them before; \
         add --input-dropout 0, or --preaggregate=false"
                .to_owned()
        } else {
            return Ok(());
        };
        Err(Usage(problem))
    }
}
