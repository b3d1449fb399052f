//! Empties rings while the thread that reads them is held up.
//!
//! Samples with stack copies fill a ring within a fraction of a second. Unwinding them can take
//! longer than that: it reads a library's tables from a slow disk, or the memory of a process that
//! is busy in `fork`. A second thread then moves the records into memory, without the unused part
//! of each copy.
//!
//! That memory is reserved beforehand, and nothing should allocate while it has a ring locked. An
//! allocation waits for the lock on this process's address space, and a GPU's driver can hold that
//! for as long as other processes keep it busy.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use super::records::{Format, take_rest_of_record};
use super::ring::Ring;

const CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// Past this much in all backlogs, only the innermost bytes of each stack are kept. Past twice as
/// much, the rings are left to overflow. The kernel counts that loss.
const MOST_BYTES: usize = 256 << 20;
const SHORT_COPY: usize = 1 << 10;

/// A ring, and the records that were taken out of it and have yet to be read.
pub struct Buffered {
    pub ring: Ring,
    pub backlog: Vec<u8>,
}

#[derive(Clone)]
pub struct SharedRing(Arc<Mutex<Buffered>>);

impl SharedRing {
    pub fn new(ring: Ring) -> Self {
        Self(Arc::new(Mutex::new(Buffered { ring, backlog: Vec::new() })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Buffered> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Moves the backlog to `bytes`, and makes room there for what the ring holds. Copying a long
    /// backlog takes a while, in which the ring is not locked.
    pub fn take_backlog(&self, bytes: &mut Vec<u8>) {
        if !self.lock().backlog.is_empty() {
            bytes.extend_from_slice(&self.replace_backlog());
        }
        let unread = self.lock().ring.unread_len();
        bytes.reserve(unread + unread / 2);
    }

    fn replace_backlog(&self) -> Vec<u8> {
        let (len, mut fresh) = (self.lock().ring.len(), Vec::new());
        let _ = fresh.try_reserve(len);
        std::mem::replace(&mut self.lock().backlog, fresh)
    }
}

impl Ring {
    /// Like [`Self::drain_into`], but stack copies are cut to the bytes that the kernel wrote.
    pub fn compact_into(&mut self, format: Format, bytes: &mut Vec<u8>) {
        self.compact_to(usize::MAX, format, bytes);
    }

    fn compact_to(&mut self, most: usize, format: Format, bytes: &mut Vec<u8>) {
        compact(self.unread(), format, bytes, most);
        self.free();
    }
}

fn compact([mut before, mut after]: [&[u8]; 2], format: Format, bytes: &mut Vec<u8>, most: usize) {
    format.compact_all(&mut before, bytes, most);
    bytes.extend_from_slice(before);
    bytes.extend_from_slice(take_rest_of_record(before, &mut after));
    format.compact_all(&mut after, bytes, most);
    bytes.extend_from_slice(after);
}

/// Its thread ends when it is dropped.
pub struct RingWatcher(Sender<Weak<Mutex<Buffered>>>);

impl RingWatcher {
    /// `None` if no thread can be started. The rings then work as they do without one.
    pub fn start(format: Format) -> Option<Self> {
        let (sender, receiver) = channel();
        let builder = thread::Builder::new().name("vesper-backlog".into());
        builder.spawn(move || watch(&receiver, format)).ok().map(|_| Self(sender))
    }

    pub fn add(&self, ring: &SharedRing) {
        ring.replace_backlog();
        let _ = self.0.send(Arc::downgrade(&ring.0));
    }
}

fn watch(new: &Receiver<Weak<Mutex<Buffered>>>, format: Format) {
    let (mut rings, mut held) = (Vec::new(), 0);
    loop {
        match new.recv_timeout(CHECK_INTERVAL) {
            Ok(ring) => rings.push(ring),
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                rings.retain(|ring| ring.strong_count() > 0);
                let most = [usize::MAX, SHORT_COPY].get(std::mem::take(&mut held) / MOST_BYTES);
                for shared in rings.iter().filter_map(Weak::upgrade) {
                    let Ok(mut buffered) = shared.try_lock() else { continue };
                    let Buffered { ring, backlog } = &mut *buffered;
                    // The kernel has woken the reader at this level.
                    if let Some(&most) = most.filter(|_| ring.unread_len() > ring.len() / 2) {
                        ring.compact_to(most, format, backlog);
                    }
                    held += backlog.len();
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use perf_event_open_sys::bindings::{PERF_RECORD_SAMPLE, PERF_RECORD_SWITCH};

    use super::super::records::Body;
    use super::super::records::tests::record;
    use super::*;
    use crate::clock::Time;
    use crate::event::Cpu;
    use crate::symbols::UNWIND_REGISTERS;
    use crate::testing::mutations;

    /// The time of each record, and a sample's copy and whether that is full.
    fn parsed(mut bytes: &[u8], has_period: bool) -> Vec<(Time, Vec<u8>, bool)> {
        let (format, mut all) = (Format::default(), Vec::new());
        while let Some((len, time)) = format.peek(bytes) {
            let record = format.parse(bytes.split_off(..len).unwrap(), Cpu(0), time).unwrap();
            let Body::Sample { mut payload, .. } = record.body else {
                all.push((time, Vec::new(), false));
                continue;
            };
            payload = if has_period { payload.split_period().unwrap().1 } else { payload };
            all.push((time, payload.stack().copy.to_vec(), payload.stack().is_full));
        }
        all
    }

    #[test]
    fn compacted_records_say_the_same_wherever_the_ring_wraps() {
        let mut rng = fastrand::Rng::with_seed(3);
        let registers = vec![7; UNWIND_REGISTERS.count_ones() as usize];
        for round in 0..200 {
            let (has_period, mut ring) = (round % 2 == 1, Vec::new());
            for (time, used) in (1..).zip([0, 13, 800, 8184, 8192]) {
                let copy: Vec<_> = (0..1024).map(|_| rng.u64(..)).collect();
                let head = [0x1234, 1, time, 5];
                let head = &head[..3 + usize::from(has_period)];
                let words = [head, &[1, 0x99, 2], &registers, &[8192], &copy, &[used]].concat();
                ring.extend(record(PERF_RECORD_SAMPLE, 0, &words));
                ring.extend(record(PERF_RECORD_SWITCH, 0, &[1, time]));
            }
            let mut bytes = Vec::new();
            let parts = ring.split_at(8 * rng.usize(..=ring.len() / 8));
            compact(parts.into(), Format::default(), &mut bytes, usize::MAX);
            assert_eq!(parsed(&bytes, has_period), parsed(&ring, has_period));
            assert!(bytes.len() < ring.len() - 14_000);
            bytes.clear();
            compact([&ring, &[]], Format::default(), &mut bytes, SHORT_COPY);
            let lens =
                parsed(&bytes, has_period).into_iter().step_by(2).map(|it| (it.1.len(), it.2));
            assert_eq!(Vec::from_iter(lens)[2..], [(800, false), (1024, true), (1024, true)]);
            for damaged in mutations(&ring).take(if round < 2 { 200 } else { 0 }) {
                bytes.clear();
                compact([&damaged, &[]], Format::default(), &mut bytes, usize::MAX);
                assert!(bytes.len() <= damaged.len());
            }
        }
    }
}
