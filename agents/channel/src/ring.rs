//! A ring buffer of messages in shared memory, with one writer and one reader.
//!
//! The reader trusts nothing in it, because the profiled process can overwrite any byte.

#![allow(unsafe_code)]

mod in_place;

use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};

use memmap2::{Advice, MmapRaw};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use serde::{Deserialize, Serialize};

const HEADER_LEN: usize = 4096;
/// Room for some 200,000 kernels.
const DATA_LEN: usize = 8 << 20;

#[repr(C)]
struct Header {
    /// The total bytes written (`head`) and read (`tail`). The head is always at the end of a
    /// message.
    head: AtomicU64,
    tail: AtomicU64,
    lost: AtomicU64,
    has_pending: AtomicU8,
    is_acknowledged: AtomicU8,
    is_closed: AtomicU8,
}

struct Shared(MmapRaw);

impl Shared {
    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the mapping is page-aligned and large enough, and any bits are valid atomics.
        unsafe { &*self.0.as_ptr().cast() }
    }

    /// The memory for `len` bytes from `position` on. The second slice is used if they wrap around.
    fn slices(&self, position: u64, len: usize) -> [(*mut u8, usize); 2] {
        assert!(len <= DATA_LEN);
        let start = position as usize % DATA_LEN;
        let first = len.min(DATA_LEN - start);
        [(start, first), (0, len - first)]
            .map(|(at, len)| (self.0.as_mut_ptr().wrapping_add(HEADER_LEN + at), len))
    }

    fn write(&mut self, bytes: &[u8]) -> bool {
        let header = self.header();
        let head = header.head.load(Relaxed);
        let used = head.wrapping_sub(header.tail.load(Acquire));
        if used.saturating_add(bytes.len() as u64) > DATA_LEN as u64 {
            return false;
        }
        let mut from = bytes;
        for (to, len) in self.slices(head, from.len()) {
            // SAFETY: the stretch is in the ring's free part, which the reader leaves alone.
            unsafe { to.copy_from_nonoverlapping(from.as_ptr(), len) };
            from = &from[len..];
        }
        header.head.store(head.wrapping_add(bytes.len() as u64), Release);
        true
    }
}

/// Messages that are already encoded, so that one copy writes them all to the ring.
#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    count: u64,
}

impl Batch {
    /// Appends a message.
    pub fn add(&mut self, message: &impl Serialize) {
        self.bytes =
            postcard::to_extend(message, std::mem::take(&mut self.bytes)).unwrap_or_default();
        self.count += 1;
    }

    /// How many messages it holds.
    pub fn count(&self) -> u64 {
        self.count
    }
}

/// The agent's end.
pub struct Producer {
    shared: Shared,
}

impl Producer {
    /// Creates a ring, and returns it with the file to send to the reader.
    pub fn create() -> io::Result<(Self, File)> {
        let file = File::from(memfd_create(
            "vesper-ring",
            MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING,
        )?);
        // Passing a limit on file size would raise SIGXFSZ in the program.
        let (limit, _) = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_FSIZE)?;
        let len = Some((HEADER_LEN + DATA_LEN) as u64).filter(|&len| len <= limit);
        file.set_len(len.ok_or(io::ErrorKind::FileTooLarge)?)?;
        fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK))?;
        let map = MmapRaw::map_raw(&file)?;
        map.advise(Advice::DontFork)?;
        Ok((Self { shared: Shared(map) }, file))
    }

    /// Faults in all of the ring's pages now, so that no push has to. It needs Linux 5.14.
    pub fn prefault(&self) {
        let _ = self.shared.0.advise(Advice::PopulateWrite);
    }

    /// Writes a message if there is room for it. It never waits.
    #[must_use]
    pub fn push(&mut self, message: &impl Serialize) -> bool {
        // A slice is much the faster to encode into, and only lists and texts need more.
        match postcard::to_slice(message, &mut [0; 128]) {
            Ok(bytes) => self.shared.write(bytes),
            Err(_) => postcard::to_extend(message, Vec::new())
                .is_ok_and(|bytes| self.shared.write(&bytes)),
        }
    }

    /// Writes all of the messages, or none.
    #[must_use]
    pub fn push_all(&mut self, batch: &Batch) -> bool {
        self.shared.write(&batch.bytes)
    }

    /// Counts records that never got into the ring.
    pub fn count_lost(&self, count: u64) {
        self.shared.header().lost.fetch_add(count, Relaxed);
    }

    /// Says whether there may be finished work that has been neither pushed nor counted.
    pub fn set_pending(&self, has_pending: bool) {
        self.shared.header().has_pending.store(has_pending.into(), Release);
    }

    /// Whether the recorder has acted on the agent's request, such as to free a GPU's counters.
    pub fn is_acknowledged(&self) -> bool {
        self.shared.header().is_acknowledged.load(Relaxed) != 0
    }

    /// Whether the recorder has asked the agent to finish.
    pub fn is_closed(&self) -> bool {
        self.shared.header().is_closed.load(Relaxed) != 0
    }
}

/// The ring's content is invalid, so something other than the agent has written to it.
#[derive(Debug, PartialEq)]
pub struct Corrupt;

/// The recorder's end.
pub struct Consumer {
    shared: Shared,
    tail: u64,
    lost: u64,
}

