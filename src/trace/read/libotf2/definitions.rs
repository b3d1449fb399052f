//! libotf2's callbacks for global definitions.

use std::cell::Cell;
use std::ffi::{c_char, c_void};

use anyhow::{Context as _, Result, bail, ensure};
use otf2_sys::*;
use rustc_hash::FxHashMap;

use super::{Reader, check, handle, integer, slice, string};
use crate::schema::{
    AttributeName, ContextProperty, LocationProperty, MetricName, ProcessProperty,
};
use crate::trace::otf2::NONE;
use crate::trace::read::communicators::Members;
use crate::trace::read::definitions::*;
use crate::trace::read::ids::{Ids, Positions};

#[derive(Default)]
struct State {
    all: Definitions,
    strings: FxHashMap<u32, String>,
    files: FxHashMap<u32, String>,
    /// Whether a definition has named one that had not come.
    is_missing: Cell<bool>,
    failure: Option<anyhow::Error>,
}

impl State {
    fn text(&self, id: u32) -> String {
        let text = self.strings.get(&id);
        self.is_missing.update(|is_missing| is_missing || text.is_none() && id != NONE);
        text.cloned().unwrap_or_default()
    }

    fn value(&self, kind: OTF2_Type, value: OTF2_AttributeValue) -> String {
        match (kind.into(), integer(kind, value)) {
            (OTF2_TYPE_STRING, id) => self.text(id as u32),
            (_, number) => number.to_string(),
        }
    }

    fn usage(&mut self, root: u32) -> &mut ThreadUsage {
        self.all.thread_usage.entry(root).or_default()
    }

    fn position(&self, kind: impl Fn(&Ids) -> &Positions, id: u32) -> u32 {
        let position = kind(&self.all.ids).get(id);
        self.is_missing.update(|is_missing| is_missing || position == NONE && id != NONE);
        position
    }
}

/// The place in `table` of the definition with this id.
fn slot<'a, T: Default>(table: &'a mut Vec<T>, ids: &mut Positions, id: u32) -> &'a mut T {
    let position = ids.add(id) as usize;
    table.resize_with(table.len().max(position + 1), T::default);
    &mut table[position]
}

fn power(base: OTF2_Base, exponent: i64) -> f64 {
    let base: f64 = if OTF2_BASE_BINARY == u32::from(base) { 2.0 } else { 10.0 };
    base.powi(exponent.clamp(-64, 64) as i32)
}

/// Defines each callback, and `register`, which sets them all.
macro_rules! callbacks {
    ($($setter:ident($state:ident $(, $argument:tt: $kind:ty)*) $body:block)*) => {
        /// # Safety
        /// `all` must be live, and be registered with a `State` that nothing else uses meanwhile.
        unsafe fn register(all: *mut OTF2_GlobalDefReaderCallbacks) {
            $({
                unsafe extern "C" fn call(state: *mut c_void, $($argument: $kind),*) -> OTF2_CallbackCode {
                    // SAFETY: as the caller of `register` promised.
                    let state = unsafe { &mut *state.cast::<State>() };
                    let define = |$state: &mut State| -> Result<()> {
                        $body;
                        Ok(())
                    };
                    let Err(error) = define(state) else { return OTF2_CALLBACK_SUCCESS };
                    state.failure = Some(error);
                    OTF2_CALLBACK_INTERRUPT
                }
                // SAFETY: as the caller promised.
                unsafe { $setter(all, Some(call)) };
            })*
        }
    };
}
pub(super) use callbacks;

