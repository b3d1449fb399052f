//! What a trace defines. An id is a position in its table, whichever id the writer chose.

use std::collections::BTreeMap;
use std::iter::successors;

use anyhow::{Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use super::communicators::Mpi;
use super::ids::Ids;
use crate::schema::{
    Api, AttributeName, DeviceKind, LocationProperty, MetricName, TrackKind, unit,
};
use crate::trace::otf2::NONE;

pub type Properties = BTreeMap<String, String>;

#[derive(Default)]
pub struct Definitions {
    pub clock: Clock,
    pub nodes: Vec<Node>,
    pub groups: Vec<Group>,
    /// In the order of their definitions, since their ids need not be dense.
    pub locations: Vec<Location>,
    /// By location id, until the locations are classified.
    pub(super) location_properties: FxHashMap<u64, Vec<(LocationProperty, String)>>,
    /// The trace's strings, if an attribute can have one as its value.
    pub texts: FxHashMap<u32, String>,
    pub regions: Vec<Region>,
    pub lines: Vec<Line>,
    /// A parent comes before its children.
    pub contexts: Vec<Context>,
    /// The properties of the processes that have no group, by the root contexts of their threads.
    pub roots: BTreeMap<u32, Properties>,
    /// By root context.
    pub thread_usage: FxHashMap<u32, ThreadUsage>,
    /// The names of the I/O handles.
    pub handles: Vec<String>,
    pub generators: Vec<Generator>,
    pub attributes: Vec<Attribute>,
    pub metrics: Vec<Metric>,
    /// The metrics of each metric class or instance.
    pub(super) metric_sets: Vec<Vec<u32>>,
    pub mpi: Mpi,
    pub(super) ids: Ids,
    /// The region of the spans that stand for times in which measurement was switched off.
    pub(super) unmeasured: u32,
}

#[derive(Clone, Copy, Default)]
pub struct Clock {
    pub ticks_per_second: u64,
    /// In ticks.
    pub offset: u64,
    pub length: u64,
    /// Nanoseconds from 1970 to the start.
    pub date: Option<u64>,
}

/// A node of the system tree.
#[derive(Default)]
pub struct Node {
    pub name: String,
    pub class: String,
    pub parent: u32,
    pub properties: Properties,
}

/// A location group.
#[derive(Default)]
pub struct Group {
    pub name: String,
    pub node: u32,
    pub creator: u32,
    pub properties: Properties,
}

pub struct Location {
    pub id: u64,
    pub name: String,
    pub(super) otf2_type: otf2_sys::OTF2_LocationType_enum,
    pub events: u64,
    pub group: u32,
    pub kind: TrackKind,
    /// The API whose calls or ranges it holds.
    pub api: Option<Api>,
    /// The number of its CPU, stream or SM.
    pub index: Option<u32>,
    /// The group of the process that it works for. For a location of no process, its own group.
    pub process: u32,
    pub pid: Option<u32>,
    /// Its first thread. Later threads may have reused the location.
    pub tid: Option<u32>,
    /// Whether it shows the threads of any process, which only their stacks tell apart.
    pub is_shared: bool,
    /// Which of a merged trace's recordings it comes from.
    pub recording: u32,
    pub rank: Option<u32>,
    /// The number of that rank's launch, if the trace has several.
    pub launch: Option<u32>,
    /// The position of its process among the trace's MPI processes.
    pub mpi_process: Option<u32>,
    /// Like `GPU0` or `VE1`.
    pub device: Option<String>,
    pub device_kind: Option<DeviceKind>,
    /// The system tree node of its machine.
    pub host: u32,
}

impl Default for Location {
    fn default() -> Self {
        let (id, name, otf2_type, events, group, api, index, process) = Default::default();
        let (pid, tid, is_shared, recording, rank, device, device_kind, host) = Default::default();
        Self {
            id,
            name,
            otf2_type,
            events,
            group,
            kind: TrackKind::Thread,
            api,
            index,
            process,
            pid,
            tid,
            is_shared,
            recording,
            rank,
            launch: None,
            mpi_process: None,
            device,
            device_kind,
            host,
        }
    }
}

#[derive(Default)]
pub struct Region {
    pub name: String,
    pub canonical: String,
    /// The binary of a sampled function.
    pub module: String,
    pub file: String,
    /// An `OTF2_RegionRole`.
    pub role: u32,
    /// An `OTF2_Paradigm`.
    pub paradigm: u32,
}

#[derive(Default)]
pub struct Line {
    pub file: String,
    pub number: u32,
}

#[derive(Default)]
pub struct Context {
    pub region: u32,
    pub line: u32,
    pub parent: u32,
    pub root: u32,
    pub is_inlined: bool,
    /// On a root context: the ids of its thread.
    pub pid: Option<u32>,
    pub tid: Option<u32>,
}

/// What the kernel had counted for a thread at its last reading.
#[derive(Clone, Default)]
pub struct ThreadUsage {
    pub allowed_cpus: String,
    pub cpu_ns: u64,
    pub runnable_ns: u64,
    pub user_ns: u64,
    pub system_ns: u64,
}

/// An interrupt generator: the timer or event that triggers samples.
#[derive(Default)]
pub struct Generator {
    pub name: String,
    /// The time that a sample stands for, unless samples count events.
    pub nanoseconds: Option<f64>,
    /// The number of events that it stands for, if they do.
    pub events: Option<u64>,
}

#[derive(Default)]
pub struct Attribute {
    pub name: String,
    /// Its row in the schema, if it has one.
    pub known: Option<AttributeName>,
    pub is_context: bool,
    /// Whether its values are whole numbers that name no definition.
    pub is_number: bool,
    /// Whether its values are keys of [`Definitions::texts`].
    pub is_text: bool,
}

#[derive(Default)]
pub struct Metric {
    pub name: String,
    /// Its row in the schema, if it has one.
    pub known: Option<MetricName>,
    pub unit: String,
    /// An `OTF2_MetricMode`.
    pub mode: u32,
    pub(super) scale: f64,
}

impl Clock {
    #[inline]
    pub fn nanoseconds(&self, ticks: u64) -> u64 {
        match self.ticks_per_second {
            1_000_000_000 => ticks,
            rate => (ticks as f64 * (1e9 / rate as f64)).round() as u64,
        }
    }
}

impl Location {
    /// For a location of calls, ranges, waits, I/O or counters: its first thread. Other locations
    /// have stacks, which name their threads.
    pub fn attached_tid(&self) -> Option<u32> {
        self.tid.filter(|_| !self.kind.runs_code())
    }

    /// Its name, as it would be if it were the location of this thread.
    pub fn name_for(&self, tid: Option<u32>) -> String {
        let renamed = |(first, tid): (u32, u32)| {
            let (title, _) =
                self.name.rsplit_once(&format!(" {first}")).filter(|_| first != tid)?;
            Some(format!("{title} {tid}"))
        };
        self.attached_tid().zip(tid).and_then(renamed).unwrap_or_else(|| self.name.clone())
    }
}

impl Region {
    /// Whether it is a copy or a memset.
    pub fn is_transfer(&self) -> bool {
        self.role == otf2_sys::OTF2_REGION_ROLE_DATA_TRANSFER
    }

    /// Its binary's name, without the directory.
    pub fn binary(&self) -> &str {
        self.module.rsplit('/').next().unwrap_or_default()
    }
}

impl Metric {
    /// Whether it is about the recording itself, and not about the program or the machine.
    pub fn is_about_recording(&self) -> bool {
        self.known.is_some_and(MetricName::is_about_recording)
    }

    /// Its name, if it is a part of a process's resource usage.
    pub fn resource(&self) -> Option<MetricName> {
        self.known.filter(|name| name.is_resource_usage())
    }

    /// Whether its values are the numbers of CPUs.
    pub fn is_cpu_number(&self) -> bool {
        self.unit == unit::CPU_ID
    }

    /// Whether it is a running total.
    pub fn is_total(&self) -> bool {
        self.mode == otf2_sys::OTF2_METRIC_ACCUMULATED_START
    }
}

impl Definitions {
    /// In nanoseconds.
    pub fn length(&self) -> u64 {
        self.clock.nanoseconds(self.clock.length)
    }

    /// The id of an attribute, or [`NONE`], which no event has.
    pub fn attribute(&self, name: AttributeName) -> u32 {
        let is_it = |a: &Attribute| a.known == Some(name) && (a.is_context || !name.is_context());
        self.attributes.iter().position(is_it).map_or(NONE, |id| id as u32)
    }

    /// The value of an attribute that is a text.
    pub fn text(&self, value: u64) -> &str {
        self.texts.get(&(value as u32)).map_or("", String::as_str)
    }

    /// The node of a location's device.
    pub fn device_node(&self, location: &Location) -> Option<&Node> {
        let device = location.device.as_ref()?;
        self.nodes.iter().find(|node| node.parent == location.host && node.name == *device)
    }

    /// A calling context and its callers, innermost first.
    pub fn path(&self, context: u32) -> impl Iterator<Item = &Context> {
        successors(self.contexts.get(context as usize), |c| self.contexts.get(c.parent as usize))
    }

    pub fn region(&self, id: u32) -> &Region {
        &self.regions[id as usize]
    }

    /// A system tree node and those above it, with their ids.
    pub fn nodes_from(&self, node: u32) -> impl Iterator<Item = (u32, &Node)> {
        let get = |id: u32| Some((id, self.nodes.get(id as usize)?));
        // A damaged tree can have a cycle.
        successors(get(node), move |(_, node)| get(node.parent)).take(self.nodes.len())
    }

    /// Whether the locations of calls, waits, I/O or counters may have passed to later threads.
    pub(super) fn reuses_locations(&self) -> bool {
        self.attribute(AttributeName::Tid) != NONE
    }

    /// Checks that no definition refers to a missing one, and adds those that a trace may omit.
    pub(super) fn complete(&mut self) -> Result<()> {
        ensure!(self.clock.ticks_per_second > 0, "it has no clock");
        let contexts = self.contexts.iter().map(|context| &context.region);
        let mut needed = contexts.chain(self.metric_sets.iter().flatten());
        ensure!(needed.all(|&id| id != NONE), "a definition names one that is missing");
        let mut seen = FxHashSet::default();
        self.locations.retain(|location| seen.insert(location.id));
        for location in self.locations.iter_mut().filter(|location| location.group == NONE) {
            location.group = self.groups.len() as u32;
            let name = location.name.clone();
            self.groups.push(Group { name, node: NONE, creator: NONE, ..Group::default() });
        }
        self.mpi.complete();
        self.unmeasured = self.regions.len() as u32;
        self.regions.push(Region {
            name: "measurement off".into(),
            role: otf2_sys::OTF2_REGION_ROLE_ARTIFICIAL,
            paradigm: otf2_sys::OTF2_PARADIGM_MEASUREMENT_SYSTEM,
            ..Region::default()
        });
        Ok(())
    }

    /// Whether spans of this region stand for times in which measurement was switched off.
    #[inline]
    pub fn is_unmeasured(&self, region: u32) -> bool {
        region == self.unmeasured
    }
}
