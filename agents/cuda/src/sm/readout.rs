//! Copies the probes' memory from the device, on the agent's thread and a stream of its own.

use std::cell::RefCell;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use agent_channel::Batch;
use agent_runtime::isolation::{self, lock};
use cuda_device::{ContextGuard, Kernels};
use cuda_protocol::{Launch, Message, Work};
use cupti_sys::driver::*;
use cupti_sys::{Error, call, get};

use super::Libraries;
use super::arena::{self, Arena};
use super::clock::{Clock, Reading};
use super::stamps;
use super::table::{Layout, PASSED_OFFSET, Traced, u64_at};

/// The nanoseconds between readings of the device's clock.
const CLOCK_INTERVAL: u64 = 100_000_000;
/// The nanoseconds between partial reports of a long kernel.
const PIECE_INTERVAL: u64 = 150_000_000;
/// Most polls look only at this many bytes of the oldest launches.
const POLL_BUDGET: usize = 4 << 20;
/// So many messages are sent at once, since the program's threads need the same lock.
const BATCH_LEN: u64 = 256;

/// A launch call whose kernels may still be running.
pub struct Pending {
    part: Range<usize>,
    layout: Layout,
    kernels: Vec<Traced>,
    /// A kernel without probes that is timed by stamps.
    stamped: Option<(Work, Launch)>,
    has_stamp: bool,
    /// Whether an earlier copy showed the end. The probes' writes arrive in any order, so only the
    /// copy after that one is complete.
    was_over: bool,
    shown: u64,
}

impl Pending {
    pub fn new(part: Range<usize>, layout: Layout, kernels: Vec<Traced>, has_stamp: bool) -> Self {
        let shown = isolation::now();
        Self { part, layout, kernels, stamped: None, has_stamp, was_over: false, shown }
    }

    /// Without a kernel, it only frees the memory once the last stamp is written.
    pub fn of_stamps(part: Range<usize>, stamped: Option<(Work, Launch)>) -> Self {
        Self { stamped, ..Self::new(part, Layout::new(0, 1, 0), Vec::new(), true) }
    }
}

pub struct Readout {
    libraries: Libraries,
    context: CUcontext,
    kernels: Kernels,
    stream: CUstream,
    pub sm_ids: usize,
    memory: CUdeviceptr,
    /// Pinned host memory for a copy of the probes' memory, followed by a word for the device's
    /// time, and one that releases held streams.
    host_copy: *mut u8,
    arena: Mutex<Arena>,
    incoming: Mutex<Vec<Pending>>,
    /// Held for as long as the device or the host copy is in use.
    reader: Mutex<Reader>,
    is_closed: AtomicBool,
}

struct Reader {
    pending: Vec<Pending>,
    clock: Clock,
    clock_tried: u64,
    polls: u64,
}

// SAFETY: the driver's handles are valid on every thread, and a lock guards the host copy.
unsafe impl Send for Readout {}
// SAFETY: as above.
unsafe impl Sync for Readout {}

impl Readout {
    /// `context` must be current and idle. Destroying it frees what is allocated here. If the
    /// allocation fails, the readout starts closed, and launches appear as instants.
    pub fn new(libraries: Libraries, context: CUcontext, kernels: Kernels) -> Self {
        let clock = Clock::new(Reading { device: 0, host: 0 });
        let mut this = Self {
            stream: null_mut(),
            sm_ids: 0,
            memory: 0,
            host_copy: null_mut(),
            reader: Mutex::new(Reader { pending: Vec::new(), clock, clock_tried: 0, polls: 0 }),
            arena: Mutex::default(),
            incoming: Mutex::default(),
            is_closed: false.into(),
            libraries,
            context,
            kernels,
        };
        if let Err(error) = this.prepare() {
            this.give_up(&error);
        }
        this
    }

    fn prepare(&mut self) -> Result<(), Error> {
        let driver = self.libraries.driver;
        // SAFETY: the calls take only numbers, and the memory that they have just returned.
        unsafe {
            self.stream = get!(driver, cuStreamCreateWithPriority(CU_STREAM_NON_BLOCKING, -100))?;
            self.memory = get!(driver, cuMemAlloc_v2(arena::LEN + arena::ALIGNMENT))?
                .next_multiple_of(arena::ALIGNMENT as u64);
            call!(driver, cuMemsetD8Async(self.memory, 0, arena::LEN, self.stream))?;
            call!(driver, cuStreamSynchronize(self.stream))?;
            self.host_copy =
                get!(driver, cuMemAllocHost_v2(arena::LEN + size_of::<[u64; 2]>()))?.cast();
        }
        self.released().inspect(|word| word.store(0, Ordering::Release));
        self.sm_ids = self.kernels.locate(1)?.sm_ids;
        let first = (0..1000).find_map(|_| self.read_clock().transpose());
        lock(&self.reader).clock =
            Clock::new(first.ok_or(Error::new("the GPU is too busy to read its clock"))??);
        Ok(())
    }

