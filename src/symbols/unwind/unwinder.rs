//! The loop that unwinds one stack, frame by frame.

use super::frames_32_bit::{HAS_FRAME_RECORDS, return_addresses};
use super::inference::{Inference, MAX_INFERRED_FRAMES};
use super::jit_rules::JitRules;
use super::known_code::{KnownCode, MAX_FRAMES};
use super::memory::{LiveMemory, Memory};
use super::path::{Activation, Cursor, Frame};
use super::registers::{FP, Registers};
use super::rule::{Rule, Step};
use super::steps::Steps;
use super::truncation::Truncation;
use super::unresolved::{Place, Unresolved};
use crate::clock::Time;
use crate::event::{FrameId, Pid, Tid};
use crate::schema::names;
use crate::symbols::address_space::Program;
use crate::symbols::stacks::Stacks;

/// A caller that is further away than this is taken to be on another stack.
const MAX_FRAME_LEN: u64 = 1 << 20;
/// No further place is looked at once a round of retries has taken this long.
const RETRY_NANOSECONDS: u64 = 100_000;

/// Whose stack is unwound, and when it was copied.
pub struct Origin<'a> {
    pub program: &'a Program,
    pub memory: &'a dyn LiveMemory,
    pub pid: Pid,
    pub tid: Tid,
    pub time: Time,
}

/// How a stack reached its thread's first frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Callers {
    Measured,
    /// The copy ended before that. A marker separates its frames from the inferred ones.
    Inferred,
}

pub struct Unwinder {
    /// Whether to try the machine code, and then the frame pointer, where there is no table.
    has_fallbacks: bool,
    steps: Steps,
    jit_rules: JitRules,
    inference: Option<Inference>,
    unresolved: Unresolved,
    /// The frames of the stack in hand, innermost first.
    path: Vec<Frame>,
    frame_pointer: Rule,
    trampoline: Rule,
}

impl Unwinder {
    pub fn new(has_fallbacks: bool, infers_callers: bool) -> Self {
        Self {
            has_fallbacks,
            steps: Steps::new(has_fallbacks),
            jit_rules: JitRules::default(),
            inference: infers_callers.then(Inference::default),
            unresolved: Unresolved::default(),
            path: Vec::new(),
            frame_pointer: Rule::frame_pointer(),
            trampoline: Rule::two_words(),
        }
    }

    pub fn known_code<'a>(&'a self, stacks: &'a Stacks) -> KnownCode<'a> {
        KnownCode { frames: stacks.known_frames(), steps: self.steps.known() }
    }

    /// Whether it must see each stack of this thread, to infer the callers of later ones.
    pub fn learns_from(&self, tid: Tid) -> bool {
        self.inference.as_ref().is_some_and(|inference| inference.follows(tid))
    }

    /// Appends the frames, innermost first. `registers` are those of [`super::UNWIND_REGISTERS`].
    pub fn walk(
        &mut self,
        stacks: &mut Stacks,
        origin: &Origin<'_>,
        (registers, stack): (&[[u8; 8]], &[u8]),
        frames: &mut Vec<FrameId>,
    ) -> Result<Callers, Truncation> {
        let registers = Registers::from_perf(registers).ok_or(Truncation::BadUnwindInfo)?;
        self.unwind(stacks, origin, registers, stack, frames)
    }

    /// The same where only the stack pointer and the address are known.
    pub fn walk_from(
        &mut self,
        stacks: &mut Stacks,
        origin: &Origin<'_>,
        sp_and_pc: (u64, u64),
        stack: &[u8],
        frames: &mut Vec<FrameId>,
    ) -> Result<Callers, Truncation> {
        self.unwind(stacks, origin, Registers::from_sp_and_pc(sp_and_pc), stack, frames)
    }

