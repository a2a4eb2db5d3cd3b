//! Sums over the ranks through NCCL, which is opened at run time. MPI hands out its id.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use cust::sys;
use libloading::Library;

use super::{Buffer, Cuda, settings};
use crate::backend::Memory;
use crate::cluster::World;

const FLOAT32: c_int = 7;
const SUM: c_int = 0;
const REMEDY: &str = "NCCL_DEBUG=WARN shows more, and an empty VRGNN_NCCL_LIBRARY sums through MPI";

type Handle = *mut c_void;

#[repr(C)]
struct UniqueId([u8; 128]);

struct Nccl {
    get_unique_id: unsafe extern "C" fn(*mut UniqueId) -> c_int,
    init_rank: unsafe extern "C" fn(*mut Handle, c_int, UniqueId, c_int) -> c_int,
    all_reduce: unsafe extern "C" fn(u64, u64, usize, c_int, c_int, Handle, sys::CUstream) -> c_int,
    get_async_error: unsafe extern "C" fn(Handle, *mut c_int) -> c_int,
    abort: unsafe extern "C" fn(Handle) -> c_int,
    get_error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Nccl {
    fn load() -> Result<Self> {
        let path = std::env::var_os("VRGNN_NCCL_LIBRARY").unwrap_or("libnccl.so.2".into());
        ensure!(!path.is_empty(), "VRGNN_NCCL_LIBRARY is empty");
        // SAFETY: NCCL's initialisers ask nothing of the process, the signatures are those of
        // nccl.h, and the library is never closed, because it starts threads.
        unsafe {
            let library = ManuallyDrop::new(Library::new(&path)?);
            Ok(Nccl {
                get_unique_id: *library.get("ncclGetUniqueId")?,
                init_rank: *library.get("ncclCommInitRank")?,
                all_reduce: *library.get("ncclAllReduce")?,
                get_async_error: *library.get("ncclCommGetAsyncError")?,
                abort: *library.get("ncclCommAbort")?,
                get_error_string: *library.get("ncclGetErrorString")?,
            })
        }
    }

    fn check(&self, code: c_int) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: NCCL has a static C string for any code.
        let text = unsafe { CStr::from_ptr((self.get_error_string)(code)) };
        Err(anyhow!("NCCL: {}; {REMEDY}", text.to_string_lossy()))
    }
}

pub struct Communicator {
    nccl: Nccl,
    /// `None` once aborted.
    handle: Mutex<Option<Handle>>,
    timeout: Duration,
}

impl Communicator {
    /// Makes a call, and looks for a failure of earlier ones. Either aborts the communicator, which
    /// ends the kernels that would wait for a dead rank for ever.
    fn call(&self, call: impl FnOnce(Handle) -> c_int) -> Result<()> {
        let mut slot = self.handle.lock().unwrap();
        let (handle, mut earlier) = (slot.context("NCCL has failed")?, 0);
        let outcome = self.nccl.check(call(handle)).and_then(|()| {
            // SAFETY: the handle is alive, and `earlier` is a place for the answer.
            self.nccl.check(unsafe { (self.nccl.get_async_error)(handle, &mut earlier) })?;
            self.nccl.check(earlier)
        });
        if outcome.is_err() {
            self.abort(&mut slot);
        }
        outcome.context("cannot sum the gradients over the ranks")
    }

    /// For a rank that has waited this long for its GPU. NCCL may never notice the death of a rank
    /// on the same machine, so a wait past the time limit counts as one.
    pub fn ensure_healthy(&self, waited: Duration) -> Result<()> {
        self.call(|_| 0)?;
        if waited > self.timeout {
            self.abort(&mut self.handle.lock().unwrap());
            bail!(
                "cannot sum the gradients over the ranks: no answer in {} s, so another rank has \
                 probably died or hung; if it is only slow, raise VRGNN_NCCL_TIMEOUT",
                self.timeout.as_secs()
            );
        }
        Ok(())
    }

    fn abort(&self, slot: &mut Option<Handle>) {
        if let Some(handle) = slot.take() {
            // SAFETY: the handle is not used again.
            unsafe { (self.nccl.abort)(handle) };
        }
    }
}

impl Drop for Communicator {
    /// The stream is idle by now, and `ncclCommDestroy` could wait for a rank that has died.
    fn drop(&mut self) {
        self.abort(&mut self.handle.lock().unwrap());
    }
}

/// All ranks reach the same choice, because each decides by what all have said.
pub fn join_ranks(cuda: &mut Cuda, world: World) -> Result<String> {
    let timeout = settings::nccl_timeout()?;
    let nccl = Nccl::load();
    let obstacle = nccl.as_ref().err().map_or(String::new(), |error| format!("{error:#}"));
    let obstacles = world.all_gather(obstacle.as_bytes());
    if let Some(rank) = obstacles.iter().position(|obstacle| !obstacle.is_empty()) {
        let obstacle = String::from_utf8_lossy(&obstacles[rank]);
        return Ok(format!("MPI, because rank {rank} has no NCCL ({obstacle})"));
    }
    let gpus = world.all_gather(&cuda.connection.uuid()?);
    if (1..gpus.len()).any(|rank| gpus[..rank].contains(&gpus[rank])) {
        return Ok("MPI, because NCCL refuses ranks that share a GPU".to_owned());
    }

    let (nccl, mut id, mut handle) = (nccl?, UniqueId([0; 128]), ptr::null_mut());
    cuda.connection.enter()?;
    if world.is_first() {
        // SAFETY: `id` is a place for the answer.
        nccl.check(unsafe { (nccl.get_unique_id)(&mut id) })?;
    }
    world.broadcast(0, &mut id.0);
    let (size, rank) = (world.size as c_int, world.rank as c_int);
    // SAFETY: the device's context is current, and `handle` is a place for the answer.
    nccl.check(unsafe { (nccl.init_rank)(&mut handle, size, id, rank) })?;
    let handle = Mutex::new(Some(handle));
    cuda.connection.ranks.get_or_init(|| Communicator { nccl, handle, timeout });
    Ok("NCCL".to_owned())
}

/// Through NCCL the sum is only queued.
pub fn sum_over_ranks(
    cuda: &mut Cuda,
    world: World,
    values: &mut Buffer<f32>,
    len: usize,
) -> Result<()> {
    let Some(ranks) = cuda.connection.ranks.get() else {
        let mut on_host = cuda.read(values, len)?;
        world.sum(&mut on_host);
        return cuda.write(values, 0, &on_host);
    };
    cuda.ensure_intact()?;
    cuda.connection.enter()?;
    let (address, stream) = (values.address(0, len), cuda.connection.stream.0);
    // SAFETY: `address` checked the range, and a buffer outlives queued work.
    ranks.call(|handle| unsafe {
        (ranks.nccl.all_reduce)(address, address, len, FLOAT32, SUM, handle, stream)
    })
}
