//! Estimates a process's GPU work in the times that `--overhead` left out.
//!
//! Each half of such a time is taken to be like the watched window beside it.

use anyhow::Result;
use cuda_protocol::SHORTEST_WATCH;
use rustc_hash::FxHashMap;

use crate::analysis::intervals::Interval;
use crate::schema::names::NOT_WATCHED;
use crate::schema::{AttributeName, TrackKind};
use crate::trace::read::{Event, Selection};

pub struct Unwatched {
    gaps: Vec<Interval>,
    /// The watched times before and after each gap.
    samples: Vec<Interval>,
    /// For each sample, the unwatched time that it stands for, as a multiple of its own.
    weights: Vec<f64>,
}

/// By location group.
pub fn read(selection: &Selection<'_>) -> Result<FxHashMap<u32, Unwatched>> {
    let (mut all, window) = (FxHashMap::default(), selection.window());
    let unfinished = selection.trace.attribute(AttributeName::Unfinished);
    for (index, location) in selection.iter().filter(|(_, l)| l.kind == TrackKind::NotRecorded) {
        let (mut gaps, mut end) = (Vec::new(), window.end);
        selection.read(index, |_, event| {
            if let Event::Leave(span) = event
                && selection.trace.region(span.region).name == NOT_WATCHED
            {
                gaps.push((span.start, span.end));
                // The process has ended, so no window follows.
                if span.attributes.get(unfinished).is_some() {
                    end = span.end;
                }
            }
            Ok(())
        })?;
        all.extend(Unwatched::new(gaps, (window.start, end)).map(|it| (location.group, it)));
    }
    Ok(all)
}

fn length((start, end): Interval) -> f64 {
    end.saturating_sub(start) as f64
}

impl Unwatched {
    /// The first and the last window hold the program's start and end, so only their edges count.
    fn new(gaps: Vec<Interval>, bounds: Interval) -> Option<Self> {
        let (first, last) = (gaps.first()?.0, gaps.last()?.1);
        let mut samples = vec![(first.saturating_sub(SHORTEST_WATCH).max(bounds.0), first)];
        samples.extend(gaps.windows(2).map(|pair| (pair[0].1, pair[1].0)));
        samples.push((last, last.saturating_add(SHORTEST_WATCH).min(bounds.1)));
        let mut weights = vec![0.0; samples.len()];
        for (index, &gap) in gaps.iter().enumerate() {
            let sides = [index, index + 1].into_iter().filter(|&side| length(samples[side]) > 0.0);
            let part = length(gap) / sides.clone().count() as f64;
            sides.for_each(|side| weights[side] += part / length(samples[side]));
        }
        Some(Self { gaps, samples, weights })
    }

    /// The sample of work that starts at this time, and its weight. Work that starts in a gap was
    /// launched before it.
    #[inline]
    pub fn sample_at(&self, start: u64) -> Option<(usize, f64)> {
        let index = self.samples.partition_point(|sample| sample.0 <= start).checked_sub(1)?;
        (index < self.gaps.len() || start < self.samples[index].1)
            .then(|| (index, self.weights[index]))
    }

    /// The variance of an estimate, from how far the two sides of each gap disagree.
    pub fn variance(&self, ns_in: impl Fn(usize) -> u64) -> f64 {
        let rate = |side: usize| ns_in(side) as f64 / length(self.samples[side]).max(1.0);
        let gaps = self.gaps.iter().enumerate();
        gaps.map(|(at, &gap)| (length(gap) * (rate(at) - rate(at + 1)) / 2.0).powi(2)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_work_is_scaled_to_the_whole_time() {
        const MS: u64 = 1_000_000;
        let gaps = vec![(1000 * MS, 3000 * MS), (3250 * MS, 9000 * MS)];
        let unwatched = Unwatched::new(gaps.clone(), (0, 10_000 * MS)).unwrap();
        let starts = (0..10_000).map(|start| start * MS);
        let seen = starts.filter(|start| !gaps.iter().any(|gap| (gap.0..gap.1).contains(start)));
        let weight = |start| 1.0 + unwatched.sample_at(start).map_or(0.0, |sample| sample.1);
        assert_eq!(seen.map(weight).sum::<f64>().round(), 10_000.0);
        assert_eq!(unwatched.variance(|side| [100, 125, 100][side] * MS), 0.0);
        // The work stops somewhere in the second gap.
        assert_eq!(unwatched.variance(|side| [200, 250, 0][side] * MS).sqrt(), 2875e6);
    }
}
