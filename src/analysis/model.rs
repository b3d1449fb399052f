//! The results of the analysis.
//!
//! These types are the shape of `report --json`, which `docs/report.md` describes. Within a
//! version, fields are only added. Times are whole nanoseconds.

use std::collections::BTreeMap;

use serde::Serialize;

pub use super::gpu_model::*;
pub use super::mpi_model::*;
use crate::schema::{Cost, DeviceKind};

pub const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    pub version: u32,
    /// The dearest first.
    pub findings: Vec<Finding>,
    /// What the trace cannot decide, and which option would.
    pub undecided: Vec<String>,
    pub efficiency: Vec<Efficiency>,
    pub trace: Header,
    pub lost: Lost,
    /// The recorder's estimate of what it cost the program.
    pub cost: Option<Cost>,
    pub profiles: Vec<Profile>,
    pub kinds: Vec<KindShare>,
    pub imbalance: Vec<Imbalance>,
    pub gpus: Vec<Gpu>,
    pub kernels: Vec<Kernel>,
    pub copies: Vec<Transfer>,
    pub idle_gaps: Vec<Gap>,
    pub gpu_ranges: Vec<RangeTime>,
    pub synchronisations: Vec<Synchronisation>,
    pub gpu_memory: Vec<MemoryUse>,
    pub nccl: Vec<NcclCalls>,
    pub spans: Vec<SpanTotal>,
    pub waits: Vec<Wait>,
    pub gil: Vec<GilThread>,
    pub marks: Vec<Mark>,
    pub io: Vec<Io>,
    pub files: Vec<FileIo>,
    pub processes: Vec<ProcessUsage>,
    pub ve_threads: Vec<VeThread>,
    pub function_counters: Vec<FunctionCounters>,
    pub rank_positions: Vec<RankPosition>,
    pub mpi: Mpi,
    pub openmp: Vec<ParallelRegion>,
    pub energy: Vec<Energy>,
    pub metrics: Vec<MetricSummary>,
}

/// Something that made the run slower. `docs/findings.md` describes each.
#[derive(Serialize)]
pub struct Finding {
    pub id: &'static str,
    pub text: String,
    pub remedy: String,
    /// An estimate of the wall time that it costs.
    pub cost_ns: Option<u64>,
    pub evidence: Evidence,
}

/// Where a finding shows in the program and in the trace.
#[derive(Default, Serialize)]
pub struct Evidence {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub rank: Option<u32>,
    pub process: Option<String>,
    pub thread: Option<String>,
    pub device: Option<String>,
    pub kernel: Option<String>,
    pub from_ns: Option<u64>,
    pub to_ns: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ranks,
    Threads,
    Gpus,
}

/// POP's efficiencies. `parallel` is the product of the others.
#[derive(Serialize)]
pub struct Efficiency {
    pub level: Level,
    pub class: Class,
    /// The process whose threads are compared.
    pub process: Option<String>,
    /// Whose ranks these are, if the trace has several launches.
    pub launch: Option<u32>,
    pub members: usize,
    pub parallel: f64,
    pub load_balance: f64,
    pub communication: f64,
    /// The two factors of `communication`, where messages were traced.
    pub serialisation: Option<f64>,
    pub transfer: Option<f64>,
    /// Of GPUs alone.
    pub orchestration: Option<f64>,
    /// The share of the time in which the members ran at all. The rest lowers `communication`.
    pub running: Option<f64>,
}

#[derive(Clone, Serialize)]
pub struct Header {
    pub path: String,
    pub creator: String,
    pub command: Option<String>,
    pub hosts: Vec<String>,
    pub date: Option<String>,
    /// What triggered the samples.
    pub events: Vec<String>,
    pub length_ns: u64,
    pub from_ns: u64,
    pub to_ns: u64,
    pub filters: Vec<String>,
    /// The start and the end of each time in which a recorder was paused.
    pub pauses: Vec<(u64, u64)>,
    /// How far apart two events of one moment may lie. `None` where that is not known.
    pub clock_error_ns: Option<u64>,
    /// Empty unless the trace has the ranks of several.
    pub launches: Vec<Launch>,
}

#[derive(Clone, Serialize)]
pub struct Launch {
    pub number: u32,
    pub ranks: usize,
    /// The name of its first process.
    pub program: String,
}

/// What the whole trace lacks. A value is `None` if the trace's writer does not record it.
#[derive(Clone, Serialize)]
pub struct Lost {
    pub records: Option<u64>,
    pub by_source: BTreeMap<String, u64>,
    pub complete: Option<bool>,
    pub reasons: Vec<String>,
    pub unsampled_ns: Option<u64>,
    pub unseen: Vec<Unseen>,
    /// How many stacks were unwound, how many of those are truncated, and how many reach their
    /// first frame through inferred callers.
    pub unwound_stacks: Option<u64>,
    pub cut_stacks: Option<u64>,
    pub joined_stacks: Option<u64>,
    /// When no rank of a job recorded a node's own sources.
    pub gaps: Vec<String>,
    pub notices: Vec<String>,
}

