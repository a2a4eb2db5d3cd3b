//! `vrgnn variance`.

use anyhow::Result;
use vrgnn::report::variance::{notes, report, table};
use vrgnn::study::variance::{Schedule, Study, check};

use super::output::Output;
use super::study::{StudyArgs, Terminal};

/// Measure the bias and the noise of each variant's gradient against the exact one
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vrgnn variance demo --fanout 2 --out noise
  vrgnn variance cora --preset vrgcn-citation --variant NS+PP --variant CVD+PP
  vrgnn variance graph.store --variant 'two:fanout=2' --variant 'cv:fanout=2,estimator=cv'")]
pub struct Variance {
    #[command(flatten)]
    schedule: Schedule,
    #[command(flatten)]
    study: StudyArgs,
}

pub fn run(Variance { schedule, study }: Variance, output: Output) -> Result<()> {
    let setup = study.open(check)?;
    let mut terminal = Terminal::new(output);
    terminal.bar.set_message("(the weights and their exact gradients)".to_owned());
    let study = Study::new(&setup.dataset, &setup.config, &setup.machine, schedule, &mut terminal)?;
    if output.json {
        terminal.bar.above(|| output.result(&study.reference, ""))?;
    }
    let mut findings = Vec::new();
    for (index, variant) in setup.variants.iter().enumerate() {
        terminal.announce(&setup.variants, index);
        findings.push(study.measure(variant, &mut terminal)?);
        let label = &findings[index].label;
        setup.record(label, &terminal, |subject| report(&study.reference, &findings, subject))?;
    }
    let text = (table(&findings), notes(&study.reference));
    setup.conclude(terminal, &findings, |finding| &finding.label, text)
}
