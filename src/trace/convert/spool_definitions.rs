//! The definitions of a spool, by id. In a damaged spool, any of them may be missing.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::identity_log::IdentityLog;
use super::index_map::{IndexMap, IndexSet};
use super::io_handles::IoHandles;
use super::paged_table::{PagedTable, Paging};
use crate::clock::{Reading, Time};
use crate::event::*;
use crate::schema::{AttributeName, DeviceKind, LocationType, TrackInfo, TrackKind, guess};
use crate::trace::otf2::{AttributeKind, AttributeValue};

/// The attributes that conversion adds. They are defined in this order, after those of the spool.
#[derive(Clone, Copy)]
pub enum AddedAttribute {
    Weight,
    Period,
    Thread,
}

impl AddedAttribute {
    pub const ALL: [Self; 3] = [Self::Weight, Self::Period, Self::Thread];

    pub fn name(self) -> AttributeName {
        match self {
            Self::Weight => AttributeName::Weight,
            Self::Period => AttributeName::Period,
            Self::Thread => AttributeName::Thread,
        }
    }

    pub fn kind(self) -> AttributeKind {
        if self.name().is_context() { AttributeKind::Context } else { AttributeKind::Number }
    }
}

/// By its id, each stack's innermost frame and the stack that called it.
pub type StackTable = PagedTable<Option<(FrameId, Option<StackId>)>>;

/// The definitions whose number grows with a recording's length. They are kept in paged tables.
pub struct PagedDefinitions {
    pub stacks: StackTable,
    pub identities: IdentityLog,
    pub handles: IoHandles,
}

impl PagedDefinitions {
    pub fn new(paging: &Paging) -> Self {
        let (identities, handles) = (IdentityLog::new(paging), IoHandles::new(paging));
        Self { stacks: PagedTable::new(paging, None, 12, 1 << 19), identities, handles }
    }
}

#[derive(Default)]
pub struct SpoolDefinitions {
    pub run: Run,
    pub end: Option<Time>,
    pub clock: Vec<Reading>,
    pub properties: BTreeMap<String, String>,
    pub notices: Vec<String>,
    pub incomplete: Vec<String>,
    pub modules: FxHashMap<ModuleId, String>,
    /// The last definition counts, since lines can be learnt late.
    pub frames: IndexMap<FrameId, (ModuleId, Vec<Symbol>)>,
    /// Each with its number of samples so far. The position is the id of its interrupt generator.
    pub samplers: IndexMap<SamplerId, (Sampler, u64)>,
    pub devices: BTreeMap<DeviceId, Device>,
    pub tracks: FxHashMap<TrackId, Track>,
    track_infos: FxHashMap<TrackId, TrackInfo>,
    pub activities: FxHashMap<ActivityId, Activity>,
    pub attributes: IndexMap<AttributeId, (Attribute, AttributeKind)>,
    pub remarks: Vec<(String, String)>,
    /// The distinct texts, whose positions are their ids in the archive.
    pub texts: IndexSet<String>,
    text_positions: FxHashMap<TextId, u32>,
    /// The attributes that name the thread of a record on another thread's track.
    pub tid_attributes: Vec<AttributeId>,
    pub metric_sets: BTreeMap<MetricSetId, Vec<Metric>>,
    pub sites: FxHashMap<SiteId, (ActivityId, Option<StackId>)>,
    pub communicators: Vec<(CommunicatorId, Communicator)>,
    pub mpi_ranks: Vec<(TrackId, Launch, u32)>,
}