/// Time in which the program ran, and which no profile holds.
#[derive(Clone, Serialize)]
pub struct Unseen {
    pub what: UnseenKind,
    /// Summed over threads.
    pub ns: Option<u64>,
    pub cause: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum UnseenKind {
    Kernel,
    MeasurementOff,
}

/// The kind of processor that a profile is of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Class {
    Cpu,
    Ve,
    Gpu,
    /// Any other accelerator that runs threads.
    Accelerator,
}

/// A part of a profile. `ns` is `None` where samples count events.
#[derive(Clone, Copy, Serialize)]
pub struct Part {
    pub share: f64,
    pub samples: u64,
    pub ns: Option<u64>,
    /// The sum of the samples' periods, where these are numbers of events. The share goes by it.
    pub events: Option<u64>,
    /// The sampling variance of `events`.
    #[serde(skip)]
    pub variance: f64,
}

#[derive(Serialize)]
pub struct Profile {
    pub class: Class,
    /// What triggered its samples. A class has a profile for each.
    pub event: Option<String>,
    pub events: Option<u64>,
    /// Whether `ns` is a fair measure of time.
    #[serde(skip)]
    pub measures_time: bool,
    /// Times are samples times their period. If this is 0, they are those of measured spans.
    pub samples: u64,
    pub ns: Option<u64>,
    pub functions: Vec<Function>,
    pub lines: Vec<Line>,
    pub stalls: Vec<Named>,
}

#[derive(Serialize)]
pub struct Function {
    pub name: String,
    pub binary: String,
    #[serde(rename = "self")]
    pub own: Part,
    pub total: Part,
    /// The functions whose code holds its own samples, where it was inlined.
    pub inlined_into: Vec<Named>,
}

#[derive(Serialize)]
pub struct Line {
    pub file: String,
    pub line: u32,
    pub function: String,
    #[serde(flatten)]
    pub part: Part,
}

#[derive(Serialize)]
pub struct Named {
    pub name: String,
    #[serde(flatten)]
    pub part: Part,
}

#[derive(Serialize)]
pub struct KindShare {
    pub class: Class,
    pub event: Option<String>,
    #[serde(skip)]
    pub measures_time: bool,
    pub kind: &'static str,
    #[serde(flatten)]
    pub part: Part,
}

#[derive(Serialize)]
pub struct Imbalance {
    pub class: Class,
    pub event: Option<String>,
    #[serde(skip)]
    pub measures_time: bool,
    /// The process whose threads are compared, or `None` for ranks.
    pub process: Option<String>,
    /// Whose ranks these are, if the trace has several launches.
    pub launch: Option<u32>,
    pub members: usize,
    pub slowest: String,
    /// The greatest compute time over the mean, less 1.
    pub imbalance: f64,
    pub max_ns: Option<u64>,
    pub mean_ns: Option<u64>,
}

#[derive(Serialize)]
pub struct Gap {
    pub device: String,
    pub start_ns: u64,
    pub ns: u64,
    pub cpu: Vec<Named>,
}

#[derive(Serialize)]
pub struct SpanTotal {
    pub kind: String,
    pub name: String,
    pub count: u64,
    pub ns: u64,
}

/// A Python thread, in the times when some thread of its interpreter waited for the GIL.
#[derive(Serialize)]
pub struct GilThread {
    pub process: String,
    pub thread: String,
    pub held_ns: u64,
    /// The innermost Python functions, each as a part of `held_ns`.
    pub held_in: Vec<Named>,
    pub waited_ns: u64,
    pub waited_in: Vec<Named>,
}

/// A place at which threads were blocked.
#[derive(Serialize)]
pub struct Wait {
    pub call: String,
    /// Innermost first. The file and the line are those of the first.
    pub callers: Vec<String>,
    /// Whether some of the callers were read at another time than that of the wait.
    pub inferred: bool,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub count: u64,
    pub ns: u64,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    pub time_ns: u64,
    pub name: String,
}

#[derive(Serialize)]
pub struct Io {
    pub location: String,
    pub operations: u64,
    pub bytes: u64,
}

/// The operations on a file, a pipe, a socket or a block device.
#[derive(Default, Serialize)]
pub struct FileIo {
    pub file: String,
    pub operations: u64,
    pub read_bytes: u64,
    pub written_bytes: u64,
    /// Summed over the operations, which may overlap.
    pub ns: u64,
}

