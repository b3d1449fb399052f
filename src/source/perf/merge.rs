//! Puts the records of many rings in time order.
//!
//! Each ring is in order by itself. A record may be released once no ring can still show an
//! earlier one, which the caller states as the horizon.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::records::{Body, Format, Record, take_rest_of_record};
use crate::clock::Time;
use crate::event::Cpu;

/// A queue gives back what a backlog has made it take beyond this.
const USUAL_QUEUE_LEN: usize = 8 << 20;

/// Records that were copied out of one ring, and wait for their turn.
pub struct Queue {
    pub bytes: Vec<u8>,
    taken: usize,
    /// Where and when the last released record was made.
    cpu: Cpu,
    time: Time,
}

impl Queue {
    pub fn new(cpu: Cpu) -> Self {
        Self { bytes: Vec::new(), taken: 0, cpu, time: Time::default() }
    }
}

/// One ring's records: those in its queue, and then those that are still in the ring.
///
/// The latter are read in place, which at high rates saves moving the stack copies.
pub struct Input<'a> {
    pub queue: &'a mut Queue,
    /// Before and after the ring's wrap, which may fall within a record.
    pub fresh: [&'a [u8]; 2],
}

impl<'a> From<&'a mut Queue> for Input<'a> {
    fn from(queue: &'a mut Queue) -> Self {
        Self { queue, fresh: [&[]; 2] }
    }
}

impl Input<'_> {
    pub fn len(&self) -> usize {
        self.queue.bytes.len() + self.fresh[0].len() + self.fresh[1].len()
    }

    /// The bytes that start with the next record.
    #[inline]
    fn rest(&self) -> &[u8] {
        match &self.queue.bytes[self.queue.taken..] {
            [] => self.fresh[0],
            queued => queued,
        }
    }

    #[inline]
    fn skip(&mut self, len: usize) {
        match self.queue.taken < self.queue.bytes.len() {
            true => self.queue.taken += len,
            false => self.fresh[0] = &self.fresh[0][len..],
        }
    }

    /// The length and the time of the next record. Invalid bytes count as one record without a
    /// time.
    #[inline]
    fn peek(&mut self, format: Format) -> Option<(usize, Option<Time>)> {
        let mut found = format.peek(self.rest());
        if found.is_none() && self.queue.taken == self.queue.bytes.len() {
            self.pass_wrap();
            found = format.peek(self.rest());
        }
        match found {
            Some((len, time)) => Some((len, Some(time))),
            None => Some((self.rest().len(), None)).filter(|(len, _)| *len > 0),
        }
    }

    /// Copies the record that straddles the ring's wrap into the queue, and continues after it.
    fn pass_wrap(&mut self) {
        let [before, mut after] = self.fresh;
        self.queue.bytes.extend_from_slice(before);
        self.queue.bytes.extend_from_slice(take_rest_of_record(before, &mut after));
        self.fresh = [after, &[]];
    }
}

pub struct Merger {
    format: Format,
    /// What turns the kernel's time into the time namespace's.
    offset: i64,
    /// The time, the queue and the length of each queue's first record.
    heads: BinaryHeap<Reverse<(Time, usize, usize)>>,
}

impl Merger {
    pub fn new(format: Format, offset: i64) -> Self {
        Self { format, offset, heads: BinaryHeap::new() }
    }