impl SpoolDefinitions {
    /// Stacks, I/O handles and identities go to `paged`.
    pub fn add(&mut self, definition: Definition, paged: &mut PagedDefinitions) {
        match definition {
            Definition::Run(run) => self.run = run,
            Definition::End(time) => self.end = Some(time),
            Definition::Clock(reading) => self.clock.push(reading),
            Definition::Property(name, value) => _ = self.properties.insert(name, value),
            Definition::Notice(text) => self.notices.push(text),
            Definition::Incomplete(reason) => self.incomplete.push(reason),
            Definition::Module(id, path) => _ = self.modules.insert(id, path),
            Definition::Frame(id, module, symbols) => _ = self.frames.insert(id, (module, symbols)),
            Definition::Stack(id, frame, caller) => {
                // A caller is defined first. Enforcing that rules out cycles.
                *paged.stacks.get_mut(id.0) = Some((frame, caller.filter(|&caller| caller < id)));
            }
            Definition::Sampler(id, sampler) => _ = self.samplers.insert(id, (sampler, 0)),
            Definition::Device(id, device) => _ = self.devices.insert(id, device),
            Definition::Track(id, track) => _ = self.tracks.insert(id, track),
            Definition::Activity(id, activity) => _ = self.activities.insert(id, activity),
            Definition::Attribute(id, attribute) => {
                self.tid_attributes
                    .extend((attribute.name == AttributeName::Tid.name()).then_some(id));
                self.attributes.insert(id, (attribute, AttributeKind::Number));
            }
            Definition::StackAttribute(id, attribute) => {
                _ = self.attributes.insert(id, (attribute, AttributeKind::Context))
            }
            Definition::TextAttribute(id, attribute) => {
                _ = self.attributes.insert(id, (attribute, AttributeKind::Text))
            }
            Definition::Text(id, text) => {
                _ = self.text_positions.insert(id, self.texts.insert_full(text).0 as u32)
            }
            Definition::Handle(id, handle) => paged.handles.add(id, handle),
            Definition::Identity(pid, time, identity) => paged.identities.add(pid, time, identity),
            Definition::Remark(label, text) => self.remarks.push((label, text)),
            Definition::DeviceProperty(id, name, value) => {
                // Readers refuse a node that has a name twice.
                self.devices.entry(id).and_modify(|device| {
                    device.properties.retain(|known| known.0 != name);
                    device.properties.push((name, value));
                });
            }
            Definition::MetricSet(id, members) => _ = self.metric_sets.insert(id, members),
            Definition::TrackInfo(id, info) => _ = self.track_infos.insert(id, info),
            Definition::Site(id, activity, caller) => _ = self.sites.insert(id, (activity, caller)),
            Definition::Communicator(id, defined) => self.communicators.push((id, defined)),
            Definition::MpiRank(track, launch, rank) => self.mpi_ranks.push((track, launch, rank)),
            Definition::ModuleEnd(..) => {}
        }
    }

    /// The first release did not spool what a track shows, so there it is guessed from the name.
    pub fn guess_missing_track_infos(&mut self) {
        for (&id, Track { name, owner }) in &self.tracks {
            self.track_infos
                .entry(id)
                .or_insert_with(|| guess::track_info(name, location_type(owner)));
        }
    }

    pub fn text(&self, id: TextId) -> Option<&str> {
        Some(&self.texts[*self.text_positions.get(&id)? as usize])
    }

    /// A track whose definition was damaged counts as a stream.
    pub fn track_info(&self, track: TrackId) -> TrackInfo {
        self.track_infos.get(&track).copied().unwrap_or(TrackKind::Stream.into())
    }

    /// The kind of device on which a process's track lies.
    pub fn device_kind(&self, track: TrackId) -> Option<DeviceKind> {
        let (Owner::Process { device, .. } | Owner::Part { device, .. }) =
            self.tracks.get(&track)?.owner
        else {
            return None;
        };
        DeviceKind::from_name(&self.devices.get(&device)?.class)
    }

    /// Translates an attribute for the archive. A stack has yet to become a calling context.
    pub fn attribute(&self, id: AttributeId, value: u64) -> Option<AttributeValue> {
        let (index, _, &(_, kind)) = self.attributes.get_full(&id)?;
        let value = match kind {
            AttributeKind::Text => (*self.text_positions.get(&TextId(value as u32))?).into(),
            _ => value,
        };
        Some((index as u32, kind, value))
    }

    /// The archive's id of an attribute that a source has defined.
    pub fn known_attribute(&self, name: AttributeName) -> Option<u32> {
        self.attributes.values().position(|(it, _)| it.name == name.name()).map(|id| id as u32)
    }

    /// Its value among some that are translated.
    pub fn attribute_named(&self, name: AttributeName, among: &[AttributeValue]) -> Option<u64> {
        among.iter().find(|it| Some(it.0) == self.known_attribute(name)).map(|it| it.2)
    }

    pub fn added(&self, attribute: AddedAttribute, value: u64) -> AttributeValue {
        (self.attributes.len() as u32 + attribute as u32, attribute.kind(), value)
    }

    pub fn start(&self) -> Option<Time> {
        Some(self.run.start).filter(|&start| start != Time::default())
    }
}

pub fn location_type(owner: &Owner) -> LocationType {
    match owner {
        Owner::Process { .. } | Owner::Part { .. } => LocationType::AcceleratorStream,
        Owner::Host { .. } | Owner::Thread { .. } | Owner::Disk => LocationType::CpuThread,
        Owner::Device(_) | Owner::ThreadMetrics { .. } | Owner::Cpu(_) | Owner::Machine => {
            LocationType::Metric
        }
    }
}
