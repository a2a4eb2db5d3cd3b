//! Host memory that the device can address.

use anyhow::{Context, Result};
use cust::sys;

use super::driver::Checked;
use crate::backend::cpu;

/// A multiple of every system's page size. The driver pins whole pages, and each only once.
const ALIGNMENT: usize = 64 << 10;

/// It comes from the process's allocator, and so counts to `peak_bytes`. The device's context must
/// be current when it is made and when it is dropped.
pub struct Pinned {
    pub bytes: cpu::Buffer<u8>,
    /// On the device.
    pub address: u64,
}

impl Pinned {
    /// At least `size` bytes.
    pub fn new(size: usize) -> Result<Self> {
        let size = size.max(1).div_ceil(ALIGNMENT).saturating_mul(ALIGNMENT);
        let mut bytes = cpu::Buffer::<u8>::zeroed(size, ALIGNMENT)?;
        let start = bytes.as_mut_ptr().cast();
        // SAFETY: the range is `bytes`, which stays in place until `drop` has unregistered it.
        unsafe { sys::cuMemHostRegister_v2(start, size, sys::CU_MEMHOSTREGISTER_DEVICEMAP) }
            .checked()
            .with_context(|| {
                format!("cannot pin {size} bytes of host memory: lower --memory-limit")
            })?;
        let mut pinned = Pinned { bytes, address: 0 };
        // SAFETY: the range is registered, and `address` is a place for the answer.
        unsafe { sys::cuMemHostGetDevicePointer_v2(&mut pinned.address, start, 0) }.checked()?;
        Ok(pinned)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: `new` registered this range, and its owner has waited for the work that uses it.
        unsafe { sys::cuMemHostUnregister(self.bytes.as_mut_ptr().cast()) };
    }
}
