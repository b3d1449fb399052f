//! Makes a stack of each sample, and keeps count of those that are not whole.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use indicatif::HumanCount;
use perf_event_open_sys::bindings::{PERF_CONTEXT_KERNEL, PERF_CONTEXT_MAX, PERF_CONTEXT_USER};
use rustc_hash::FxHashMap;

use super::blocked::Blocked;
use super::page_cache::{PageCache, ProcessPages};
use super::parallel_unwinding::{Round, UnwoundStacks};
use super::{Config, Unwind};
use crate::clock::Time;
use crate::event::{FrameId, Pid, StackId, Tid};
use crate::schema::{ArchiveProperty, StackCounts};
use crate::source::perf::Stack;
use crate::spool::Sink;
use crate::symbols::{AddressSpace, Callers, Origin, Program, Stacks, Truncation, Unwinder};

/// The pause between drains while callers cannot be inferred.
const SHORT_PAUSE: Duration = Duration::from_millis(2);

/// The frames of the last walk.
pub struct NativeStack<'a> {
    pub stacks: &'a mut Stacks,
    /// Innermost first.
    pub frames: &'a [FrameId],
    /// Whether unwinding reached the thread's first frame.
    pub is_whole: bool,
}

impl NativeStack<'_> {
    #[inline]
    pub fn id(self, sink: &mut Sink) -> StackId {
        self.stacks.stack(sink, self.frames[0], &self.frames[1..])
    }
}

pub struct Walker {
    pub stacks: Stacks,
    unwinder: Unwinder,
    pages: RefCell<PageCache>,
    frames: Vec<FrameId>,
    pub unwound: UnwoundStacks,
    counts: StackCounts,
    /// The truncated stacks that a longer copy would have taken further.
    too_deep: u64,
    /// What the summary says that those did not fit.
    limit: &'static str,
}

impl Walker {
    pub fn new(stacks: Stacks, config: &Config) -> Self {
        let is_auto = config.unwind == Unwind::Auto;
        let unwinder = Unwinder::new(is_auto, is_auto && config.exceeds_stack_size);
        let limit = if config.exceeds_stack_size { "the stack copy" } else { "--stack-size" };
        let (pages, frames, unwound, counts) = Default::default();
        Self { stacks, unwinder, pages, frames, unwound, counts, too_deep: 0, limit }
    }

