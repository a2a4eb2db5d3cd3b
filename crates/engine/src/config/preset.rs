//! The settings of the papers' experiments, of OGB's baseline, and of two tuned GCNs.

use super::Overlay;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Preset {
    /// VR-GCN on Cora, Citeseer and PubMed
    VrgcnCitation,
    /// VR-GCN on NELL
    VrgcnNell,
    /// VR-GCN on Reddit
    VrgcnReddit,
    /// VR-GCN on PPI
    VrgcnPpi,
    /// The SpSC paper's GraphSAGE with LADIES
    Spsc,
    /// OGB's GraphSAGE baseline with neighbour sampling
    OgbSage,
    /// A full-batch GCN, tuned for graphs whose neighbours mostly share a class
    TunedGcn,
    /// A deep full-batch GCN, for graphs where a class follows from structure
    DeepGcn,
}

/// With these, a preset names every setting of the model and its training, whatever the defaults.
const COMMON: &str = "--dense-layers 1 --heads 1 --residual=false --dropout-first=false --input-dropout same --lr 0.01 --weight-decay 0 --normalize none --inductive=false \
    --lazy-adam=false --class-weights none --beta 0.2 --beta-schedule halve --chunks 8 --debias --layer-size 8192 --fanout 15,10,5";

const VRGCN: &str = "--layers 2 --activation relu --head=false --sampler neighbor --fanout 1 --estimator cvd --preaggregate";
const CITATION: &str = "--model gcn --hidden 32 --norm none --dropout 0.5 --weight-decay 5e-4 --normalize row \
    --batch-size 1000 --epochs 200";
const REDDIT: &str = "--model sage --dense-layers 2 --hidden 128 --norm layer --dropout 0.2 --normalize standardize \
    --inductive --batch-size 512 --epochs 30";
const SPSC: &str = "--model sage --layers 3 --hidden 512 --norm layer --activation elu --head --dropout 0.1 \
    --normalize standardize --sampler ladies --batch-size 4096 --estimator spsc --preaggregate=false --epochs 50";
const OGB_SAGE: &str = "--model sage --layers 3 --hidden 256 --norm none --activation relu --head=false --dropout 0.5 \
    --input-dropout 0 --sampler neighbor --estimator plain --preaggregate=false --batch-size 1024 --lr 0.003 --epochs 20";

const FULL_BATCH_GCN: &str = "--model gcn --activation relu --dropout-first --sampler full --batch-size all \
    --estimator plain --preaggregate=false";
const TUNED_GCN: &str = "--layers 2 --hidden 128 --norm none --head=false --dropout 0.7 --weight-decay 5e-4 --epochs 300";
const DEEP_GCN: &str = "--layers 12 --hidden 64 --norm batch --residual --head=false --dropout 0.2 --input-dropout 0 --epochs 1000";

impl Preset {
    pub fn overlay(self) -> Overlay {
        let flags: &[&str] = match self {
            Self::VrgcnCitation => &[VRGCN, CITATION],
            Self::VrgcnNell => &[VRGCN, CITATION, "--hidden 64 --dropout 0.1 --weight-decay 1e-5"],
            Self::VrgcnReddit => &[VRGCN, REDDIT],
            Self::VrgcnPpi => &[VRGCN, REDDIT, "--hidden 512 --epochs 800"],
            Self::Spsc => &[SPSC],
            Self::OgbSage => &[OGB_SAGE],
            Self::TunedGcn => &[FULL_BATCH_GCN, TUNED_GCN],
            Self::DeepGcn => &[FULL_BATCH_GCN, DEEP_GCN],
        };
        Overlay::from_flags(&format!("{COMMON} {}", flags.join(" ")))
            .expect("presets are valid flags")
    }
}
