//! Decodes the events of one block. Nearly all are samples, which have a fast path without serde.

use super::codec::{self, Timeline};
use crate::clock::Time;
use crate::event::{Cpu, Event, StackId};

/// The position of [`Event::Sample`] among the variants.
const SAMPLE_TAG: u8 = 5;
/// The position of [`Event::PeriodSample`].
const PERIOD_SAMPLE_TAG: u8 = 15;

#[derive(Clone, Copy)]
pub struct Events<'a> {
    /// The offset of the block's end in the spool.
    pub position: u64,
    /// Whether events may be missing before it.
    pub follows_damage: bool,
    pub(super) bytes: &'a [u8],
    pub(super) timeline: Timeline,
}

/// An [`Event::Sample`], decoded only as far as is needed to tell it from other samples.
pub struct Sample {
    pub time: Time,
    pub cpu: Cpu,
    pub origin: Origin,
    pub stack: StackId,
    len: usize,
}

/// The encoded CPU, thread and sampler of a sample. The default value matches no sample.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Origin(u64);

impl<'a> Events<'a> {
    /// The events in a block's payload.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { position: 0, follows_damage: false, bytes, timeline: Timeline::default() }
    }

    /// Moves past the samples of the usual length that come next, and visits their times.
    #[inline]
    pub fn skip_samples(&mut self, mut visit: impl FnMut(Time)) -> &mut Self {
        while let Some(sample) = self.peek_sample().or_else(|| Some(self.peek_period_sample()?.0)) {
            visit(sample.time);
            self.skip(&sample);
        }
        self
    }

    pub fn take(&mut self) -> Option<(Time, Event<'static>)> {
        self.timeline.take(&mut self.bytes)
    }

    /// The next event, if it is a sample of the usual length. It is not consumed.
    #[inline(always)]
    pub fn peek_sample(&self) -> Option<Sample> {
        self.peek(SAMPLE_TAG)
    }

    /// The same for an [`Event::PeriodSample`] of a recording with switches. Adds its period.
    #[inline(always)]
    pub fn peek_period_sample(&self) -> Option<(Sample, u64)> {
        let sample = self.peek(PERIOD_SAMPLE_TAG)?;
        let mut rest = &self.bytes[sample.len..];
        let (period, is_lone): (u64, bool) = codec::take(&mut rest)?;
        (!is_lone).then_some((Sample { len: self.bytes.len() - rest.len(), ..sample }, period))
    }

    /// Reads the fields that both kinds of sample start with.
    #[inline(always)]
    fn peek(&self, tag: u8) -> Option<Sample> {
        let window: &[u8; 24] = self.bytes.first_chunk()?;
        let word = |at: u32| u64::from_le_bytes(window[at as usize & 15..].as_chunks().0[0]);
        // Numbers are varints: 7 bits in each byte, and the last byte has its top bit clear. Their
        // lengths are unpredictable, so the ends are found without a branch, as a mask with a bit
        // for each of 16 bytes.
        let ends_in = |word: u64| {
            ((!word & 0x8080_8080_8080_8080).wrapping_mul(0x0002_0408_1020_4081) >> 56) as u32
        };
        let mut ends = ends_in(word(0)) | ends_in(word(8)) << 8 | 0x3f << 16;
        let [tag_at, _, tid_at, _, stack_at, len] = [(); 6].map(|()| {
            let end = ends.trailing_zeros() + 1;
            ends &= ends - 1;
            end
        });
        let bytes = |from: u32, to: u32| {
            word(from) & u64::MAX.wrapping_shr((8 * from).wrapping_sub(8 * to))
        };
        let number = |from: u32, to: u32| {
            let bits = bytes(from, to) as u32;
            bits & 0x7f | bits >> 1 & 0x3f80 | bits >> 2 & 0x1f_c000 | bits >> 3 & 0xfe0_0000
        };
        let fits = tag_at <= 4 && stack_at - tag_at <= 8 && len - stack_at <= 4;
        if !fits || word(tag_at) as u8 != tag {
            return None;
        }
        // The lowest bit of a signed number is its sign.
        let step = number(0, tag_at);
        let step = i64::from(step >> 1) ^ -i64::from(step & 1);
        Some(Sample {
            time: Time(self.timeline.0.0.wrapping_add_signed(step)),
            cpu: Cpu(number(tag_at + 1, tid_at)),
            origin: Origin(bytes(tag_at, stack_at)),
            stack: StackId(number(stack_at, len)),
            len: len as usize,
        })
    }

    /// Moves past the sample that [`Self::peek_sample`] has just shown.
    #[inline(always)]
    pub fn skip(&mut self, sample: &Sample) {
        (self.timeline.0, self.bytes) = (sample.time, &self.bytes[sample.len..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{SamplerId, Tid};
    use crate::testing::mutations;

    #[test]
    fn the_shortcut_reads_what_serde_does() {
        let (mut rng, mut bytes) = (fastrand::Rng::with_seed(14), Vec::new());
        let mut number = || rng.u32(..) >> rng.u32(..32) >> rng.u32(..8);
        let mut timeline = Timeline::default();
        for _ in 0..40 {
            let (cpu, tid) = (Cpu(number()), Tid(number()));
            let (sampler, stack) = (SamplerId(number()), StackId(number()));
            timeline.append(
                &mut bytes,
                Time(number().into()),
                &Event::Sample { cpu, tid, sampler, stack },
            );
        }
        let (mut shortcuts, mut origins) = (0, std::collections::HashMap::new());
        for bytes in mutations(&bytes) {
            let [mut quick, mut plain] = [(); 2].map(|()| Events {
                position: 0,
                follows_damage: false,
                bytes: &bytes,
                timeline: Timeline::default(),
            });
            while let Some(expected) = plain.take() {
                let Some(sample) = quick.peek_sample() else {
                    assert_eq!(quick.take(), Some(expected));
                    continue;
                };
                let (time, Event::Sample { cpu, tid, sampler, stack }) = expected else {
                    panic!("{expected:?}")
                };
                assert_eq!(
                    (sample.time, sample.cpu.0, sample.stack),
                    (time, cpu.0 % (1 << 28), stack)
                );
                let first = *origins.entry(sample.origin.0).or_insert((cpu, tid, sampler));
                assert_eq!(first, (cpu, tid, sampler));
                quick.skip(&sample);
                shortcuts += 1;
            }
        }
        assert!(shortcuts > 10_000);
    }

    #[test]
    fn the_shortcut_reads_periods_as_serde_does() {
        let (cpu, tid, sampler, stack) = (Cpu(200), Tid(70_000), SamplerId(0), StackId(300));
        let event =
            Event::PeriodSample { cpu, tid, sampler, stack, period: 1 << 40, is_lone: false };
        let mut bytes = Vec::new();
        (0..2).for_each(|_| Timeline::default().append(&mut bytes, Time(999), &event));
        let mut shortcuts = 0;
        for bytes in mutations(&bytes) {
            let (bytes, timeline) = (&bytes, Timeline::default());
            let mut quick = Events { position: 0, follows_damage: false, bytes, timeline };
            let mut plain = quick;
            let Some((sample, own)) = quick.peek_period_sample() else { continue };
            let Some((time, event)) = plain.take() else { continue };
            let Event::PeriodSample { stack, period, is_lone: false, .. } = event else {
                panic!("{event:?}")
            };
            quick.skip(&sample);
            assert_eq!((sample.time, sample.stack, own), (time, stack, period));
            assert_eq!(quick.bytes, plain.bytes);
            shortcuts += 1;
        }
        assert!(shortcuts > 500, "{shortcuts}");
    }
}
