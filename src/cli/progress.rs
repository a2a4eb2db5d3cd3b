//! The progress bar of training and inference. It draws only on a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::output::shows_progress;

pub struct Bar(ProgressBar);

impl Bar {
    pub fn new(unit: &'static str) -> Self {
        let style = ProgressStyle::with_template(
            "{wide_bar} {human_pos} of {human_len} {prefix}, {eta} left {msg}",
        );
        let bar = if shows_progress() { ProgressBar::no_length() } else { ProgressBar::hidden() };
        let bar = bar.with_style(style.expect("the template is valid"));
        Bar(bar.with_prefix(unit).with_finish(ProgressFinish::AndClear))
    }

    pub fn set(&self, done: u64, total: u64) {
        if self.0.length() != Some(total) {
            self.0.set_length(total);
            self.0.set_position(done);
            self.0.reset_eta();
        }
        self.0.set_position(done);
    }

    pub fn set_message(&self, message: String) {
        self.0.set_message(message);
    }

    /// Takes the bar off the screen while `print` runs.
    pub fn above<T>(&self, print: impl FnOnce() -> T) -> T {
        self.0.suspend(print)
    }
}
