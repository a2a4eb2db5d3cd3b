//! The driver library, opened at run time so that the binary starts on a machine without one.
//!
//! `cust` links against the `cu*` symbols defined here, and each forwards to the library.

use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, anyhow};
use cust::error::CudaResult;
use cust::sys::CUresult;
use libloading::Library;

const SUCCESS: u32 = 0;
const NOT_INITIALIZED: u32 = 3;
const NOT_READY: u32 = 600;
const UNKNOWN: u32 = 999;

static DRIVER: OnceLock<Driver> = OnceLock::new();

thread_local! {
    /// The code of this thread's last failed call. `cust` is told only that the call failed: its
    /// error type is an enum, for which a code from a newer driver would be undefined behaviour.
    static LAST_FAILURE: Cell<u32> = const { Cell::new(SUCCESS) };
}

type Handle = *mut c_void;

macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        #[allow(non_snake_case)]
        struct Driver {
            $($name: unsafe extern "C" fn($($type),*) -> u32,)*
            _library: Library,
        }

        impl Driver {
            fn resolve(library: Library) -> Result<Self, libloading::Error> {
                Ok(Driver {
                    // SAFETY: the signature is the driver API's, and the library outlives the pointer.
                    $($name: *unsafe { library.get(stringify!($name)) }?,)*
                    _library: library,
                })
            }
        }

        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> u32 {
            // SAFETY: the caller upholds the contract of the driver's function of this name.
            let code = DRIVER.get().map_or(NOT_INITIALIZED, |driver| unsafe {
                (driver.$name)($($argument),*)
            });
            if code == SUCCESS {
                return SUCCESS;
            }
            LAST_FAILURE.set(code);
            UNKNOWN
        })*
    };
}

forward! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuGetErrorString(code: u32, text: *mut *const c_char);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut c_int, ordinal: c_int);
    cuDeviceGetName(name: *mut c_char, len: c_int, device: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: u32, device: c_int);
    cuDeviceGetUuid(uuid: *mut [u8; 16], device: c_int);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: c_int);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);
    cuDevicePrimaryCtxRelease_v2(device: c_int);
    cuCtxSetCurrent(context: Handle);
    cuModuleLoadDataEx(module: *mut Handle, image: Handle, count: c_uint, options: Handle, values: Handle);
    cuModuleUnload(module: Handle);
    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    cuFuncSetAttribute(function: Handle, attribute: u32, value: c_int);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: *mut c_int, function: Handle, threads: c_int, shared: usize);
    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemAlloc_v2(address: *mut u64, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemHostRegister_v2(start: *mut c_void, bytes: usize, flags: c_uint);
    cuMemHostGetDevicePointer_v2(address: *mut u64, start: *mut c_void, flags: c_uint);
    cuMemHostUnregister(start: *mut c_void);
    cuMemsetD8Async(to: u64, byte: u8, bytes: usize, stream: Handle);
    cuMemcpyHtoDAsync_v2(to: u64, from: *const c_void, bytes: usize, stream: Handle);
    cuMemcpyDtoHAsync_v2(to: *mut c_void, from: u64, bytes: usize, stream: Handle);
    cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle);
    cuStreamCreateWithPriority(stream: *mut Handle, flags: c_uint, priority: c_int);
    cuStreamDestroy_v2(stream: Handle);
    cuStreamSynchronize(stream: Handle);
    cuStreamQuery(stream: Handle);
    cuStreamWaitEvent(stream: Handle, event: Handle, flags: c_uint);
    cuEventCreate(event: *mut Handle, flags: c_uint);
    cuEventDestroy_v2(event: Handle);
    cuEventRecord(event: Handle, stream: Handle);
    cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle);
    cuStreamBeginCapture_v2(stream: Handle, mode: u32);
    cuStreamEndCapture(stream: Handle, graph: *mut Handle);
    cuGraphInstantiateWithFlags(executable: *mut Handle, graph: Handle, flags: u64);
    cuGraphLaunch(executable: Handle, stream: Handle);
    cuGraphDestroy(graph: Handle);
    cuGraphExecDestroy(executable: Handle);
    cuLaunchKernel(
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared: c_uint, stream: Handle, parameters: *mut Handle, extra: *mut Handle
    );
}

/// Makes this library the process's driver, unless it has one already.
pub fn load_driver(path: &Path) -> Result<()> {
    if DRIVER.get().is_none() {
        // SAFETY: a CUDA driver's initialisers ask nothing of the process that loads it.
        let library = unsafe { Library::new(path) }.with_context(|| {
            format!("no CUDA driver: install NVIDIA's, or name its library in VRGNN_CUDA_DRIVER (tried {})", path.display())
        })?;
        let driver = Driver::resolve(library).with_context(|| {
            format!("{} is not a driver for CUDA 11.8 or later: update it", path.display())
        })?;
        DRIVER.get_or_init(|| driver);
    }
    Ok(())
}

pub fn initialize() -> Result<()> {
    let named = std::env::var_os("VRGNN_CUDA_DRIVER").filter(|path| !path.is_empty());
    load_driver(&named.map_or(PathBuf::from("libcuda.so.1"), PathBuf::from))?;
    cust::init(cust::CudaFlags::empty())
        .checked()
        .context("no CUDA device can be used: check `nvidia-smi` and CUDA_VISIBLE_DEVICES")
}

/// A line that changes when the driver is updated. The version of CUDA alone would not, since many
/// releases of the driver share it.
pub fn identity() -> Result<String> {
    let version = cust::CudaApiVersion::get().checked()?;
    let describe_file = || {
        // The link leads to a name with the release in it, such as libcuda.so.580.65.06.
        let path = library_path()?.canonicalize().ok()?;
        let metadata = path.metadata().ok()?;
        let modified = metadata.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
        Some(format!("{} of {} bytes, modified at {modified:?}", path.display(), metadata.len()))
    };
    let file = describe_file().unwrap_or_else(|| "an unknown file".to_owned());
    Ok(format!("driver for CUDA {}.{} in {file}", version.major(), version.minor()))
}

/// Where the loader found the library that launches the kernels.
fn library_path() -> Option<PathBuf> {
    let function = DRIVER.get()?.cuLaunchKernel as *const c_void;
    // SAFETY: `Dl_info` is pointers alone, which may be null. `dladdr` leaves the name null or points
    // it at a C string that lasts as long as the library, which is never closed.
    let name = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(function, &mut found);
        (!found.dli_fname.is_null()).then(|| CStr::from_ptr(found.dli_fname))?
    };
    Some(OsStr::from_bytes(name.to_bytes()).into())
}

/// Turns the outcome of a call that has just returned into an error in the driver's own words.
pub trait Checked<T> {
    fn checked(self) -> Result<T>;
}

impl<T> Checked<T> for CudaResult<T> {
    fn checked(self) -> Result<T> {
        self.map_err(|_| last_failure())
    }
}

impl Checked<()> for CUresult {
    fn checked(self) -> Result<()> {
        if self == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(last_failure()) }
    }
}

/// Whether the call that has just failed only found work unfinished.
pub fn was_not_ready() -> bool {
    LAST_FAILURE.get() == NOT_READY
}

fn last_failure() -> anyhow::Error {
    let code = LAST_FAILURE.get();
    let mut text = c"unknown to the driver".as_ptr();
    let mut described = text;
    // SAFETY: on success the driver stores a pointer to a static C string, which `text` also is.
    let text = unsafe {
        if cuGetErrorString(code, &mut described) == SUCCESS {
            text = described;
        }
        CStr::from_ptr(text)
    };
    anyhow!("{} (CUDA error {code})", text.to_string_lossy())
}
