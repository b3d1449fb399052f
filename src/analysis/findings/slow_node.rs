//! `slow-node`: a node, a Vector Engine or a GPU is slower than its peers.
//!
//! Taking longer may just mean more work, which is `imbalance`. So this also needs a sign that the
//! hardware is at fault, which the peers do not have.

use std::collections::BTreeMap;

use super::loss::Loss;
use super::run::{Run, finding, greatest, percent};
use crate::analysis::model::{Evidence, Finding, Level};
use crate::schema::MetricFamily;
use crate::schema::MetricName::*;

/// The slowest takes at least so many times as long as the median of the others.
const LEAST_RATIO: f64 = 1.1;
/// A sign covers at least this share of the time, or lowers a clock by as much.
const LEAST_SHARE: f64 = 0.08;
/// Equal work differs by no more than this share.
const EQUAL: f64 = 0.03;

/// The one that takes longest. Places are named as in the report's table of metrics.
struct Slowest<'a> {
    run: &'a Run<'a>,
    place: String,
    peers: Vec<String>,
    /// Its time, and the median of the others'.
    ns: (f64, f64),
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

impl<'a> Slowest<'a> {
    fn among(run: &'a Run<'a>, mut times: BTreeMap<String, f64>) -> Option<Self> {
        let (place, ns) = greatest(times.clone())?;
        times.remove(&place);
        let usual = median(times.values().copied())?;
        (ns >= LEAST_RATIO * usual && run.matters(ns - usual)).then(|| Self {
            run,
            place,
            peers: times.into_keys().collect(),
            ns: (ns, usual),
        })
    }

    /// A metric's mean or increase there, and the median of the peers'.
    fn compare(&self, name: impl ToString) -> Option<(f64, f64)> {
        let name = name.to_string();
        let at = |place: &String| {
            let found =
                self.run.report.metrics.iter().find(|it| it.device == *place && it.name == name)?;
            found.mean.or(found.increase)
        };
        Some((at(&self.place)?, median(self.peers.iter().filter_map(at))?))
    }

    fn lower_clock(&self, name: impl ToString, whose: &str) -> Option<String> {
        let (own, usual) = self.compare(name)?;
        (own <= (1.0 - LEAST_SHARE) * usual)
            .then(|| format!("{whose} at {own:.0} MHz, against {usual:.0} MHz"))
    }

    /// `whole` is what the metric would be if it covered all of the time.
    fn share(&self, name: impl ToString, whole: f64, what: &str) -> Option<String> {
        let (own, usual) = self.compare(name)?;
        ((own - usual) / whole >= LEAST_SHARE && own >= 2.0 * usual)
            .then(|| format!("{what} for {} of the time", percent(own / whole)))
    }

    fn finding(
        &self,
        name: &str,
        signs: &[Option<String>],
        remedy: &str,
        evidence: Evidence,
    ) -> Option<Finding> {
        let signs = Vec::from_iter(signs.iter().flatten().map(String::as_str));
        let (ratio, signs) = (self.ns.0 / self.ns.1, signs.join(", and "));
        let text = format!("{name} computes {ratio:.2} times as long as its peers: {signs}.");
        (!signs.is_empty())
            .then(|| finding("slow-node", self.ns.0 - self.ns.1, text, remedy, evidence))
    }
}

pub fn of_ranks(run: &Run<'_>, losses: &[Loss<'_>]) -> Option<Finding> {
    losses.iter().filter(|loss| loss.team.level == Level::Ranks).find_map(|loss| {
        let place = |thread: &crate::analysis::thread::Thread| {
            run.selection.on_host_node(thread.host, thread.device.as_deref().unwrap_or("CPU"))
        };
        // The time of a place is that of its median rank, since a slow node slows all of its ranks.
        let mut ranks = BTreeMap::<_, Vec<_>>::new();
        loss.team.members.iter().for_each(|&rank| ranks.entry(place(rank)).or_default().push(rank));
        let times = ranks.iter().filter_map(|(place, ranks)| {
            Some((place.clone(), -median(ranks.iter().map(|rank| -loss.team.useful(rank)))?))
        });
        let slowest = Slowest::among(run, times.collect())?;
        let (first, life) = (ranks[&slowest.place][0], loss.team.life());
        let evidence = Evidence { rank: first.rank, ..Evidence::default() }.during(life);
        match first.is_on_ve {
            true => of_card(
                &slowest,
                ranks.values().map(Vec::len).all(|n| n == ranks[&slowest.place].len()),
                evidence,
            ),
            false => of_host(
                &slowest,
                &run.selection.trace.nodes.get(first.host as usize)?.name,
                evidence,
            ),
        }
    })
}

