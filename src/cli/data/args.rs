//! The DATA argument, and what the user sees while it is opened.

use std::cell::RefCell;
use std::path::PathBuf;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use vrgnn::data::{Dataset, ImportOptions, Observer, Source};

use crate::cli::output::remark;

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

    pub fn open(&self) -> Result<Dataset> {
        open(&self.source()?)
    }
}

/// Opens a source, with remarks and progress on stderr.
pub fn open(source: &Source) -> Result<Dataset> {
    source.open(&Terminal::default())
}

#[derive(Default)]
pub struct Terminal {
    download: RefCell<Option<ProgressBar>>,
}

impl Observer for Terminal {
    fn remark(&self, text: &str) {
        remark(text);
    }

    fn downloaded(&self, bytes: u64, total: Option<u64>) {
        let new_bar = || {
            let (bar, template) = match total {
                Some(total) => (
                    ProgressBar::new(total),
                    "{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left",
                ),
                None => (ProgressBar::no_length(), "{bytes}, {bytes_per_sec}"),
            };
            bar.with_style(ProgressStyle::with_template(template).expect("the template is valid"))
                .with_position(bytes)
        };
        self.download.borrow_mut().get_or_insert_with(new_bar).set_position(bytes);
    }

    fn download_ended(&self) {
        self.download.take().inspect(|bar| bar.finish_and_clear());
    }
}
