//! The readings of one thread around the perf record in hand, and which of them fits a record.
//!
//! A sample takes the last reading at which the thread was not blocked. Readings and samples are
//! both spread evenly over its running time, so each function keeps its share, however short its
//! calls are. The native frames of that sample may belong to another call, unless the frames stayed
//! the same all around it. A wait takes a reading from within it, which is exact.

use std::collections::VecDeque;
use std::sync::Arc;

use super::reading::{GilUse, Reading, STEADY_READINGS, Stack, VALID_PERIODS};
use crate::clock::Time;
use crate::symbols::PythonStack;

/// A reading is given up once it has served this many samples and is this old.
const MAX_USES: u32 = 64;
const MAX_AGE_NANOSECONDS: u64 = 1_000_000_000;
/// A preemption that comes within this time of the reader's timer is the reader's doing.
const WAKE_NANOSECONDS: u64 = 100_000;
/// After this many samples without a fair reading, the others are used too.
const FAIR_USES: u32 = 48;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    /// There are no records of switches. A thread then counts as blocked while it lacks the GIL.
    Unknown,
    Running,
    Preempted(Time),
    Blocked,
}

pub struct History {
    /// The first `past` of them were made before the record in hand.
    readings: VecDeque<Reading>,
    past: usize,
    state: State,
    /// The reading that samples take.
    running: Option<Reading>,
    /// The samples since that reading, and since the last fair one.
    uses: u32,
    uses_since_fair: u32,
    /// The samples since the last reading of any kind.
    samples_unread: u32,
    /// The stack at the last past reading while it was blocked.
    blocked: Option<Arc<Stack>>,
}

impl History {
    pub fn new(has_switches: bool) -> Self {
        let (readings, past, running, blocked) = Default::default();
        let (uses, uses_since_fair, samples_unread) = Default::default();
        let state = if has_switches { State::Running } else { State::Unknown };
        Self { readings, past, state, running, uses, uses_since_fair, samples_unread, blocked }
    }

    pub fn add(&mut self, reading: Reading) {
        self.readings.push_back(reading);
    }

    /// Moves on to a record at `time`.
    pub fn advance(&mut self, time: Time) {
        while let Some(reading) = self.readings.get(self.past).filter(|next| next.end <= time) {
            let lacks_gil = matches!(reading.gil, GilUse::Released | GilUse::Awaited);
            // On a busy CPU, a thread is often preempted in a system call, and the reader would
            // find it there far more often than its time deserves.
            let is_fair = match self.state {
                State::Preempted(since) => {
                    since >= reading.due && since.since(reading.due) < WAKE_NANOSECONDS
                }
                _ => true,
            };
            if self.state == State::Blocked || self.state == State::Unknown && lacks_gil {
                self.blocked = Some(reading.stack.clone());
            } else if is_fair || self.running.is_none() || self.uses_since_fair > FAIR_USES {
                (self.running, self.uses) = (Some(reading.clone()), 0);
                self.uses_since_fair *= u32::from(!is_fair);
            }
            self.samples_unread = 0;
            match self.past {
                STEADY_READINGS => _ = self.readings.pop_front(),
                _ => self.past += 1,
            }
        }
    }

    pub fn switch(&mut self, time: Time, state: State) {
        self.advance(time);
        self.state = state;
    }

    fn latest(&self) -> Option<&Reading> {
        self.readings.get(self.past.checked_sub(1)?)
    }

    /// How many of the outermost frames are the same in a run of readings around this moment.
    fn steady_frames(&self) -> usize {
        if self.past == self.readings.len() {
            return self.steady_at_end();
        }
        // Each reading is compared with the one before it. The run starts with the pair that
        // encloses this moment, and grows on whichever side keeps more frames.
        let shared = |index: usize| self.readings.get(index).map_or(0, |reading| reading.shared);
        let (mut first, mut last, mut steady) = (self.past, self.past, shared(self.past));
        for _ in 2..STEADY_READINGS {
            let (earlier, later) = (first.checked_sub(1).map_or(0, shared), shared(last + 1));
            if earlier > later {
                first -= 1;
            } else {
                last += 1;
            }
            steady = steady.min(earlier.max(later));
        }
        steady
    }

    /// The same for the newest run, where no later reading has been made yet.
    fn steady_at_end(&self) -> usize {
        let run = self.readings.iter().rev().take(STEADY_READINGS - 1);
        run.map(|reading| reading.shared).min().unwrap_or(0)
    }

