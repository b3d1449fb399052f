//! A trace's MPI processes and communicators.
//!
//! An MPI process is known by its position in OTF2's list of MPI locations. That is its rank, unless
//! the trace holds several launches.

use rustc_hash::FxHashMap;

use crate::event::{Collective, Message, MpiRecord};
use crate::schema::names::COMM_WORLD;
use crate::trace::otf2::NONE;

#[derive(Default)]
pub struct Mpi {
    /// The id of each process's location. One that was not recorded has an id that names none.
    pub(super) locations: Vec<u64>,
    /// By their ids, until the communicators have taken their members.
    pub(super) groups: FxHashMap<u32, Members>,
    pub communicators: Vec<Communicator>,
    ranks: Vec<u32>,
}

#[derive(Default)]
pub struct Communicator {
    pub name: String,
    pub(super) group: u32,
    pub members: Members,
}

#[derive(Clone, Default)]
pub struct Members {
    /// In the order of their ranks. It is empty where one definition serves all `MPI_COMM_SELF`.
    pub processes: Vec<u32>,
    /// Whether records name a process by its position among all, and not by its rank in here.
    pub(super) is_global: bool,
}

impl Mpi {
    pub(super) fn complete(&mut self) {
        let count = self.locations.len() as u32;
        self.ranks = (0..count).collect();
        let groups = std::mem::take(&mut self.groups);
        for Communicator { name, group, members } in &mut self.communicators {
            let is_valid = |members: &&Members| members.processes.iter().all(|&id| id < count);
            *members = groups.get(group).filter(is_valid).cloned().unwrap_or_default();
            for (rank, &process) in (0..).zip(&members.processes).filter(|_| name == COMM_WORLD) {
                self.ranks[process as usize] = rank;
            }
        }
    }

    pub fn processes(&self) -> usize {
        self.ranks.len()
    }

    /// A process's rank in `MPI_COMM_WORLD`.
    pub fn rank(&self, process: u32) -> Option<u32> {
        self.ranks.get(process as usize).copied()
    }

    /// Turns the ranks in a record of the process `own` into processes, or into [`NONE`].
    #[inline]
    pub(super) fn resolve(&self, mut record: MpiRecord, own: u32) -> MpiRecord {
        let process = |communicator: u32, rank: u32| {
            let members = &self.communicators.get(communicator as usize)?.members;
            match members.processes.get(rank as usize) {
                _ if members.is_global => self.rank(rank).map(|_| rank),
                None => (members.processes.is_empty() && rank == 0).then_some(own),
                found => found.copied(),
            }
        };
        match &mut record {
            MpiRecord::Send(Message { communicator, peer, .. })
            | MpiRecord::Receive(Message { communicator, peer, .. })
            | MpiRecord::Collective(Collective { communicator, root: Some(peer), .. })
            | MpiRecord::CollectiveComplete(Collective { communicator, root: Some(peer), .. }, _) => {
                *peer = process(*communicator, *peer).unwrap_or(NONE)
            }
            _ => {}
        }
        record
    }
}
