//! The process's end of the ring, and the sites that were sent through it.

use std::cell::Cell;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, Once, OnceLock};

use agent_channel::Producer;
use agent_runtime::isolation::{self, lock};
use agent_runtime::python::Frame;
use parallel_protocol::{Activity, Caller, MAX_DEFINITIONS, Message, OpenMpState, Output};
use rustc_hash::FxHashMap;

/// What tells sites apart.
#[derive(PartialEq, Eq, Hash)]
pub enum Site {
    /// By the number of an MPI function, and its caller.
    Native(usize, u64),
    Python(usize, Frame),
    OpenMp(OpenMpState, u64),
    Kokkos(Box<[u8]>),
}

pub struct Outbox {
    ring: Producer,
    sites: FxHashMap<Site, u32>,
    /// The addresses of the mappings that were sent.
    mappings: Vec<Range<u64>>,
    pub mpi: Option<Box<crate::mpi::Process>>,
}

/// A part of the ring, and how much of it is filled.
struct Room<'a> {
    bytes: &'a mut [u8],
    len: usize,
}

impl Output for Room<'_> {
    #[inline(always)]
    fn put(&mut self, byte: u8) {
        self.bytes[self.len] = byte;
        self.len += 1;
    }

    #[inline(always)]
    fn put_first(&mut self, bytes: [u8; 8], len: usize) {
        self.bytes[self.len..][..8].copy_from_slice(&bytes);
        self.len += len;
    }
}

/// It is empty until the first attempt to connect, and is never freed. A forked child gets its own.
type Slot = OnceLock<Option<Mutex<Outbox>>>;

static CURRENT: AtomicPtr<Slot> = AtomicPtr::new(ptr::null_mut());

thread_local!(static THREAD: Cell<u32> = const { Cell::new(0) });

/// Locks the outbox. `None` if this process cannot reach the recorder. Make no call that can block
/// while holding it.
#[inline(always)]
pub fn get() -> Option<MutexGuard<'static, Outbox>> {
    // SAFETY: a slot is never freed.
    let slot = unsafe { CURRENT.load(Ordering::Acquire).as_ref() }.or_else(new_slot)?;
    slot.get_or_init(connect).as_ref().map(lock)
}

#[cold]
fn new_slot() -> Option<&'static Slot> {
    let (none, fresh) = (ptr::null_mut(), Box::into_raw(Box::default()));
    let _ = CURRENT.compare_exchange(none, fresh, Ordering::AcqRel, Ordering::Acquire);
    // SAFETY: a slot is never freed.
    unsafe { CURRENT.load(Ordering::Acquire).as_ref() }
}

fn connect() -> Option<Mutex<Outbox>> {
    extern "C" fn in_child() {
        CURRENT.store(ptr::null_mut(), Ordering::Release);
        THREAD.set(0);
        crate::mpi::forget();
    }
    static ONCE: Once = Once::new();
    // SAFETY: the library is linked so that it is never unloaded.
    ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    let ring = agent_channel::connect(isolation::own_directory()?).ok()?;
    let (sites, mappings, mpi) = Default::default();
    Some(Mutex::new(Outbox { ring, sites, mappings, mpi }))
}

/// The calling thread's id.
pub fn thread() -> u32 {
    if THREAD.get() == 0 {
        // SAFETY: the call takes nothing.
        THREAD.set(unsafe { libc::syscall(libc::SYS_gettid) } as u32);
    }
    THREAD.get()
}

pub fn notice(text: &str) {
    get().map(|mut outbox| outbox.send(Some(Message::Notice(text))));
}

impl Outbox {
    /// False if the ring is full. The message can then be tried again later.
    pub fn define(&mut self, message: &Message<'_>) -> bool {
        self.ring.push(message)
    }

    /// Sends a message, or counts it as lost. `None` is one whose definitions could not be sent.
    #[inline(always)]
    pub fn send(&mut self, message: Option<Message<'_>>) -> bool {
        let is_sent = match (&message, message.as_ref().and_then(Message::longest_encoding)) {
            (Some(message), Some(room)) => self.ring.push_in_place(
                room,
                #[inline(always)]
                |bytes| {
                    let mut room = Room { bytes, len: 0 };
                    message.encode(&mut room);
                    room.len
                },
            ),
            _ => false,
        };
        is_sent || self.send_slowly(message)
    }

    #[cold]
    fn send_slowly(&mut self, message: Option<Message<'_>>) -> bool {
        let is_sent = message.is_some_and(|message| self.ring.push(&message));
        if !is_sent {
            self.ring.count_lost(1);
        }
        is_sent
    }

    #[inline]
    pub fn known_site(&self, site: &Site) -> Option<u32> {
        self.sites.get(site).copied()
    }

    /// The number of a site, which is sent if it is new. `None` if there is no room for it.
    pub fn site(&mut self, site: Site, activity: Activity<'_>, caller: Caller<'_>) -> Option<u32> {
        let (known, number) = (self.known_site(&site), self.sites.len());
        if known.is_some() || number >= MAX_DEFINITIONS {
            return known;
        }
        if let Caller::Native(address) = caller {
            self.send_mapping(address);
        }
        let is_sent = self.define(&Message::Site(activity, caller));
        is_sent.then(|| *self.sites.entry(site).or_insert(number as u32))
    }

    /// The process may be gone before the recorder could read its map.
    fn send_mapping(&mut self, address: u64) {
        if self.mappings.iter().any(|range| range.contains(&address)) {
            return;
        }
        let addresses = |line: &[u8]| {
            let first = str::from_utf8(line.split(|&byte| byte == b' ').next()?).ok()?;
            let (start, end) = first.split_once('-')?;
            Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
        };
        for line in std::fs::read("/proc/self/maps").unwrap_or_default().split(|&c| c == b'\n') {
            if let Some(range) = addresses(line).filter(|range| range.contains(&address))
                && self.define(&Message::Mapping(line))
            {
                self.mappings.push(range);
            }
        }
    }
}
