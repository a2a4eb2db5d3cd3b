//! Finding devices, and the context and streams that everything on one device shares.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use anyhow::{Context as _, Result, bail, ensure};
use cust::context::{Context, CurrentContext};
use cust::device::DeviceAttribute;
use cust::module::Module;
use cust::sys;
use serde::Serialize;

use super::driver::{self, Checked};
use super::memory::Allocation;
use super::nccl::Communicator;
use super::settings;
use super::stream::{Event, Stream};
use crate::backend::Precision;

const IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/kernels.fatbin"));

/// The chips that the embedded kernels were compiled for; empty if the build found no `nvcc`.
pub fn architectures() -> &'static str {
    env!("VRGNN_CUDA_ARCHITECTURES")
}

#[derive(Clone, Debug, Serialize)]
pub struct Gpu {
    pub ordinal: usize,
    pub name: String,
    pub memory_bytes: u64,
    /// Major and minor.
    pub compute_capability: [u32; 2],
    pub multiprocessors: u32,
    pub shared_bytes_per_block: u32,
}

impl Gpu {
    /// Those that it can compute in, the fastest last.
    pub fn precisions(&self) -> &'static [Precision] {
        match self.compute_capability >= [8, 0] {
            true => &[Precision::F32, Precision::Bf16],
            false => &[Precision::F32],
        }
    }

    pub fn ensure_has(&self, precision: Precision) -> Result<()> {
        ensure!(
            self.precisions().contains(&precision),
            "{} has no bf16, which takes sm_80 (Ampere) or later: use --precision f32",
            self.name
        );
        Ok(())
    }
}

/// The devices that the driver offers, by ordinal. It is an error if there are none.
pub fn devices() -> Result<Vec<Gpu>> {
    driver::initialize()?;
    let count = cust::device::Device::num_devices().checked()?;
    ensure!(count > 0, "no CUDA device: check `nvidia-smi` and CUDA_VISIBLE_DEVICES");
    (0..count).map(describe).collect()
}

fn describe(ordinal: u32) -> Result<Gpu> {
    let device = cust::device::Device::get_device(ordinal).checked()?;
    let attribute = |which| device.get_attribute(which).checked().map(|value| value as u32);
    let mut shared_bytes = 0;
    let on_request = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
    // SAFETY: `shared_bytes` is a place for the answer.
    unsafe { sys::cuDeviceGetAttribute(&mut shared_bytes, on_request, device.as_raw()) }
        .checked()?;
    Ok(Gpu {
        ordinal: ordinal as usize,
        name: device.name().checked()?,
        memory_bytes: device.total_memory().checked()? as u64,
        compute_capability: [
            attribute(DeviceAttribute::ComputeCapabilityMajor)?,
            attribute(DeviceAttribute::ComputeCapabilityMinor)?,
        ],
        multiprocessors: attribute(DeviceAttribute::MultiprocessorCount)?,
        shared_bytes_per_block: shared_bytes as u32,
    })
}

/// The kernels on the current device, which has this ordinal. They are loaded once and stay, since
/// the driver may have to compile them first.
fn module_on(ordinal: usize) -> Result<&'static Module> {
    static MODULES: Mutex<BTreeMap<usize, &Module>> = Mutex::new(BTreeMap::new());
    let mut modules = MODULES.lock().unwrap();
    if let Some(module) = modules.get(&ordinal) {
        return Ok(module);
    }
    let module = Box::leak(Box::new(Module::from_fatbin(IMAGE, &[]).checked()?));
    modules.insert(ordinal, module);
    Ok(module)
}

/// An open device. Every buffer and recording holds it, so it is the last to go.
pub struct Connection {
    pub device: Gpu,
    pub module: &'static Module,
    /// Set if gradients are summed through NCCL.
    pub ranks: OnceLock<Communicator>,
    /// Operations go through this in order, but for the side of an overlap.
    pub stream: Stream,
    pub branch_stream: Stream,
    /// Whether the branch may have work that `stream` does not wait for.
    pub is_forked: AtomicBool,
    pub fork: Event,
    pub join: Event,
    /// For set-up that must happen at once, even while `stream` is being recorded.
    pub setup_stream: Stream,
    /// `Some` while `stream` is being recorded. Freeing memory waits for the device, which would
    /// break the capture, so it waits here.
    pub unfreed: Mutex<Option<Vec<Allocation>>>,
    /// Never released: choosing a device opens it before training does, and the driver would
    /// tear down and rebuild the context in between.
    context: ManuallyDrop<Context>,
}

