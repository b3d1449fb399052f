//! Runtime and driver API calls, in one form for the callbacks of both CUPTI and the Sanitizer.
//!
//! They include the driver calls that the runtime makes internally. The driver holds no lock during
//! these callbacks.

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

use cupti_sys::driver::{
    CUfunction, CUresult, CUstream, cuLaunchKernel_params, cuLaunchKernelEx_params,
};

use crate::memory_calls::MemoryCall;
use crate::outbox::Outbox;

/// `CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH`.
const GRAPH_DEVICE_LAUNCH: u64 = 4;
/// `CU_STREAM_PER_THREAD`.
const STREAM_PER_THREAD: usize = 2;

/// An upper bound on the number of functions in the runtime, and in the driver.
pub const MAX_FUNCTIONS: u32 = 2048;

pub struct Call {
    pub function: &'static Function,
    pub kind: Kind,
    /// `None` before the call, and its result after it.
    pub result: Option<CUresult>,
    /// A structure with a field for each argument.
    pub arguments: *const c_void,
}

/// A kernel, and how it is launched.
#[derive(Clone, Copy, PartialEq)]
pub struct LaunchShape {
    /// A function, or a `CUkernel` that stands for one in each context.
    pub function: CUfunction,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_memory: u32,
}

impl LaunchShape {
    pub fn blocks(&self) -> u64 {
        product(self.grid)
    }

    pub fn warps(&self) -> u64 {
        self.blocks().saturating_mul(product(self.block).div_ceil(32))
    }
}

pub fn product(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().fold(1, |product, size| product.saturating_mul(size.into()))
}

pub struct Function {
    pub name: String,
    /// The number of the function's name, once that has been sent to the recorder.
    pub number: OnceLock<u32>,
    /// Whether it is the driver's, and can put kernels, copies or memsets on a device.
    pub submits: bool,
    /// Whether it is the driver's, and can make its thread wait for the GPU.
    pub waits: bool,
    pub memory: Option<MemoryCall>,
    pub is_trivial: bool,
    pub kind: Kind,
}

impl Function {
    pub fn new(name: String, is_driver: bool) -> Self {
        let stem = if is_driver { stem(&name) } else { "" };
        let has = |word: &str| stem.contains(word);
        // An asynchronous copy to pageable memory returns only when it is done.
        let is_blocking_copy = stem.starts_with("Memcpy") && (!has("Async") || has("DtoHAsync"));
        Self {
            kind: Kind::of(stem),
            submits: ["Launch", "Memcpy", "Memset"].into_iter().any(has) && !has("Node"),
            waits: stem.ends_with("Synchronize") || stem == "MemFree" || is_blocking_copy,
            memory: MemoryCall::of(&name),
            is_trivial: is_trivial(&name),
            number: OnceLock::new(),
            name,
        }
    }
}

/// A driver function's name without `cu`, and without suffixes like `_v2` and `_ptsz`. These leave
/// the first arguments alone.
fn stem(name: &str) -> &str {
    name.split('_').next().unwrap_or_default().trim_start_matches("cu")
}

/// Whether a function only queries state on the host. Libraries make several such calls for each
/// launch.
fn is_trivial(name: &str) -> bool {
    const NAMES: [&str; 8] = [
        "cuKernelGetName",
        "cuCtxGetCurrent",
        "cuCtxGetDevice",
        "cuGetProcAddress",
        "cudaGetDevice",
        "cudaGetLastError",
        "cudaPeekAtLastError",
        "cudaStreamIsCapturing",
    ];
    name.split('_').next().is_some_and(|name| NAMES.contains(&name))
}