    fn give_up(&self, error: &Error) {
        self.libraries.outbox.fail(error);
        self.is_closed.store(true, Ordering::Relaxed);
    }

    pub fn is_of(&self, context: CUcontext) -> bool {
        self.context == context
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    pub fn address(&self, offset: usize) -> CUdeviceptr {
        self.memory + offset as u64
    }

    /// The word for which a held stream waits.
    pub fn released(&self) -> Option<&AtomicU64> {
        // SAFETY: until the readout is closed, the word is aligned and ours.
        let word = || unsafe { AtomicU64::from_ptr(self.host_copy.add(arena::LEN + 8).cast()) };
        (!self.is_closed()).then(word)
    }

    /// Allocates zeroed memory for a launch, if any is left. Pass it on to [`Self::queue`].
    pub fn take(&self, len: usize) -> Option<Range<usize>> {
        lock(&self.arena).take(len)
    }

    pub fn give_back(&self, part: &Range<usize>) {
        lock(&self.arena).give_back(part);
    }

    pub fn queue(&self, pending: Pending) {
        match pending.has_stamp || !pending.kernels.is_empty() {
            true => lock(&self.incoming).push(pending),
            false => self.give_back(&pending.part),
        }
    }

    /// Reports the launches that have finished. True while others are still pending.
    pub fn poll(&self) -> bool {
        let mut reader = lock(&self.reader);
        reader.pending.append(&mut lock(&self.incoming));
        if reader.pending.is_empty() || self.is_closed() {
            return false;
        }
        reader.polls += 1;
        let budget = if reader.polls.is_multiple_of(8) { arena::LEN } else { POLL_BUDGET };
        if let Err(error) = self.read(&mut reader, budget) {
            self.give_up(&error);
        }
        true
    }

    /// Reports as much as it can, and never touches the context again.
    pub fn close(&self) {
        let mut reader = lock(&self.reader);
        reader.pending.append(&mut lock(&self.incoming));
        if !self.is_closed.swap(true, Ordering::Relaxed) && !reader.pending.is_empty() {
            reader.pending.iter_mut().for_each(|pending| pending.shown = 0);
            let outcome = (0..2).try_for_each(|_| self.read(&mut reader, arena::LEN));
            outcome.unwrap_or_else(|error| self.libraries.outbox.fail(&error));
        }
        for pending in reader.pending.drain(..) {
            pending.kernels.iter().for_each(|kernel| self.lose(kernel));
            if let Some((work, launch)) = pending.stamped {
                self.libraries.outbox.send_blocking(&Message::Kernel(work, launch));
            }
        }
    }

    /// Reports a kernel as an instant, because its probes gave no usable times.
    pub fn lose(&self, kernel: &Traced) {
        self.libraries.outbox.send_blocking(&kernel.untimed());
        self.libraries.outbox.sender().lose(1);
    }

    fn read(&self, reader: &mut Reader, budget: usize) -> Result<(), Error> {
        let (driver, mut mode) = (self.libraries.driver, CU_STREAM_CAPTURE_MODE_RELAXED);
        // SAFETY: the context is live until `close` has returned. Without the relaxed mode, waiting
        // for our stream would break a capture on another thread.
        unsafe {
            let _current = ContextGuard::push(driver, self.context)?;
            call!(driver, cuThreadExchangeStreamCaptureMode(&mut mode))?;
            let outcome = self.read_in_context(reader, budget);
            call!(driver, cuThreadExchangeStreamCaptureMode(&mut mode)).and(outcome)
        }
    }

    fn read_in_context(&self, reader: &mut Reader, budget: usize) -> Result<(), Error> {
        let (driver, now) = (self.libraries.driver, isolation::now());
        if now - reader.clock_tried > CLOCK_INTERVAL {
            reader.clock_tried = now;
            self.read_clock()?.inspect(|&reading| reader.clock.update(reading));
        }
        let mut used = 0;
        let fits = |pending: &&Pending| {
            let before = used;
            used += pending.part.len();
            before < budget
        };
        let count = reader.pending.iter().take_while(fits).count();
        // SAFETY: each run lies within both memories, and the host copy is read only after the copies.
        let host_copy = unsafe {
            for run in
                arena::joined(reader.pending[..count].iter().map(|pending| pending.part.clone()))
            {
                call!(
                    driver,
                    cuMemcpyDtoHAsync_v2(
                        self.host_copy.add(run.start).cast(),
                        self.address(run.start),
                        run.len(),
                        self.stream
                    )
                )?;
            }
            call!(driver, cuStreamSynchronize(self.stream))?;
            std::slice::from_raw_parts(self.host_copy, arena::LEN)
        };
        let (outbox, batch) = (self.libraries.outbox, RefCell::new(Batch::default()));
        let send = |message: Message<'_>| {
            batch.borrow_mut().add(&message);
            if batch.borrow().count() == BATCH_LEN {
                outbox.send_all_blocking(&batch.take());
            }
        };
        let done = reader.pending.extract_if(..count, |pending| {
            self.advance(pending, &host_copy[pending.part.clone()], &reader.clock, now, &send)
        });
        let parts: Vec<_> = done.map(|pending| pending.part).collect();
        outbox.send_all_blocking(&batch.take());
        // SAFETY: each run lies within the device's memory, and no kernel writes there any more.
        unsafe {
            for run in arena::joined(parts.iter().cloned()) {
                call!(driver, cuMemsetD8Async(self.address(run.start), 0, run.len(), self.stream))?;
            }
            call!(driver, cuStreamSynchronize(self.stream))?;
        }
        let mut arena = lock(&self.arena);
        parts.iter().for_each(|part| arena.give_back(part));
        Ok(())
    }

