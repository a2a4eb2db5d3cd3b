//! Recording operations as a CUDA graph, and replaying it.

use std::ptr;
use std::sync::Arc;

use anyhow::{Context, Result};
use cust::sys;
use cust::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;

use super::device::Connection;
use super::driver::Checked;
use super::{Buffer, Cuda};

/// Each kernel keeps the priority of the stream that it was captured from. `cust` predates this flag.
const USE_NODE_PRIORITY: u64 = 8;

pub struct Recording {
    graph: sys::CUgraphExec,
    /// The graph holds their addresses, even after the back end has outgrown them.
    _scratch: Vec<Arc<Buffer<u8>>>,
    connection: Arc<Connection>,
}

// SAFETY: a graph may be used from any thread, one at a time, on which its context is current.
unsafe impl Send for Recording {}

impl Drop for Recording {
    fn drop(&mut self) {
        if self.connection.enter().is_ok() {
            // SAFETY: the handle is not used again, and the driver lets queued replays finish.
            unsafe { sys::cuGraphExecDestroy(self.graph) };
        }
    }
}

pub fn record(cuda: &mut Cuda, work: impl FnOnce(&mut Cuda)) -> Result<Recording> {
    let connection = cuda.connection.clone();
    let stream = connection.stream.0;
    cuda.ensure_intact()?;
    connection.enter()?;
    // The relaxed mode lets scratch be allocated during the capture.
    // SAFETY: the stream is the connection's, which is alive.
    unsafe { sys::cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED) }.checked()?;
    *connection.unfreed.lock().unwrap() = Some(Vec::new());
    cuda.recorded_scratch = Some(Vec::new());

    work(cuda);

    let mut template = ptr::null_mut();
    // SAFETY: the capture began above, and `template` is a place for the handle.
    let captured = unsafe { sys::cuStreamEndCapture(stream, &mut template) }.checked();
    let scratch = cuda.recorded_scratch.take().unwrap_or_default();
    let unfreed = connection.unfreed.lock().unwrap().take();
    let instantiated = captured.and_then(|()| {
        let mut graph = ptr::null_mut();
        // SAFETY: `template` is the captured graph, of which the executable one is independent.
        unsafe {
            let outcome =
                sys::cuGraphInstantiateWithFlags(&mut graph, template, USE_NODE_PRIORITY).checked();
            sys::cuGraphDestroy(template);
            outcome.map(|()| Recording { graph, _scratch: scratch, connection })
        }
    });
    // Work from before the capture may still use what was dropped during it.
    cuda.finish()?;
    drop(unfreed);
    instantiated.context("cannot record a CUDA graph: set VRGNN_CUDA_GRAPHS=0 to launch directly")
}

/// # Safety
/// Every buffer that the recorded operations named must still be alive.
pub unsafe fn replay(cuda: &mut Cuda, recording: &Recording) {
    // SAFETY: the caller keeps its buffers alive, and the recording its scratch.
    cuda.queue("a recording", |stream| unsafe { sys::cuGraphLaunch(recording.graph, stream) });
}
