//! The state that all CUDA processes share: ids of attributes and activities, symbols, and the
//! start and end of the recording.

use cuda_protocol::{Direction, Launch};
use cupti_sys::Uuid;
use rustc_hash::FxHashMap;

use super::capture_range::{CaptureRange, Trigger};
use crate::clock::Time;
use crate::event::*;
use crate::schema::AttributeName;
use crate::spool::Sink;
use crate::symbols::{Files, PythonNames, Resolver, Stacks};

/// How far outside the recording the conversion of a GPU's clock may put a record.
const CLOCK_SLACK: i64 = 1_000_000_000;

const MAX_TEXTS: usize = 1 << 16;

/// A GPU that work can be on.
pub struct Target {
    pub name: String,
    pub id: DeviceId,
    pub uuid: Uuid,
}

pub struct SharedState {
    pub gpus: Vec<Target>,
    pub start: Time,
    /// Work that starts later is outside the recording.
    pub end: Time,
    /// Whether any process has started CUDA, and whether any wants CUPTI for itself.
    pub has_seen_cuda: bool,
    pub are_counters_wanted: bool,
    pub capture_range: Option<CaptureRange>,
    pub stacks: Stacks,
    pub python_names: PythonNames,
    pub files: Files,
    /// The sampler of program counters, and the module of all GPU code.
    pub gpu_code: Option<(SamplerId, ModuleId)>,
    /// A recent reading of the clock.
    now: Time,
    /// Indexed by attribute. Each is defined when it is first used.
    ids: [Option<AttributeId>; AttributeName::ALL.len()],
    /// The attributes of the next span.
    attributes: Vec<(AttributeName, u64)>,
    resolved: Vec<(AttributeId, u64)>,
    activities: FxHashMap<&'static str, ActivityId>,
    texts: FxHashMap<String, TextId>,
    has_too_many_texts: bool,
    /// Of the processes that have ended.
    pub cost: AgentCost,
}

/// What agents have cost their processes, and how long those had an agent, in nanoseconds.
#[derive(Default)]
pub struct AgentCost {
    pub total: f64,
    pub fixed: f64,
    pub lifetime: f64,
}

impl SharedState {
    pub fn new(gpus: Vec<Target>, resolver: Resolver, capture_range: Option<Trigger>) -> Self {
        let (attributes, resolved, activities, texts, cost) = Default::default();
        Self {
            gpus,
            start: Time::now(),
            now: Time::now(),
            end: Time(u64::MAX),
            has_seen_cuda: false,
            are_counters_wanted: false,
            stacks: Stacks::new(resolver, true),
            python_names: PythonNames::default(),
            files: Files::default(),
            gpu_code: None,
            capture_range: capture_range.map(CaptureRange::new),
            ids: [None; AttributeName::ALL.len()],
            attributes,
            resolved,
            activities,
            texts,
            has_too_many_texts: false,
            cost,
        }
    }

    /// Gives the next span these attributes.
    pub fn set<T: Into<u64>, const N: usize>(&mut self, keys: [AttributeName; N], values: [T; N]) {
        self.attributes.extend(keys.into_iter().zip(values.map(Into::into)));
    }

    pub fn set_if(&mut self, key: AttributeName, value: Option<u64>) {
        self.attributes.extend(value.map(|value| (key, value)));
    }

    /// An empty text stands for none.
    pub fn set_text(&mut self, key: AttributeName, text: &str, sink: &mut Sink) {
        let id = match self.texts.get(text) {
            _ if text.is_empty() => return,
            Some(&id) => id,
            None if self.texts.len() < MAX_TEXTS => {
                *self.texts.entry(text.into()).or_insert(sink.text(text))
            }
            None if std::mem::replace(&mut self.has_too_many_texts, true) => return,
            None => {
                return sink.incomplete(format_args!(
                    "only the first {MAX_TEXTS} different NVTX categories and payloads are kept"
                ));
            }
        };
        self.set([key], [id.0]);
    }

    /// Processes that run side by side share the cost, and those that run in turn add to it.
    pub fn report_cost(&self, sink: &mut Sink) {
        let whole = self.cost.lifetime.max(self.end.since(self.start) as f64).max(1.0);
        if self.has_seen_cuda {
            sink.cost("CUDA", self.cost.total / whole, self.cost.fixed / whole);
        }
    }

    /// A flag is there only where it is true.
    pub fn flag(&mut self, key: AttributeName, is_true: bool) {
        self.set_if(key, is_true.then_some(1));
    }

    pub fn set_shape(&mut self, launch: &Launch) {
        use AttributeName::*;
        self.set([GridX, GridY, GridZ], launch.grid);
        self.set([BlockX, BlockY, BlockZ], launch.block);
        let sizes = [launch.registers, launch.static_shared_memory, launch.dynamic_shared_memory];
        self.set([Registers, StaticSharedMemory, DynamicSharedMemory], sizes);
        if launch.cluster != [0; 3] {
            self.set([ClusterX, ClusterY, ClusterZ], launch.cluster);
        }
    }

    /// Whether a span with this start and length can lie within the recording.
    pub fn is_credible(&mut self, start: Time, nanoseconds: u64) -> bool {
        let end = Time(start.0.saturating_add(nanoseconds));
        if end > self.now {
            self.now = Time::now();
        }
        start >= self.start.shifted(-CLOCK_SLACK) && end <= self.now.shifted(CLOCK_SLACK)
    }

    /// Writes a span with the attributes that were set for it, or counts it as lost. Returns
    /// whether it was written.
    pub fn span(
        &mut self,
        sink: &mut Sink,
        track: Option<TrackId>,
        activity: ActivityId,
        start: Time,
        nanoseconds: u64,
    ) -> bool {
        self.resolved.clear();
        self.resolved.extend(self.attributes.drain(..).map(|(key, value)| {
            (*self.ids[key as usize].get_or_insert_with(|| sink.attribute(key)), value)
        }));
        let track = track.filter(|_| self.is_credible(start, nanoseconds));
        sink.lost(self.now, "CUDA", track.is_none().into());
        let Some(track) = track.filter(|_| start <= self.end) else { return false };
        let attributes = self.resolved[..].into();
        sink.event(start, Event::Span { track, activity, nanoseconds, attributes });
        true
    }

    pub fn activity(
        &mut self,
        name: &'static str,
        kind: ActivityKind,
        sink: &mut Sink,
    ) -> ActivityId {
        *self.activities.entry(name).or_insert_with(|| sink.activity(name, kind))
    }
}

pub fn copy_name(direction: Direction) -> &'static str {
    match direction {
        Direction::HostToDevice => "memcpy HtoD",
        Direction::DeviceToHost => "memcpy DtoH",
        Direction::DeviceToDevice => "memcpy DtoD",
        Direction::HostToHost => "memcpy HtoH",
        Direction::PeerToPeer => "memcpy PtoP",
        Direction::Unknown => "memcpy",
    }
}

pub fn migration_name(direction: Direction) -> &'static str {
    match direction {
        Direction::HostToDevice => "migration HtoD",
        Direction::DeviceToHost => "migration DtoH",
        _ => "migration DtoD",
    }
}
