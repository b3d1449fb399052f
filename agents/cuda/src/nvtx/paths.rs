//! The path of the ranges within which a thread submits GPU work.
//!
//! It has the started ranges of the whole process, and then the thread's pushed ones. PyTorch runs
//! a backward pass on an autograd thread while the main thread waits, so there the main thread's
//! ranges come between the two.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use agent_runtime::isolation::lock;
use cuda_protocol::{NameKind, PATH_SEPARATOR, range_label};

use crate::connection;
use crate::outbox::Outbox;

/// Started ranges beyond this many are in no path.
const MAX_STARTED: usize = 32;
const MAX_LABEL_LEN: usize = 512;
const AUTOGRAD_THREAD: &[u8] = b"pt_autograd";

/// In all of these, each label is followed by the separator.
#[derive(Default)]
pub struct SharedPaths {
    started: Mutex<Vec<(u64, Vec<u8>)>>,
    /// Counts the changes to `started`.
    changes: AtomicU64,
    of_main_thread: Mutex<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Main,
    Autograd,
    Other,
}

#[derive(Default)]
pub struct ThreadPath {
    text: Vec<u8>,
    /// Where the label of each pushed range starts.
    starts: Vec<usize>,
    /// With the thread's id, which a fork changes.
    role: Option<(u32, Role)>,
    /// The last answer, and the count of changes that it holds for.
    known: Option<(u64, Option<u32>)>,
    whole: Vec<u8>,
}

fn append(text: &mut Vec<u8>, name: &[u8]) {
    let label = range_label(name);
    let label = label[..label.len().min(MAX_LABEL_LEN)].iter();
    text.extend(label.map(|&byte| if byte == PATH_SEPARATOR { b' ' } else { byte }));
    text.push(PATH_SEPARATOR);
}

impl SharedPaths {
    pub fn start(&self, id: u64, name: &[u8]) {
        let mut started = lock(&self.started);
        if started.len() < MAX_STARTED {
            append(&mut started.push_mut((id, Vec::new())).1, name);
            self.changes.fetch_add(1, Relaxed);
        }
    }

    pub fn end(&self, id: u64) {
        lock(&self.started).retain(|range| range.0 != id);
        self.changes.fetch_add(1, Relaxed);
    }
}

impl ThreadPath {
    pub fn push(&mut self, shared: &SharedPaths, name: &[u8]) {
        self.starts.push(self.text.len());
        append(&mut self.text, name);
        self.publish(shared);
    }

    /// Removes the label at this depth. Ranges of different domains need not nest.
    pub fn remove(&mut self, shared: &SharedPaths, depth: usize) {
        let start = self.starts.remove(depth);
        let end = self.starts.get(depth).copied().unwrap_or(self.text.len());
        self.text.drain(start..end);
        self.starts[depth..].iter_mut().for_each(|later| *later -= end - start);
        self.publish(shared);
    }

    fn publish(&mut self, shared: &SharedPaths) {
        self.known = None;
        if self.role() == Role::Main {
            lock(&shared.of_main_thread).clone_from(&self.text);
        }
    }

    /// The number of the path's name. `None` outside all ranges.
    pub fn number(&mut self, shared: &SharedPaths, outbox: &Outbox) -> Option<u32> {
        let (changes, is_autograd) = (shared.changes.load(Relaxed), self.role() == Role::Autograd);
        if let Some((_, number)) = self.known.filter(|known| known.0 == changes && !is_autograd) {
            return number;
        }
        self.whole.clear();
        lock(&shared.started).iter().for_each(|range| self.whole.extend(&range.1));
        if is_autograd {
            self.whole.extend(&*lock(&shared.of_main_thread));
        }
        self.whole.extend(&self.text);
        let path = self.whole.strip_suffix(&[PATH_SEPARATOR]);
        let number = path.and_then(|path| outbox.sender().name(NameKind::RangePath, path));
        self.known.insert((changes, number)).1
    }

    fn role(&mut self) -> Role {
        let thread = connection::thread();
        if let Some((_, role)) = self.role.filter(|known| known.0 == thread) {
            return role;
        }
        let mut name = [0u8; 16];
        // SAFETY: a thread's name takes at most 16 bytes.
        unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
        let role = match name.starts_with(AUTOGRAD_THREAD) {
            _ if thread == std::process::id() => Role::Main,
            true => Role::Autograd,
            false => Role::Other,
        };
        self.known = None;
        self.role.insert((thread, role)).1
    }
}