    /// Reports what is new in a launch call's memory. True once the call is fully reported.
    fn advance(
        &self,
        pending: &mut Pending,
        bytes: &[u8],
        clock: &Clock,
        now: u64,
        send: &impl Fn(Message<'_>),
    ) -> bool {
        let (layout, passed) = (pending.layout, u64_at(bytes, PASSED_OFFSET));
        if pending.was_over {
            pending
                .stamped
                .inspect(|&(work, launch)| send(stamps::report(work, launch, bytes, clock)));
            let starts_of = |kernel: &Traced| kernel.starts(&bytes[kernel.offset..], layout);
            let starts: Vec<_> = pending.kernels.iter().map(starts_of).collect();
            let mut firsts: Vec<_> = starts.iter().flatten().map(|starts| starts.0).collect();
            firsts.sort_unstable();
            for (kernel, starts) in pending.kernels.iter().zip(starts) {
                // In a graph, a kernel is taken to have ended when the next one starts.
                let next = |(_, last)| firsts.get(firsts.partition_point(|&first| first <= last));
                let passed = starts.and_then(next).copied().or(pending.has_stamp.then_some(passed));
                if !kernel.report(&bytes[kernel.offset..], layout, clock, passed, send) {
                    self.lose(kernel);
                }
            }
            return true;
        }
        pending.was_over = match pending.has_stamp {
            true => passed > 0,
            false => {
                pending.kernels.iter().all(|kernel| kernel.is_over(&bytes[kernel.offset..], layout))
            }
        };
        if !pending.was_over && now.saturating_sub(pending.shown) > PIECE_INTERVAL {
            pending.shown = now;
            for kernel in &mut pending.kernels {
                kernel.report_so_far(&bytes[kernel.offset..], layout, clock, now, send);
            }
        }
        false
    }

    /// Reads the device's clock: a kernel writes its time to host memory, which the host polls. The
    /// error is one transfer over the bus, however long the kernel was queued. `None` on a timeout.
    fn read_clock(&self) -> Result<Option<Reading>, Error> {
        // SAFETY: the word is aligned, pinned and ours, and the device can write to it.
        let word = unsafe { AtomicU64::from_ptr(self.host_copy.add(arena::LEN).cast()) };
        word.store(0, Ordering::SeqCst);
        let mut last_empty = isolation::now();
        // SAFETY: as above; the context is current.
        unsafe { self.kernels.stamp(self.stream, word.as_ptr() as u64) }?;
        let start = isolation::now();
        loop {
            let (before, device, host) =
                (isolation::now(), word.load(Ordering::SeqCst), isolation::now());
            if device != 0 || host - start > 1_000_000 {
                // The reading counts only if this thread was looking when the time arrived.
                return Ok(
                    (device != 0 && host - last_empty < 2000).then_some(Reading { device, host })
                );
            }
            last_empty = before;
        }
    }
}
