//! Reads what a call does from its arguments, before and after the library has run it.
//!
//! Pointers are trusted as far as MPI itself trusts them: only what the standard makes the caller
//! give is read, and results only after a call that has succeeded.
//!
//! Much is inlined, so that a wrapper for one kind of call holds only what that kind needs.

use parallel_protocol::{Envelope, Step, Transfer};
use rustc_hash::FxHashSet;

use super::communicators::Communicators;
use super::functions::{
    Amount, CREATE_HANDLE, Collective, Completes, DESTROY_HANDLE, FREQUENT, Kind, Mode,
};
use super::library::{Library, STATUS_WORDS};
use crate::outbox::Outbox;
use crate::wrappers::Call;

/// How many of a wait's requests are named beforehand, to show for whom it hangs.
const MAX_AWAITED: usize = 64;

/// What the threads of a process share.
#[derive(Default)]
pub struct Process {
    pub communicators: Communicators,
    /// The request handles that were given to receives. Only these get a status.
    receives: FxHashSet<usize>,
}

/// What a thread keeps from before a call until after it.
#[derive(Default)]
pub struct Scratch {
    pub steps: Vec<Step>,
    /// The library overwrites the handles of those that it completes.
    requests: Vec<usize>,
    /// Lent to a call that ignores its statuses.
    statuses: Vec<[u64; STATUS_WORDS]>,
}

/// One call, and the library that it goes to. `K` is the position of its kind among the frequent
/// ones, or lies past them.
pub struct Arguments<'a, const K: usize> {
    pub library: &'a Library,
    pub call: &'a mut Call,
    pub kind: &'static Kind,
    /// Whether counts are `MPI_Count`, as in the functions that end with `_c`.
    pub is_large: bool,
}

impl<const K: usize> Arguments<'_, K> {
    #[inline(always)]
    pub fn kind(&self) -> Kind {
        const { if K < FREQUENT.len() { Some(FREQUENT[K]) } else { None } }.unwrap_or(*self.kind)
    }

    /// The bytes of the count at one position, and of the type at another.
    #[inline(always)]
    fn bytes(&self, count: usize, datatype: usize) -> u64 {
        let count = self.call.words[count];
        let count = if self.is_large { count as i64 } else { (count as i32).into() };
        self.library.bytes(count, self.call.words[datatype])
    }

    #[inline(always)]
    fn handle(&self, position: usize) -> usize {
        self.library.handle(self.call.words[position])
    }

    /// The handle that an argument points to.
    #[inline(always)]
    fn handle_behind(&self, position: usize, index: usize) -> usize {
        // SAFETY: see the module's comment.
        unsafe { self.library.handle_at(self.call.words[position], index) }
    }

    /// The same for an `int`.
    fn int_behind(&self, position: usize, index: usize) -> i32 {
        let array = self.call.words[position] as *const i32;
        // SAFETY: see the module's comment.
        if array.is_null() { 0 } else { unsafe { *array.add(index) } }
    }

    /// The position of the status or statuses that the agent needs.
    #[inline(always)]
    fn status_position(&self) -> Option<usize> {
        match self.kind() {
            Kind::Receive(Mode::Blocking) => Some(6),
            Kind::Exchange(Mode::Blocking, source) => Some(source + 3),
            Kind::Probe { matches: true, status, .. } => Some(status),
            Kind::Complete { which: Completes::Several, .. } => Some(4),
            Kind::Complete { which, is_test } => Some(1 + which as usize + usize::from(is_test)),
            _ => None,
        }
    }

    #[inline(always)]
    fn status(&self, index: usize) -> Option<parallel_protocol::Status> {
        let first = self.call.words[self.status_position()?];
        // SAFETY: the call has filled it in, in the caller's memory or in that which was lent.
        (first != 0)
            .then(|| unsafe { self.library.status(first + index * self.library.status_len) })
    }

    /// Copies the requests, and lends statuses. It needs no lock, which keeps polling cheap.
    #[inline(always)]
    pub fn prepare(&mut self, scratch: &mut Scratch) {
        scratch.steps.clear();
        scratch.requests.clear();
        let (array, count) = match self.kind() {
            Kind::Complete { which: Completes::One, .. } | Kind::Start | Kind::FreeRequest => {
                (0, 1)
            }
            Kind::Complete { .. } | Kind::StartAll => (1, self.call.int(0).max(0) as usize),
            _ => (0, 0),
        };
        for index in 0..count {
            scratch.requests.push(self.handle_behind(array, index));
        }
        if let Some(position) = self.status_position()
            && self.call.words[position] == self.library.ignored_status
        {
            if scratch.statuses.len() < count.max(1) {
                scratch.statuses.resize(count.max(1), Default::default());
            }
            self.call.words[position] = scratch.statuses.as_mut_ptr() as usize;
        }
    }

    /// Whether a test has come back with nothing.
    #[inline(always)]
    pub fn found_nothing(&self, scratch: &Scratch) -> bool {
        let is_idle = || scratch.requests.iter().all(|&it| it == self.library.null_request);
        match self.kind() {
            Kind::Probe { is_test: true, .. } => self.int_behind(3, 0) == 0,
            Kind::Complete { which: Completes::Several, is_test: true } => {
                self.int_behind(2, 0) <= 0
            }
            Kind::Complete { which: Completes::Any, is_test: true } => {
                self.int_behind(3, 0) == 0 || self.int_behind(2, 0) < 0
            }
            Kind::Complete { which, is_test: true } => {
                self.int_behind(1 + which as usize, 0) == 0 || is_idle()
            }
            _ => false,
        }
    }
}

