//! Writes the user, cgroup, batch job, rank and launch of each process.
//!
//! They are properties of its location group or, if it has none, of its threads' root contexts.
//! Each thread's resource usage is written here too.

use std::hash::BuildHasher;

use anyhow::Result;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::cpu_threads::CpuThreads;
use super::identity_log::{IdentityId, IdentityLog};
use super::paged_table::{PagedTable, Paging};
use super::spool_definitions::SpoolDefinitions;
use super::state::State;
use super::system_tree::{ProcessKey, SystemTree};
use crate::event::Identity;
use crate::schema::{ArchiveProperty, ContextProperty, ProcessProperty};
use crate::trace::otf2::{Def, DefinitionWriter, Value};

const ROWS_IN_MEMORY: usize = 1 << 14;

/// The properties of a process. If it exited before they were read, it inherits its parent's.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Properties {
    identity: Option<IdentityId>,
    /// The identity that has its job.
    job: Option<IdentityId>,
    rank: Option<u32>,
    /// The nearest ancestor that does not have that rank, among the followed processes.
    launcher: Option<u32>,
}

impl Properties {
    /// A program that clears its environment stays in its job, and keeps its rank.
    fn updated(self, identities: &IdentityLog, id: IdentityId, distance: Option<u8>) -> Self {
        let identity = identities.identity(id);
        let rank = identity.rank.filter(|rank| Some(rank.distance) == distance);
        Self {
            identity: Some(id),
            job: identity.job.as_ref().map(|_| id).or(self.job),
            rank: rank.map(|rank| rank.number).or(self.rank),
            launcher: self.launcher,
        }
    }
}

/// Returns either the distance of the launcher whose ranks are used, or one rank for all processes.
///
/// The innermost launcher is used, since outer ones have only started its daemons. The exception is
/// a recording of one rank of a job. If the command and all its descendants have the same number
/// there, that number distinguishes nothing, and the recording's own rank is used.
fn rank_source(state: &State, threads: &CpuThreads) -> (Option<u8>, Option<u32>) {
    let identities = &state.identities;
    let ranks = || identities.distinct.iter().filter_map(|identity| identity.rank);
    let distance = ranks().map(|rank| rank.distance).min();
    let own = state
        .definitions
        .properties
        .get(ArchiveProperty::Rank.name())
        .and_then(|rank| rank.parse().ok());
    let command = threads.processes.iter().next().and_then(|first| identities.of(first.pid).next());
    let commands = command.and_then(|(_, id)| identities.identity(id).rank);
    let is_uniform =
        ranks().filter(|rank| Some(rank.distance) == distance).all(|rank| Some(rank) == commands);
    if own.is_some() && is_uniform { (None, own) } else { (distance, None) }
}

/// The properties of all processes.
pub struct ProcessProperties<'a> {
    definitions: &'a SpoolDefinitions,
    identities: &'a IdentityLog,
    threads: &'a CpuThreads,
    /// See [`rank_source`].
    distance: Option<u8>,
    /// What a process has before any identity of it was read, unless it has a parent.
    initial: Properties,
    followed: PagedTable<Properties>,
}

impl<'a> ProcessProperties<'a> {
    pub fn new(state: &'a State, threads: &'a CpuThreads, paging: &Paging) -> Self {
        let (distance, rank) = rank_source(state, threads);
        let (identities, initial) =
            (&state.identities, Properties { rank, ..Properties::default() });
        let mut followed = PagedTable::new(paging, initial, 24, ROWS_IN_MEMORY);
        for process in threads.processes.iter() {
            let life = process.start..process.replaced;
            let own = identities.of(process.pid).filter(|(time, _)| life.contains(time));
            let inherited = process.parent.map_or(initial, |parent| followed.get(parent));
            let mut own =
                own.fold(inherited, |known, (_, id)| known.updated(identities, id, distance));
            if own.rank != inherited.rank {
                own.launcher = process.parent;
            }
            followed.push(own);
        }
        Self { definitions: &state.definitions, identities, threads, distance, initial, followed }
    }

    fn of(&self, process: ProcessKey) -> Properties {
        let Self { identities, distance, initial, .. } = *self;
        match process {
            ProcessKey::Followed(index) => self.followed.get(index),
            ProcessKey::NotFollowed(pid) => identities
                .of(pid)
                .fold(initial, |known, (_, id)| known.updated(identities, id, distance)),
        }
    }

    pub fn rank(&self, process: ProcessKey) -> Option<u32> {
        self.of(process).rank
    }

    /// All parts of a job's recording compute the same number for the job's own processes.
    fn launch(&self, job: Option<&str>, launcher: Option<u32>) -> u64 {
        use ArchiveProperty::{Job, JobDirectory, Run};
        let SpoolDefinitions { properties, run, .. } = self.definitions;
        let [own_job, name, directory] =
            [Job, Run, JobDirectory].map(|name| properties.get(name.name()).map(String::as_str));
        match name.filter(|_| job.is_none() || job == own_job) {
            Some(name) => FxBuildHasher.hash_one((name, directory)),
            None => FxBuildHasher.hash_one((&run.host, run.start.0, job, launcher)),
        }
    }

    fn write(
        &self,
        Properties { identity, job, rank, launcher }: Properties,
        mut write: impl FnMut(&str, Value<'_>) -> Result<()>,
    ) -> Result<()> {
        if let Some(Identity { user, cgroup, .. }) = identity.map(|id| self.identities.identity(id))
        {
            write(ProcessProperty::User.name(), Value::Text(user))?;
            write(ProcessProperty::Cgroup.name(), Value::Text(cgroup))?;
        }
        let job = job.and_then(|id| self.identities.identity(id).job.as_deref());
        job.map(|job| write(ProcessProperty::Job.name(), Value::Text(job))).transpose()?;
        let Some(rank) = rank else { return Ok(()) };
        write(ProcessProperty::Rank.name(), Value::Number(rank.into()))?;
        write(ProcessProperty::Launch.name(), Value::Number(self.launch(job, launcher)))
    }

    pub fn define(&self, writer: &mut DefinitionWriter, tree: &SystemTree) -> Result<()> {
        let threads = self.threads;
        for (group, process) in tree.processes() {
            let mut write = |name: &str, value: Value<'_>| {
                writer.write(Def::GroupProperty { group, name, value })
            };
            self.write(self.of(process), &mut write)?;
            if let ProcessKey::Followed(index) = process
                && let Some(parent) = threads.processes.get(index).parent
            {
                let pid = threads.processes.get(parent).pid;
                write(ProcessProperty::Parent.name(), Value::Number(pid.0.into()))?;
            }
        }
        for thread in threads.threads.iter() {
            let Some(context) = thread.root else { continue };
            let mut write = |name: &str, value: Value<'_>| {
                writer.write(Def::ContextProperty { context, name, value })
            };
            if !threads.processes.get(thread.process).has_group {
                self.write(self.followed.get(thread.process), &mut write)?;
            }
            let Some(usage) = thread.usage else { continue };
            use ContextProperty::*;
            let cpus = self.definitions.text(usage.allowed_cpus).unwrap_or_default();
            write(AllowedCpus.name(), Value::Text(cpus))?;
            let times = [usage.cpu_ns, usage.runnable_ns, usage.user_ns, usage.system_ns];
            for (name, ns) in [CpuNs, RunnableNs, UserNs, SystemNs].into_iter().zip(times) {
                write(name.name(), Value::Number(ns))?;
            }
        }
        Ok(())
    }
}