    /// Like [`Self::walk`]. It uses no unwind tables, so the stack always counts as truncated.
    pub fn walk_32_bit(
        &mut self,
        stacks: &mut Stacks,
        &Origin { program, time, .. }: &Origin<'_>,
        (registers, stack): (&[[u8; 8]], &[u8]),
        frames: &mut Vec<FrameId>,
    ) -> Result<Callers, Truncation> {
        let registers = Registers::from_perf(registers).ok_or(Truncation::BadUnwindInfo)?;
        let pointer = registers.get(FP).filter(|_| self.has_fallbacks && HAS_FRAME_RECORDS);
        let returns = return_addresses(registers.sp() as u32, pointer.unwrap_or(0) as u32, stack);
        // A return address can lie in the line, or even the function, after the call.
        let callers = returns.map(|address| u64::from(address.wrapping_sub(1)));
        for address in [registers.pc()].into_iter().chain(callers).take(MAX_FRAMES) {
            let mapping = program.space.find(address).ok_or(Truncation::BadUnwindInfo)?;
            frames.push(stacks.program_frame(program, Some(mapping), address, time).0);
        }
        Err(Truncation::UsedFramePointer)
    }

    fn unwind(
        &mut self,
        stacks: &mut Stacks,
        origin: &Origin<'_>,
        registers: Registers,
        stack: &[u8],
        frames: &mut Vec<FrameId>,
    ) -> Result<Callers, Truncation> {
        let copy = Memory::new(registers.sp(), stack);
        copy.load_top();
        let mut cursor = Cursor { registers, is_return: false, cfa: None };
        self.path.clear();
        let outcome = self.follow(stacks, origin, &mut cursor, &copy, MAX_FRAMES);
        frames.extend(self.path.iter().map(|frame| frame.id));
        if outcome != Err(Truncation::TooDeep) || self.inference.is_none() {
            if let (Ok(()), Some(inference)) = (outcome, &mut self.inference) {
                inference.add_whole(origin.tid, &self.path);
            }
            return outcome.map(|()| Callers::Measured);
        }
        let measured = self.path.len();
        let is_whole = self.follow_live(stacks, origin, cursor, copy);
        let ((measured, live), len) = (self.path.split_at(measured), frames.len());
        frames.push(stacks.marker(names::INFERRED_CALLERS));
        let caller = live.get(1).and_then(|frame| origin.program.space.find(frame.address));
        let live = (is_whole.then_some(live), caller.is_some_and(|mapping| mapping.is_libc()));
        let thread = (origin.tid, origin.memory);
        if self.inference.as_mut().is_some_and(|it| it.complete(thread, measured, live, frames)) {
            return Ok(Callers::Inferred);
        }
        frames.truncate(len);
        if let (Some(last), &Origin { pid, tid, time, .. }) = (measured.last(), origin) {
            self.unresolved.add(Place { pid, tid, end: last.activation, cursor, sampled_at: time });
        }
        Err(Truncation::TooDeep)
    }

    /// Whether there is something for [`Self::retry`] to do.
    pub fn has_unresolved(&self) -> bool {
        !self.unresolved.is_empty()
    }

    /// Looks again for the callers at the places where stacks were recently cut. `process` gives a
    /// process's program, and its memory as it is `now`.
    pub fn retry<'a, M: LiveMemory>(
        &mut self,
        stacks: &mut Stacks,
        now: Time,
        process: impl Fn(Pid) -> Option<(&'a Program, M)>,
    ) {
        self.unresolved.expire(now);
        for _ in 0..self.unresolved.len() {
            let Some(place @ Place { pid, tid, cursor, .. }) = self.unresolved.take_next() else {
                break;
            };
            let Some((program, memory)) = process(pid) else { continue };
            let origin = Origin { program, memory: &memory, pid, tid, time: place.sampled_at };
            self.path.clear();
            let no_copy = Memory::new(cursor.registers.sp(), &[]);
            let is_resolved = self.follow_live(stacks, &origin, cursor, no_copy)
                && (self.inference.as_mut())
                    .is_some_and(|inference| inference.add_if_proven((tid, &memory), &self.path));
            if !is_resolved {
                self.unresolved.add(place);
            }
            if Time::now().since(now) > RETRY_NANOSECONDS {
                break;
            }
        }
    }

