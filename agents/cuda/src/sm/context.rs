//! One CUDA context: its modules, and which probes each has.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use cuda_device::{ContextGuard, Kernels};
use cupti_sys::driver::*;
use cupti_sys::sanitizer::*;
use cupti_sys::{Error, call, get};
use rustc_hash::FxHashMap;

use super::kernels::KernelCache;
use super::readout::Readout;
use super::schedule::Schedule;
use super::{Libraries, Probes};

/// How long a launch may wait for running kernels to end. There must be a limit, since one of them
/// may be waiting for that launch.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// For this long after a delay kernel, the program is taken to be timing its kernels.
const TUNING: Duration = Duration::from_millis(500);
/// The drain timeout during autotuning. XLA's delay kernel gives up after 100 ms.
const TUNING_DRAIN_TIMEOUT: Duration = Duration::from_millis(20);
/// From this many warps on, exit probes would add more than about 30 µs to a launch.
const LARGE_LAUNCH: u64 = 32_768;
/// A module gets its exit probes back after this many small launches in a row.
const SMALL_STREAK: u32 = 16;

#[derive(Default)]
pub struct Module {
    pub probes: Probes,
    /// Whether its probes must not change, because a graph refers to its code or patching it
    /// failed.
    pub probes_are_fixed: bool,
    /// Whether one of its kernels that match the user's filter was launched since the last window.
    pub was_used: bool,
    /// How many more small launches it takes until the module gets its exit probes back.
    recently_large: u32,
}

impl Module {
    pub fn note_launch(&mut self, warps: u64) {
        self.was_used = true;
        self.recently_large = if warps >= LARGE_LAUNCH {
            SMALL_STREAK
        } else {
            self.recently_large.saturating_sub(1)
        };
    }

    /// The probes that suit the size of its recent launches.
    pub fn best_probes(&self, with_warps: bool) -> Probes {
        if self.recently_large > 0 && !with_warps { Probes::Enter } else { Probes::EnterAndExit }
    }
}

pub struct Context {
    libraries: Libraries,
    pub handle: CUcontext,
    pub device: CUdevice,
    pub kernels: Kernels,
    pub catalog: KernelCache,
    pub modules: FxHashMap<CUmodule, Module>,
    pub readout: Arc<Readout>,
    /// Created at the first launch.
    pub schedule: Option<Schedule>,
    pub is_watched: bool,
    /// How many of its launches were held for stamps.
    pub tickets: u64,
    has_clusters: bool,
    idle: CUevent,
    /// After a drain has timed out, drains give up almost at once until this time.
    short_timeout_until: Instant,
    tuning_until: Instant,
    /// Whether the Sanitizer has the probes' code for this context.
    has_probe_code: bool,
}

// SAFETY: the driver's handles are valid on every thread.
unsafe impl Send for Context {}

impl Context {
    /// Allocates and loads now, because later that would wait for the program's kernels.
    ///
    /// # Safety
    /// `handle` is a context that has just been created on `device`.
    pub unsafe fn new(
        libraries: Libraries,
        handle: CUcontext,
        device: CUdevice,
    ) -> Result<Self, Error> {
        let driver = libraries.driver;
        // SAFETY: the caller's promise.
        unsafe {
            let _current = ContextGuard::push(driver, handle)?;
            let kernels = Kernels::load(driver)?;
            Ok(Self {
                readout: Arc::new(Readout::new(libraries, handle, kernels)),
                has_clusters: get!(
                    driver,
                    cuDeviceGetAttribute(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, device)
                )? != 0,
                idle: get!(driver, cuEventCreate(CU_EVENT_DISABLE_TIMING))?,
                catalog: KernelCache::default(),
                modules: FxHashMap::default(),
                schedule: None,
                is_watched: false,
                tickets: 0,
                short_timeout_until: Instant::now(),
                tuning_until: Instant::now(),
                has_probe_code: false,
                libraries,
                handle,
                device,
                kernels,
            })
        }
    }

