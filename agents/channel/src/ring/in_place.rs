//! Encodes a message straight into the ring, for an agent that counts nanoseconds.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use postcard::ser_flavors::Flavor;
use serde::Serialize;

use super::{DATA_LEN, HEADER_LEN, Producer};

/// A free stretch of the ring. What is written there is not seen until the head has moved.
struct Room {
    next: *mut u8,
    len: usize,
}

impl Room {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.len = self.len.checked_sub(bytes.len()).ok_or(postcard::Error::SerializeBufferFull)?;
        // SAFETY: the bytes fit into the stretch, which the reader leaves alone.
        unsafe {
            self.next.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            self.next = self.next.add(bytes.len());
        }
        Ok(())
    }
}

impl Flavor for Room {
    /// How many bytes are left.
    type Output = usize;

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.put(&[byte])
    }

    /// Most numbers take one byte, which needs no call of `memcpy`.
    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match *bytes {
            [byte] => self.put(&[byte]),
            _ => self.put(bytes),
        }
    }

    #[inline(always)]
    fn finalize(self) -> postcard::Result<usize> {
        Ok(self.len)
    }
}

impl Producer {
    /// Does what [`Self::push`] does, without a copy unless the message wraps around.
    #[must_use]
    #[inline(always)]
    pub fn push_in_place(&mut self, message: &impl Serialize) -> bool {
        let header = self.shared.header();
        let head = header.head.load(Relaxed);
        let used = head.wrapping_sub(header.tail.load(Acquire)) as usize;
        let start = head as usize % DATA_LEN;
        let len = DATA_LEN.saturating_sub(used.max(start));
        let next = self.shared.0.as_mut_ptr().wrapping_add(HEADER_LEN + start);
        let Ok(left) = postcard::serialize_with_flavor(message, Room { next, len }) else {
            return self.push_rarely(message);
        };
        header.head.store(head.wrapping_add((len - left) as u64), Release);
        true
    }

    #[cold]
    #[inline(never)]
    fn push_rarely(&mut self, message: &impl Serialize) -> bool {
        self.push(message)
    }
}

#[cfg(test)]
mod tests {
    use super::super::Consumer;
    use super::*;

    #[test]
    fn messages_come_out_whole_across_the_end_of_the_ring_and_when_it_is_full() {
        let (mut producer, file) = Producer::create().unwrap();
        let (mut consumer, mut rng) = (Consumer::open(&file).unwrap(), fastrand::Rng::with_seed(7));
        let text = "x".repeat(9000);
        for _ in 0..3 {
            let messages = std::iter::repeat_with(|| {
                (rng.u64(..) >> rng.u32(..64), &text[rng.usize(..9000)..])
            });
            let pushed = Vec::from_iter(messages.take_while(|it| producer.push_in_place(it)));
            assert!(pushed.iter().map(|it| it.1.len()).sum::<usize>() > DATA_LEN - 40_000);
            let (mut scratch, mut drained) = (Vec::new(), Vec::<(u64, &str)>::new());
            let keep = |message| {
                drained.push(message);
                Ok(())
            };
            assert_eq!(consumer.drain(&mut scratch, keep), Ok(()));
            assert!(drained == pushed);
        }
    }
}