/// What a driver function does. All runtime functions are [`Kind::Other`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Its arguments start like those of `cuLaunchKernel`.
    Launch,
    LaunchEx,
    GraphLaunch,
    CreateGraph,
    /// The first argument is where the executable graph goes, and the second is the graph.
    Instantiate,
    /// The first argument is the executable graph, and the second is its new content.
    UpdateGraph,
    /// Changes one node of an executable graph, which is the first argument.
    UpdateNode,
    /// Like `UpdateNode`. The other arguments are a kernel node and its parameters.
    UpdateKernelNode,
    /// Switches a node of an executable graph on or off.
    EnableNode,
    DestroyGraph,
    BeginCapture,
    EndCapture,
    /// The first argument is the module.
    UnloadModule,
    /// Can unload any number of modules.
    Unload,
    /// Like `Unload`, for the device that is the first argument.
    ResetDevice,
    /// The third argument is the number of bytes. Otherwise like `Work`.
    Copy,
    StartProfiler,
    StopProfiler,
    /// Needs a context, and may put work on the device.
    Work,
    Other,
}

impl Call {
    /// # Safety
    /// The arguments are those that a callback got.
    pub unsafe fn new(
        (is_driver, id): (bool, u32),
        name: *const c_char,
        arguments: *const c_void,
        result: Option<*const c_void>,
    ) -> Option<Self> {
        static FUNCTIONS: [OnceLock<Box<Function>>; 2 * MAX_FUNCTIONS as usize] =
            [const { OnceLock::new() }; _];
        let function = FUNCTIONS.get(2 * id as usize + usize::from(is_driver))?.get_or_init(|| {
            // SAFETY: the name is a C string.
            let name = unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned();
            Box::new(Function::new(name, is_driver))
        });
        // SAFETY: after a call of the driver there is its result. The runtime's are of any type.
        let result = result.map(|result| if is_driver { unsafe { *result.cast() } } else { 0 });
        Some(Self { function, kind: function.kind, result, arguments })
    }

    /// The kernel that this call launches.
    pub fn shape(&self) -> Option<LaunchShape> {
        // SAFETY: the kind of the call says what its arguments are.
        unsafe {
            match self.kind {
                Kind::LaunchEx => {
                    let arguments = &*self.arguments.cast::<cuLaunchKernelEx_params>();
                    arguments.config.as_ref().map(|launch| LaunchShape {
                        function: arguments.f,
                        grid: [launch.gridDimX, launch.gridDimY, launch.gridDimZ],
                        block: [launch.blockDimX, launch.blockDimY, launch.blockDimZ],
                        dynamic_shared_memory: launch.sharedMemBytes,
                    })
                }
                Kind::Launch => {
                    let launch = self.arguments.cast::<cuLaunchKernel_params>();
                    Some(LaunchShape {
                        function: (*launch).f,
                        grid: [(*launch).gridDimX, (*launch).gridDimY, (*launch).gridDimZ],
                        block: [(*launch).blockDimX, (*launch).blockDimY, (*launch).blockDimZ],
                        dynamic_shared_memory: (*launch).sharedMemBytes,
                    })
                }
                _ => None,
            }
        }
    }

    /// The stream into which this call launches a kernel.
    pub fn stream(&self) -> Option<CUstream> {
        // SAFETY: the kind of the call says what its arguments are.
        let stream = unsafe {
            match self.kind {
                Kind::LaunchEx => {
                    (*self.arguments.cast::<cuLaunchKernelEx_params>()).config.as_ref()?.hStream
                }
                Kind::Launch => (*self.arguments.cast::<cuLaunchKernel_params>()).hStream,
                _ => return None,
            }
        };
        let is_per_thread = stream.is_null() && self.function.name.ends_with("_ptsz");
        Some(if is_per_thread {
            std::ptr::without_provenance_mut(STREAM_PER_THREAD)
        } else {
            stream
        })
    }

    /// The handle of the kernel or graph that this call submits, and the logarithm of its size.
    pub fn subject(&self) -> (usize, Option<u32>) {
        // SAFETY: the kind of the call says what its arguments are.
        unsafe {
            match (self.kind, self.shape()) {
                (_, Some(shape)) => (shape.function.addr(), shape.blocks().checked_ilog2()),
                (Kind::GraphLaunch, _) => (self.argument(0), None),
                (Kind::Copy, _) => (0, self.argument::<usize>(2).checked_ilog2()),
                _ => (0, None),
            }
        }
    }

