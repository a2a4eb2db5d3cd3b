//! Streams and events, and the two things made of them: a parallel branch, and timings.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use cust::sys;
use cust::sys::CUevent_flags::{CU_EVENT_DEFAULT, CU_EVENT_DISABLE_TIMING};

use super::Cuda;
use super::driver::{Checked, was_not_ready};
use crate::backend::{Timed, Timings};

pub struct Stream(pub sys::CUstream);

impl Stream {
    /// `cust`'s streams wait on the default stream, which a capture forbids.
    pub fn new(has_priority: bool) -> Result<Self> {
        let mut raw = ptr::null_mut();
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // A lower number comes first.
        let priority = -i32::from(has_priority);
        // SAFETY: `raw` is a place for the handle.
        unsafe { sys::cuStreamCreateWithPriority(&mut raw, flags, priority) }.checked()?;
        Ok(Stream(raw))
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the stream lives until this is dropped.
        unsafe { sys::cuStreamSynchronize(self.0) }.checked()
    }

    pub fn is_idle(&self) -> Result<bool> {
        // SAFETY: the stream lives until this is dropped.
        match unsafe { sys::cuStreamQuery(self.0) } {
            sys::CUresult::CUDA_SUCCESS => Ok(true),
            _ if was_not_ready() => Ok(false),
            failure => failure.checked().map(|()| false),
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again.
        unsafe { sys::cuStreamDestroy_v2(self.0) };
    }
}

pub struct Event(sys::CUevent);

// SAFETY: an event may be used from any thread on which its context is current.
unsafe impl Send for Event {}

impl Event {
    pub fn new(keeps_time: bool) -> Result<Self> {
        let mut raw = ptr::null_mut();
        let flags = if keeps_time { CU_EVENT_DEFAULT } else { CU_EVENT_DISABLE_TIMING };
        // SAFETY: `raw` is a place for the handle.
        unsafe { sys::cuEventCreate(&mut raw, flags as u32) }.checked()?;
        Ok(Event(raw))
    }

    /// Both must have happened.
    fn seconds_since(&self, earlier: &Event) -> Result<f64> {
        let mut milliseconds = 0.0;
        // SAFETY: both events are alive, and `milliseconds` is a place for the answer.
        unsafe { sys::cuEventElapsedTime(&mut milliseconds, earlier.0, self.0) }.checked()?;
        Ok(f64::from(milliseconds) / 1e3)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again, and the driver lets what is queued on it finish.
        unsafe { sys::cuEventDestroy_v2(self.0) };
    }
}

/// An operation, with the events on either side of it.
pub struct Span {
    operation: &'static str,
    hop: Option<usize>,
    start: Event,
    end: Event,
}

/// Captured, the two events become the edges of a fork and a join in the graph.
pub fn overlap(cuda: &mut Cuda, side: impl FnOnce(&mut Cuda), main: impl FnOnce(&mut Cuda)) {
    if cuda.on_branch || cuda.spans.is_some() {
        side(cuda);
        return main(cuda);
    }
    let (fork, join) = (cuda.connection.fork.0, cuda.connection.join.0);
    cuda.connection.is_forked.store(true, Relaxed);
    cuda.mark(fork);
    cuda.on_branch = true;
    cuda.follow(fork);
    side(cuda);
    cuda.mark(join);
    cuda.on_branch = false;
    cuda.waves = cuda.waves_beside_branch;
    main(cuda);
    cuda.waves = 1;
    cuda.follow(join);
    // After a failure nothing is queued, not even the join.
    cuda.connection.is_forked.store(cuda.failure.is_some(), Relaxed);
}

pub fn profile(cuda: &mut Cuda, work: impl FnOnce(&mut Cuda)) -> Result<Timings> {
    cuda.spans = Some(Vec::new());
    work(cuda);
    let spans = cuda.spans.take().unwrap_or_default();
    cuda.finish()?;
    let timed = |Span { operation, hop, start, end }| {
        Ok(Timed { operation, hop, seconds: end.seconds_since(&start)? })
    };
    spans.into_iter().map(timed).collect()
}

impl Cuda {
    /// Queues an operation, between two events if a profile is being taken.
    pub(super) fn timed(&mut self, name: &'static str, operation: impl FnOnce(&mut Self)) {
        let start = self.timestamp();
        operation(self);
        if let (Some(start), Some(end), Some(spans)) = (start, self.timestamp(), &mut self.spans) {
            spans.push(Span { operation: name, hop: self.hop, start, end });
        }
    }

    fn timestamp(&mut self) -> Option<Event> {
        self.spans.as_ref()?;
        let event = self.connection.enter().and_then(|()| Event::new(true));
        let event = event.map_err(|error| self.fail(error)).ok()?;
        self.mark(event.0);
        Some(event)
    }

    fn mark(&mut self, event: sys::CUevent) {
        // SAFETY: the callers' events are alive.
        self.queue("an event", |stream| unsafe { sys::cuEventRecord(event, stream) });
    }

    /// Makes later work wait for all that came before the event's latest mark.
    fn follow(&mut self, event: sys::CUevent) {
        // SAFETY: the callers' events are alive.
        self.queue("a wait", |stream| unsafe { sys::cuStreamWaitEvent(stream, event, 0) });
    }
}
