//! Totals of launches, and estimates for those that were not timed.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::analysis::model::Estimate;

/// A launch stands in for another if their sizes differ by at most this factor.
const SIMILAR: f64 = 1.25;
/// A grid can depend on the data, so a stream can have as many shapes as launches.
const MOST_SHAPES: usize = 4096;
/// All shapes past those. It is similar to no other.
const OTHER_SHAPES: Shape = Shape { size: u64::MAX, threads: 0, registers: 0, shared_memory: 0 };

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Shape {
    /// A kernel's blocks, or a copy's bytes.
    pub size: u64,
    pub threads: u32,
    pub registers: u32,
    pub shared_memory: u32,
}

/// Launches that are added up together.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Launches {
    pub region: u32,
    pub shape: Shape,
    /// The text that names their NVTX ranges.
    pub ranges: Option<u32>,
}

#[derive(Clone, Copy, Default)]
pub struct Times {
    pub count: u64,
    ns: u64,
    squares: f64,
}

impl Times {
    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.ns = self.ns.saturating_add(other.ns);
        self.squares += other.squares;
    }

    /// The mean, and its variance. One launch says nothing of the spread.
    fn mean(&self) -> (f64, f64) {
        let (count, mean) = (self.count as f64, self.ns as f64 / self.count as f64);
        match self.count {
            ..2 => (mean, (mean / 2.0).powi(2)),
            _ => (mean, (self.squares / count - mean * mean).max(0.0) / (count - 1.0)),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub count: u64,
    pub untimed: u64,
    /// The timed launches: those that probes may have stretched, and the others.
    pub probed: Times,
    pub unprobed: Times,
    pub max_ns: u64,
    pub bytes: u64,
    /// The time that those bytes took.
    pub moving_ns: u64,
    /// The count and the time of the copies with pageable memory.
    pub pageable: (u64, u64),
    /// What the measured time lacks, or has too much, and the variance of that.
    missing_ns: f64,
    variance: f64,
    unestimated: u64,
}

impl Totals {
    /// The launch also stands for `unseen` others.
    #[inline]
    pub fn add(&mut self, ns: Option<u64>, is_probed: bool, unseen: f64) {
        self.count += 1;
        let Some(ns) = ns else { return self.untimed += 1 };
        let times = if is_probed { &mut self.probed } else { &mut self.unprobed };
        times.merge(Times { count: 1, ns, squares: (ns as f64).powi(2) });
        self.max_ns = self.max_ns.max(ns);
        self.missing_ns += unseen * ns as f64;
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.untimed += other.untimed;
        self.probed.merge(other.probed);
        self.unprobed.merge(other.unprobed);
        self.max_ns = self.max_ns.max(other.max_ns);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.moving_ns = self.moving_ns.saturating_add(other.moving_ns);
        self.pageable.0 += other.pageable.0;
        self.pageable.1 = self.pageable.1.saturating_add(other.pageable.1);
        self.missing_ns += other.missing_ns;
        self.variance += other.variance;
        self.unestimated += other.unestimated;
    }

    pub fn add_variance(&mut self, variance: f64) {
        self.variance += variance;
    }

    pub fn estimate(&self) -> Estimate {
        Estimate {
            estimated_ns: self.ns().saturating_add_signed(self.missing_ns.round() as i64),
            estimated_error_ns: (2.0 * self.variance.sqrt()).round() as u64,
            unestimated: self.unestimated,
        }
    }

    pub fn ns(&self) -> u64 {
        self.probed.ns.saturating_add(self.unprobed.ns)
    }
}

/// Where a stream adds up these launches.
#[inline]
pub fn totals_for(all: &mut FxHashMap<Launches, Totals>, mut key: Launches) -> &mut Totals {
    if all.len() >= MOST_SHAPES && !all.contains_key(&key) {
        key.shape = OTHER_SHAPES;
    }
    all.entry(key).or_default()
}

/// The item whose size is nearest to `wanted`, if it is similar.
pub fn nearest_in_size<T>(items: impl Iterator<Item = (T, f64)>, wanted: f64) -> Option<T> {
    let factor = |size: f64| size.max(wanted).max(1.0) / size.min(wanted).max(1.0);
    let similar = items.map(|(item, size)| (item, factor(size))).filter(|it| it.1 <= SIMILAR);
    similar.min_by(|a, b| a.1.total_cmp(&b.1)).map(|it| it.0)
}

/// The times of one kind of launch, by region and shape.
#[derive(Default)]
struct Models(FxHashMap<u32, BTreeMap<Shape, Times>>);

impl Models {
    fn new<'a>(all: impl Iterator<Item = (&'a Launches, Times)>) -> Self {
        let mut this = Self::default();
        for (key, times) in all.filter(|(_, times)| times.count > 0) {
            this.0.entry(key.region).or_default().entry(key.shape).or_default().merge(times);
        }
        this
    }

    fn like(&self, key: &Launches) -> Option<(&Shape, &Times)> {
        let (shapes, size) =
            (self.0.get(&key.region)?, |it: &Shape| it.size as f64 * f64::from(it.threads.max(1)));
        let (below, above) =
            (shapes.range(..key.shape).next_back(), shapes.range(key.shape..).next());
        nearest_in_size(above.into_iter().chain(below).map(|it| (it, size(it.0))), size(&key.shape))
    }
}