    /// Looks again for callers that could not be inferred, and returns how long the next drain may
    /// wait. They come from the running thread, which must be in the same call, so the drains come
    /// faster while that fails.
    pub fn poll<'a>(&mut self, program: impl Fn(Pid) -> Option<&'a Program>) -> Duration {
        let (cache, time) = (&self.pages, Time::now());
        self.unwinder.retry(&mut self.stacks, time, |pid| {
            Some((program(pid)?, ProcessPages { cache, pid, time }))
        });
        if self.unwinder.has_unresolved() { SHORT_PAUSE } else { Duration::MAX }
    }

    pub fn unwind_ahead(&mut self, round: &Round<'_, '_>, spaces: FxHashMap<Pid, AddressSpace>) {
        self.unwound = UnwoundStacks::new(round, spaces, &self.unwinder.known_code(&self.stacks));
    }

    /// The stack of a sample that was taken at `address`.
    #[inline]
    pub fn stack(
        &mut self,
        (program, time): (&Program, Time),
        thread: (Pid, Tid),
        (address, in_kernel): (u64, bool),
        stack: &Stack<'_>,
    ) -> NativeStack<'_> {
        self.frames.clear();
        self.follow_chain(program, time, stack.chain);
        let verdict = self.unwind((program, time), thread, stack);
        if self.frames.is_empty() {
            self.frames.push(match in_kernel {
                true => self.stacks.kernel_frame(address),
                false => {
                    self.stacks.program_frame(program, program.space.find(address), address, time).0
                }
            });
        }
        if let Err(cut) = verdict {
            self.too_deep += u64::from(cut == Truncation::TooDeep && stack.is_full);
            self.frames.push(self.stacks.cut_marker());
        }
        let is_whole = verdict.is_ok() && !stack.registers.is_empty();
        NativeStack { stacks: &mut self.stacks, frames: &self.frames, is_whole }
    }

    /// It has no frames if the kernel does not tell where the thread is.
    pub fn stack_of_blocked(
        &mut self,
        (program, time): (&Program, Time),
        (pid, tid): (Pid, Tid),
    ) -> NativeStack<'_> {
        self.frames.clear();
        let mut is_whole = false;
        if let Some(Blocked { stack_pointer, address, copy }) = Blocked::find(tid) {
            let (place, frames) = ((stack_pointer, address), &mut self.frames);
            let memory = &ProcessPages { cache: &self.pages, pid, time };
            let at = &Origin { program, memory, pid, tid, time };
            is_whole = self.unwinder.walk_from(&mut self.stacks, at, place, &copy, frames).is_ok();
            self.frames.extend((!is_whole).then(|| self.stacks.cut_marker()));
        }
        NativeStack { stacks: &mut self.stacks, frames: &self.frames, is_whole }
    }

    /// Drops `receipt` once all frames so far have their names in the spool.
    pub fn when_named(&self, receipt: Arc<()>) {
        self.stacks.resolver().when_done(receipt);
    }

    /// Adds the frames that the kernel found itself.
    #[inline]
    fn follow_chain(&mut self, program: &Program, time: Time, chain: &[[u8; 8]]) {
        // The first address of each mode is where it was interrupted. The others are return
        // addresses, which can lie in the line, or even the function, after the call.
        let (mut in_kernel, mut step_back) = (false, 0);
        for entry in chain.iter().map(|&bytes| u64::from_ne_bytes(bytes)) {
            let address = entry.wrapping_sub(std::mem::replace(&mut step_back, 1));
            match entry {
                PERF_CONTEXT_KERNEL | PERF_CONTEXT_USER => {
                    (in_kernel, step_back) = (entry == PERF_CONTEXT_KERNEL, 0)
                }
                PERF_CONTEXT_MAX.. => break,
                _ if in_kernel => self.frames.push(self.stacks.kernel_frame(address)),
                _ => match program.space.find(address) {
                    // Past code without frame pointers, the chain holds whatever the register did.
                    None => break,
                    found => {
                        self.frames.push(self.stacks.program_frame(program, found, address, time).0)
                    }
                },
            }
        }
    }

    #[inline]
    fn unwind(
        &mut self,
        (program, time): (&Program, Time),
        (pid, tid): (Pid, Tid),
        stack: &Stack<'_>,
    ) -> Result<(), Truncation> {
        if stack.registers.is_empty() {
            return Ok(());
        }
        if let Some(frames) = self.unwound.get((pid, tid), time, &program.space)
            && !self.unwinder.learns_from(tid)
        {
            self.frames.extend_from_slice(frames);
            self.counts.unwound += 1;
            return Ok(());
        }
        let copied = (stack.registers, stack.copy);
        let walk = if stack.is_32_bit { Unwinder::walk_32_bit } else { Unwinder::walk };
        let memory = &ProcessPages { cache: &self.pages, pid, time };
        let (origin, in_kernel) = (Origin { program, memory, pid, tid, time }, self.frames.len());
        let outcome = walk(&mut self.unwinder, &mut self.stacks, &origin, copied, &mut self.frames);
        // During an exec, the registers are still the old program's, and there is no user stack.
        if in_kernel > 0 && self.frames.len() == in_kernel && stack.copy.is_empty() {
            return Ok(());
        }
        self.counts.unwound += 1;
        self.counts.cut += u64::from(outcome != Ok(Callers::Measured));
        self.counts.joined += u64::from(outcome == Ok(Callers::Inferred));
        outcome.map(drop)
    }

    pub fn finish(self, sink: &mut Sink) {
        let Self { counts: counts @ StackCounts { unwound, cut, joined }, too_deep, .. } = self;
        if unwound == 0 {
            return;
        }
        sink.property(ArchiveProperty::UnwoundStacks, unwound);
        sink.property(ArchiveProperty::CutStacks, cut);
        sink.property(ArchiveProperty::JoinedStacks, joined);
        let mut text = counts.to_string();
        if too_deep > 0 {
            text += &format!("; {} did not fit {}", HumanCount(too_deep), self.limit);
        }
        sink.remark("stacks", text);
    }
}
