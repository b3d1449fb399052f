//! Lets an agent that counts nanoseconds encode a message straight into the ring.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{DATA_LEN, HEADER_LEN, Producer};

impl Producer {
    /// `encode` gets `room` bytes, and returns how many it has filled with what [`Self::push`] would
    /// have written. If the ring has no such stretch before its end, the result is false.
    #[must_use]
    #[inline(always)]
    pub fn push_in_place(&mut self, room: usize, encode: impl FnOnce(&mut [u8]) -> usize) -> bool {
        let header = self.shared.header();
        let head = header.head.load(Relaxed);
        let used = head.wrapping_sub(header.tail.load(Acquire)) as usize;
        let start = head as usize % DATA_LEN;
        if room > DATA_LEN.saturating_sub(used.max(start)) {
            return false;
        }
        // SAFETY: the stretch is in the ring's free part, which the reader leaves alone.
        let free = unsafe {
            std::slice::from_raw_parts_mut(self.shared.0.as_mut_ptr().add(HEADER_LEN + start), room)
        };
        header.head.store(head.wrapping_add(encode(free).min(room) as u64), Release);
        true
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
            let pushed = Vec::from_iter(messages.take_while(|message| {
                let encode = |room: &mut [u8]| postcard::to_slice(message, room).unwrap().len();
                producer.push_in_place(message.1.len() + 20, encode) || producer.push(message)
            }));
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