fn of_host(slowest: &Slowest<'_>, name: &str, evidence: Evidence) -> Option<Finding> {
    let elapsed = slowest.run.elapsed();
    let hot = |metric| slowest.share(metric, elapsed, "it is throttled for its temperature");
    let signs = [
        slowest.lower_clock(CpuFrequencyMax, "its fastest CPU runs"),
        hot(PackageThrottledTime).or_else(|| hot(CoreThrottledTime)),
        slowest.share(MemoryPressure, elapsed, "it waits for memory"),
    ];
    let remedy =
        format!("Run without this node (`srun --exclude={name}`), and tell its administrator.");
    slowest.finding(&format!("The node {name}"), &signs, &remedy, evidence)
}

/// A card counts its operations, so equal work can be told directly, if all have as many ranks.
fn of_card(slowest: &Slowest<'_>, is_even: bool, evidence: Evidence) -> Option<Finding> {
    let counter = |name| MetricFamily::VeCounter.member(name);
    let cycles = slowest.compare(VeUserCycles)?.0;
    let work = slowest.compare(counter("floating_point_elements"));
    let is_equal =
        is_even && work.is_some_and(|(own, usual)| own > 0.0 && (own / usual - 1.0).abs() <= EQUAL);
    let signs = [
        is_equal.then(|| "it does the same number of floating-point operations".into()),
        slowest.share(
            counter("thermal_throttling_cycles"),
            cycles,
            "it is throttled for its temperature",
        ),
        slowest.share(counter("power_throttling_cycles"), cycles, "it is throttled for its power"),
    ];
    let remedy =
        "Run without this card. If another is not slow in its place, tell the administrator.";
    let evidence = Evidence { device: Some(slowest.place.clone()), ..evidence };
    slowest.finding(&slowest.place, &signs, remedy, evidence)
}

pub fn of_gpus(run: &Run<'_>) -> Option<Finding> {
    let (gpu, _) = greatest(run.gpus.iter().map(|gpu| (gpu, gpu.kernel_ns as f64)))?;
    // A GPU that has more to do also gets hotter, so its peers are those that run as many kernels.
    let is_peer = |launches: u64| (launches as f64 / gpu.launches as f64 - 1.0).abs() <= EQUAL;
    let peers = run.gpus.iter().filter(|peer| {
        is_peer(peer.launches) && peer.in_use.0 < gpu.in_use.1 && gpu.in_use.0 < peer.in_use.1
    });
    let slowest =
        Slowest::among(run, peers.map(|it| (it.name.clone(), it.kernel_ns as f64)).collect())?;
    // The clock must explain at least half of what is lost.
    let (own, usual) = slowest.compare(SmClock)?;
    (usual / own - 1.0 >= 0.5 * (slowest.ns.0 / slowest.ns.1 - 1.0)).then_some(())?;
    let signs = [
        Some(slowest.lower_clock(SmClock, "its SMs run")?),
        slowest.share(GpuThermalSlowdown, 1.0, "it is too hot"),
        slowest.share(GpuPowerCapped, 1.0, "it is at its power limit"),
        slowest.share(GpuHardwareSlowdown, 1.0, "its hardware slows it down"),
        slowest.share(GpuClocksSet, 1.0, "a setting holds its clocks down"),
    ];
    let remedy = "Run without this GPU, and show its administrator `nvidia-smi -q -d PERFORMANCE`.";
    slowest.finding(&gpu.name, &signs, remedy, Evidence::default().on(gpu))
}
