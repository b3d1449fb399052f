//! Definitions: facts that hold for the whole recording, such as names, stacks and devices. They
//! may reach the spool in any order.

use serde::{Deserialize, Serialize};

use super::ids::*;
use super::mpi::{Communicator, Launch};
use crate::clock::{Reading, Time};
pub use crate::schema::MetricKind;
use crate::schema::{AttributeName, DeviceKind, MetricName, NodeProperty, TrackInfo};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Definition {
    Run(Run),
    /// The recording ended normally at this time, and all of its data is in the spool.
    End(Time),
    Clock(Reading),
    /// An archive property, named without `VESPER::`. The last value counts.
    Property(String, String),
    /// A notice that was printed to the user.
    Notice(String),
    /// Data is missing that cannot be counted, for this reason.
    Incomplete(String),
    /// A binary or library, by its path, or a pseudo-file such as `[kernel]`.
    Module(ModuleId, String),
    /// An address in a module: its function, then the functions inlined there, outermost first.
    Frame(FrameId, ModuleId, Vec<Symbol>),
    /// A frame, and the stack that called it.
    Stack(StackId, FrameId, Option<StackId>),
    Sampler(SamplerId, Sampler),
    Device(DeviceId, Device),
    Track(TrackId, Track),
    Activity(ActivityId, Activity),
    Attribute(AttributeId, Attribute),
    MetricSet(MetricSetId, Vec<Metric>),
    /// An attribute whose values are [`ThreadStack`]s.
    StackAttribute(AttributeId, Attribute),
    /// One more property of a device.
    DeviceProperty(DeviceId, String, String),
    /// A line of the summary: its label, and its text.
    Remark(String, String),
    Text(TextId, String),
    /// An attribute whose values are [`TextId`]s.
    TextAttribute(AttributeId, Attribute),
    /// The target of I/O operations. The last definition counts, since a name can be learnt late.
    Handle(HandleId, Handle),
    /// The owner of the process that had this pid at this time.
    Identity(Pid, Time, Identity),
    /// What a track shows. The spools of the first release do not say, so it is guessed there.
    TrackInfo(TrackId, TrackInfo),
    /// What a call is, and the one frame that made it.
    Site(SiteId, ActivityId, Option<StackId>),
    Communicator(CommunicatorId, Communicator),
    /// The track holds MPI calls of this rank.
    MpiRank(TrackId, Launch, u32),
    /// In a flight recorder: no process maps the module any more, unless it is defined again.
    ModuleEnd(ModuleId, Time),
}

/// The user, cgroup, batch job and rank of a process.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    /// A name, or the number of a user who has none.
    pub user: String,
    pub cgroup: String,
    /// The id of its batch job.
    pub job: Option<String>,
    pub rank: Option<Rank>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rank {
    /// Tells nested launchers apart: the outer launcher's rank has the greater distance.
    pub distance: u8,
    pub number: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub start: Time,
    pub host: String,
    /// The fields of `uname`, the boot id and the like.
    pub host_properties: Vec<(String, String)>,
    pub cpus: Vec<CpuPlace>,
    pub view: View,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CpuPlace {
    pub cpu: Cpu,
    pub core: i32,
    pub package: i32,
}

/// Whether the trace has a location for each thread or for each CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum View {
    #[default]
    Threads,
    Cpus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Symbol {
    /// As the linker knows it: not demangled.
    pub name: String,
    /// Tells apart functions of one name in one module. An inlined function has none.
    pub address: Option<u64>,
    /// Empty where unknown.
    pub file: String,
    pub line: u32,
}

/// What triggers samples.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sampler {
    /// The source, as the summary calls it.
    pub source: String,
    pub name: String,
    pub period: Period,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Period {
    Nanoseconds(u64),
    Events(u64),
}

/// An accelerator card.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    /// The class of its node in the system tree.
    pub class: String,
    pub properties: Vec<(String, String)>,
}

impl Device {
    pub fn new(
        kind: DeviceKind,
        name: &str,
        properties: impl IntoIterator<Item = (NodeProperty, String)>,
    ) -> Self {
        let properties = properties.into_iter().map(|(name, value)| (name.to_string(), value));
        Self { name: name.into(), class: kind.to_string(), properties: properties.collect() }
    }
}

/// A row of a timeline that is not a CPU's or a CPU thread's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Track {
    pub name: String,
    pub owner: Owner,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Owner {
    /// What one process does on a device.
    Process { device: DeviceId, pid: Pid, program: String },
    /// Metrics of a device as a whole.
    Device(DeviceId),
    /// What a thread of a process does, beside being on a CPU. Spans here nest where they can.
    Host { pid: Pid, program: String },
    /// A detail of what one process does on a device, such as on one SM. These tracks are listed in
    /// the order of `rank`. The track of rank 0 shows when the others were being traced.
    Part { device: DeviceId, pid: Pid, program: String, rank: u32 },
    /// One kind of activity of a process's threads, such as system calls. Its spans do not nest.
    Thread { pid: Pid, program: String },
    /// Metrics of threads of a process.
    ThreadMetrics { pid: Pid, program: String },
    /// Metrics of one CPU.
    Cpu(Cpu),
    /// Metrics of the machine as a whole.
    Machine,
    /// The operations of a block device.
    Disk,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Handle {
    pub name: String,
    pub kind: HandleKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum HandleKind {
    BlockDevice,
    /// A descriptor whose name is a path.
    File,
    /// A pipe, a socket, or a descriptor whose file is not known.
    Descriptor,
}

/// What a span stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    /// Not demangled.
    pub name: String,
    pub kind: ActivityKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ActivityKind {
    Kernel,
    Copy,
    Memset,
    /// A call of CUDA's runtime or driver.
    CudaCall,
    /// A range or a mark that the program named.
    Annotation,
    /// A span that is not the program's code, such as a wait or a window of SM tracing.
    Remark,
    MpiCall,
    /// A thread's work or wait in a parallel region.
    OpenMp,
    KokkosRange,
    /// One launch of a whole CUDA graph.
    Graph,
    /// A range or a mark of `vesper.h`, or of the Python module.
    Range,
}

/// A number that spans can carry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attribute {
    pub name: String,
    pub description: String,
}

impl From<AttributeName> for Attribute {
    fn from(name: AttributeName) -> Self {
        Self { name: name.name().into(), description: name.meaning().into() }
    }
}

/// A thread and one of its stacks, packed into the one number that an attribute can hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ThreadStack(pub Tid, pub StackId);

impl From<ThreadStack> for u64 {
    fn from(ThreadStack(tid, stack): ThreadStack) -> Self {
        Self::from(stack.0) << 32 | Self::from(tid.0)
    }
}

impl From<u64> for ThreadStack {
    fn from(value: u64) -> Self {
        Self(Tid(value as u32), StackId((value >> 32) as u32))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Metric {
    pub name: String,
    pub unit: String,
    pub description: String,
    pub kind: MetricKind,
}

impl Metric {
    pub fn new(name: &str, unit: &str, description: &str, kind: MetricKind) -> Self {
        Self { name: name.into(), unit: unit.into(), description: description.into(), kind }
    }
}

impl From<MetricName> for Metric {
    fn from(name: MetricName) -> Self {
        Self::new(name.name(), name.unit(), name.meaning(), name.kind())
    }
}
