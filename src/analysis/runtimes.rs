//! Splits time between the program's own code and the parallel runtimes, such as MPI and OpenMP.
//!
//! The runtimes spin while they wait, so their samples must not count as useful work.

use otf2_sys::*;

use crate::schema::Api;
use crate::schema::names::{CUT_STACK, INFERRED_CALLERS, PYTHON_PREFIX};
use crate::trace::read::{Region, Stacks};

/// The runtime in which time is spent. `Compute` is the time outside all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Runtime {
    Compute,
    Mpi,
    OpenMp,
    Nccl,
    Cuda,
    /// HIP and OpenCL, as other tools trace them.
    Device,
}

/// How the names of each runtime's binaries start, and those of its functions.
const RUNTIMES: [(Runtime, &str, &str); 5] = [
    (
        Runtime::Mpi,
        "libmpi. libmpi_ libmpich libmpifort libmpicxx libopen-pal libopen-rte mca_ libpmi libucp. \
         libuct libucs. libucc. libfabric libpsm libhcoll",
        "MPI_ PMPI_ pmpi_ MPIR_ MPID ompi_ opal_",
    ),
    (Runtime::OpenMp, "libgomp libomp. libomp- libiomp libnvomp", "GOMP_ gomp_ __kmp __vthr$"),
    (Runtime::Nccl, "libnccl", "nccl pnccl"),
    (
        Runtime::Cuda,
        "libcuda. libcudart",
        "libcudart_ __cudart cudaLaunch cudaMem cudaMalloc cudaFree cudaDevice cudaStream cudaEvent \
         cudaHost cudaGraph cudaThreadSync cuCtxSynchronize cuStreamSynchronize cuEventSynchronize cuMemcpy",
    ),
    (
        Runtime::Device,
        "libamdhip libhsa-runtime libOpenCL",
        "hipDeviceSynchronize hipStreamSynchronize hipEventSynchronize hipMemcpy clFinish \
         clWaitForEvents clEnqueue",
    ),
];
/// The binaries of the kernel, the C library and our wrappers. Their time belongs to the runtime of
/// the caller.
const SYSTEM: &str = "[ libc. libc- libpthread ld-linux librt libvesper-parallel libvesper-preload";
/// Parts of the names of the functions by which a thread gives up its CPU to poll again later.
const YIELDS: &str = "sched_yield yield_task nanosleep usleep sys_poll epoll_wait __poll";
/// How the names of the scheduler's functions start, and those of the entry of any system call.
const SCHEDULER: &str = "schedule __schedule finish_task_switch pick_ __pick_ put_prev_ set_next_ \
    update_curr update_rq_clock update_min_vruntime sched_clock _raw_spin_ raw_spin_rq_ \
    rcu_note_context_switch do_syscall_ entry_SYS syscall_ x64_sys_call el0_svc invoke_syscall";
/// Python's frames that are parts of the function above them.
const COMPREHENSIONS: [&str; 4] = ["<genexpr>", "<listcomp>", "<dictcomp>", "<setcomp>"];

impl Runtime {
    pub const ALL: [Self; 6] =
        [Self::Compute, Self::Mpi, Self::OpenMp, Self::Nccl, Self::Cuda, Self::Device];

    pub fn name(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Mpi => Api::Mpi.name(),
            Self::OpenMp => Api::OpenMp.name(),
            Self::Nccl => Api::Nccl.name(),
            Self::Cuda => Api::Cuda.name(),
            Self::Device => "HIP or OpenCL",
        }
    }

    pub fn of(region: &Region) -> Self {
        match (region.paradigm, region.role) {
            (OTF2_PARADIGM_MPI, _) => Self::Mpi,
            // The other OpenMP regions, such as a parallel loop, hold the program's own code.
            (
                OTF2_PARADIGM_OPENMP,
                OTF2_REGION_ROLE_BARRIER
                | OTF2_REGION_ROLE_IMPLICIT_BARRIER
                | OTF2_REGION_ROLE_TASK_WAIT
                | OTF2_REGION_ROLE_CRITICAL
                | OTF2_REGION_ROLE_ORDERED
                | OTF2_REGION_ROLE_WRAPPER,
            ) => Self::OpenMp,
            (OTF2_PARADIGM_CUDA, OTF2_REGION_ROLE_WRAPPER) => Self::Cuda,
            (OTF2_PARADIGM_HIP | OTF2_PARADIGM_OPENCL, OTF2_REGION_ROLE_WRAPPER) => Self::Device,
            _ => {
                let by_binary = RUNTIMES.iter().find(|r| starts_with_any(region.binary(), r.1));
                let by_name = || RUNTIMES.iter().find(|r| starts_with_any(&region.name, r.2));
                by_binary.or_else(by_name).map_or(Self::Compute, |runtime| runtime.0)
            }
        }
    }

    /// The same by the names alone. `None` for the kernel and the C library, whose time belongs to
    /// their caller.
    pub fn of_symbol(binary: &str, name: &str) -> Option<Self> {
        let by_binary = RUNTIMES.iter().find(|r| starts_with_any(binary, r.1));
        let runtime = by_binary.or_else(|| RUNTIMES.iter().find(|r| starts_with_any(name, r.2)));
        let is_generated = matches!(binary, "[generated code]" | "[anonymous memory]");
        let is_own = is_generated || !starts_with_any(binary, SYSTEM);
        runtime.map(|runtime| runtime.0).or(is_own.then_some(Self::Compute))
    }

    /// The runtime of a callee. All that MPI and NCCL call is theirs, but
    /// OpenMP and CUDA call back into the program.
    fn of_callee(self, own: Self, is_system: bool) -> Self {
        if matches!(self, Self::Mpi | Self::Nccl) || is_system { self } else { own }
    }
}

