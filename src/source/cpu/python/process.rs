//! Reads the threads of one Python process, as far as they can have changed.
//!
//! Only the holder of the GIL runs Python code, so one read of the GIL shows which threads need
//! no walk. That keeps idle threads cheap.

use std::fs::File;

use cpython_reader::{Gil, GilState, Runtime, ThreadState, Version};
use rustc_hash::FxHashMap;

use super::code_cache::CodeCache;
use super::memory::Direct;
use super::reading::{GilUse, Reading, STEADY_READINGS};
use super::thread::{Outdated, Source, Thread, Tools};
use crate::clock::Time;
use crate::event::{Pid, Tid};
use crate::procfs;

/// A thread that has not changed in this many passes is read in only one of every few. That can
/// give its stack less than 1% too much.
const IDLE_AFTER: usize = 1000;
const IDLE_INTERVAL: u64 = 8;
/// The passes between listings of the threads, where no GIL shows a new one, and where one does.
const LIST_INTERVALS: [u64; 2] = [8, 256];

pub struct Process {
    pid: Pid,
    file: File,
    /// The address of `_PyRuntime`, which a process that is starting may not have mapped yet.
    wanted: (u64, Version),
    runtime: Option<Runtime>,
    codes: CodeCache,
    threads: FxHashMap<Tid, Thread>,
    gils: FxHashMap<Gil, GilChange>,
    /// The threads, by the ids that they have in the process's own pid namespace.
    tids: FxHashMap<u32, Tid>,
    must_list: bool,
}

/// A GIL in the previous pass and in this one.
#[derive(Clone, Copy, Default)]
struct GilChange(Option<GilState>, Option<GilState>);

impl GilChange {
    fn may_have_had(self, state: &ThreadState) -> bool {
        let Self(Some(before), Some(now)) = self else { return true };
        now.switches.wrapping_sub(before.switches) > 1
            || [before.last_holder, now.last_holder].contains(&state.address)
    }

    fn has_other_waiters(self) -> bool {
        self.0.map(|gil| (gil.switches, gil.condition))
            != self.1.map(|gil| (gil.switches, gil.condition))
    }

    fn holder(self) -> Option<u64> {
        self.1.filter(|now| now.is_locked).map(|now| now.last_holder)
    }

    /// The thread state that holds it, or that has taken it since the previous pass.
    fn recent_holder(self) -> Option<u64> {
        let has_passed =
            |now: &GilState| self.0.is_none_or(|before| before.switches != now.switches);
        self.1.filter(|now| now.is_locked || has_passed(now)).map(|now| now.last_holder)
    }
}

impl Process {
    pub fn new(pid: Pid, file: File, address: u64, version: Version) -> Self {
        let (runtime, codes, threads, gils, tids) = Default::default();
        Self {
            pid,
            file,
            wanted: (address, version),
            runtime,
            codes,
            threads,
            gils,
            tids,
            must_list: true,
        }
    }

    /// Adds a reading for each thread. Without `whole_stacks` it has only the innermost frame,
    /// until the thread stands still.
    pub fn read(&mut self, tools: &mut Tools, whole_stacks: bool, readings: &mut Vec<Reading>) {
        let (address, version) = self.wanted;
        let open = || Runtime::open(&mut Direct(&self.file), address, version);
        let Some(runtime) = self.runtime.take().or_else(open) else { return };
        let start = Time::now();
        self.read_gils(&runtime);
        let has_gil = self.gils.values().any(|gil| gil.1.is_some());
        if self.must_list || tools.pass.is_multiple_of(LIST_INTERVALS[usize::from(has_gil)]) {
            self.list_threads(&runtime);
        }
        let awaited = self.find_waiters();
        self.codes.limit_size();
        let source = &mut Source { runtime: &runtime, file: &self.file, codes: &mut self.codes };
        for (&tid, thread) in &mut self.threads {
            let change =
                |state: &ThreadState| self.gils.get(&state.gil).copied().unwrap_or_default();
            thread.is_up_to_date &= !thread.states.iter().any(|s| change(s).may_have_had(s));
            let gil = match thread.states.iter().find(|s| change(s).holder() == Some(s.address)) {
                Some(state) if awaited.contains(&state.gil) => GilUse::Contended,
                Some(_) => GilUse::Held,
                None if !has_gil => GilUse::Absent,
                None if thread.waits_for_gil => GilUse::Awaited,
                None => GilUse::Released,
            };
            let is_as_before = std::mem::replace(&mut thread.gil, gil) == gil;
            let is_idle =
                is_as_before && thread.unchanged >= IDLE_AFTER && !thread.states.is_empty();
            if is_idle && !tools.pass.is_multiple_of(IDLE_INTERVAL) {
                continue;
            }
            match read_thread(thread, source, tools, whole_stacks) {
                Ok(shared) => {
                    let (pid, end, stack) = (self.pid, Time::now(), thread.stack.clone());
                    readings.push(Reading {
                        pid,
                        tid,
                        due: tools.due,
                        start,
                        end,
                        expires: end.shifted(tools.validity),
                        stack,
                        shared,
                        gil,
                    });
                }
                Err(Outdated) => self.must_list = true,
            }
        }
        // A thread that has left Python has now had a last reading, without frames.
        self.threads.retain(|_, thread| !thread.states.is_empty());
        self.runtime = Some(runtime);
    }

