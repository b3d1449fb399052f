//! Finds the processes of a trace, and the process that a location or an event belongs to.
//!
//! A pid alone does not identify a process. Different hosts and containers have the same pids, a
//! host reuses them, and processes that start late share locations.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::archive::Archive;
use super::definitions::{Location, Properties};
use super::events::Thread;
use crate::schema::{ProcessProperty, TrackKind};
use crate::trace::otf2::NONE;

#[derive(Clone)]
pub struct Process {
    /// Empty if it is not known.
    pub name: String,
    pub pid: Option<u32>,
    pub rank: Option<u32>,
    /// The number of that rank's launch, if the trace has several.
    pub launch: Option<u32>,
    /// [`NONE`] if it is not known.
    pub host: u32,
    pub recording: u32,
    /// Its location group, or else a root context, which has its properties.
    group: u32,
    root: u32,
}

#[derive(Default)]
pub struct Processes {
    pub all: Vec<Process>,
    by_group: FxHashMap<u32, u32>,
    by_root: FxHashMap<u32, u32>,
    /// By recording and pid.
    by_pid: FxHashMap<(u32, u32), Vec<u32>>,
    /// By recording and tid: the root contexts.
    by_tid: FxHashMap<(u32, u32), Vec<u32>>,
    /// The host and the first time of each root, where a tid stands for several threads.
    first_seen: FxHashMap<u32, (u32, u64)>,
    /// The recordings with a process of the same host, name and pid as one of an earlier recording.
    pub(super) with_duplicate_pids: FxHashSet<u32>,
}

impl Process {
    /// Its location group, if it has one.
    pub fn group(&self) -> Option<u32> {
        (self.group != NONE).then_some(self.group)
    }

    pub(super) fn properties<'t>(&self, trace: &'t Archive) -> Option<&'t Properties> {
        let group = trace.groups.get(self.group as usize).map(|group| &group.properties);
        group.or(trace.roots.get(&self.root))
    }
}

impl Processes {
    pub(super) fn new(trace: &Archive) -> Result<Self> {
        let mut processes = Self::default();
        processes.add_groups(trace);
        processes.add_roots(trace);
        processes.find_first_runs(trace)?;
        let mut first = FxHashMap::default();
        for p in processes.all.iter().filter(|p| p.pid.is_some_and(|pid| pid > 0)) {
            // A job's node-wide recording shows the ranks again, without groups.
            let key = (p.host, p.pid, &p.name, p.group == NONE);
            if *first.entry(key).or_insert(p.recording) != p.recording {
                processes.with_duplicate_pids.insert(p.recording);
            }
        }
        Ok(processes)
    }

    fn add(&mut self, process: Process) -> u32 {
        let id = self.all.len() as u32;
        if let Some(pid) = process.pid {
            self.by_pid.entry((process.recording, pid)).or_default().push(id);
        }
        self.all.push(process);
        id
    }

    fn add_groups(&mut self, trace: &Archive) {
        for location in trace.locations.iter().filter(|location| location.kind == TrackKind::Thread)
        {
            let Location { process: group, pid, rank, host, recording, .. } = *location;
            if !self.by_group.contains_key(&group) {
                let (name, launch, root) = (trace.groups[group as usize].name.clone(), None, NONE);
                let id =
                    self.add(Process { name, pid, rank, launch, host, recording, group, root });
                self.by_group.insert(group, id);
            }
        }
    }