pub(super) fn starts_with_any(name: &str, prefixes: &str) -> bool {
    prefixes.split(' ').any(|prefix| name.starts_with(prefix))
}

/// Whose code a function is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Code {
    /// In `YIELDS`.
    Yield,
    /// In `SCHEDULER`.
    Scheduler,
    /// The rest of the kernel and the C library.
    System,
    /// A frame that says how the stack was read.
    Marker,
    Native,
    Python,
}

impl Code {
    fn of(region: &Region) -> Self {
        match region.name.as_str() {
            CUT_STACK | INFERRED_CALLERS => Self::Marker,
            name if name.starts_with(PYTHON_PREFIX) => Self::Python,
            _ if !starts_with_any(region.binary(), SYSTEM) => Self::Native,
            name if YIELDS.split(' ').any(|part| name.contains(part)) => Self::Yield,
            name if starts_with_any(name, SCHEDULER) => Self::Scheduler,
            _ => Self::System,
        }
    }
}

/// The runtime of each region and each stack.
#[derive(Clone)]
pub struct Runtimes {
    regions: Vec<(Runtime, Code)>,
    /// A stack's code is `Native` if any frame is the program's or a library's. Otherwise it is the
    /// least of its frames'.
    stacks: Vec<(Runtime, Code)>,
}

/// What one thread's samples say of those among them that yield, and whose callers are not known.
#[derive(Clone, Copy, Default)]
pub struct Polling {
    mpi: f64,
    openmp: f64,
    yields: f64,
    scheduler: f64,
}

impl Polling {
    /// The runtime that the thread polls in. It must have been seen there, and in a yield: the
    /// scheduler alone runs for any system call that blocks.
    pub fn runtime(self) -> Runtime {
        let all = self.yields + self.scheduler;
        match [self.mpi, self.openmp].map(|seen| seen > 0.02 * all && self.yields > 0.1 * all) {
            [true, _] => Runtime::Mpi,
            [_, true] => Runtime::OpenMp,
            _ => Runtime::Compute,
        }
    }
}

impl Runtimes {
    pub fn new(stacks: &Stacks<'_>) -> Self {
        let classify = |region| (Runtime::of(region), Code::of(region));
        Self { regions: stacks.trace.regions.iter().map(classify).collect(), stacks: Vec::new() }
    }

    pub fn of_region(&self, region: u32) -> Runtime {
        self.regions[region as usize].0
    }

    /// Whether it is the kernel's, or the C library's.
    pub fn is_system(&self, region: u32) -> bool {
        self.regions[region as usize].1 <= Code::System
    }

    #[inline(always)]
    pub fn of_stack(&mut self, stacks: &Stacks<'_>, stack: u32) -> Runtime {
        if self.stacks.len() <= stack as usize {
            self.classify_up_to(stacks, stack);
        }
        self.stacks[stack as usize].0
    }

    /// For ids that are about to be given to other stacks.
    pub fn forget_stacks_from(&mut self, first: usize) {
        self.stacks.truncate(first);
    }

    #[inline(never)]
    fn classify_up_to(&mut self, stacks: &Stacks<'_>, stack: u32) {
        for id in self.stacks.len()..=stack as usize {
            let frame = stacks.frames[id];
            let outermost = (Runtime::Compute, Code::Marker);
            let above = self.stacks.get(frame.parent as usize).copied().unwrap_or(outermost);
            let is_code = stacks.is_code(id as u32);
            let (own, code) = if is_code { self.regions[frame.region as usize] } else { outermost };
            let is_placed = code.max(above.1) >= Code::Native;
            self.stacks.push((
                above.0.of_callee(own, code <= Code::System || !is_code),
                if is_placed { Code::Native } else { code.min(above.1) },
            ));
        }
    }

    /// Whether the stack is in a yield or in the scheduler, and does not show who called that.
    #[inline]
    pub fn may_poll(&mut self, stacks: &Stacks<'_>, stack: u32) -> bool {
        self.of_stack(stacks, stack);
        self.stacks[stack as usize].1 <= Code::Scheduler
    }

    pub fn add_to(&mut self, polling: &mut Polling, stacks: &Stacks<'_>, stack: u32, amount: f64) {
        match (self.of_stack(stacks, stack), self.stacks[stack as usize].1) {
            (Runtime::Mpi, _) => polling.mpi += amount,
            (Runtime::OpenMp, _) => polling.openmp += amount,
            (_, Code::Yield) => polling.yields += amount,
            (_, Code::Scheduler) => polling.scheduler += amount,
            _ => {}
        }
    }

    /// The innermost frame outside the kernel and the C library.
    pub fn function_frame(&self, stacks: &Stacks<'_>, stack: u32) -> Option<u32> {
        let mut frames = stacks.code(stack);
        Some(frames.find(|(_, frame)| self.regions[frame.region as usize].1 >= Code::Native)?.0)
    }

    pub fn is_python(&self, region: u32) -> bool {
        self.regions[region as usize].1 == Code::Python
    }

    /// The frame that the program's author would look at: the innermost Python function, or else
    /// the innermost function outside the kernel, the C library and the runtimes.
    pub fn program_frame(&self, stacks: &Stacks<'_>, stack: u32) -> Option<u32> {
        let is_python = |region: u32| {
            let name = &stacks.trace.region(region).name;
            self.is_python(region) && !COMPREHENSIONS.iter().any(|end| name.ends_with(end))
        };
        let is_own = |region: u32| {
            matches!(self.regions[region as usize], (Runtime::Compute, Code::Native | Code::Python))
        };
        let python = stacks.code(stack).find(|(_, frame)| is_python(frame.region));
        Some(python.or_else(|| stacks.code(stack).find(|(_, frame)| is_own(frame.region)))?.0)
    }
}
