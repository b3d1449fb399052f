//! Captures the CPU stack at launches and other calls. Each distinct stack is sent once, and records
//! refer to it by number.
//!
//! Where calls come too fast to unwind each, a call reuses the last stack of its site. A site is
//! known by what is cheap to read: the depth of the stack, the innermost Python frames, the function
//! that is called, and what it submits.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Mutex, OnceLock};

use agent_runtime::isolation::{self, lock};
use agent_runtime::python::{self, Interpreter};
use agent_runtime::unwind::StackWalker;
use cuda_protocol::{MAX_DEFINITIONS, Message};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::calls::Call;
use crate::connection::{self, Connection};
use crate::cost::Cost;
use crate::outbox::Outbox;
use crate::python_lines::PythonLines;
use crate::stack_budget::StackBudget;

/// Libraries whose frames lie between the program's call and the agent's callback.
const SKIPPED_LIBRARIES: [&str; 4] =
    ["libvesper-agent.so", "libcupti.so", "libsanitizer-public.so", "libcuda.so"];
/// When a thread has cached this many stacks, it forgets them.
const MAX_KNOWN: usize = 1 << 14;
/// The share of a thread's time that unwinding may take, and its most of a user's budget.
const SHARE: f64 = 0.005;
const PART_OF_BUDGET: f64 = 0.2;
/// How many Python frames tell sites apart. In PyTorch, the fourth is the caller of a module.
const SITE_FRAMES: usize = 4;

static PYTHON: OnceLock<Interpreter> = OnceLock::new();

pub struct Stacks {
    outbox: &'static Outbox,
    cost: &'static Cost,
    share: f64,
    sent: Mutex<Sent>,
}

/// What has been sent to the recorder so far.
#[derive(Default)]
struct Sent {
    stacks: usize,
    /// The start of each mapping, by its end. It is valid while `unloads` is the loader's count of
    /// unloaded files.
    mappings: BTreeMap<u64, u64>,
    unloads: u64,
    python_lines: PythonLines,
}

struct Thread {
    walker: StackWalker,
    python: Option<python::Reader>,
    python_frames: Vec<python::Frame>,
    /// The return addresses, and then a hash of each Python frame.
    key: Vec<u64>,
    known: FxHashMap<Box<[u64]>, u32>,
    /// The last stack of each site, by the site's hash.
    sites: FxHashMap<u64, u32>,
    budget: Option<StackBudget>,
    unloads: u64,
}

thread_local! {
    static THREAD: RefCell<Thread> = RefCell::new(Thread {
        walker: StackWalker::new(&SKIPPED_LIBRARIES),
        python: PYTHON.get().map(python::Reader::new),
        python_frames: Vec::new(),
        key: Vec::new(),
        known: FxHashMap::default(),
        sites: FxHashMap::default(),
        budget: None,
        unloads: 0,
    });
}

impl Stacks {
    pub fn new(connection: &'static Connection) -> Self {
        if let Some(interpreter) = connection.settings.with_python.then(Interpreter::find).flatten()
        {
            PYTHON.get_or_init(|| interpreter);
        }
        let share = connection.settings.budget.map_or(SHARE, |all| SHARE.min(all * PART_OF_BUDGET));
        Self { outbox: &connection.outbox, cost: &connection.cost, share, sent: Mutex::default() }
    }

    /// The number of the calling thread's stack, and whether it is reused. `None` if there is no
    /// room to send it.
    pub fn capture(&self, call: &Call) -> Option<(u32, bool)> {
        let found = THREAD.try_with(|thread| self.find(&mut thread.borrow_mut(), call)).ok()?;
        found.or_else(|| {
            self.outbox.sender().lose(1);
            None
        })
    }

    fn find(&self, thread: &mut Thread, call: &Call) -> Option<(u32, bool)> {
        let mut site = FxBuildHasher.build_hasher();
        let depth = (&raw const site).addr();
        (depth, std::ptr::from_ref(call.function), call.subject()).hash(&mut site);
        thread.python.iter_mut().for_each(|reader| reader.hash_innermost(SITE_FRAMES, &mut site));
        let budget =
            thread.budget.get_or_insert_with(|| StackBudget::new(self.share, isolation::now()));
        if let (false, Some(&number)) = (budget.is_due(), thread.sites.get(&site.finish())) {
            return Some((number, true));
        }
        let (start, number, end) = (isolation::now(), self.capture_on(thread), isolation::now());
        thread.budget.iter_mut().for_each(|budget| budget.charge(start, end));
        self.cost.add(end - start);
        thread.sites.insert(site.finish(), number?);
        Some((number?, false))
    }

    fn capture_on(&self, thread: &mut Thread) -> Option<u32> {
        let Thread { walker, python, python_frames, key, known, sites, unloads, .. } = thread;
        let now = walker.refresh();
        if std::mem::replace(unloads, now) != now || known.len().max(sites.len()) > MAX_KNOWN {
            known.clear();
            sites.clear();
        }
        key.clear();
        python_frames.clear();
        let is_whole = walker.walk(key);
        let native_len = key.len();
        python.iter_mut().for_each(|reader| reader.walk(python_frames));
        key.extend(python_frames.iter().map(|frame| FxBuildHasher.hash_one(frame)));
        if let Some(&number) = known.get(&key[..]) {
            return Some(number);
        }

        let (sent, addresses) = (&mut *lock(&self.sent), key[..native_len].to_vec());
        self.send_mappings(sent, &addresses, now)?;
        let python = match python {
            Some(reader) => sent.python_lines.number(python_frames, reader, self.outbox)?,
            None => Vec::new(),
        };
        let stack = Message::Stack { thread: connection::thread(), addresses, python, is_whole };
        (sent.stacks < MAX_DEFINITIONS && self.outbox.sender().try_send(&stack)).then(|| {
            sent.stacks += 1;
            *known.entry(key[..].into()).or_insert(sent.stacks as u32 - 1)
        })
    }

    fn send_mappings(&self, sent: &mut Sent, addresses: &[u64], unloads: u64) -> Option<()> {
        if sent.unloads < unloads {
            (sent.unloads, sent.mappings) = (unloads, BTreeMap::new());
        }
        if !addresses.iter().all(|&address| sent.has_mapping_of(address)) {
            // The process may be gone by the time that the recorder could look for itself.
            let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
            for line in maps.split(|&byte| byte == b'\n') {
                let is_needed = |&(start, end): &(u64, u64)| {
                    sent.mappings.get(&end) != Some(&start)
                        && addresses.iter().any(|address| (start..end).contains(address))
                };
                if let Some((start, end)) = range_of(line).filter(is_needed) {
                    self.outbox.sender().try_send(&Message::Mapping(line)).then_some(())?;
                    sent.mappings.insert(end, start);
                }
            }
        }
        Some(())
    }
}

impl Sent {
    fn has_mapping_of(&self, address: u64) -> bool {
        let mut later = self.mappings.range(address.saturating_add(1)..);
        later.next().is_some_and(|(_, &start)| start <= address)
    }
}

fn range_of(line: &[u8]) -> Option<(u64, u64)> {
    let mut fields = line.split(|byte| b"- ".contains(byte));
    let mut number = || u64::from_str_radix(str::from_utf8(fields.next()?).ok()?, 16).ok();
    number().zip(number())
}
