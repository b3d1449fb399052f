//! The messages that the agent sends to the recorder.

use postcard::fixint::le as fixed;
use serde::{Deserialize, Serialize};

use crate::host::{MemoryChange, RangeDetails};

/// Longer names are truncated.
pub const MAX_NAME_LEN: usize = 32 << 10;

/// The most names that one process may define. The same limit holds for stacks and for places.
pub const MAX_DEFINITIONS: usize = 1 << 20;

/// One message in the ring. A device, name, stack or place is defined before any message uses it.
///
/// Times are on the process's `CLOCK_MONOTONIC_RAW`. Thread ids are those of its pid namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the variants say what their fields are")]
pub enum Message<'a> {
    /// The UUID behind each of the process's device numbers.
    Devices(Vec<[u8; 16]>),
    /// Defines the next name. Names are numbered from 0.
    Name(NameKind, &'a [u8]),
    /// A kernel has run.
    Kernel(Work, Launch),
    /// A copy of this many bytes is done.
    Copy(Work, Direction, u64),
    /// A memset of this many bytes is done.
    Memset(Work, u64),
    /// Why some or all of this process's work is not recorded.
    Failure(&'a str),
    /// A notice for the user. Unlike a failure, it does not mark the trace incomplete.
    Notice(&'a str),
    /// A kernel has run, and was timed by SM probes.
    Probed(Work, Launch, Probe),
    /// A kernel has run without probes, and was timed by stamps before and after it.
    Stamped(Work, Launch),
    /// A kernel has run on one SM. The `Work` has the kernel's stream.
    Residence(Work, Residence),
    /// A warp has run.
    Warp(Work, Warp),
    /// A window in which the SMs of this device are watched opens or closes at this time.
    Window { device: u32, time: u64, is_open: bool },
    /// A line of the process's `/proc/self/maps`, to symbolize the stacks that follow.
    Mapping(&'a [u8]),
    /// Defines the next stack, as return addresses, innermost first. Stacks are numbered from 0.
    /// `python` has the thread's Python frames, in the same order. They are truncated unless the
    /// last is an entry frame.
    Stack { thread: u32, addresses: Vec<u64>, python: Vec<PythonCall>, is_whole: bool },
    /// A runtime or driver API call has returned. The program waits while this is encoded, so the
    /// large numbers have a fixed width, which is faster to encode.
    Call {
        #[serde(with = "fixed")]
        thread: u32,
        name: u32,
        #[serde(with = "fixed")]
        start: u64,
        #[serde(with = "fixed")]
        nanoseconds: u64,
        #[serde(with = "fixed")]
        correlation: u32,
    },
    /// An NVTX range begins. Without an id it is a mark.
    RangeStart { thread: u32, name: u32, time: u64, id: Option<u64>, details: Details },
    /// An NVTX range ends, possibly on another thread.
    RangeEnd { id: u64, time: u64, details: Details },
    /// Defines the next place, which is a line of GPU code together with a stall reason. Places are
    /// numbered from 0.
    Place { function: &'a [u8], file: &'a [u8], line: u32, stall: &'a str },
    /// The number of PC samples at a place since the last readout.
    PcSamples { device: u32, time: u64, place: u32, count: u64 },
    /// The program has started to use CUPTI itself, so the agent records no more GPU work.
    Detached,
    /// The program shares CUPTI, so GPU work is recorded again from this time on.
    Reattached(u64),
    /// Defines the next line of Python. Lines are numbered from 0.
    PythonLine { function: &'a str, file: &'a str, line: u32 },
    /// Like `Copy`, where one end is host memory that is not pinned.
    PageableCopy(Work, Direction, u64),
    /// What fits on one SM of this device.
    Limits(u32, SmLimits),
    /// A whole graph has run. The number is that of its name.
    Graph(Work, u32),
    /// The driver has moved this many bytes of managed memory.
    Migration(Work, Direction, u64),
    /// So many more page faults in managed memory have happened by this time.
    PageFaults { time: u64, on_gpus: u64, on_cpus: u64 },
    /// Like `Call`, for one that waits for the GPU, or that allocates or frees memory.
    DetailedCall {
        thread: u32,
        name: u32,
        start: u64,
        nanoseconds: u64,
        origin: Origin,
        waits: bool,
        memory: Option<MemoryChange>,
    },
    /// The program has called `cudaProfilerStart` or `cudaProfilerStop`.
    Profiler { time: u64, is_on: bool },
    /// To stay within its budget, the agent stops or resumes recording GPU work.
    Watching { time: u64, is_on: bool },
    /// An estimate of the nanoseconds that the agent has cost the program so far. Windows cannot
    /// save the `fixed` part of them.
    Cost { total: u64, fixed: u64 },
}

/// Few ranges have any.
pub type Details = Option<Box<RangeDetails>>;

/// The resources of one SM.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct SmLimits {
    pub threads: u32,
    pub blocks: u32,
    pub registers: u32,
    pub shared_memory: u32,
    /// The bytes of shared memory that the driver takes for each block.
    pub reserved_shared_memory: u32,
}

/// With a budget, GPU work is recorded for at least this many nanoseconds at a time.
pub const SHORTEST_WATCH: u64 = 200_000_000;

/// One Python frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PythonCall {
    /// The number of the line that it is at.
    pub line: u32,
    /// Whether native code called it.
    pub is_entry: bool,
}

/// Each SM takes one PC sample every 2^`PC_PERIOD_EXPONENT` cycles.
pub const PC_PERIOD_EXPONENT: u32 = 16;

/// The kind of thing that a name belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum NameKind {
    Kernel,
    Call,
    Annotation,
    Graph,
    /// The labels of nested ranges, outermost first.
    RangePath,
}

/// The API call and the CPU stack that submitted some GPU work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The call's correlation id, or 0 if calls are not recorded.
    pub correlation: u32,
    /// The number of the caller's stack.
    pub stack: Option<u32>,
    /// Whether that stack was read at an earlier call from the same place.
    pub is_stack_reused: bool,
    /// The number of the path of the NVTX ranges that were open.
    pub ranges: Option<u32>,
    /// See [`crate::NcclCall::group`]. It is 0 outside NCCL.
    pub nccl_group: u32,
}