impl Consumer {
    /// Maps a ring, provided that its sender cannot shrink the file while it is mapped.
    pub fn open(file: &File) -> io::Result<Self> {
        let seals = SealFlag::from_bits_truncate(fcntl(file, FcntlArg::F_GET_SEALS)?);
        let map =
            seals.contains(SealFlag::F_SEAL_SHRINK).then(|| MmapRaw::map_raw(file)).transpose()?;
        let map = map
            .filter(|map| map.len() == HEADER_LEN + DATA_LEN)
            .ok_or(io::ErrorKind::InvalidData)?;
        Ok(Self { shared: Shared(map), tail: 0, lost: 0 })
    }

    /// Visits the new messages. They are copied into `scratch` first, so they cannot change.
    pub fn drain<'a, M: Deserialize<'a>>(
        &mut self,
        scratch: &'a mut Vec<u8>,
        mut visit: impl FnMut(M) -> Result<(), Corrupt>,
    ) -> Result<(), Corrupt> {
        let header = self.shared.header();
        let head = header.head.load(Acquire);
        let len = Some(head.wrapping_sub(self.tail))
            .filter(|&len| len <= DATA_LEN as u64)
            .ok_or(Corrupt)?;
        scratch.clear();
        scratch.reserve(len as usize);
        for (from, len) in self.shared.slices(self.tail, len as usize) {
            // SAFETY: the stretch is in the mapping, the room is reserved, and any bits are bytes.
            unsafe {
                from.copy_to_nonoverlapping(scratch.as_mut_ptr().add(scratch.len()), len);
                scratch.set_len(scratch.len() + len);
            }
        }
        self.tail = head;
        header.tail.store(head, Release);
        let mut bytes = scratch.as_slice();
        while !bytes.is_empty() {
            let (message, rest) = postcard::take_from_bytes(bytes).map_err(|_| Corrupt)?;
            visit(message)?;
            bytes = rest;
        }
        Ok(())
    }

    /// The records that were lost since the last call.
    pub fn take_lost(&mut self) -> u64 {
        let total = self.shared.header().lost.load(Relaxed).max(self.lost);
        total - std::mem::replace(&mut self.lost, total)
    }

    /// Whether the agent may have finished work that the next drain will not get.
    pub fn has_pending(&self) -> bool {
        self.shared.header().has_pending.load(Acquire) != 0
    }

    /// See [`Producer::is_acknowledged`].
    pub fn acknowledge(&self) {
        self.shared.header().is_acknowledged.store(1, Relaxed);
    }

    /// Asks the agent to finish.
    pub fn close(&self) {
        self.shared.header().is_closed.store(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Message<'a>(&'a [u8]);

    fn drain(consumer: &mut Consumer) -> Result<Vec<usize>, Corrupt> {
        let mut lengths = Vec::new();
        consumer.drain(&mut Vec::new(), |Message(name)| {
            lengths.push(name.iter().filter(|&&byte| byte == name.len() as u8).count());
            Ok(())
        })?;
        Ok(lengths)
    }

    #[test]
    fn a_full_ring_refuses_and_what_it_took_comes_out_whole() {
        let (mut producer, file) = Producer::create().unwrap();
        let (mut consumer, mut rng) = (Consumer::open(&file).unwrap(), fastrand::Rng::with_seed(8));
        for _ in 0..3 {
            let lengths = std::iter::repeat_with(|| rng.usize(..30_000));
            let pushed: Vec<_> =
                lengths.take_while(|&len| producer.push(&Message(&vec![len as u8; len]))).collect();
            assert!(pushed.iter().sum::<usize>() > DATA_LEN - 40_000);
            assert_eq!(drain(&mut consumer), Ok(pushed));
        }
    }

    #[test]
    fn a_batch_goes_in_whole_or_not_at_all() {
        let (mut producer, file) = Producer::create().unwrap();
        let (mut consumer, mut batch) = (Consumer::open(&file).unwrap(), Batch::default());
        let lengths = [DATA_LEN / 5, 3, DATA_LEN / 6];
        lengths.iter().for_each(|&len| batch.add(&Message(&vec![len as u8; len])));
        for _ in 0..2 {
            assert_eq!([(); 3].map(|()| producer.push_all(&batch)), [true, true, false]);
            assert_eq!(drain(&mut consumer), Ok(lengths.repeat(2)));
        }
        assert_eq!(batch.count(), 3);
    }

    #[test]
    fn scribbling_is_survived() {
        let mut rng = fastrand::Rng::with_seed(9);
        for _ in 0..500 {
            let (mut producer, file) = Producer::create().unwrap();
            assert!((0..10).all(|_| producer.push(&Message(&[4; 4]))));
            let position =
                if rng.bool() { rng.u64(..24) } else { HEADER_LEN as u64 + rng.u64(..60) };
            file.write_all_at(&[rng.u8(..)], position).unwrap();
            // A damaged head adds empty messages, from the zeros beyond what was written.
            let lengths = drain(&mut Consumer::open(&file).unwrap()).unwrap_or_default();
            assert!(lengths.iter().sum::<usize>() <= 50);
        }
    }

    #[test]
    fn memory_that_can_shrink_is_refused() {
        let file = File::from(memfd_create("unsealed", MFdFlags::MFD_ALLOW_SEALING).unwrap());
        file.set_len((HEADER_LEN + DATA_LEN) as u64).unwrap();
        assert!(Consumer::open(&file).is_err());
    }
}
