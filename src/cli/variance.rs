//! `vrgnn variance`.

use crate::config::Config;
use crate::report::variance::{correlation_note, correlation_table, notes, report, table};
use crate::study::variance::{Schedule, Study, check};
use crate::study::{StudyFront, Variant, correlation};
use anyhow::Result;

use super::output::Output;
use super::study::{StudyArgs, conclude};
use super::terminal::Terminal;

/// Measure the bias and the noise of each variant's gradient against the exact one
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vrgnn variance demo --fanout 2 --out noise
  vrgnn variance cora --preset vrgcn-citation --variant NS+PP --variant CVD+PP
  vrgnn variance graph.store --variant 'two:fanout=2' --variant 'cv:fanout=2,estimator=cv'")]
pub struct Variance {
    #[command(flatten)]
    schedule: Schedule,
    /// Also measure, layer by layer, how much activations move together under dropout
    #[arg(long)]
    correlation: bool,
    /// Dropout masks that --correlation takes
    #[arg(long, value_name = "N", default_value_t = 1000, requires = "correlation")]
    #[arg(value_parser = clap::value_parser!(u32).range(3..=1_000_000))]
    masks: u32,
    #[command(flatten)]
    study: StudyArgs,
}

pub fn run(
    Variance { schedule, correlation, masks, study }: Variance,
    output: Output,
) -> Result<()> {
    let check = |shared: &Config, variant: &Variant| {
        if correlation {
            correlation::check(shared)?;
        }
        check(shared, variant)
    };
    let mut terminal = Terminal::new(output);
    let setup = study.open(&check, &mut terminal)?;
    terminal.show_stage("(the weights and their exact gradients)".to_owned());
    let study =
        Study::new(&setup.data.dataset, &setup.config, &setup.machine, schedule, &mut terminal)?;
    if output.json {
        terminal.above_bar(|| output.result(&study.reference, ""))?;
    }
    let mut correlations = Vec::new();
    if correlation {
        terminal.show_stage("(the correlations)".to_owned());
        correlations = study.correlations(&setup.config, masks, &mut terminal)?;
        terminal.above_bar(|| match output.json {
            true => correlations.iter().try_for_each(|layer| output.result(layer, "")),
            false => output.result(
                &(),
                format_args!(
                    "\n{}\n{}",
                    correlation_table(&correlations),
                    correlation_note(&correlations)
                ),
            ),
        })?;
    }
    let mut findings = Vec::new();
    for (index, variant) in setup.variants.iter().enumerate() {
        terminal.variant_starts(&setup.variants, index);
        findings.push(study.measure(variant, &mut terminal)?);
        let label = &findings[index].label;
        setup.record(label, &mut terminal, |subject| {
            report(&study.reference, &findings, &correlations, subject)
        })?;
    }
    let text = (table(&findings), notes(&study.reference));
    terminal.clear_bar();
    conclude(&setup, output, &findings, |finding| &finding.label, text)
}