    /// Notes a delay that a window has caused the program.
    pub fn charge(&mut self, nanoseconds: u64) {
        self.libraries.cost.add(nanoseconds);
        self.schedule.iter_mut().for_each(|schedule| schedule.charge(nanoseconds));
    }

    pub fn note_delay_kernel(&mut self) {
        self.tuning_until = Instant::now() + TUNING;
    }

    /// Whether the program is timing its kernels. Probes would change which of them it picks.
    pub fn is_tuning(&self) -> bool {
        Instant::now() < self.tuning_until
    }

    /// Waits until no launch is in progress and no kernel runs. False if that times out. No stream
    /// may be capturing.
    pub fn drain(&mut self, launching: &AtomicUsize) -> bool {
        let (driver, start) = (self.libraries.driver, Instant::now());
        let timeout = match (start < self.short_timeout_until, self.is_tuning()) {
            (true, _) => Duration::from_micros(50),
            (_, true) => TUNING_DRAIN_TIMEOUT,
            _ => DRAIN_TIMEOUT,
        };
        let wait = |is_done: &dyn Fn() -> bool| loop {
            match (is_done(), start.elapsed()) {
                (true, _) => return true,
                (_, waited) if waited > timeout => return false,
                (_, waited) if waited > Duration::from_millis(1) => {
                    std::thread::sleep(Duration::from_micros(20))
                }
                _ => std::hint::spin_loop(),
            }
        };
        // SAFETY: the context and its event are live.
        let is_idle = unsafe {
            wait(&|| launching.load(Ordering::Acquire) == 0)
                && call!(driver, cuCtxRecordEvent(self.handle, self.idle)).is_ok()
                && wait(&|| {
                    driver
                        .cuEventQuery
                        .as_ref()
                        .is_ok_and(|query| query(self.idle) != CUDA_ERROR_NOT_READY)
                })
        };
        if !is_idle && timeout == DRAIN_TIMEOUT {
            self.short_timeout_until = Instant::now() + DRAIN_TIMEOUT * 30;
        }
        is_idle
    }

    /// Changes a module's probes, unless it is pinned. The context must have been drained.
    pub fn patch(
        &mut self,
        handle: CUmodule,
        probes: Probes,
        with_warps: bool,
    ) -> Result<(), Error> {
        let (sanitizer, module) =
            (self.libraries.sanitizer, self.modules.entry(handle).or_default());
        if module.probes_are_fixed || module.probes == probes {
            return Ok(());
        }
        let points = [
            (SANITIZER_INSTRUCTION_BLOCK_ENTER, c"vesper_enter", true),
            (SANITIZER_INSTRUCTION_BLOCK_EXIT, c"vesper_exit", probes == Probes::EnterAndExit),
            (
                SANITIZER_INSTRUCTION_REMOTE_SHARED_MEMORY_ACCESS,
                c"vesper_remote_access",
                with_warps && self.has_clusters,
            ),
        ];
        // A module that fails is left alone from then on.
        module.probes_are_fixed = true;
        // SAFETY: the module is loaded, and none of its code runs.
        unsafe {
            if std::mem::take(&mut module.probes) != Probes::None {
                call!(sanitizer, sanitizerUnpatchModule(handle))?;
            }
            if probes != Probes::None {
                // NVIDIA forbids this call during any patching, so it too needs the tracer's lock.
                if !self.has_probe_code {
                    let code = cuda_device::probes().as_ptr().cast();
                    call!(sanitizer, sanitizerAddPatches(code, self.handle))?;
                    self.has_probe_code = true;
                }
                for (point, name, _) in points.into_iter().filter(|point| point.2) {
                    call!(sanitizer, sanitizerPatchInstructions(point, handle, name.as_ptr()))?;
                }
                call!(sanitizer, sanitizerPatchModule(handle))?;
            }
        }
        (module.probes, module.probes_are_fixed) = (probes, false);
        Ok(())
    }
}