/// A call, with the state that the outbox's lock guards.
pub struct Reader<'a, 'b, const K: usize> {
    pub arguments: &'a Arguments<'b, K>,
    pub process: &'a mut Process,
    pub outbox: &'a mut Outbox,
    pub scratch: &'a mut Scratch,
}

impl<const K: usize> Reader<'_, '_, K> {
    #[inline(always)]
    fn communicator(&mut self, handle: usize) -> Option<u32> {
        self.process.communicators.number(self.arguments.library, self.outbox, handle)
    }

    #[inline(always)]
    fn add(&mut self, step: Option<Step>) {
        if let Some(step) = step {
            self.scratch.steps.push(step);
        }
    }

    /// The tag follows the peer. `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    fn envelope(&mut self, peer: usize, communicator: usize) -> Option<Envelope> {
        let Arguments { library, call, .. } = self.arguments;
        let (peer, tag) = (call.int(peer), call.int(peer + 1));
        (peer >= 0 || peer == library.any_source).then_some(())?;
        let communicator = self.communicator(self.arguments.handle(communicator))?;
        Some(Envelope { communicator, peer, tag })
    }

    #[inline(always)]
    fn send(&mut self, communicator: usize) -> Option<Transfer> {
        Some(Transfer::Send(self.envelope(3, communicator)?, self.arguments.bytes(1, 2)))
    }

    #[inline(always)]
    fn receive(&mut self, source: usize) -> Option<Transfer> {
        self.envelope(source, source + 2).map(Transfer::Receive)
    }

    /// The steps of a call that may block.
    #[inline(always)]
    pub fn before(&mut self) {
        let arguments = self.arguments;
        let step = match arguments.kind() {
            Kind::Send(_) => self.send(5).map(Step::Transfer),
            Kind::Receive(_) => self.receive(3).map(Step::Transfer),
            Kind::Exchange(_, source) => {
                let send = self.send(source + 2);
                self.add(send.map(Step::Transfer));
                self.receive(source).map(Step::Transfer)
            }
            Kind::Probe { .. } => self.receive(0).map(Step::Transfer),
            Kind::Complete { .. } => {
                let awaited = self.scratch.requests.iter().take(MAX_AWAITED);
                return self.scratch.steps.extend(awaited.map(|&it| Step::Await(it as u64)));
            }
            Kind::Collective(_, collective) => self.collective(collective, None),
            Kind::Create { is_collective: true, .. } => {
                self.meet(CREATE_HANDLE, arguments.handle(0))
            }
            Kind::Finalize => self.meet(DESTROY_HANDLE, arguments.library.world),
            Kind::FreeCommunicator => {
                return self.process.communicators.free(arguments.handle_behind(0, 0));
            }
            Kind::Other(amount) => {
                amount.map(|(count, of)| Step::Bytes(arguments.bytes(count, of)))
            }
            _ => None,
        };
        self.add(step);
    }

    /// A collective that moves none of the program's data.
    fn meet(&mut self, operation: u8, handle: usize) -> Option<Step> {
        let communicator = self.communicator(handle)?;
        self.arguments.library.size(handle)?;
        let (root, sent, received, request) = Default::default();
        Some(Step::Collective { operation, communicator, root, sent, received, request })
    }

    /// `None` on an inter-communicator, where other arguments count.
    fn collective(&mut self, collective: Collective, request: Option<u64>) -> Option<Step> {
        let (arguments, handle) = (self.arguments, self.arguments.handle(collective.communicator));
        let Arguments { library, call, is_large, .. } = arguments;
        let (communicator, size) = (self.communicator(handle)?, library.size(handle)?);
        let bytes = |amount| match amount {
            Amount::Nothing => 0,
            Amount::UnlessInPlace(buffer) if call.words[buffer] == library.in_place => 0,
            Amount::UnlessInPlace(buffer) => arguments.bytes(buffer + 1, buffer + 2),
            Amount::Block(count) => arguments.bytes(count, count + 1),
            Amount::BlockForEach(count) => {
                arguments.bytes(count, count + 1).saturating_mul(size.into())
            }
            Amount::Blocks(counts, datatype) => {
                let half = |index| i64::from(arguments.int_behind(counts, index) as u32);
                let count = |rank| match is_large {
                    true => half(2 * rank) | half(2 * rank + 1) << 32,
                    false => half(rank),
                };
                let total = (0..size as usize).map(count).fold(0, i64::saturating_add);
                library.bytes(total, call.words[datatype])
            }
        };
        let root = collective.has_root.then(|| call.int(collective.communicator - 1) as u32);
        let (operation, sent, received) =
            (collective.operation, bytes(collective.sent), bytes(collective.received));
        Some(Step::Collective { operation, communicator, root, sent, received, request })
    }

    /// The steps of a call that has succeeded, apart from those that `before` has given.
    #[inline(always)]
    pub fn after(&mut self) {
        let (arguments, library) = (self.arguments, self.arguments.library);
        match arguments.kind() {
            Kind::Receive(Mode::Blocking) => self.received(5),
            Kind::Exchange(Mode::Blocking, source) => self.received(source + 2),
            Kind::Probe { matches: true, .. } => self.received(2),
            Kind::Send(Mode::Blocking) => {}
            Kind::Send(mode) => {
                let transfer = self.send(5);
                self.request(mode, 6, transfer)
            }
            Kind::Receive(mode) => {
                let transfer = self.receive(3);
                self.request(mode, 6, transfer)
            }
            Kind::Exchange(mode, source) => {
                let (send, receive) = (self.send(source + 2), self.receive(source));
                self.add(send.map(Step::Transfer));
                self.request(mode, source + 3, receive)
            }
            Kind::Complete { which, .. } => self.completed(which),
            Kind::Start | Kind::StartAll | Kind::FreeRequest => {
                let step =
                    if let Kind::FreeRequest = arguments.kind() { Step::Free } else { Step::Start };
                self.scratch.steps.extend(self.scratch.requests.iter().map(|&it| step(it as u64)));
            }
            Kind::Collective(Mode::Immediate, collective) => {
                let handle = self.new_request(collective.communicator + 1, false);
                let step = self.collective(collective, Some(handle));
                self.add(step);
            }
            Kind::Create { new, .. } => {
                let new = arguments.handle_behind(new, 0);
                self.process.communicators.create(library, new, new)
            }
            Kind::DuplicateLater { new } => {
                let new = arguments.handle_behind(new, 0);
                self.process.communicators.create(library, new, arguments.handle(0))
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn received(&mut self, communicator: usize) {
        let found = self.communicator(self.arguments.handle(communicator));
        let found = found.zip(self.arguments.status(0));
        let step = found.map(|(communicator, status)| Step::Received { communicator, status });
        self.add(step);
    }

    /// The handle that the call has made.
    #[inline(always)]
    fn new_request(&mut self, position: usize, is_receive: bool) -> u64 {
        let handle = self.arguments.handle_behind(position, 0);
        if is_receive {
            self.process.receives.insert(handle);
        } else if self.arguments.library.is_asked_for_statuses() {
            // Otherwise it stays: another thread may have yet to read the status of a receive that
            // had this handle.
            self.process.receives.remove(&handle);
        }
        handle as u64
    }

    #[inline(always)]
    fn request(&mut self, mode: Mode, position: usize, transfer: Option<Transfer>) {
        let handle = self.new_request(position, matches!(transfer, Some(Transfer::Receive(_))));
        let is_persistent = mode == Mode::Persistent;
        self.scratch.steps.push(Step::Request { handle, is_persistent, transfer });
    }

    #[inline(always)]
    fn completed(&mut self, which: Completes) {
        let arguments = self.arguments;
        let count = match which {
            Completes::One | Completes::Any => 1,
            Completes::All => self.scratch.requests.len(),
            Completes::Several => arguments.int_behind(2, 0).max(0) as usize,
        };
        for position in 0..count {
            let index = match which {
                Completes::One | Completes::All => position,
                Completes::Any => arguments.int_behind(2, 0) as usize,
                Completes::Several => arguments.int_behind(3, position) as usize,
            };
            let is_active = |handle: &&usize| **handle != arguments.library.null_request;
            if let Some(&handle) = self.scratch.requests.get(index).filter(is_active) {
                let status =
                    self.process.receives.contains(&handle).then(|| arguments.status(position));
                self.scratch.steps.push(Step::Complete(handle as u64, status.flatten()));
            }
        }
    }
}
