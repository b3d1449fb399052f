//! The figures of `report --sm`.

use std::collections::BTreeMap;

use serde::Serialize;

/// The shape of the JSON, which `docs/sms.md` describes.
#[derive(Serialize)]
pub struct SmReport {
    pub version: u32,
    pub windows: u64,
    pub watched_ns: u64,
    /// Launches outside the windows, which the figures leave out.
    pub untraced_launches: u64,
    pub lost_records: u64,
    pub gpus: Vec<SmUse>,
    /// By their estimated time, longest first.
    pub kernels: Vec<Kernel>,
}

/// An estimate of where the SM time of one GPU went, from its first launch to its last. The shares
/// add up to 1.
#[derive(Default, Serialize)]
pub struct SmUse {
    pub gpu: String,
    pub ns: u64,
    pub busy: f64,
    pub small_grids: f64,
    pub tails: f64,
    pub other_processes: f64,
    /// No kernel ran, or one of those that have no estimate.
    pub gaps: f64,
    pub unestimated_launches: u64,
    /// The kernels that lose most, with their shares.
    pub small_grid_kernels: Vec<Blamed>,
    pub tail_kernels: Vec<Blamed>,
}

#[derive(Serialize)]
pub struct Blamed {
    pub name: String,
    pub short_name: String,
    pub share: f64,
}

/// The traced launches of one kernel, in one shape, on one GPU. Sums are over those launches.
#[derive(Default, Serialize)]
pub struct Kernel {
    pub name: String,
    pub short_name: String,
    pub gpu: String,
    pub grid: [u64; 3],
    pub block: [u64; 3],
    pub cluster: Option<[u64; 3]>,
    pub launches: u64,
    /// Those whose ends are estimates.
    pub inferred_launches: u64,
    pub time_ns: u64,
    /// Probed launches in which another process had the GPU. The other figures leave them out.
    pub interrupted_launches: u64,
    /// How much longer those took than the others.
    pub other_process_ns: u64,
    /// Whether it is so long that another process on the GPU may have had a turn in each launch.
    pub may_hold_other_process: bool,
    /// The launches of this shape, or of a similar one, that had no probes.
    pub untraced_launches: u64,
    /// The time of all its launches, at the mean of those with stamps, or else with probes.
    pub estimated_ns: u64,
    /// SMs that it was allowed to use.
    pub usable_sms: u64,
    pub blocks_per_sm: Option<u64>,
    pub waves: Option<u64>,
    /// The mean busy time of the usable SMs, over that of the busiest.
    pub balance: f64,
    /// Where SMs sat out the last wave.
    pub last_wave: Option<LastWave>,
    /// The SM time from each SM's last block to the kernel's end, and its share of all SM time.
    pub tail_ns: u64,
    pub tail_share: f64,
    pub sub_cores: SubCores,
    pub idle_lane_share: f64,
    pub remote_accesses: Option<u64>,
    /// Under `unknown` for SMs that could not be placed.
    pub clusters_by_gpc: Option<BTreeMap<String, f64>>,
    /// How many SMs were busy for each tenth of the kernel's time.
    pub busy_histogram: [u64; 10],
    pub sms: Vec<Sm>,
    pub verdict: String,
}

/// Means over the launches.
#[derive(Serialize)]
pub struct LastWave {
    pub sms: f64,
    pub time_share: f64,
}

#[derive(Default, Serialize)]
pub struct SubCores {
    /// By warp slot modulo 4, which is taken for the sub-core.
    pub warps: [u64; 4],
    pub round_robin_warps: f64,
    /// The most by which two sub-cores of one SM differed in a launch. Round-robin gives at most 1.
    pub largest_difference: u64,
}

#[derive(Clone, Default, Serialize)]
pub struct Sm {
    pub sm: u32,
    pub blocks: u64,
    pub busy_ns: u64,
}

impl Kernel {
    pub fn blocks(&self) -> u64 {
        product(self.grid)
    }

    /// The shares of its SM time that are idle since it has too few blocks, and at its end.
    pub fn idle_shares(&self) -> (f64, f64) {
        let small_grid = 1.0 - (self.blocks() as f64 / self.usable_sms.max(1) as f64).min(1.0);
        let is_measured = !self.may_hold_other_process && !self.sms.is_empty();
        (small_grid, if is_measured { (self.tail_share - small_grid).max(0.0) } else { 0.0 })
    }
}

pub(super) fn product(sizes: [u64; 3]) -> u64 {
    sizes.into_iter().fold(1, u64::saturating_mul)
}
