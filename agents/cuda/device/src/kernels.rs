//! Loads and launches the kernels of `agents/cuda/device/gpu/kernels.cu`.

use std::ptr::null_mut;

use cupti_sys::driver::*;
use cupti_sys::{Error, call, get};

/// Enough blocks that every SM of any GPU runs many of them.
const LOCATING_BLOCKS: u32 = 6720;

/// Makes a context current on this thread until this guard is dropped.
pub struct ContextGuard<'a>(&'a Driver);

impl<'a> ContextGuard<'a> {
    /// # Safety
    /// `context` is live.
    pub unsafe fn push(driver: &'a Driver, context: CUcontext) -> Result<Self, Error> {
        // SAFETY: the caller's promise.
        unsafe { call!(driver, cuCtxPushCurrent_v2(context)) }.map(|()| Self(driver))
    }
}

impl Drop for ContextGuard<'_> {
    fn drop(&mut self) {
        // SAFETY: this takes back the push.
        let _ = unsafe { get!(self.0, cuCtxPopCurrent_v2()) };
    }
}

/// Vesper's own kernels, loaded into one context. They are unloaded when it is destroyed.
#[derive(Clone, Copy)]
pub struct Kernels {
    driver: &'static Driver,
    stamp: CUfunction,
    hold: CUfunction,
    locate: CUfunction,
}

/// Where the blocks of a launch ran.
pub struct BlockPlacement {
    /// The SM of each block.
    pub sms: Vec<usize>,
    /// One more than the highest id that an SM can have.
    pub sm_ids: usize,
}

impl Kernels {
    /// Loads them into the current context.
    pub fn load(driver: &'static Driver) -> Result<Self, Error> {
        // SAFETY: the image is static, and the names are C strings.
        unsafe {
            let module = get!(driver, cuModuleLoadData(crate::kernel_image().as_ptr().cast()))?;
            // Loading a function lazily, later, would wait for the program's kernels.
            let function = |name: &std::ffi::CStr| {
                let function = get!(driver, cuModuleGetFunction(module, name.as_ptr()))?;
                call!(driver, cuFuncLoad(function)).map(|()| function)
            };
            Ok(Self {
                driver,
                stamp: function(c"vesper_stamp")?,
                hold: function(c"vesper_hold")?,
                locate: function(c"vesper_locate")?,
            })
        }
    }

    /// Queues a kernel on `stream` that writes the device's time to `address`.
    ///
    /// # Safety
    /// The context is current, `stream` belongs to it, and the device can write to `address`.
    pub unsafe fn stamp(&self, stream: CUstream, address: CUdeviceptr) -> Result<(), Error> {
        // SAFETY: the caller's promise; the kernel takes that one argument.
        unsafe { self.launch_one_thread(self.stamp, stream, [address]) }
    }

    /// Like [`Self::stamp`], but the kernel first waits up to 100 µs for the word at `released` to
    /// reach `ticket`. If it does not, nothing is written.
    ///
    /// # Safety
    /// As for `stamp`, and the device can read `released`.
    pub unsafe fn hold(
        &self,
        stream: CUstream,
        address: CUdeviceptr,
        released: u64,
        ticket: u64,
    ) -> Result<(), Error> {
        // SAFETY: the caller's promise; the kernel takes those arguments.
        unsafe { self.launch_one_thread(self.hold, stream, [address, released, ticket]) }
    }

    unsafe fn launch_one_thread<const N: usize>(
        &self,
        kernel: CUfunction,
        stream: CUstream,
        mut arguments: [u64; N],
    ) -> Result<(), Error> {
        let mut places = arguments.each_mut().map(|argument| std::ptr::from_mut(argument).cast());
        let places = places.as_mut_ptr();
        // SAFETY: the caller's promise.
        unsafe {
            call!(
                self.driver,
                cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, places, null_mut())
            )
        }
    }

    /// Finds out on which SMs the current context runs, by filling it with blocks in clusters of
    /// size `cluster` (1 to 8).
    pub fn locate(&self, cluster: u32) -> Result<BlockPlacement, Error> {
        let (driver, len) = (self.driver, LOCATING_BLOCKS as usize);
        let mut shape =
            CUlaunchAttribute { id: CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, ..Default::default() };
        // SAFETY: the kernel fills `len` pairs, and has ended when they are read and freed.
        unsafe {
            (shape.value.clusterDim.x, shape.value.clusterDim.y, shape.value.clusterDim.z) =
                (cluster, 1, 1);
            let stream = get!(driver, cuStreamCreateWithPriority(CU_STREAM_NON_BLOCKING, 0))?;
            let mut memory = get!(driver, cuMemAllocHost_v2(len * size_of::<[u16; 2]>()))?;
            let launch = CUlaunchConfig {
                gridDimX: LOCATING_BLOCKS,
                gridDimY: 1,
                gridDimZ: 1,
                blockDimX: 512,
                blockDimY: 1,
                blockDimZ: 1,
                sharedMemBytes: 0,
                hStream: stream,
                attrs: &mut shape,
                numAttrs: (cluster > 1).into(),
            };
            let mut arguments = [(&raw mut memory).cast()];
            let ran = call!(
                driver,
                cuLaunchKernelEx(&launch, self.locate, arguments.as_mut_ptr(), null_mut())
            );
            let places = ran.and_then(|()| call!(driver, cuStreamSynchronize(stream))).map(|()| {
                let pairs = std::slice::from_raw_parts(memory.cast::<[u16; 2]>(), len);
                BlockPlacement {
                    sms: pairs.iter().map(|pair| pair[0].into()).collect(),
                    sm_ids: pairs[0][1].into(),
                }
            });
            call!(driver, cuMemFreeHost(memory))
                .and(call!(driver, cuStreamDestroy_v2(stream)))
                .and(places)
        }
    }
}
