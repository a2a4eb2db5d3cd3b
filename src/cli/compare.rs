//! `vrgnn compare`.

use crate::report::WINNER;
use crate::report::compare::{notes, table};
use crate::study::compare::{Comparison, Scope};
use crate::study::{Axis, Proposal};
use anyhow::Result;

use super::output::{Output, remark};
use super::study::{StudyArgs, conclude};
use super::terminal::Terminal;

/// Train variants from several seeds, and compare their scores, speed, work and memory
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vrgnn compare demo --fanout 2 --epochs 10 --out comparison
  vrgnn compare cora --preset vrgcn-citation --variant NS --variant CVD+PP --seeds 10
  vrgnn compare graph.store --variant 'wide:fanout=15,10' --variant 'cv:fanout=2,estimator=cv'
  vrgnn compare graph.store --grid lr=0.01,0.003 --grid hidden=64,256 --split all --out search")]
#[command(mut_arg("split", |split| split.value_parser(one_or_all).help("Which of several stored splits, from 0, or all [default: 0]")))]
pub struct Compare {
    /// Runs of each variant on each split, with seeds that count up from --seed [default: 3, or 1 on several splits]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    seeds: Option<u32>,
    /// Values to try for a setting; repeat it. Each combination is a variant, and they are ranked by
    /// validation. Separate values that hold commas with `;`
    #[arg(long, value_name = "KEY=VALUE,…")]
    grid: Vec<Axis>,
    /// The validation score to time the variants to [default: within 1% of the best variant's]
    #[arg(long, value_name = "SCORE", value_parser = finite, allow_negative_numbers = true)]
    target: Option<f64>,
    #[command(flatten)]
    study: StudyArgs,
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|score: &f64| score.is_finite()).ok_or("give a score, such as 0.9")
}

const ALL_SPLITS: usize = usize::MAX;

fn one_or_all(text: &str) -> Result<usize, &'static str> {
    let one = text.parse().ok().filter(|&split| split != ALL_SPLITS);
    one.or(text.eq_ignore_ascii_case("all").then_some(ALL_SPLITS))
        .ok_or("give a number from 0, or all")
}

pub fn run(Compare { seeds, grid, target, mut study }: Compare, output: Output) -> Result<()> {
    let takes_all_splits =
        study.settings.flags.split.take_if(|split| *split == ALL_SPLITS).is_some();
    study.proposals = Proposal::crossed(study.proposals, &grid)?;
    let mut terminal = Terminal::new(output);
    let setup = study.open(&|_, _| Ok(()), &mut terminal)?;
    let scope = Scope { seeds, takes_all_splits, is_ranked: !grid.is_empty(), target };
    let comparison = Comparison::run(&setup, scope, &mut terminal)?;
    terminal.clear_bar();
    let standings = comparison.standings();
    let text = (table(&standings), notes(&comparison, &standings));
    conclude(&setup, output, &standings, |standing| &standing.label, text)?;
    if let Some((folder, (name, _))) = setup.folder.as_ref().zip(comparison.winner()) {
        remark(format_args!(
            "train the winner, {name}, with --config {}",
            folder.path().join(WINNER).display()
        ));
    }
    Ok(())
}
