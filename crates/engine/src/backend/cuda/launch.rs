//! The one place where a kernel is launched.

use std::marker::PhantomData;
use std::ptr;

use anyhow::{Context, Result, anyhow, ensure};
use cust::sys;
use cust::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;

use super::Cuda;
use super::device::Connection;
use super::driver::Checked;
use super::kernels::{ENTRIES, SMALL_TILE_BYTES, TURING_TILE_BYTES};
use crate::backend::Precision;

/// An entry point of the image.
pub struct Entry {
    pub name: &'static str,
    pub threads: u32,
    pub shared_bytes: u32,
}

/// A kernel that takes an `A`: its places in [`ENTRIES`], which differ if it is typed.
#[derive(Clone, Copy)]
pub struct Kernel<A> {
    in_f32: usize,
    in_bf16: usize,
    arguments: PhantomData<A>,
}

impl<A> Kernel<A> {
    pub const fn new(in_f32: usize, in_bf16: usize) -> Self {
        Kernel { in_f32, in_bf16, arguments: PhantomData }
    }
}

/// The most that a launch can keep busy. The grid is this, or what the device holds at once if
/// that is less. Beside a branch it may be several times what the device holds.
#[derive(Clone, Copy)]
pub enum Work {
    Threads(usize),
    Warps(usize),
    Blocks(usize),
}

/// An [`Entry`] on a device.
#[derive(Clone, Copy)]
pub struct Function {
    handle: sys::CUfunction,
    shared_bytes: u32,
    blocks_per_multiprocessor: usize,
    resident_blocks: usize,
}

// SAFETY: a function handle may be used from any thread on which its context is current.
unsafe impl Send for Function {}

impl Function {
    /// The driver loads code on first use, which had better not be inside a recording or a timing.
    pub fn load_all(
        connection: &Connection,
        precision: Precision,
        most_blocks: usize,
    ) -> Result<Vec<Option<Self>>> {
        let other_precision = if precision == Precision::F32 { "_bf16" } else { "_f32" };
        let load = |entry: &Entry| {
            let fits = entry.shared_bytes <= connection.device.shared_bytes_per_block;
            (fits && !entry.name.ends_with(other_precision))
                .then(|| Self::load(connection, entry, most_blocks))
                .transpose()
                .with_context(|| format!("cannot load kernel {}", entry.name))
        };
        ENTRIES.iter().map(load).collect()
    }

    fn load(connection: &Connection, entry: &Entry, most_blocks: usize) -> Result<Self> {
        let handle = connection.module.get_function(entry.name).checked()?.to_raw();
        let threads = entry.threads as i32;
        // Only the products' tiles ask for shared memory, and Turing's have one stage.
        let is_turing = connection.device.compute_capability < [8, 0];
        let shared = match entry.shared_bytes {
            SMALL_TILE_BYTES if is_turing => TURING_TILE_BYTES,
            bytes => bytes,
        };
        let mut blocks = 0;
        // SAFETY: the handle is of a loaded module, and `blocks` is a place for the answer.
        unsafe {
            let limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            sys::cuFuncSetAttribute(handle, limit, shared as i32).checked()?;
            sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut blocks,
                handle,
                threads,
                shared as usize,
            )
            .checked()?;
        }
        ensure!(blocks > 0, "one block needs more than a multiprocessor has");
        let resident_blocks = blocks as usize * connection.device.multiprocessors as usize;
        Ok(Function {
            handle,
            shared_bytes: shared,
            blocks_per_multiprocessor: blocks as usize,
            resident_blocks: resident_blocks.min(most_blocks),
        })
    }
}

impl Cuda {
    fn index_of<A>(&self, kernel: &Kernel<A>) -> usize {
        match self.precision {
            Precision::F32 => kernel.in_f32,
            Precision::Bf16 => kernel.in_bf16,
        }
    }

    /// Zero if the device cannot run the kernel.
    pub(super) fn blocks_per_multiprocessor<A>(&self, kernel: &Kernel<A>) -> usize {
        self.functions[self.index_of(kernel)]
            .map_or(0, |function| function.blocks_per_multiprocessor)
    }

    /// Queues the kernel, in the device's precision if it is typed. The launcher that calls this
    /// has checked that the buffers are as large as the kernel takes them to be.
    pub(super) fn launch<A>(&mut self, kernel: Kernel<A>, work: Work, mut arguments: A) {
        let index = self.index_of(&kernel);
        let Entry { name, threads, .. } = ENTRIES[index];
        let Some(Function { handle, shared_bytes, resident_blocks, .. }) = self.functions[index]
        else {
            return self.fail(anyhow!("{} has too little shared memory for {name}", self.name()));
        };
        let blocks = match work {
            Work::Threads(count) => count.div_ceil(threads as usize),
            Work::Warps(count) => count.div_ceil(threads as usize / 32),
            Work::Blocks(count) => count,
        };
        let grid = blocks.clamp(1, resident_blocks * self.waves) as u32;
        let mut parameters = [(&raw mut arguments).cast()];
        // SAFETY: `A` mirrors the kernel's one parameter, and the driver copies it before it returns.
        self.queue(name, |stream| unsafe {
            let (parameters, extra) = (parameters.as_mut_ptr(), ptr::null_mut());
            sys::cuLaunchKernel(
                handle,
                grid,
                1,
                1,
                threads,
                1,
                1,
                shared_bytes,
                stream,
                parameters,
                extra,
            )
        });
    }

    /// Makes a call that adds to the current stream, unless an earlier one has failed.
    pub(super) fn queue(&mut self, name: &str, call: impl FnOnce(sys::CUstream) -> sys::CUresult) {
        if self.failure.is_none() {
            let connection = &self.connection;
            let stream =
                if self.on_branch { &connection.branch_stream } else { &connection.stream };
            if let Err(error) = connection.enter().and_then(|()| call(stream.0).checked()) {
                self.fail(error.context(format!("cannot queue {name} on {}", self.name())));
            }
        }
    }

    /// Work has been lost, so every later wait reports this.
    pub(super) fn fail(&mut self, error: anyhow::Error) {
        self.failure.get_or_insert_with(|| format!("{error:#}"));
    }

    pub(super) fn ensure_intact(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |failure| Err(anyhow!("{failure}")))
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        if let Err(error) = self.connection.wait() {
            self.fail(error);
        }
        self.ensure_intact()
    }
}