/// What the kernel has counted for a process, from its first selected reading to its last.
#[derive(Clone, Serialize)]
pub struct ProcessUsage {
    pub process: String,
    pub rank: Option<u32>,
    pub user_ns: u64,
    pub system_ns: u64,
    pub runnable_ns: u64,
    pub max_resident_bytes: Option<u64>,
    pub minor_faults: u64,
    pub major_faults: u64,
    pub read_bytes: Option<u64>,
    pub written_bytes: Option<u64>,
    pub io_calls: Option<u64>,
    pub memory_limit_bytes: Option<u64>,
    /// In CPUs.
    pub cpu_limit: Option<f64>,
    pub throttled_ns: Option<u64>,
    pub threads: Vec<ThreadUsage>,
}

/// The same for a thread, over the whole recording.
#[derive(Clone, Serialize)]
pub struct ThreadUsage {
    pub thread: String,
    pub allowed_cpus: String,
    pub cpu_ns: u64,
    pub runnable_ns: u64,
    pub user_ns: u64,
    pub system_ns: u64,
}

#[derive(Serialize)]
pub struct VeThread {
    pub name: String,
    pub mflops: Option<f64>,
    pub vector_length: Option<f64>,
    pub vector_operation_ratio: Option<f64>,
}

/// Estimates of a function's rates, from the counter readings around its samples.
#[derive(Serialize)]
pub struct FunctionCounters {
    pub class: Class,
    pub name: String,
    pub binary: String,
    pub samples: u64,
    /// Its share of the samples between those readings. At 1, no other function is mixed in.
    pub purity: f64,
    pub instructions_per_cycle: Option<f64>,
    /// Both are by the name of the counter of misses.
    pub miss_rates: BTreeMap<String, f64>,
    pub misses_per_1000_instructions: BTreeMap<String, f64>,
    pub mflops: Option<f64>,
    pub vector_length: Option<f64>,
    pub vector_operation_ratio: Option<f64>,
}

/// The ranks that were at one place when the trace ended.
#[derive(Serialize)]
pub struct RankPosition {
    pub ranks: Vec<u32>,
    /// Whose ranks these are, if the trace has several launches.
    pub launch: Option<u32>,
    /// Whether another group of the launch has at least twice as many ranks.
    pub odd: bool,
    /// `None` for ranks that neither ran nor were seen blocked.
    pub call: Option<String>,
    /// Innermost first. The file and the line are those of the first.
    pub callers: Vec<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Serialize)]
pub struct Energy {
    pub device: String,
    pub metric: String,
    pub joules: f64,
    pub watts: f64,
    /// Whether it is worked out from readings of power.
    pub estimated: bool,
}

/// A running total that never falls has `increase`, and any other metric `mean` and `max`.
#[derive(Serialize)]
pub struct MetricSummary {
    pub device: String,
    pub name: String,
    pub unit: String,
    pub readings: u64,
    pub increase: Option<f64>,
    pub mean: Option<f64>,
    pub max: Option<f64>,
}

impl Header {
    /// The recorded command, or else the trace's path.
    pub fn title(&self) -> &str {
        self.command.as_ref().unwrap_or(&self.path)
    }
}

impl Class {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "CPU",
            Self::Ve => DeviceKind::VectorEngine.prefix(),
            Self::Gpu => DeviceKind::Gpu.prefix(),
            Self::Accelerator => "accelerator",
        }
    }
}

impl Report {
    /// Whether the class has profiles of several events.
    pub fn has_several(&self, class: Class) -> bool {
        self.profiles.iter().filter(|profile| profile.class == class).count() > 1
    }

    /// Keeps the first rows of each ranking.
    pub fn shorten(&mut self, top: usize) {
        for profile in &mut self.profiles {
            profile.functions.truncate(top);
            profile.functions.iter_mut().for_each(|function| function.inlined_into.truncate(top));
            profile.lines.truncate(top);
            profile.stalls.truncate(top);
        }
        self.imbalance.truncate(top);
        self.mpi.shorten(top);
        self.openmp.truncate(top);
        self.kernels.truncate(top);
        self.copies.truncate(top);
        self.gpu_ranges.truncate(top);
        self.synchronisations.truncate(top);
        self.gpu_memory.truncate(top);
        self.gpu_memory.iter_mut().for_each(|memory| memory.held_at_peak.truncate(top));
        self.nccl.truncate(top);
        self.io.truncate(top);
        self.files.truncate(top);
        self.processes.truncate(top);
        self.processes.iter_mut().for_each(|process| process.threads.truncate(top));
        self.waits.truncate(top);
        self.gil.truncate(top);
        self.marks.truncate(top.saturating_mul(4));
        self.ve_threads.truncate(top.saturating_mul(4));
        let mut rows = BTreeMap::<Class, usize>::new();
        self.function_counters.retain(|function| {
            *rows.entry(function.class).and_modify(|rows| *rows += 1).or_insert(1) <= top
        });
        let mut seen = BTreeMap::<String, usize>::new();
        self.spans.retain(|span| {
            let rows = seen.entry(span.kind.clone()).or_default();
            *rows += 1;
            *rows <= top
        });
    }
}
