//! Infers the callers that lie past the end of a stack copy.
//!
//! They are read from the thread's stack as it is now, if its return addresses fit the sample.
//! Otherwise they are those that the same function last had at the same stack address in this
//! thread. Neither is certain, because the thread may have got there by another way.

use rustc_hash::FxHashMap;

use super::call_site::{self, Call};
use super::memory::LiveMemory;
use super::path::{Activation, Frame};
use crate::event::{FrameId, Tid};

/// A stack gets at most this many inferred frames.
pub const MAX_INFERRED_FRAMES: usize = 2048;
/// Past this many entries, a table is emptied. That bounds memory.
const MAX_ENTRIES: usize = 100_000;
/// After this many of a thread's samples, the calls that it is most often in are known.
const WARM_UP_SAMPLES: u32 = 8;

/// A thread that has had a stack longer than its copy.
#[derive(Default)]
struct Thread {
    /// Since the first such stack.
    samples: u32,
    /// Where the copy of its last sample ended, if before the stack did.
    last_end: Option<Activation>,
    /// How many samples before that one ended there too, in a row.
    repeats: u32,
}

#[derive(Default)]
pub struct Inference {
    threads: FxHashMap<Tid, Thread>,
    /// The latest caller of each activation in those threads. A first frame has none.
    callers: FxHashMap<(Tid, Activation), Option<(FrameId, Activation)>>,
    /// The function that each call was last measured to lead to, if a table gives its address.
    callees: FxHashMap<FrameId, Option<u64>>,
    /// By the caller's frame and address, and the function that it calls.
    calls: FxHashMap<(FrameId, u64, u64), Call>,
}

impl Inference {
    pub fn follows(&self, tid: Tid) -> bool {
        self.threads.contains_key(&tid)
    }

