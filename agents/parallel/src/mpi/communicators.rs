//! Gives each communicator an identity that all of its ranks agree on, without a message.

use std::sync::atomic::{AtomicBool, Ordering};

use parallel_protocol::{Communicator, MAX_DEFINITIONS, Message};
use rustc_hash::FxHashMap;

use super::library::Library;
use crate::outbox::Outbox;

/// Whether the process has opened a session. A session's groups must not be compared with the
/// world's, and a handle does not tell whose it is.
static HAS_SESSION: AtomicBool = AtomicBool::new(false);

pub fn note_session() {
    HAS_SESSION.store(true, Ordering::Relaxed);
}

enum Entry {
    /// It is sent when it is first used, since many never are.
    New(Communicator),
    Sent(u32),
    /// It has a process of another launch, or may be a session's.
    Foreign,
}

#[derive(Default)]
pub struct Communicators {
    by_handle: FxHashMap<usize, Entry>,
    /// The handle and the number of the one that was used last.
    last: Option<(usize, u32)>,
    /// How many were created with each list of members.
    created: FxHashMap<Vec<u32>, u32>,
    sent: usize,
}

fn describe(library: &Library, handle: usize) -> Option<Communicator> {
    if HAS_SESSION.load(Ordering::Relaxed) && handle != library.world {
        return None;
    }
    let local = library.members(handle, false)?;
    if library.size(handle).is_some() {
        return Some(Communicator { members: local, first_peer: 0, ordinal: None });
    }
    let remote = library.members(handle, true)?;
    let (first_peer, members) = match local < remote {
        true => (local.len() as u32, [local, remote].concat()),
        false => (0, [remote, local].concat()),
    };
    Some(Communicator { members, first_peer, ordinal: None })
}

impl Communicators {
    /// Notes a new communicator, which has the groups of the one that is `like` it.
    pub fn create(&mut self, library: &Library, handle: usize, like: usize) {
        if !library.is_communicator(handle) {
            return;
        }
        let entry = describe(library, like).map_or(Entry::Foreign, |communicator| {
            let count = self.created.entry(communicator.members.clone()).or_default();
            *count += 1;
            Entry::New(Communicator { ordinal: Some(*count - 1), ..communicator })
        });
        self.by_handle.insert(handle, entry);
        self.last = None;
    }

    pub fn free(&mut self, handle: usize) {
        self.by_handle.remove(&handle);
        self.last = None;
    }

    /// `None` if its messages cannot be recorded.
    #[inline(always)]
    pub fn number(&mut self, library: &Library, outbox: &mut Outbox, handle: usize) -> Option<u32> {
        match self.last {
            Some((last, number)) if last == handle => Some(number),
            _ => self.look_up(library, outbox, handle),
        }
    }

    fn look_up(&mut self, library: &Library, outbox: &mut Outbox, handle: usize) -> Option<u32> {
        let number = match self.by_handle.get(&handle) {
            Some(&Entry::Sent(number)) => number,
            _ => self.send(library, outbox, handle)?,
        };
        self.last = Some((handle, number));
        Some(number)
    }

    #[cold]
    fn send(&mut self, library: &Library, outbox: &mut Outbox, handle: usize) -> Option<u32> {
        library.is_communicator(handle).then_some(())?;
        let unseen = || describe(library, handle).map_or(Entry::Foreign, Entry::New);
        let entry = self.by_handle.entry(handle).or_insert_with(unseen);
        let Entry::New(communicator) = entry else { return None };
        if self.sent >= MAX_DEFINITIONS
            || !outbox.define(&Message::Communicator(communicator.clone()))
        {
            outbox.send(None);
            return None;
        }
        *entry = Entry::Sent(self.sent as u32);
        self.sent += 1;
        Some(self.sent as u32 - 1)
    }
}