/// Where and when the device did something.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    /// The process's own number for the device.
    pub device: u32,
    /// CUPTI's number for the stream.
    pub stream: u32,
    /// When it began.
    pub start: u64,
    /// Its duration. `None` if it was not timed; `start` is then the time of the API call.
    pub nanoseconds: Option<u64>,
    /// The call and the stack that submitted it.
    pub origin: Origin,
}

/// A kernel and its launch configuration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// The number of its name.
    pub name: u32,
    /// Blocks in x, y and z.
    pub grid: [u32; 3],
    /// Threads in a block.
    pub block: [u32; 3],
    /// Blocks in a cluster, or zeros.
    pub cluster: [u32; 3],
    /// Registers per thread.
    pub registers: u32,
    /// Bytes of shared memory per block that the kernel declares.
    pub static_shared_memory: u32,
    /// Bytes of shared memory per block that the launch requests.
    pub dynamic_shared_memory: u32,
}

/// The direction of a copy. A CUDA array counts as device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Direction {
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    HostToHost,
    PeerToPeer,
    Unknown,
}

/// What is known of a launch that was probed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    /// The launch's number, which is unique within the process.
    pub number: u64,
    /// How many SMs it was allowed to use.
    pub sms: u32,
    /// How many of its blocks fit on one of them, or 0 where that is unknown.
    pub blocks_per_sm: u32,
    /// Whether its end is an estimate.
    pub is_end_inferred: bool,
}

/// A launch's time on one SM, from the start of its first block to the end of its last.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Residence {
    /// The number of the kernel's name.
    pub name: u32,
    /// The launch's number.
    pub launch: u64,
    /// The SM's `%smid`.
    pub sm: u32,
    /// Blocks that the SM has had so far.
    pub blocks: u32,
    /// Their warps, by warp slot modulo 4.
    pub warps: [u32; 4],
    /// Their threads' accesses to distributed shared memory, where those were counted.
    pub remote_accesses: Option<u64>,
    /// Whether the end is an estimate.
    pub is_end_inferred: bool,
    /// Whether the kernel was still running, so that this is one piece of its time.
    pub continues: bool,
}

/// One warp of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warp {
    /// The launch's number.
    pub launch: u64,
    /// Its block's index.
    pub block: [u32; 3],
    /// The number, within the block, of the thread in lane 0.
    pub first_thread: u32,
    /// Its `%smid`.
    pub sm: u32,
    /// Its `%warpid`.
    pub slot: u32,
    /// A bit for each lane that had a thread.
    pub lanes: u32,
    /// Its cluster's number, its block's rank there, and its accesses to distributed shared memory.
    pub cluster: Option<[u32; 3]>,
}
