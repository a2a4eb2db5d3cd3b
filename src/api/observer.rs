//! The progress hook.

use std::ops::ControlFlow;

use super::Epoch;

/// Follows training or inference. It is called on a thread of the library's, and the work waits for it.
pub trait Observer: Send {
    /// What the commands say on stderr. The graver remarks start with `warning`.
    fn remark(&mut self, _text: &str) {}

    /// In steps of training, or in rows of inference.
    fn progress(&mut self, _done: u64, _total: u64) {}

    /// `Break` makes this epoch the last, and the run ends as usual.
    fn epoch(&mut self, _epoch: &Epoch) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// Asked after every step. If so, a run with a folder writes a checkpoint, and the work fails
    /// as [`ErrorKind::Interrupted`](super::ErrorKind::Interrupted).
    fn is_interrupted(&self) -> bool {
        false
    }
}

/// Follows nothing.
impl Observer for () {}
