//! NVTX ranges and marks. They need neither CUPTI nor CUDA, so they are there in every mode.

mod extension;
mod interface;
mod nccl;
mod paths;
mod payloads;

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use agent_runtime::isolation::{self, lock};
use cuda_protocol::{Details, Message, NameKind, Origin};
use rustc_hash::{FxHashMap, FxHashSet};

use self::nccl::Groups;
use self::paths::{SharedPaths, ThreadPath};
use self::payloads::Schemas;
use crate::connection::{self, Connection};
use crate::cost;
use crate::outbox::Outbox;

/// NVTX's value for "this tool does not know the depth".
const NO_DEPTH: i32 = -2;
/// Limits the memory use of a program that pushes ranges and never pops them.
const MAX_DEPTH: usize = 4096;
const MAX_CATEGORIES: usize = 1 << 16;

/// An interned name: it lives as long as the process, and equal names have the same address.
type Interned = &'static Vec<u8>;
/// `None` is the default domain.
type Domain = Option<Interned>;

/// What a process has told NVTX.
#[derive(Default)]
pub struct Nvtx {
    /// The domains and the registered strings.
    names: Mutex<FxHashSet<Interned>>,
    categories: Mutex<FxHashMap<(Domain, u32), String>>,
    schemas: Schemas,
    paths: SharedPaths,
    has_ranges: AtomicBool,
}

/// A range or a mark, as the program describes it.
struct Event<'a> {
    name: Cow<'a, [u8]>,
    details: Details,
}

#[derive(Default)]
struct Pushed {
    /// The domain and the id of each range, outermost first.
    ranges: Vec<(Domain, u64)>,
    /// The number of open ranges that were dropped because they are deeper than `MAX_DEPTH`.
    dropped: u64,
    path: ThreadPath,
    nccl: Groups,
}

thread_local!(static PUSHED: RefCell<Pushed> = RefCell::default());

impl Nvtx {
    /// Whether GPU work may be submitted within a range.
    pub fn has_ranges(&self) -> bool {
        self.has_ranges.load(Ordering::SeqCst)
    }

    /// Adds the ranges that are open to the origin of work that this thread submits.
    pub fn describe(&self, outbox: &Outbox, origin: &mut Origin) {
        if self.has_ranges() {
            with_pushed(|pushed| {
                origin.ranges = pushed.path.number(&self.paths, outbox);
                origin.nccl_group = pushed.nccl.submitting();
                None
            });
        }
    }

    fn note_range(&self) {
        if !self.has_ranges() && !self.has_ranges.swap(true, Ordering::SeqCst) {
            crate::activity::watch_launches();
        }
    }
}

/// Interns a name. It serves as the handle of a domain or a string, so handles stay valid in a
/// forked child.
fn intern(name: &[u8]) -> Option<Interned> {
    let mut kept = lock(&Connection::get()?.nvtx.names);
    if !kept.contains(&name.to_vec()) {
        kept.insert(Box::leak(Box::new(name.to_vec())));
    }
    kept.get(&name.to_vec()).copied()
}

fn name_category(domain: Domain, number: u32, name: &[u8]) -> Option<()> {
    let mut names = lock(&Connection::get()?.nvtx.categories);
    let name = String::from_utf8_lossy(crate::outbox::truncated(name));
    (names.len() < MAX_CATEGORIES).then(|| _ = names.insert((domain, number), name.into()))
}

/// The category's name, or else its number.
fn category(domain: Domain, number: u32) -> String {
    let named = || lock(&Connection::get()?.nvtx.categories).get(&(domain, number)).cloned();
    named().unwrap_or_else(|| number.to_string())
}

impl Event<'_> {
    /// Puts the domain in front of the name.
    fn in_domain(mut self, domain: Domain) -> Self {
        if let Some(domain) = domain {
            self.name = [domain, &b": "[..], &self.name].concat().into();
        }
        self
    }

    fn send(self, connection: &Connection, id: Option<u64>) {
        let (thread, details) = (connection::thread(), self.details);
        connection.cost.add_fixed(cost::RANGE);
        let mut sender = connection.outbox.sender();
        match sender.name(NameKind::Annotation, &self.name) {
            Some(name) => {
                let time = isolation::now();
                sender.send(&Message::RangeStart { thread, name, time, id, details })
            }
            None => sender.lose(1),
        }
    }
}

fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn mark(domain: Domain, event: Event<'_>) {
    Connection::get().inspect(|connection| event.in_domain(domain).send(connection, None));
}

/// Opens a range that any thread may end.
fn start(domain: Domain, event: Event<'_>) -> u64 {
    let (id, event) = (fresh_id(), event.in_domain(domain));
    if let Some(connection) = Connection::get() {
        connection.nvtx.note_range();
        connection.nvtx.paths.start(id, &event.name);
        event.send(connection, Some(id));
    }
    id
}

fn end(id: u64, details: Details) {
    if let Some(connection) = Connection::get() {
        connection.outbox.sender().send(&Message::RangeEnd { id, time: isolation::now(), details });
        connection.nvtx.paths.end(id);
    }
}

/// Opens a range, and returns its depth within its domain.
fn push(domain: Domain, mut event: Event<'_>) -> i32 {
    with_pushed(|pushed| {
        let (connection, id) = (Connection::get()?, fresh_id());
        if pushed.ranges.len() == MAX_DEPTH {
            pushed.dropped += 1;
            connection.outbox.sender().lose(1);
            return None;
        }
        connection.nvtx.note_range();
        if nccl::is_its(domain) {
            pushed.nccl.enter(&event.name, &mut event.details);
        }
        let event = event.in_domain(domain);
        pushed.ranges.push((domain, id));
        pushed.path.push(&connection.nvtx.paths, &event.name);
        event.send(connection, Some(id));
        Some(pushed.depth(domain) - 1)
    })
}

fn pop(domain: Domain, details: Details) -> i32 {
    with_pushed(|pushed| {
        if pushed.dropped > 0 {
            pushed.dropped -= 1;
            return None;
        }
        let (time, connection) = (isolation::now(), Connection::get()?);
        let innermost = pushed.ranges.iter().rposition(|range| range.0 == domain)?;
        let id = pushed.ranges.remove(innermost).1;
        connection.outbox.sender().send(&Message::RangeEnd { id, time, details });
        pushed.path.remove(&connection.nvtx.paths, innermost);
        if nccl::is_its(domain) {
            pushed.nccl.leave();
        }
        Some(pushed.depth(domain))
    })
}

fn with_pushed(change: impl FnOnce(&mut Pushed) -> Option<i32>) -> i32 {
    PUSHED.try_with(|pushed| change(&mut pushed.borrow_mut())).ok().flatten().unwrap_or(NO_DEPTH)
}

impl Pushed {
    fn depth(&self, domain: Domain) -> i32 {
        self.ranges.iter().filter(|range| range.0 == domain).count() as i32
    }
}