// SAFETY: the driver's handles may be used from any thread on which their context is current, and
// every use follows `enter`.
unsafe impl Send for Connection {}
// SAFETY: as above; the driver serialises calls itself.
unsafe impl Sync for Connection {}

impl Connection {
    pub fn open(ordinal: usize) -> Result<Self> {
        let devices = devices()?;
        let Some(device) = devices.get(ordinal).cloned() else {
            bail!("no CUDA device {ordinal}: choose one from cuda:0 to cuda:{}", devices.len() - 1);
        };
        let (name, [major, minor]) = (&device.name, device.compute_capability);
        ensure!(
            [major, minor] >= [7, 5],
            "{name} is sm_{major}{minor}, and the kernels need sm_75 (Turing) or later: use --device cpu"
        );
        let context = cust::device::Device::get_device(ordinal as u32)
            .and_then(Context::new)
            .map(ManuallyDrop::new)
            .checked()
            .with_context(|| {
                format!("cannot open {name}: see in `nvidia-smi` what else uses it")
            })?;
        let module = match module_on(ordinal) {
            Ok(module) => module,
            Err(_) if architectures().is_empty() => {
                bail!("this vrgnn was built without CUDA kernels: build it again with nvcc on PATH")
            }
            Err(error) => {
                let version = cust::CudaApiVersion::get().checked()?;
                return Err(error.context(format!(
                    "the driver (CUDA {}.{}) cannot load the kernels: update it, or build with an nvcc no newer than it",
                    version.major(),
                    version.minor()
                )));
            }
        };

        Ok(Connection {
            device,
            module,
            ranks: OnceLock::new(),
            stream: Stream::new(false)?,
            branch_stream: Stream::new(settings::favors_branch())?,
            is_forked: AtomicBool::new(false),
            fork: Event::new(false)?,
            join: Event::new(false)?,
            setup_stream: Stream::new(false)?,
            unfreed: Mutex::new(None),
            context,
        })
    }

    /// Makes the device current on this thread.
    pub fn enter(&self) -> Result<()> {
        CurrentContext::set_current(&*self.context).checked()
    }

    /// Waits for all queued work.
    pub fn wait(&self) -> Result<()> {
        self.enter()?;
        let failed = || format!("{} failed", self.device.name);
        if let Some(ranks) = self.ranks.get() {
            // A plain wait would never end if another rank had died.
            let since = Instant::now();
            while !self.stream.is_idle().with_context(failed)? {
                ranks.ensure_healthy(since.elapsed())?;
                std::thread::yield_now();
            }
        }
        self.stream.wait().with_context(failed)?;
        if self.is_forked.load(Relaxed) {
            self.branch_stream.wait().with_context(failed)?;
        }
        Ok(())
    }

    pub fn identity(&self) -> Result<String> {
        let mut kernels = flate2::Crc::new();
        kernels.update(IMAGE);
        let Gpu { name, multiprocessors, .. } = &self.device;
        Ok(format!(
            "kernels of checksum {:08x}\n{name} with {multiprocessors} SMs and UUID {:032x}\n{}\n",
            kernels.sum(),
            u128::from_be_bytes(self.uuid()?),
            driver::identity()?
        ))
    }

    /// Tells GPUs apart, whichever of them each process is shown.
    pub fn uuid(&self) -> Result<[u8; 16]> {
        let device = cust::device::Device::get_device(self.device.ordinal as u32).checked()?;
        let mut uuid = sys::CUuuid { bytes: [0; 16] };
        // SAFETY: `uuid` is a place for the answer.
        unsafe { sys::cuDeviceGetUuid(&mut uuid, device.as_raw()) }.checked()?;
        Ok(bytemuck::cast(uuid.bytes))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Nobody is left to hear of a failure.
        let _ = self.wait();
    }
}