    /// Notes a stack that the copy held whole.
    #[inline]
    pub fn add_whole(&mut self, tid: Tid, path: &[Frame]) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            *thread = Thread { samples: thread.samples.saturating_add(1), ..Thread::default() };
            self.learn_callees(path);
            self.learn(tid, path);
        }
    }

    /// Appends the callers of the frames in `measured`, and tells whether it found all of them.
    ///
    /// `live` is the last of those frames and its callers, as the process's memory shows them now.
    /// It is `None` if they do not lead to the thread's first frame. `is_from_libc` says whether
    /// the first of those callers is in the C library.
    pub fn complete(
        &mut self,
        (tid, memory): (Tid, &dyn LiveMemory),
        measured: &[Frame],
        (live, is_from_libc): (Option<&[Frame]>, bool),
        frames: &mut Vec<FrameId>,
    ) -> bool {
        let Some(end) = measured.last().map(|frame| frame.activation) else { return false };
        if self.threads.len() > MAX_ENTRIES {
            self.threads.clear();
        }
        let thread = self.threads.entry(tid).or_default();
        thread.samples = thread.samples.saturating_add(1);
        let is_repeated = thread.last_end.replace(end) == Some(end);
        thread.repeats = if is_repeated { thread.repeats.saturating_add(1) } else { 0 };
        // The C library calls the vDSO by pointer. Threads often lose their CPU in there, so a read
        // finds them in that call, which few samples show.
        let is_lasting = thread.repeats > u32::from(is_from_libc);
        let is_warm = thread.samples > WARM_UP_SAMPLES && !is_from_libc;
        if let Some(live @ [callee, caller, ..]) = live {
            // If the stack now holds an unrelated call, samples have probably shown where it leads.
            let leads_elsewhere =
                self.callees.get(&caller.id).is_some_and(|&to| to != callee.start());
            // One call can lead to many compiled functions, as in OpenMP's runtime.
            let trusts_pointer = match leads_elsewhere {
                true => is_lasting && callee.start().is_some(),
                false => is_lasting || is_warm,
            };
            if self.fits((tid, memory), live, trusts_pointer) {
                self.learn(tid, live);
            }
        }
        self.learn_callees(measured);
        self.learn_calls(tid, measured);
        let mut activation = end;
        for _ in 0..MAX_INFERRED_FRAMES {
            let Some(&caller) = self.callers.get(&(tid, activation)) else { break };
            let Some((frame, outer)) = caller else { return true };
            frames.push(frame);
            activation = outer;
        }
        false
    }

    /// Learns from a stack as it is now, if the machine code proves its innermost call.
    pub fn add_if_proven(&mut self, thread: (Tid, &dyn LiveMemory), live: &[Frame]) -> bool {
        let is_proven = self.fits(thread, live, false);
        if is_proven {
            self.learn(thread.0, live);
        }
        is_proven
    }

    /// Whether each frame can have called the one before it. `trusts_pointer` says whether the
    /// first of those calls may be through a function pointer.
    fn fits(
        &mut self,
        (tid, memory): (Tid, &dyn LiveMemory),
        live: &[Frame],
        trusts_pointer: bool,
    ) -> bool {
        if self.calls.len() > MAX_ENTRIES {
            self.calls.clear();
        }
        let mut needs_proof = !trusts_pointer;
        live.iter().zip(live.iter().skip(1)).all(|(callee, caller)| {
            let check = || call_site::check(caller.address + 1, &callee.code(), memory);
            let key = (caller.id, caller.address, *callee.code().start());
            let is_known = || {
                let known = self.callers.get(&(tid, callee.activation));
                known == Some(&Some((caller.id, caller.activation)))
            };
            match (*self.calls.entry(key).or_insert_with(check), std::mem::take(&mut needs_proof)) {
                (Call::Proven, _) | (Call::Possible, false) => true,
                _ => is_known(),
            }
        })
    }

    fn learn_callees(&mut self, path: &[Frame]) {
        if self.callees.len() > MAX_ENTRIES {
            self.callees.clear();
        }
        for (callee, caller) in path.iter().zip(path.iter().skip(1)) {
            self.callees.insert(caller.id, callee.start());
        }
    }

    fn learn(&mut self, tid: Tid, path: &[Frame]) {
        self.learn_calls(tid, path);
        self.callers.extend(path.last().map(|first| ((tid, first.activation), None)));
    }

    fn learn_calls(&mut self, tid: Tid, path: &[Frame]) {
        if self.callers.len() > MAX_ENTRIES {
            self.callers.clear();
        }
        for (callee, caller) in path.iter().zip(path.iter().skip(1)) {
            self.callers.insert((tid, callee.activation), Some((caller.id, caller.activation)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each frame is a function's number and its stack pointer.
    fn path<const N: usize>(frames: [(u32, u64); N]) -> [Frame; N] {
        frames.map(|(number, sp)| {
            let activation = Activation { sp, function: number.into() };
            Frame { id: FrameId(number), address: 0, distance: None, activation }
        })
    }

    fn callers(inference: &mut Inference, tid: u32, measured: &[Frame]) -> Option<Vec<u32>> {
        let mut frames = Vec::new();
        let is_complete =
            inference.complete((Tid(tid), &Vec::new()), measured, (None, false), &mut frames);
        is_complete.then(|| frames.iter().map(|frame| frame.0).collect())
    }

    #[test]
    fn callers_come_only_from_the_same_function_at_the_same_place_in_the_same_thread() {
        let inference = &mut Inference::default();
        let cut = path([(4, 10), (3, 20)]);
        assert_eq!(callers(inference, 1, &cut), None);
        inference.add_whole(Tid(1), &path([(3, 20), (2, 30), (1, 40)]));
        assert_eq!(callers(inference, 1, &cut), Some(vec![2, 1]));
        assert_eq!(callers(inference, 1, &path([(5, 5), (4, 10)])), Some(vec![3, 2, 1]));
        assert_eq!(callers(inference, 2, &cut), None);
        assert_eq!(callers(inference, 1, &path([(3, 21)])), None);
        assert_eq!(callers(inference, 1, &path([(6, 20)])), None);
        inference.add_whole(Tid(1), &path([(3, 20), (7, 30), (1, 40)]));
        assert_eq!(callers(inference, 1, &cut), Some(vec![7, 1]));
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn a_call_by_pointer_is_trusted_for_a_lasting_frame_unless_it_leads_elsewhere() {
        // Every frame's address is the last byte of this `call rax`.
        let code = vec![0xff, 0xd0];
        let live = path([(2, 10), (1, 20)]).map(|frame| Frame { address: 1, ..frame });
        let other = [Frame { distance: Some(0), ..path([(3, 10)])[0] }, live[1]];
        for leads_elsewhere in [false, true] {
            let mut inference = Inference::default();
            if leads_elsewhere {
                inference.learn_callees(&other);
            }
            let joins = [(); 2].map(|()| {
                inference.complete(
                    (Tid(1), &code),
                    &live[..1],
                    (Some(&live), false),
                    &mut Vec::new(),
                )
            });
            assert_eq!(joins, [false, !leads_elsewhere]);
        }
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn the_c_librarys_call_by_pointer_is_trusted_only_for_a_lasting_frame() {
        let code = vec![0xff, 0xd0];
        let live = path([(2, 10), (1, 20)]).map(|frame| Frame { address: 1, ..frame });
        for is_from_libc in [false, true] {
            let mut inference = Inference::default();
            for _ in 0..WARM_UP_SAMPLES {
                callers(&mut inference, 1, &path([(9, 90)]));
            }
            let found = (Some(&live[..]), is_from_libc);
            let joins = [(); 3]
                .map(|()| inference.complete((Tid(1), &code), &live[..1], found, &mut Vec::new()));
            assert_eq!(joins, [!is_from_libc, !is_from_libc, true]);
        }
    }
}