    fn read_gils(&mut self, runtime: &Runtime) {
        for (&gil, change) in &mut self.gils {
            *change = GilChange(change.1, runtime.gil_state(&mut Direct(&self.file), gil));
            let mut states = self.threads.values().flat_map(|thread| &thread.states);
            self.must_list |=
                change.recent_holder().is_some_and(|holder| !states.any(|s| s.address == holder));
        }
    }

    /// Returns the GILs that some thread waits for.
    fn find_waiters(&mut self) -> Vec<Gil> {
        let (memory, mut awaited) = (&mut Direct(&self.file), Vec::new());
        for thread in self.threads.values_mut() {
            let Some(state) = thread.states.first() else { continue };
            let change = self.gils.get(&state.gil).copied().unwrap_or_default();
            if change.has_other_waiters() {
                thread.waits_for_gil =
                    change.holder() != Some(state.address) && state.waits_for_gil(memory);
            }
            awaited.extend(thread.waits_for_gil.then_some(state.gil));
        }
        awaited
    }

    fn list_threads(&mut self, runtime: &Runtime) {
        let states: Vec<_> = runtime.thread_states(&mut Direct(&self.file)).collect();
        let mut known = FxHashMap::default();
        for (&tid, thread) in &mut self.threads {
            known.extend(thread.states.drain(..).map(|state| (state.address, (state, tid))));
        }
        let mut has_tids = false;
        for state in &states {
            let tid =
                known.get(&state.address).filter(|known| known.0 == *state).map(|known| known.1);
            let is_new = tid.is_none();
            if is_new && !std::mem::replace(&mut has_tids, true) {
                self.list_tids();
            }
            let memory = &mut Direct(&self.file);
            let find = || state.possible_tids(memory).find_map(|id| self.tids.get(&id).copied());
            let Some(tid) = tid.or_else(find) else { continue };
            let thread = self.threads.entry(tid).or_default();
            thread.states.push(*state);
            thread.is_up_to_date &= !is_new;
            self.gils.entry(state.gil).or_default();
        }
        self.gils.retain(|&gil, _| states.iter().any(|state| state.gil == gil));
        self.threads
            .values_mut()
            .for_each(|thread| thread.is_up_to_date &= !thread.states.is_empty());
        self.must_list = false;
    }

    fn list_tids(&mut self) {
        let known: FxHashMap<_, _> = self.tids.drain().map(|(own_id, tid)| (tid, own_id)).collect();
        for tid in procfs::threads(self.pid) {
            let in_namespace = || procfs::status_field(tid, "NSpid:")?.parse().ok();
            self.tids.insert(known.get(&tid).copied().or_else(in_namespace).unwrap_or(tid.0), tid);
        }
    }
}

/// Brings a thread's stack up to date, and returns [`Reading::shared`].
fn read_thread(
    thread: &mut Thread,
    source: &mut Source<'_>,
    tools: &mut Tools,
    whole_stacks: bool,
) -> Result<usize, Outdated> {
    // A snapshot shows where each blocked thread stands, so it needs their whole stacks, by name.
    let begins_to_stand = thread.unchanged == STEADY_READINGS;
    let depth = if whole_stacks || thread.unchanged >= STEADY_READINGS { usize::MAX } else { 1 };
    let innermost = thread.stack.frames.first().copied();
    let mut shared = usize::MAX;
    if !thread.is_up_to_date || begins_to_stand {
        shared = thread.read(source, tools, depth)?;
    }
    if !whole_stacks {
        shared = if thread.stack.frames.first() == innermost.as_ref() { usize::MAX } else { 0 };
    }
    if begins_to_stand {
        tools.sink.flush();
    }
    thread.unchanged = if shared == usize::MAX { thread.unchanged + 1 } else { 0 };
    Ok(shared)
}
