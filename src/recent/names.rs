//! The definitions of a running recording. Any of them may come later than its first use.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::kernels::Timing;
use crate::analysis::runtimes::Runtime;
use crate::clock::Time;
use crate::event::*;
use crate::schema::names::STALL_PREFIX;
use crate::schema::{AttributeName, TrackInfo};
use crate::symbols::demangle;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Function {
    pub name: String,
    /// The name of its file, without the directory.
    pub binary: String,
}

#[derive(Default)]
pub struct Names {
    pub run: Run,
    /// The last reading of the clock.
    pub clock: Time,
    pub notices: Vec<String>,
    modules: FxHashMap<ModuleId, String>,
    functions: Vec<Function>,
    /// Positions among the functions.
    by_symbol: FxHashMap<(ModuleId, String), usize>,
    frames: FxHashMap<FrameId, usize>,
    stacks: FxHashMap<StackId, (FrameId, Option<StackId>)>,
    pub samplers: FxHashMap<SamplerId, Sampler>,
    pub devices: BTreeMap<DeviceId, Device>,
    pub tracks: BTreeMap<TrackId, Track>,
    pub infos: FxHashMap<TrackId, TrackInfo>,
    pub activities: FxHashMap<ActivityId, Activity>,
    /// The flags that say that a span was not timed exactly.
    timings: FxHashMap<AttributeId, Timing>,
    pub metric_sets: FxHashMap<MetricSetId, Vec<Metric>>,
    pub identities: FxHashMap<Pid, Identity>,
}

impl Names {
    pub fn add(&mut self, definition: Definition) {
        match definition {
            Definition::Run(run) => self.run = run,
            Definition::Clock(reading) => self.clock = self.clock.max(reading.time),
            Definition::Notice(text) | Definition::Incomplete(text) => self.notices.push(text),
            Definition::Module(id, path) => _ = self.modules.insert(id, path),
            Definition::Frame(id, module, symbols) => self.add_frame(id, module, symbols),
            // A caller is defined first. Enforcing that rules out cycles.
            Definition::Stack(id, frame, caller) => {
                self.stacks.insert(id, (frame, caller.filter(|&caller| caller < id)));
            }
            Definition::Sampler(id, sampler) => _ = self.samplers.insert(id, sampler),
            Definition::Device(id, device) => _ = self.devices.insert(id, device),
            Definition::DeviceProperty(id, name, value) => {
                self.devices.entry(id).and_modify(|device| device.properties.push((name, value)));
            }
            Definition::Track(id, track) => _ = self.tracks.insert(id, track),
            Definition::TrackInfo(id, info) => _ = self.infos.insert(id, info),
            Definition::Activity(id, activity) => _ = self.activities.insert(id, activity),
            Definition::Attribute(id, Attribute { name, .. }) => {
                let flags = [
                    (AttributeName::Probed, Timing::Probed),
                    (AttributeName::LaunchOnly, Timing::Untimed),
                ];
                let flag = flags.into_iter().find(|(flag, _)| flag.name() == name);
                self.timings.extend(flag.map(|(_, timing)| (id, timing)));
            }
            Definition::MetricSet(id, members) => _ = self.metric_sets.insert(id, members),
            Definition::Identity(pid, _, identity) => _ = self.identities.insert(pid, identity),
            _ => {}
        }
    }

    pub fn timing(&self, attributes: &[(AttributeId, u64)]) -> Timing {
        let mut flags = attributes.iter().filter(|(_, value)| *value == 1);
        flags.find_map(|(id, _)| self.timings.get(id).copied()).unwrap_or(Timing::Exact)
    }

    /// As in a report, an inlined function counts as itself.
    fn add_frame(&mut self, id: FrameId, module: ModuleId, symbols: Vec<Symbol>) {
        let is_code = |symbol: &Symbol| !symbol.name.starts_with(STALL_PREFIX);
        let Some(symbol) = symbols.into_iter().rfind(is_code) else { return };
        let position = self.by_symbol.entry((module, symbol.name)).or_insert_with_key(|key| {
            let path = self.modules.get(&module).map_or("[unknown]", String::as_str);
            let binary = path.rsplit('/').next().unwrap_or_default().into();
            self.functions.push(Function { name: demangle(&key.1).into(), binary });
            self.functions.len() - 1
        });
        self.frames.insert(id, *position);
    }

    /// Innermost first, without the frames that have no name yet.
    fn functions_of(&self, stack: StackId) -> impl Iterator<Item = Option<&Function>> {
        let first = self.stacks.get(&stack);
        let frames = std::iter::successors(first, |(_, caller)| self.stacks.get(caller.as_ref()?));
        frames.map(|(frame, _)| Some(&self.functions[*self.frames.get(frame)?]))
    }

    /// The function in which a stack ends, if it has a name yet.
    pub fn function(&self, stack: StackId) -> Option<&Function> {
        self.functions_of(stack).next()?
    }

    /// Whether it is in the program's code, or in what that has called, and not in a runtime.
    pub fn computes(&self, stack: StackId) -> bool {
        let runtimes = self.functions_of(stack).flatten();
        let mut runtimes = runtimes.filter_map(|it| Runtime::of_symbol(&it.binary, &it.name));
        runtimes.next() == Some(Runtime::Compute)
            && runtimes.all(|caller| !matches!(caller, Runtime::Mpi | Runtime::Nccl))
    }

    /// The device and the process of a track that shows what a process does on a device.
    pub fn place(&self, track: TrackId) -> Option<(DeviceId, Pid, &str)> {
        match &self.tracks.get(&track)?.owner {
            Owner::Process { device, pid, program } | Owner::Part { device, pid, program, .. } => {
                Some((*device, *pid, program))
            }
            _ => None,
        }
    }
}