callbacks! {
    OTF2_GlobalDefReaderCallbacks_SetStringCallback(s, id: u32, text: *const c_char) {
        // SAFETY: libotf2 has found the string's end.
        s.strings.insert(id, unsafe { string(text) });
    }
    OTF2_GlobalDefReaderCallbacks_SetClockPropertiesCallback(
        s, ticks_per_second: u64, offset: u64, length: u64, date: u64
    ) {
        let date = Some(date).filter(|&date| date != OTF2_UNDEFINED_UINT64);
        s.all.clock = Clock { ticks_per_second, offset, length, date };
    }
    OTF2_GlobalDefReaderCallbacks_SetAttributeCallback(s, id: u32, name: u32, _: u32, kind: u8) {
        let name = s.text(name);
        *slot(&mut s.all.attributes, &mut s.all.ids.attributes, id) = Attribute {
            known: AttributeName::from_name(&name),
            name,
            is_context: OTF2_TYPE_CALLING_CONTEXT == u32::from(kind),
            is_number: (OTF2_TYPE_UINT8..=OTF2_TYPE_UINT64).contains(&kind.into()),
            is_text: OTF2_TYPE_STRING == u32::from(kind),
        };
    }
    OTF2_GlobalDefReaderCallbacks_SetSystemTreeNodeCallback(
        s, id: u32, name: u32, class: u32, parent: u32
    ) {
        let defined = (s.text(name), s.text(class), s.position(|ids| &ids.nodes, parent));
        let node = slot(&mut s.all.nodes, &mut s.all.ids.nodes, id);
        (node.name, node.class, node.parent) = defined;
    }
    OTF2_GlobalDefReaderCallbacks_SetSystemTreeNodePropertyCallback(
        s, id: u32, name: u32, kind: u8, value: OTF2_AttributeValue
    ) {
        let (name, value) = (s.text(name), s.value(kind, value));
        let node = s.position(|ids| &ids.nodes, id) as usize;
        s.all.nodes.get_mut(node).map(|node| node.properties.insert(name, value));
    }
    OTF2_GlobalDefReaderCallbacks_SetLocationGroupCallback(
        s, id: u32, name: u32, _: u8, node: u32, creator: u32
    ) {
        let (node, creator) =
            (s.position(|ids| &ids.nodes, node), s.position(|ids| &ids.groups, creator));
        let defined = (s.text(name), node, creator);
        let group = slot(&mut s.all.groups, &mut s.all.ids.groups, id);
        (group.name, group.node, group.creator) = defined;
    }
    OTF2_GlobalDefReaderCallbacks_SetLocationGroupPropertyCallback(
        s, id: u32, name: u32, kind: u8, value: OTF2_AttributeValue
    ) {
        let (name, value) = (s.text(name), s.value(kind, value));
        let group = s.position(|ids| &ids.groups, id) as usize;
        s.all.groups.get_mut(group).map(|group| group.properties.insert(name, value));
    }
    OTF2_GlobalDefReaderCallbacks_SetLocationCallback(
        s, id: u64, name: u32, kind: u8, events: u64, group: u32
    ) {
        let (name, group) = (s.text(name), s.position(|ids| &ids.groups, group));
        let otf2_type = kind.into();
        s.all.locations.push(Location { id, name, otf2_type, events, group, ..Location::default() });
    }
    OTF2_GlobalDefReaderCallbacks_SetLocationPropertyCallback(
        s, id: u64, name: u32, kind: u8, value: OTF2_AttributeValue
    ) {
        if let Some(name) = LocationProperty::from_name(&s.text(name)) {
            let value = s.value(kind, value);
            s.all.location_properties.entry(id).or_default().push((name, value));
        }
    }
    OTF2_GlobalDefReaderCallbacks_SetRegionCallback(
        s, id: u32, name: u32, canonical: u32, about: u32, role: u8, paradigm: u8, _: u32,
        file: u32, _: u32, _: u32
    ) {
        let is_sampled = OTF2_PARADIGM_SAMPLING == u32::from(paradigm);
        let (name, about) = (s.text(name), s.text(about));
        *slot(&mut s.all.regions, &mut s.all.ids.regions, id) = Region {
            module: if is_sampled && about != name { about } else { String::new() },
            name,
            canonical: s.text(canonical),
            file: s.text(file),
            role: role.into(),
            paradigm: paradigm.into(),
        };
    }
    OTF2_GlobalDefReaderCallbacks_SetGroupCallback(
        s, id: u32, name: u32, kind: u8, paradigm: u8, flags: u32, count: u32, members: *const u64
    ) {
        // SAFETY: the array holds `count` members.
        let members = unsafe { slice(members, count as usize) };
        match (kind.into(), paradigm.into()) {
            (OTF2_GROUP_TYPE_COMM_LOCATIONS, OTF2_PARADIGM_MPI) => s.all.mpi.locations = members.into(),
            (OTF2_GROUP_TYPE_COMM_GROUP, OTF2_PARADIGM_MPI) => {
                let processes = members.iter().map(|&member| member as u32).collect();
                let is_global = flags & OTF2_GROUP_FLAG_GLOBAL_MEMBERS != 0;
                s.all.mpi.groups.insert(id, Members { processes, is_global });
            }
            // lo2s tells a function's binary only by this group.
            (OTF2_GROUP_TYPE_REGIONS, _) => {
                let binary = s.text(name);
                for &id in members {
                    let region = s.all.regions.get_mut(s.all.ids.regions.get(id as u32) as usize);
                    let is_missing = |r: &&mut Region| {
                        r.paradigm == OTF2_PARADIGM_SAMPLING && r.module.is_empty()
                    };
                    if let Some(region) = region.filter(is_missing) {
                        region.module.clone_from(&binary);
                    }
                }
            }
            _ => {}
        }
    }
    OTF2_GlobalDefReaderCallbacks_SetCommCallback(s, id: u32, name: u32, group: u32, _: u32, _: u32) {
        let name = s.strings.get(&name).cloned().unwrap_or_default();
        let communicator = slot(&mut s.all.mpi.communicators, &mut s.all.ids.communicators, id);
        (communicator.name, communicator.group) = (name, group);
    }
    OTF2_GlobalDefReaderCallbacks_SetSourceCodeLocationCallback(s, id: u32, file: u32, number: u32) {
        *slot(&mut s.all.lines, &mut s.all.ids.lines, id) = Line { file: s.text(file), number };
    }
    OTF2_GlobalDefReaderCallbacks_SetCallingContextCallback(
        s, id: u32, region: u32, line: u32, parent: u32
    ) {
        let (region, line) =
            (s.position(|ids| &ids.regions, region), s.position(|ids| &ids.lines, line));
        let (parent, own) = (s.position(|ids| &ids.contexts, parent), s.all.ids.contexts.add(id));
        ensure!(parent < own || parent == NONE, "its calling contexts are out of order");
        let root = s.all.contexts.get(parent as usize).map_or(own, |parent| parent.root);
        let context = slot(&mut s.all.contexts, &mut s.all.ids.contexts, id);
        (context.region, context.line, context.parent, context.root) = (region, line, parent, root);
    }
    OTF2_GlobalDefReaderCallbacks_SetCallingContextPropertyCallback(
        s, id: u32, name: u32, kind: u8, value: OTF2_AttributeValue
    ) {
        let (id, number) = (s.all.ids.contexts.get(id), Some(integer(kind, value) as u32));
        let name = s.strings.get(&name).map_or("", String::as_str);
        let Some(context) = s.all.contexts.get_mut(id as usize) else { return Ok(()) };
        match ContextProperty::from_name(name) {
            Some(ContextProperty::Pid) => context.pid = number,
            Some(ContextProperty::Tid) => context.tid = number,
            Some(ContextProperty::Inlined) => context.is_inlined = true,
            Some(ContextProperty::AllowedCpus) => s.usage(id).allowed_cpus = s.value(kind, value),
            Some(ContextProperty::CpuNs) => s.usage(id).cpu_ns = integer(kind, value),
            Some(ContextProperty::RunnableNs) => s.usage(id).runnable_ns = integer(kind, value),
            Some(ContextProperty::UserNs) => s.usage(id).user_ns = integer(kind, value),
            Some(ContextProperty::SystemNs) => s.usage(id).system_ns = integer(kind, value),
            None => match ProcessProperty::from_name(name) {
                // There can be millions of roots, and nothing reads their cgroups.
                Some(ProcessProperty::Cgroup) | None => {}
                Some(name) => {
                    let value = s.value(kind, value);
                    s.all.roots.entry(id).or_default().insert(name.name().into(), value);
                }
            },
        }
    }
    OTF2_GlobalDefReaderCallbacks_SetIoRegularFileCallback(s, id: u32, name: u32, _: u32) {
        s.files.insert(id, s.text(name));
    }
    OTF2_GlobalDefReaderCallbacks_SetIoHandleCallback(
        s, id: u32, name: u32, file: u32, _: u8, _: u32, _: u32, _: u32
    ) {
        *slot(&mut s.all.handles, &mut s.all.ids.handles, id) =
            s.files.get(&file).cloned().unwrap_or_else(|| s.text(name));
    }
    OTF2_GlobalDefReaderCallbacks_SetInterruptGeneratorCallback(
        s, id: u32, name: u32, mode: u8, base: u8, exponent: i64, period: u64
    ) {
        let is_timer = OTF2_INTERRUPT_GENERATOR_MODE_TIME == u32::from(mode) && period > 0;
        let period = period as f64 * power(base, exponent);
        let nanoseconds = is_timer.then(|| (period * 1e9).round());
        let events = (!is_timer && period >= 1.0).then_some(period as u64);
        *slot(&mut s.all.generators, &mut s.all.ids.generators, id) =
            Generator { name: s.text(name), nanoseconds, events };
    }
    OTF2_GlobalDefReaderCallbacks_SetMetricMemberCallback(
        s, id: u32, name: u32, _: u32, _: u8, mode: u8, _: u8, base: u8, exponent: i64, unit: u32
    ) {
        let (name, mode, scale) = (s.text(name), mode.into(), power(base, exponent));
        *slot(&mut s.all.metrics, &mut s.all.ids.metrics, id) =
            Metric { known: MetricName::from_name(&name), name, unit: s.text(unit), mode, scale };
    }
    OTF2_GlobalDefReaderCallbacks_SetMetricClassCallback(
        s, id: u32, count: u8, members: *const u32, _: u8, _: u8
    ) {
        // SAFETY: the array holds `count` members.
        let members = unsafe { slice(members, count.into()) };
        *slot(&mut s.all.metric_sets, &mut s.all.ids.metric_sets, id) =
            members.iter().map(|&member| s.position(|ids| &ids.metrics, member)).collect();
    }
    OTF2_GlobalDefReaderCallbacks_SetMetricInstanceCallback(
        s, id: u32, class: u32, _: u64, _: u8, _: u64
    ) {
        let class = s.all.metric_sets.get(s.position(|ids| &ids.metric_sets, class) as usize);
        *slot(&mut s.all.metric_sets, &mut s.all.ids.metric_sets, id) =
            class.cloned().unwrap_or_default();
    }
}