    /// Visits what [`Self::release`] will release of one input, but for a record across the wrap.
    pub fn preview(&self, input: &Input<'_>, horizon: Time, mut visit: impl FnMut(Record<'_>)) {
        let mut visit_whole = |bytes: &mut &[u8]| {
            while let Some((len, time)) = self.format.peek(bytes) {
                let (time, record) = (time.shifted(self.offset), bytes.split_off(..len));
                let parsed = record.and_then(|it| self.format.parse(it, input.queue.cpu, time));
                if let Some(record) = parsed.filter(|_| time < horizon) {
                    visit(Record { time, ..record });
                }
            }
        };
        let [mut before, mut after] = input.fresh;
        visit_whole(&mut input.queue.bytes.as_slice());
        visit_whole(&mut before);
        take_rest_of_record(before, &mut after);
        visit_whole(&mut after);
    }

    /// Visits the records from before `horizon`, and leaves the others in the queues. One that
    /// cannot be parsed shows as lost.
    pub fn release(
        &mut self,
        inputs: &mut [Input<'_>],
        horizon: Time,
        mut visit: impl FnMut(Record<'_>),
    ) {
        let head = |index, input: &mut Input<'_>| {
            let (len, time) = input.peek(self.format)?;
            let time = time.map_or(input.queue.time, |time| time.shifted(self.offset));
            (time < horizon).then_some(Reverse((time, index, len)))
        };
        self.heads.extend(inputs.iter_mut().enumerate().filter_map(|(at, input)| head(at, input)));
        while let Some(mut first) = self.heads.peek_mut() {
            let Reverse((time, index, len)) = *first;
            let input = &mut inputs[index];
            let parsed = self.format.parse(&input.rest()[..len], input.queue.cpu, input.queue.time);
            let record = match parsed {
                Some(record) => Record { time, ..record },
                None => unparsed(time, input.queue),
            };
            let cpu = record.cpu;
            visit(record);
            (input.queue.cpu, input.queue.time) = (cpu, time);
            input.skip(len);
            match head(index, input) {
                Some(next) => *first = next,
                None => _ = PeekMut::pop(first),
            }
        }
        for Input { queue, fresh } in inputs {
            let was_long = queue.bytes.len() > USUAL_QUEUE_LEN;
            queue.bytes.drain(..std::mem::take(&mut queue.taken));
            if was_long {
                queue.bytes.shrink_to(USUAL_QUEUE_LEN);
            }
            std::mem::take(fresh).iter().for_each(|part| queue.bytes.extend_from_slice(part));
        }
    }
}

fn unparsed(time: Time, queue: &Queue) -> Record<'static> {
    use crate::event::{Pid, Tid};
    let body = Body::Lost { count: 1, since: queue.time };
    Record { time, pid: Pid(0), tid: Tid::GONE, cpu: queue.cpu, event: 0, body }
}

#[cfg(test)]
mod tests {
    use perf_event_open_sys::bindings::PERF_RECORD_SWITCH;

    use super::super::records::tests::record;
    use super::*;

    #[test]
    fn records_of_256_rings_come_out_in_order_and_none_past_the_horizon() {
        let mut queues: Vec<_> = (0..256).map(|cpu| Queue::new(Cpu(cpu))).collect();
        let (mut merger, mut rng) =
            (Merger::new(Format::default(), 1000), fastrand::Rng::with_seed(4));
        let (mut rings, mut written, mut seen) = (vec![Vec::new(); 256], Vec::new(), Vec::new());
        for time in 0..20_000 {
            let cpu = rng.u32(..256);
            rings[cpu as usize].extend(record(PERF_RECORD_SWITCH, 0, &[1, time]));
            written.push((Time(time + 1000), Cpu(cpu)));
            if time % 1000 == 999 {
                // Each ring wraps at some word.
                let inputs = queues.iter_mut().zip(&rings).map(|(queue, ring)| Input {
                    queue,
                    fresh: ring.split_at(8 * rng.usize(..=ring.len() / 8)).into(),
                });
                let mut inputs: Vec<_> = inputs.collect();
                let (earlier, mut previewed) = (seen.len(), Vec::new());
                for input in &inputs {
                    merger.preview(input, Time(time + 900), |r| previewed.push((r.time, r.cpu)));
                }
                merger.release(&mut inputs, Time(time + 900), |r| seen.push((r.time, r.cpu)));
                assert!(previewed.iter().all(|record| seen[earlier..].contains(record)));
                assert!(previewed.len() + 256 >= seen.len() - earlier);
                assert_eq!(seen, written[..time as usize - 100]);
                rings.iter_mut().for_each(Vec::clear);
            }
        }
        let mut inputs: Vec<_> = queues.iter_mut().map(Input::from).collect();
        merger.release(&mut inputs, Time(u64::MAX), |r| seen.push((r.time, r.cpu)));
        assert_eq!(seen, written);
    }

    #[test]
    fn nonsense_counts_as_lost() {
        let mut queues = [Queue::new(Cpu(0))];
        queues[0].bytes.extend([0; 11]);
        let mut lost = 0;
        let count =
            |r: Record<'_>| lost += u32::from(matches!(r.body, Body::Lost { count: 1, .. }));
        Merger::new(Format::default(), 0).release(&mut [(&mut queues[0]).into()], Time(1), count);
        assert_eq!((lost, queues[0].bytes.len()), (1, 0));
    }
}
