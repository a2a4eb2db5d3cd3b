//! `vrgnn compare`.

use anyhow::Result;
use vrgnn::report::compare::{notes, report, table};
use vrgnn::study::compare::{Comparison, Trial, TrialObserver};

use super::output::{Output, figure};
use super::study::{StudyArgs, Terminal};

/// Train variants from several seeds, and compare their scores, speed, work and memory
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vrgnn compare demo --fanout 2 --epochs 10 --out comparison
  vrgnn compare cora --preset vrgcn-citation --variant NS --variant CVD+PP --seeds 10
  vrgnn compare graph.store --variant 'wide:fanout=15,10' --variant 'cv:fanout=2,estimator=cv'")]
pub struct Compare {
    /// Runs of each variant, with seeds that count up from --seed
    #[arg(long, value_name = "N", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    seeds: u32,
    /// The validation score to time the variants to [default: 99% of the best variant's]
    #[arg(long, value_name = "SCORE", value_parser = fraction, allow_negative_numbers = true)]
    target: Option<f64>,
    #[command(flatten)]
    study: StudyArgs,
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    let score = text.parse().ok().filter(|score| (0.0..=1.0).contains(score));
    score.ok_or("give a score from 0 to 1, such as 0.9")
}

pub fn run(Compare { seeds, target, study }: Compare, output: Output) -> Result<()> {
    let setup = study.open(|_, _| Ok(()))?;
    let mut comparison =
        Comparison::new(&setup.dataset, &setup.config, &setup.variants, seeds, target)?;
    let mut terminal = Terminal::new(output);
    for (index, variant) in setup.variants.iter().enumerate() {
        terminal.announce(&setup.variants, index);
        comparison.add(variant, &mut terminal)?;
        let label = &comparison.entries[index].label;
        setup.record(label, &terminal, |subject| report(&comparison, subject))?;
    }
    let standings = comparison.standings();
    let text = (table(&standings), notes(&comparison, &standings));
    setup.conclude(terminal, &standings, |standing| &standing.label, text)
}

impl TrialObserver for Terminal {
    fn trial(&mut self, trial: &Trial) -> Result<()> {
        let Trial { variant, seed, summary, .. } = trial;
        let text = format!(
            "{variant}, seed {seed}: val {}, test {} at epoch {}",
            figure(summary.val),
            figure(summary.test),
            summary.best_epoch
        );
        self.bar.above(|| self.output.result(trial, text))
    }
}
