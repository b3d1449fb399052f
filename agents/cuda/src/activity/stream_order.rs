//! Recognises a kernel whose start CUPTI has wrong.
//!
//! CUPTI 13.0 has given a kernel of microseconds a start that was seconds too early. A stream runs
//! its kernels in order, so none can begin long before the one before it and also end after it.
//! The kernels of a graph can, and are not checked.

use std::ops::Range;

/// CUPTI corrects its clock now and then, by far less than this many nanoseconds.
const SLACK: u64 = 1_000_000;
/// Streams whose ids differ by a multiple of this take each other's place.
const STREAMS: usize = 32;

/// The context and the id of a stream.
type Stream = (u32, u32);

/// The latest kernel of each stream.
#[derive(Default)]
pub struct StreamOrder([(Stream, Range<u64>); STREAMS]);

impl StreamOrder {
    /// Notes the stream's next kernel, unless it cannot have run in that time.
    pub fn admits(&mut self, stream: Stream, time: Range<u64>) -> bool {
        let (owner, latest) = &mut self.0[stream.1 as usize % STREAMS];
        let encloses = time.start.saturating_add(SLACK) < latest.start && time.end > latest.end;
        if *owner == stream && encloses {
            return false;
        }
        (*owner, *latest) = (stream, time);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kernel_around_an_earlier_one_of_its_stream_is_refused() {
        let after = |stream, start: u64, end: u64| {
            let mut order = StreamOrder::default();
            assert!(order.admits((1, 7), 10 * SLACK..20 * SLACK));
            order.admits(stream, start * SLACK..end * SLACK)
        };
        assert!(!after((1, 7), 2, 21));
        // Next in turn; launched before the first has ended; reported out of order.
        assert!(after((1, 7), 20, 21) && after((1, 7), 11, 21) && after((1, 7), 2, 10));
        assert!(after((1, 7), 9, 21), "within the slack");
        for other in [(1, 8), (2, 7), (1, 7 + STREAMS as u32)] {
            assert!(after(other, 2, 21));
        }
    }
}