    /// The stack for a sample at `time`.
    pub fn for_sample(&mut self, time: Time) -> Option<PythonStack<'_>> {
        self.advance(time);
        if self.state != State::Unknown {
            // The record of its return to a CPU may have been lost.
            self.state = State::Running;
        }
        self.uses = self.uses.saturating_add(1);
        self.uses_since_fair = self.uses_since_fair.saturating_add(1);
        self.samples_unread = self.samples_unread.saturating_add(1);
        let (latest, steady) = (self.latest()?, self.steady_frames());
        // A thread that was held up along with the reader has not gone far from its last reading.
        if time > latest.expires && self.samples_unread > VALID_PERIODS {
            return None;
        }
        if self.state == State::Unknown && steady == usize::MAX {
            return latest.stack.with_verified(steady);
        }
        let running = self.running.as_ref()?;
        if self.uses > MAX_USES && time.since(running.end) > MAX_AGE_NANOSECONDS {
            return None;
        }
        let is_latest = Arc::ptr_eq(&running.stack, &latest.stack);
        running.stack.with_verified(if is_latest { steady } else { 0 })
    }

    /// The stack for a thread that is blocked right now, ahead of the records.
    pub fn newest(&self) -> Option<PythonStack<'_>> {
        self.readings.back()?.stack.with_verified(self.steady_at_end())
    }

    /// The stack for a wait that began at `start`, and lasts until this moment.
    pub fn for_wait(&self, start: Time) -> Option<PythonStack<'_>> {
        let latest = self.latest()?;
        if latest.start >= start {
            return latest.stack.with_verified(usize::MAX);
        }
        let other = match self.state {
            State::Blocked => self.blocked.as_ref(),
            _ => self.running.as_ref().map(|running| &running.stack),
        };
        let stack = other.unwrap_or(&latest.stack);
        stack.with_verified(if Arc::ptr_eq(stack, &latest.stack) && other.is_some() {
            self.steady_frames()
        } else {
            0
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{FrameId, Pid, Tid};
    use crate::symbols::PythonFrame;

    /// Reading `n` is at time `10 n + 10`, in the function that digit `n` names, called by 0.
    fn history(functions: &str) -> History {
        let (mut history, mut last) = (History::new(true), None::<(u8, Arc<Stack>)>);
        for (digit, time) in functions.bytes().zip((10..).step_by(10).map(Time)) {
            let frames =
                [digit - b'0', 0].map(|id| PythonFrame { id: FrameId(id.into()), is_entry: true });
            let (shared, stack) = match last.take() {
                Some((before, stack)) if before == digit => (usize::MAX, stack),
                other => {
                    (other.iter().count(), Stack { frames: frames.into(), is_cut: false }.into())
                }
            };
            last = Some((digit, stack.clone()));
            let (pid, tid, gil) = (Pid(1), Tid(1), GilUse::Held);
            history.add(Reading {
                pid,
                tid,
                due: time,
                start: time,
                end: time,
                expires: time.shifted(100),
                stack,
                shared,
                gil,
            });
        }
        history
    }

    /// The innermost function, and how many frames are not verified.
    fn summary(stack: Option<PythonStack<'_>>) -> Option<(u32, usize)> {
        stack.map(|stack| (stack.frames[0].id.0, stack.unverified))
    }

    fn sample(history: &mut History, time: u64) -> Option<(u32, usize)> {
        summary(history.for_sample(Time(time)))
    }

    #[test]
    fn only_frames_that_stay_all_around_a_sample_are_verified() {
        let history = &mut history(&["1".repeat(16), "2".repeat(15), "3".repeat(20)].concat());
        let samples = [5, 15, 155, 165, 175, 325, 515].map(|time| sample(history, time));
        let expected = [(1, 0), (1, 0), (1, 1), (2, 1), (3, 0), (3, 0)].map(Some);
        assert_eq!((samples[0], &samples[1..]), (None, &expected[..]));
    }

    #[test]
    fn an_expired_reading_serves_only_a_few_samples() {
        for state in [State::Running, State::Unknown] {
            let history = &mut history(&"1".repeat(20));
            history.state = state;
            (history.readings[19].end, history.readings[19].expires) = (Time(1000), Time(1100));
            let mut served = |times: std::ops::Range<u64>| {
                times.filter(|&time| sample(history, time).is_some()).count()
            };
            assert_eq!([served(500..1000), served(1000..2000)], [VALID_PERIODS as usize, 101]);
        }
    }

    #[test]
    fn a_preempted_thread_counts_only_where_the_readers_timer_stopped_it() {
        let history = &mut history("123");
        for (preempted, resumed, function) in [(15, 25, 1), (30, 35, 3)] {
            history.readings[2].end = Time(32);
            history.switch(Time(preempted), State::Preempted(Time(preempted)));
            history.switch(Time(resumed), State::Running);
            assert_eq!(sample(history, resumed + 1).unwrap().0, function);
        }
    }

    #[test]
    fn samples_and_waits_each_take_readings_of_their_own_kind() {
        let history = &mut history("12213");
        history.switch(Time(15), State::Blocked);
        history.advance(Time(35));
        assert_eq!(summary(history.for_wait(Time(15))), Some((2, 0)));
        history.switch(Time(35), State::Running);
        assert_eq!(sample(history, 36), Some((1, 2)));
        history.switch(Time(42), State::Blocked);
        assert_eq!(summary(history.for_wait(Time(42))), Some((2, 2)));
    }
}
