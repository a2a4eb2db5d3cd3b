//! Sampled inference, for the commands that apply a saved model.

use crate::model::Thinning;

#[derive(clap::Args)]
pub struct EvalFanout {
    /// Read at most K seeded neighbours of each node, which is faster but not exact [default: all]
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(1..))]
    pub eval_fanout: Option<u32>,
    /// Fixes those neighbours; a run's own seed gives that run's scores
    #[arg(long, value_name = "N", default_value_t = 0, requires = "eval_fanout")]
    pub seed: u64,
}

impl EvalFanout {
    pub fn thinning(&self) -> Thinning {
        Thinning::new(self.eval_fanout, self.seed)
    }
}