/// Gives each untimed or probed launch of one GPU the mean time of the unprobed ones of its shape,
/// or of a similar size. Where there are none, the probed ones must do.
pub fn estimate_untimed(all: &mut FxHashMap<Launches, Totals>) {
    let unprobed = Models::new(all.iter().map(|(key, totals)| (key, totals.unprobed)));
    let probed = Models::new(all.iter().map(|(key, totals)| (key, totals.probed)));
    // The launches that share a mean share its error, so their number grows with each.
    let mut estimated = FxHashMap::<(u32, Shape), f64>::default();
    for (key, totals) in all.iter_mut().filter(|(_, totals)| totals.count > totals.unprobed.count) {
        let ((shape, model), replaced) = match (unprobed.like(key), probed.like(key)) {
            (Some(model), _) => (model, totals.probed),
            (None, Some(model)) => (model, Times::default()),
            (None, None) => {
                totals.unestimated = totals.untimed;
                continue;
            }
        };
        let ((mean, variance), more) = (model.mean(), (totals.untimed + replaced.count) as f64);
        let so_far = estimated.entry((key.region, *shape)).or_default();
        totals.missing_ns += more * mean - replaced.ns as f64;
        totals.variance += variance * more * (2.0 * *so_far + more);
        *so_far += more;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shapes_past_the_limit_share_their_totals_and_their_mean() {
        let mut all = FxHashMap::default();
        let mut add = |size, ns| {
            let key =
                Launches { region: 0, shape: Shape { size, ..Shape::default() }, ranges: None };
            totals_for(&mut all, key).add(ns, false, 0.0);
        };
        (0..4096).for_each(|size| add(size, Some(10)));
        (4096..10_000).for_each(|size| add(size, Some(30)));
        [5, 20_000].into_iter().for_each(|size| add(size, None));
        estimate_untimed(&mut all);
        let mut sum = Totals::default();
        all.values().for_each(|totals| sum.merge(totals));
        let timed = 4096 * 10 + 5904 * 30;
        assert_eq!((all.len(), sum.ns(), sum.estimate().estimated_ns), (4097, timed, timed + 40));
    }

    #[test]
    fn untimed_launches_get_the_mean_of_their_shape_or_of_a_similar_one() {
        let mut all = FxHashMap::<Launches, Totals>::default();
        let key = |size, ranges| Launches {
            region: 0,
            shape: Shape { size, ..Shape::default() },
            ranges,
        };
        let launches =
            [(100, Some(90)), (100, Some(110)), (1000, Some(5000)), (110, None), (400, None)];
        launches
            .into_iter()
            .for_each(|(size, ns)| all.entry(key(size, None)).or_default().add(ns, false, 0.0));
        (0..9).for_each(|_| all.entry(key(100, Some(1))).or_default().add(None, false, 0.0));
        all.entry(key(100, None)).or_default().add(Some(700), true, 0.0);
        estimate_untimed(&mut all);
        let mut sum = Totals::default();
        all.values().for_each(|totals| sum.merge(totals));
        let Estimate { estimated_ns, estimated_error_ns, unestimated } = sum.estimate();
        // Ten untimed launches and a probed one are at 100 ns, whose mean has a standard error of 10 ns.
        assert_eq!((sum.ns(), estimated_ns, estimated_error_ns, unestimated), (5900, 6300, 220, 1));
    }
}