    /// The main threads come first, since they have the names of their processes.
    fn add_roots(&mut self, trace: &Archive) {
        let mut hosts = FxHashMap::default();
        for location in &trace.locations {
            let host = hosts.entry(location.recording).or_insert(location.host);
            *host = if *host == location.host { *host } else { NONE };
        }
        let roots = (0..).zip(&trace.contexts).filter_map(|(id, c)| Some((id, c, c.pid?)));
        let (mains, others): (Vec<_>, Vec<_>) = roots.partition(|(_, c, _)| c.pid == c.tid);
        let mut mains_by_pid = FxHashMap::<_, Vec<(u32, u32)>>::default();
        for (root, context, pid) in mains.into_iter().chain(others) {
            let next = trace.recordings.partition_point(|r| r.first_context <= root);
            let (recording, is_main) = (next.saturating_sub(1) as u32, context.tid == Some(pid));
            let label = trace.region(context.region).name.as_str();
            let name = if is_main { label.rsplit_once(" (").map_or(label, |p| p.0) } else { "" };
            let rank = trace
                .roots
                .get(&root)
                .and_then(|own| own.get(ProcessProperty::Rank.name())?.parse().ok());
            let mains = mains_by_pid.entry((recording, pid)).or_default();
            // A thread belongs to the process that had its pid when it first ran.
            let main = mains.iter().rfind(|main| main.0 < root).or(mains.first());
            let same =
                self.by_pid.get(&(recording, pid)).into_iter().flatten().copied().find(|&id| {
                    let known = &self.all[id as usize];
                    (!is_main || known.name == name) && (rank.is_none() || known.rank == rank)
                });
            let id = main.filter(|_| !is_main).map(|main| main.1).or(same).unwrap_or_else(|| {
                let (name, pid, launch, group) = (name.into(), Some(pid), None, NONE);
                let host = hosts.get(&recording).copied().unwrap_or(NONE);
                self.add(Process { name, pid, rank, launch, host, recording, group, root })
            });
            mains.extend(is_main.then_some((root, id)));
            self.by_root.insert(root, id);
            if let Some(tid) = context.tid {
                self.by_tid.entry((recording, tid)).or_default().push(root);
            }
        }
    }

    /// Finds when and where each thread first ran. Needed only if several processes had the same
    /// tid.
    fn find_first_runs(&mut self, trace: &Archive) -> Result<()> {
        let differ =
            |roots: &Vec<u32>| roots.iter().any(|r| self.by_root[r] != self.by_root[&roots[0]]);
        let is_asked = |l: &Location| {
            l.attached_tid().is_some() && (l.pid.is_none() || trace.reuses_locations())
        };
        if !trace.locations.iter().any(is_asked) || !self.by_tid.values().any(differ) {
            return Ok(());
        }
        for (index, location) in trace.locations.iter().enumerate().filter(|l| l.1.kind.is_on_cpu())
        {
            trace.read(index, |time, event| {
                if let Some(context) = trace.contexts.get(event.context() as usize) {
                    let first =
                        self.first_seen.entry(context.root).or_insert((location.host, time));
                    first.1 = first.1.min(time);
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn of_thread(&self, location: &Location, tid: u32, time: u64) -> Option<u32> {
        let roots = self.by_tid.get(&(location.recording, tid))?;
        let seen = roots.iter().filter_map(|root| Some((self.first_seen.get(root)?, root)));
        let here = seen.filter(|((host, _), _)| *host == location.host);
        let latest = here.clone().filter(|((_, first), _)| *first <= time).max();
        let root = latest.or_else(|| here.min()).map_or(&roots[0], |found| found.1);
        Some(self.by_root[root])
    }

    /// The process that a location works for. If several share it, that of its first thread.
    pub fn of_location(&self, location: &Location) -> Option<u32> {
        self.of_event(location, NONE, None, 0)
    }

    /// The same for an event, from the root of its stack and the thread that it names.
    pub(super) fn of_event(
        &self,
        location: &Location,
        root: u32,
        thread: Option<Thread>,
        time: u64,
    ) -> Option<u32> {
        let tid = match thread {
            _ if location.is_shared => return self.by_root.get(&root).copied(),
            Some(Thread::Root(root)) if self.by_root.contains_key(&root) => {
                return Some(self.by_root[&root]);
            }
            Some(Thread::Tid(tid)) => Some(tid),
            _ => None,
        };
        let group = self.by_group.get(&location.process).copied();
        let own =
            group.filter(|&id| self.all[id as usize].pid == location.pid && location.pid.is_some());
        let tid = tid.or(location.attached_tid().filter(|_| own.is_none()));
        let by_pid = || self.by_pid.get(&(location.recording, location.pid?))?.first().copied();
        tid.and_then(|tid| self.of_thread(location, tid, time)).or(own).or_else(by_pid).or(group)
    }
}