impl Reader {
    /// Reads the global definitions.
    pub fn definitions(&self) -> Result<Definitions> {
        let mut state = State::default();
        // Where a definition names a later one, a second pass finds it.
        for _ in 0..2 {
            state.all.locations.clear();
            // SAFETY: these callbacks are for this state.
            let read = unsafe { self.read_global(register, (&raw mut state).cast()) };
            state.failure.take().map_or(read, Err)?;
            if !state.is_missing.take() {
                if state.all.attributes.iter().any(|attribute| attribute.is_text) {
                    state.all.texts = state.strings;
                }
                return Ok(state.all);
            }
        }
        bail!("a definition names one that is missing")
    }

    /// # Safety
    /// `state` must be what the callbacks that `register` sets expect.
    pub(super) unsafe fn read_global(
        &self,
        register: unsafe fn(*mut OTF2_GlobalDefReaderCallbacks),
        state: *mut c_void,
    ) -> Result<()> {
        let (expected, mut read) = (self.counts()?.1, 0);
        // SAFETY: the reader is open, and copies the callbacks. They are called only until the
        // definition reader is closed here, and so while `state` lives.
        let code = unsafe {
            let reader = handle(OTF2_Reader_GetGlobalDefReader(self.0), "its definitions")?;
            let all = handle(OTF2_GlobalDefReaderCallbacks_New(), "it without memory")?;
            register(all);
            OTF2_Reader_RegisterGlobalDefCallbacks(self.0, reader, all, state);
            OTF2_GlobalDefReaderCallbacks_Delete(all);
            let code = OTF2_Reader_ReadAllGlobalDefinitions(self.0, reader, &mut read);
            check(OTF2_Reader_CloseGlobalDefReader(self.0, reader))?;
            code
        };
        check(code).context("in its definitions")?;
        ensure!(read == expected, "it should have {expected} definitions, but has {read}");
        Ok(())
    }
}
