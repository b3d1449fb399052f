//! Caches what the driver knows about each of the program's kernels.

use std::ffi::CStr;

use cuda_protocol::{Launch, NameKind};
use cupti_sys::driver::*;
use cupti_sys::{Error, call, get};
use regex_lite::Regex;
use rustc_hash::FxHashMap;

use super::{Libraries, Probes};
use crate::calls::{LaunchShape, product};

/// Parts of the mangled names of the delay kernels of XLA's autotuner and of NVBench. A delay
/// kernel blocks a stream until the host has queued the work that it wants to time.
const DELAY_KERNELS: [&str; 2] = ["11DelayKernelE", "12block_streamE"];

#[derive(Clone, Copy)]
pub struct Kernel {
    pub function: CUfunction,
    pub module: CUmodule,
    /// Its name, registers and static shared memory.
    pub launch: Launch,
    /// Whether the [`Filter`] selects it for tracing.
    pub is_wanted: bool,
    /// Whether it is one of the [`DELAY_KERNELS`].
    pub is_delay: bool,
}

/// Which kernels are to be traced.
pub struct Filter {
    pub names: Option<Regex>,
    /// The addresses of modules that must get no probes.
    pub excluded: Vec<usize>,
}

/// The kernels of one context.
#[derive(Default)]
pub struct KernelCache {
    kernels: FxHashMap<CUfunction, Kernel>,
    /// Blocks per SM, by function, threads per block, dynamic shared memory and probes.
    occupancy: FxHashMap<(CUfunction, u64, u32, u8), u32>,
}

impl KernelCache {
    /// `None` if the driver does not know the handle, or the ring has no room for the name.
    pub fn kernel(
        &mut self,
        libraries: Libraries,
        handle: CUfunction,
        filter: &Filter,
    ) -> Option<Kernel> {
        if let Some(&kernel) = self.kernels.get(&handle) {
            return Some(kernel);
        }
        let kernel = describe(libraries, handle, filter).ok()??;
        // Probes change the count of registers, so the first description stands.
        let kernel = *self.kernels.entry(kernel.function).or_insert(kernel);
        Some(*self.kernels.entry(handle).or_insert(kernel))
    }

    /// How many blocks fit on an SM, or 0 if the driver does not say.
    pub fn blocks_per_sm(&mut self, driver: &Driver, shape: &LaunchShape, probes: Probes) -> u32 {
        let (threads, bytes) = (product(shape.block), shape.dynamic_shared_memory);
        *self.occupancy.entry((shape.function, threads, bytes, probes as u8)).or_insert_with(|| {
            // SAFETY: the function has just been launched.
            let fit = unsafe {
                get!(
                    driver,
                    cuOccupancyMaxActiveBlocksPerMultiprocessor(
                        shape.function,
                        threads as i32,
                        bytes as usize
                    )
                )
            };
            fit.unwrap_or(0) as u32
        })
    }

    pub fn forget(&mut self, module: usize) {
        self.kernels.retain(|_, kernel| kernel.module.addr() != module);
        self.occupancy.retain(|key, _| self.kernels.contains_key(&key.0));
    }
}

fn describe(
    Libraries { driver, outbox, .. }: Libraries,
    handle: CUfunction,
    filter: &Filter,
) -> Result<Option<Kernel>, Error> {
    // SAFETY: the driver checks the handles, and a function's name is a C string.
    unsafe {
        let function = match get!(driver, cuFuncGetModule(handle)) {
            Ok(_) => handle,
            Err(_) => get!(driver, cuKernelGetFunction(handle.cast()))?,
        };
        call!(driver, cuFuncLoad(function))?;
        let name = CStr::from_ptr(get!(driver, cuFuncGetName(function))?);
        let attribute =
            |which| get!(driver, cuFuncGetAttribute(which, function)).map(i32::cast_unsigned);
        let (registers, static_shared_memory) = (
            attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)?,
            attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?,
        );
        let module: CUmodule = get!(driver, cuFuncGetModule(function))?;
        let is_wanted = !filter.excluded.contains(&module.addr())
            && filter.names.as_ref().is_none_or(|names| matches(names, name));
        let launch = |name| Launch { name, registers, static_shared_memory, ..Launch::default() };
        let number = outbox.sender().name(NameKind::Kernel, name.to_bytes());
        let is_delay = DELAY_KERNELS.iter().any(|part| name.to_string_lossy().contains(part));
        Ok(number.map(|name| Kernel {
            function,
            module,
            launch: launch(name),
            is_wanted,
            is_delay,
        }))
    }
}

fn matches(filter: &Regex, name: &CStr) -> bool {
    let symbol = cpp_demangle::Symbol::new(name.to_bytes())
        .ok()
        .filter(|_| name.to_bytes().starts_with(b"_Z"));
    filter.is_match(
        &symbol
            .and_then(|symbol| symbol.demangle().ok())
            .unwrap_or_else(|| name.to_string_lossy().into()),
    )
}

/// # Safety
/// The stream is live.
pub unsafe fn stream_id(driver: &Driver, stream: CUstream) -> u32 {
    let mut id = 0;
    // SAFETY: the caller's promise.
    unsafe { call!(driver, cuStreamGetId(stream, &mut id)) }.map_or(0, |()| id as u32)
}

/// How many SMs the work of a stream may use, or 0 if the driver does not say.
///
/// # Safety
/// The stream is live.
pub unsafe fn usable_sms(driver: &Driver, stream: CUstream) -> u32 {
    let (mut context, mut resource) = (std::ptr::null_mut(), CUdevResource::default());
    // SAFETY: the caller's promise; an SM resource has that member of the union.
    unsafe {
        call!(driver, cuStreamGetCtx(stream, &mut context))
            .and_then(|()| {
                call!(driver, cuCtxGetDevResource(context, &mut resource, CU_DEV_RESOURCE_TYPE_SM))
            })
            .map_or(0, |()| resource.__bindgen_anon_1.sm.smCount)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filter_sees_the_name_as_it_was_written() {
        let filter = Regex::new(r"^void axpy<float>|^f$").unwrap();
        assert!(matches(&filter, c"_Z4axpyIfEvPT_") && matches(&filter, c"f"));
        assert!(!matches(&filter, c"_Z4axpyIdEvPT_"));
    }
}
