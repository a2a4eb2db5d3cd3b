//! The DATA argument, and what the user sees while it is opened.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::config::Bytes;
use crate::data::{Dataset, ImportObserver, ImportOptions, OpenSource, Resources, Source};
use crate::job::Data;
use anyhow::{Context, Result};
use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::cli::output::{remark, shows_progress};

#[derive(clap::Args)]
pub struct DataArgs {
    /// A store, any source that `import` reads, a public data set's name such as `cora`, or `demo`
    // Only a flag that conflicts with it, such as `--resume`, lets it be absent.
    #[arg(required = true)]
    pub data: Option<PathBuf>,
    #[command(flatten)]
    pub options: ImportOptions,
}

impl DataArgs {
    pub fn source(&self) -> Result<Source> {
        Source::resolve(self.data.as_deref().context("DATA is missing")?, &self.options)
    }

    pub fn named(&self) -> Result<Data> {
        self.source().map(Data::from)
    }
}

/// Opens a source, with remarks and progress on stderr.
pub fn open(source: &Source, memory_limit: Option<Bytes>) -> Result<Dataset> {
    with_terminal(memory_limit, |resources| source.open(resources))
}

pub fn with_terminal<T>(memory_limit: Option<Bytes>, work: impl FnOnce(Resources) -> T) -> T {
    work(Resources {
        memory_limit: memory_limit.map(|limit| limit.0),
        observer: &ImportBar::default(),
    })
}

/// Shows the current task's bar, which goes away with it.
#[derive(Default)]
pub struct ImportBar(Mutex<Option<ProgressBar>>);

impl ImportObserver for ImportBar {
    fn remark(&self, text: &str) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        remark(text);
    }

    fn progress(&self, task: &str, done: u64, total: Option<u64>) {
        let mut shown = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        shown.take_if(|bar| bar.prefix() != task || bar.length() != total);
        let new_bar = || {
            let template = match total {
                Some(_) if task == "downloading" => {
                    "{prefix} {wide_bar} {bytes} of {total_bytes}, {eta} left"
                }
                Some(_) => "{prefix} {wide_bar} {percent}%, {eta} left",
                None => "{prefix} {spinner} {elapsed} {msg}",
            };
            let target = if !shows_progress() {
                ProgressDrawTarget::hidden()
            } else {
                ProgressDrawTarget::stderr()
            };
            let bar = ProgressBar::with_draw_target(total, target)
                .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
                .with_prefix(task.to_owned())
                .with_position(done)
                .with_finish(ProgressFinish::AndClear);
            bar.enable_steady_tick(Duration::from_millis(200));
            bar
        };
        let bar = shown.get_or_insert_with(new_bar);
        bar.set_position(done);
        if total.is_none() && done > 0 {
            bar.set_message(HumanCount(done).to_string());
        }
    }
}