    /// Adds the cursor's frame to the path, and then its callers as the running process shows them.
    /// Tells whether they reach the thread's first frame.
    fn follow_live(
        &mut self,
        stacks: &mut Stacks,
        origin: &Origin<'_>,
        mut cursor: Cursor,
        copy: Memory<'_>,
    ) -> bool {
        let (first, near) = (self.path.len(), cursor.cfa.unwrap_or(cursor.registers.sp()));
        let memory = Memory { rest: Some((origin.memory, near)), ..copy };
        let outcome = self.follow(stacks, origin, &mut cursor, &memory, MAX_INFERRED_FRAMES);
        // oneDNN's kernels move their stack pointer into a buffer, which says nothing of the caller.
        // The cursor's frame may also be the last of those that were measured.
        for frame in self.path.iter_mut().take(first + 1).skip(first.saturating_sub(1)) {
            if near.wrapping_sub(frame.activation.sp) > MAX_FRAME_LEN {
                frame.activation = Activation { sp: near.wrapping_sub(8), function: 0 };
            }
        }
        outcome.is_ok()
    }

    /// Adds up to `limit` frames to the path. The cursor is left at the last of them.
    fn follow(
        &mut self,
        stacks: &mut Stacks,
        &Origin { program, memory: live, pid, time, .. }: &Origin<'_>,
        cursor: &mut Cursor,
        memory: &Memory<'_>,
        limit: usize,
    ) -> Result<(), Truncation> {
        let mut outcome = Ok(());
        for _ in 0..limit {
            let (registers, is_return) = (&cursor.registers, cursor.is_return);
            // A return address can lie in the line, or even the function, after the call.
            let address = registers.pc().wrapping_sub(is_return.into());
            let mapping = program.space.find(address).ok_or(Truncation::BadUnwindInfo)?;
            let (id, is_python) = stacks.program_frame(program, Some(mapping), address, time);
            let step = self.steps.get(id, (mapping, time), (address, is_return));
            let distance = if let Step::By(rule) = step { rule.distance } else { None };
            let function = address.wrapping_sub(distance.unwrap_or(mapping.file_offset(address)));
            let activation = Activation { sp: registers.sp(), function };
            self.path.push(Frame { id, address, distance, activation });
            let rule = match step {
                Step::By(rule) => rule,
                Step::Outermost => return outcome,
                // At its one call, CPython's trampoline has two words on the stack. The lower is
                // the frame pointer, in the releases that keep one.
                Step::NoTable if is_python && is_return => {
                    let keeps_pointer = registers.get(FP) == Some(registers.sp());
                    if keeps_pointer { &self.frame_pointer } else { &self.trampoline }
                }
                Step::NoTable if self.has_fallbacks && !is_python => {
                    let derived = match mapping.is_generated() && outcome.is_ok() {
                        true => self.jit_rules.get((pid, live, time), registers.pc(), is_return),
                        false => None,
                    };
                    let leads_to_code = |rule: &&Rule| match rule.caller(registers, memory) {
                        Ok(caller) => program.space.find(caller.pc()).is_some(),
                        Err(truncation) => truncation == Truncation::TooDeep,
                    };
                    derived.filter(leads_to_code).unwrap_or_else(|| {
                        outcome = Err(Truncation::UsedFramePointer);
                        &self.frame_pointer
                    })
                }
                Step::NoTable => return Err(Truncation::BadUnwindInfo),
            };
            // A frame pointer may hold anything, so it is not followed into the running process.
            if outcome.is_err() && memory.rest.is_some() {
                return outcome;
            }
            let caller = rule.caller(registers, memory).map_err(|truncation| {
                cursor.cfa = rule.cfa(registers, memory);
                // After a frame pointer that may be wrong, leaving the copy does not mean a deep stack.
                outcome.map_or(Truncation::BadUnwindInfo, |()| truncation)
            })?;
            // Outside the copy, the caller may be on another stack.
            if !caller.is_outside_of(registers) && memory.rest.is_none() {
                return Err(Truncation::BadUnwindInfo);
            }
            *cursor = Cursor { registers: caller, is_return: !rule.is_signal, cfa: None };
        }
        Err(Truncation::BadUnwindInfo)
    }
}
