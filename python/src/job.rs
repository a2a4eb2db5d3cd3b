//! Runs the library on another thread. The caller's thread waits without Python's lock, notices
//! Ctrl-C through Python's own handler, and is the only one to call the hooks.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use vrgnn::{Epoch, Error, Observer};

use crate::errors::raise;

/// How often the caller's thread looks for signals and moves the bar.
const TICK: Duration = Duration::from_millis(10);

#[derive(FromPyObject)]
pub struct Hooks {
    remark: Py<PyAny>,
    progress: Py<PyAny>,
    /// It takes an epoch as JSON, and says whether to stop.
    epoch: Py<PyAny>,
    /// Whether that answer can be yes, so that training must wait for it.
    may_stop: bool,
}

enum Message {
    Remark(String),
    Epoch(String, Sender<bool>),
}

#[derive(Default)]
struct Shared {
    done: AtomicU64,
    total: AtomicU64,
    is_interrupted: AtomicBool,
}

struct Relay {
    messages: Sender<Message>,
    shared: Arc<Shared>,
    may_stop: bool,
}

impl Observer for Relay {
    fn remark(&mut self, text: &str) {
        let _ = self.messages.send(Message::Remark(text.to_owned()));
    }

    fn progress(&mut self, done: u64, total: u64) {
        self.shared.total.store(total, Relaxed);
        self.shared.done.store(done, Relaxed);
    }

    fn epoch(&mut self, epoch: &Epoch) -> ControlFlow<()> {
        let (reply, answer) = channel();
        let _ = self.messages.send(Message::Epoch(serde_json::json!(epoch).to_string(), reply));
        if self.may_stop && answer.recv() == Ok(true) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn is_interrupted(&self) -> bool {
        self.shared.is_interrupted.load(Relaxed)
    }
}

struct Job<T> {
    /// It is closed when the work ends.
    messages: Receiver<Message>,
    shared: Arc<Shared>,
    thread: JoinHandle<Result<T, Error>>,
}

impl<T: Send + 'static> Job<T> {
    fn start(
        may_stop: bool,
        work: impl FnOnce(&mut dyn Observer) -> Result<T, Error> + Send + 'static,
    ) -> PyResult<Self> {
        let (sender, messages) = channel();
        let shared = Arc::<Shared>::default();
        let mut relay = Relay { messages: sender, shared: shared.clone(), may_stop };
        let thread = std::thread::Builder::new().spawn(move || work(&mut relay))?;
        Ok(Job { messages, shared, thread })
    }

    /// Until the work ends, or a signal or a hook raises. That interrupts the work.
    fn wait(&mut self, py: Python, hooks: Option<&Hooks>) -> PyResult<()> {
        loop {
            let messages = &mut self.messages;
            let message = match py.detach(move || messages.recv_timeout(TICK)) {
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                received => received.ok(),
            };
            // The message outlives this, so a run that waits for an answer hears of the failure first.
            py.check_signals()
                .and_then(|()| hooks.map_or(Ok(()), |hooks| self.tell(py, hooks, message.as_ref())))
                .inspect_err(|_| self.shared.is_interrupted.store(true, Relaxed))?;
        }
    }

    fn tell(&self, py: Python, hooks: &Hooks, message: Option<&Message>) -> PyResult<()> {
        match message {
            Some(Message::Remark(text)) => drop(hooks.remark.call1(py, (text,))?),
            Some(Message::Epoch(figures, reply)) => {
                let _ = reply.send(hooks.epoch.call1(py, (figures,))?.is_truthy(py)?);
            }
            None => {}
        }
        let Shared { done, total, .. } = &*self.shared;
        hooks.progress.call1(py, (done.load(Relaxed), total.load(Relaxed))).map(drop)
    }

    fn result(self, py: Python) -> PyResult<T> {
        let thread = self.thread;
        let joined = py.detach(|| thread.join());
        joined
            .map_err(|_| PyRuntimeError::new_err("vrgnn has a fault; report the message above"))?
            .map_err(raise)
    }
}

/// For work that cannot be told to stop. After Ctrl-C it runs out in the background.
pub fn abandonable<T: Send + 'static>(
    py: Python,
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> PyResult<T> {
    let mut job = Job::start(false, |_| work())?;
    job.wait(py, None)?;
    job.result(py)
}

/// An exception waits for the work to stop and write its checkpoint, unless Ctrl-C follows it.
pub fn followed<T: Send + 'static>(
    py: Python,
    hooks: Hooks,
    work: impl FnOnce(&mut dyn Observer) -> Result<T, Error> + Send + 'static,
) -> PyResult<T> {
    let mut job = Job::start(hooks.may_stop, work)?;
    let Err(exception) = job.wait(py, Some(&hooks)) else { return job.result(py) };
    job.wait(py, None)?;
    if let Err(outcome) = job.result(py) {
        // It says whether there is a checkpoint.
        let note = format!("vrgnn: {}", outcome.value(py));
        let _ = exception.value(py).call_method1("add_note", (note,));
    }
    Err(exception)
}