    /// If this call instantiates a graph for launch from the device, reports that those launches
    /// are not recorded.
    pub fn report_device_launch(&self, outbox: &Outbox) {
        if self.instantiation_flags() & GRAPH_DEVICE_LAUNCH != 0 {
            outbox.fail(&"graphs that kernels launch from the device are not recorded");
        }
    }

    fn instantiation_flags(&self) -> u64 {
        // SAFETY: the third argument is the flags, or a structure that starts with them.
        unsafe {
            match self.function.name.split('_').next() {
                Some("cuGraphInstantiateWithFlags") => self.argument(2),
                Some("cuGraphInstantiateWithParams") => {
                    self.argument::<*const u64>(2).as_ref().copied().unwrap_or(0)
                }
                _ => 0,
            }
        }
    }

    /// Reads an argument. It and all arguments before it must be pointers or handles.
    ///
    /// # Safety
    /// The call has such an argument, of type `T`.
    pub unsafe fn argument<T: Copy>(&self, index: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { *self.arguments.cast::<usize>().add(index).cast() }
    }
}

impl Kind {
    /// The kind of the driver's function with this stem.
    fn of(name: &str) -> Self {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        match name {
            "LaunchKernel" | "LaunchCooperativeKernel" => Self::Launch,
            "LaunchKernelEx" => Self::LaunchEx,
            "GraphLaunch" => Self::GraphLaunch,
            "GraphCreate" => Self::CreateGraph,
            "GraphExecUpdate" => Self::UpdateGraph,
            "GraphExecKernelNodeSetParams" => Self::UpdateKernelNode,
            "GraphExecNodeSetParams" | "GraphExecChildGraphNodeSetParams" => Self::UpdateNode,
            "GraphNodeSetEnabled" => Self::EnableNode,
            "ProfilerStart" => Self::StartProfiler,
            "ProfilerStop" => Self::StopProfiler,
            "Memcpy" | "MemcpyAsync" => Self::Copy,
            _ if starts(&["MemcpyHtoD", "MemcpyDtoH", "MemcpyDtoD"]) => Self::Copy,
            "GraphExecDestroy" => Self::DestroyGraph,
            "StreamEndCapture" => Self::EndCapture,
            "ModuleUnload" => Self::UnloadModule,
            "LibraryUnload" | "CtxDestroy" | "DevicePrimaryCtxRelease" => Self::Unload,
            "DevicePrimaryCtxReset" => Self::ResetDevice,
            _ if starts(&["GraphInstantiate"]) => Self::Instantiate,
            _ if starts(&["StreamBeginCapture"]) => Self::BeginCapture,
            _ if starts(&["Stream", "Graph", "Event", "Launch", "Mem", "Occupancy"]) => Self::Work,
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_of_a_call_are_of_one_kind() {
        let names = [
            "cuLaunchKernel_ptsz",
            "cuLaunchKernelEx",
            "cuLaunchHostFunc",
            "cuStreamBeginCapture_v2",
            "cuCtxSetCurrent",
        ];
        assert_eq!(
            names.map(|name| Function::new(name.into(), true).kind),
            [Kind::Launch, Kind::LaunchEx, Kind::Work, Kind::BeginCapture, Kind::Other]
        );
    }

    #[test]
    fn only_calls_that_can_block_are_waits() {
        let waits = |name: &str| Function::new(name.into(), true).waits;
        let blocking = "cuCtxSynchronize_v2 cuMemcpyHtoD_v2 cuMemcpyDtoHAsync_v2_ptsz cuMemFree_v2";
        let others = "cuMemcpyHtoDAsync_v2 cuMemFreeAsync cuStreamWaitEvent cuGraphAddMemcpyNode";
        assert!(blocking.split(' ').all(waits) && !others.split(' ').any(waits));
    }
}
