//! Converts the probes' tables to messages. `agents/cuda/device/gpu/probes.cu` has the same layout.

use cuda_protocol::{Launch, Message, Probe, Residence, Warp, Work};

use super::clock::Clock;
use crate::calls::product;

const SM_LEN: usize = 64;
const WARP_LEN: usize = 32;
/// Where the timestamp kernel writes the time at which the stream got past the launch.
pub const PASSED_OFFSET: usize = 40;
/// The most warps that are recorded of one kernel, and of one graph.
const MAX_WARPS: u64 = 16_384;
const MAX_GRAPH_WARPS: u64 = 262_144;

/// The memory of a launch call: for each kernel a table of SMs, and then one of warps.
#[derive(Clone, Copy)]
pub struct Layout {
    sm_ids: usize,
    /// The number of kernel slots, a power of two. A kernel's slot is its grid id modulo this.
    kernels: usize,
    /// The number of warp records for each kernel: a power of two, or 0.
    pub warps: usize,
}

impl Layout {
    pub fn new(sm_ids: usize, kernels: usize, most_warps: u64) -> Self {
        let kernels = kernels.next_power_of_two();
        let warps = most_warps.min(MAX_WARPS).min(MAX_GRAPH_WARPS / kernels as u64) as usize;
        Self { sm_ids, kernels, warps: if warps == 0 { 0 } else { warps.next_power_of_two() } }
    }

    fn kernel_len(self) -> usize {
        self.sm_ids * SM_LEN + self.warps * WARP_LEN
    }

    pub fn len(self) -> usize {
        self.kernels * self.kernel_len()
    }

    pub fn offset(self, grid_id: u64) -> usize {
        grid_id as usize % self.kernels * self.kernel_len()
    }

    /// Puts the layout into the low bits of the memory's address.
    pub fn tag(self, address: u64) -> u64 {
        address
            | u64::from(
                self.warps.checked_ilog2().map_or(0, |log| log + 1) << 5 | self.kernels.ilog2(),
            )
    }
}

pub fn u64_at(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(bytes[offset..].as_chunks().0[0])
}

fn u32_at(bytes: &[u8], offset: usize) -> u32 {
    u32::from_le_bytes(bytes[offset..].as_chunks().0[0])
}

/// An SM that has run at least one block. Times are on the device's clock.
struct Sm {
    id: u32,
    first_enter: u64,
    last_enter: u64,
    last_exit: u64,
    remote_accesses: u64,
    blocks: u32,
    exited_threads: u32,
    warps: [u32; 4],
}

fn sms(bytes: &[u8], layout: Layout) -> impl Iterator<Item = Sm> {
    let entries = (0..).zip(&bytes.as_chunks::<SM_LEN>().0[..layout.sm_ids]);
    entries.filter(|(_, entry)| u32_at(*entry, 32) > 0 && u64_at(*entry, 0) > 0).map(
        |(id, entry)| Sm {
            id,
            first_enter: !u64_at(entry, 0),
            last_enter: u64_at(entry, 8),
            last_exit: u64_at(entry, 16),
            remote_accesses: u64_at(entry, 24),
            blocks: u32_at(entry, 32),
            exited_threads: u32_at(entry, 36),
            warps: [48, 52, 56, 60].map(|offset| u32_at(entry, offset)),
        },
    )
}

/// A launched kernel that was given memory for its probes.
pub struct Traced {
    /// The offset of its tables within the memory of its launch call.
    pub offset: usize,
    /// The work as it was launched, without a duration.
    work: Work,
    launch: Launch,
    probe: Probe,
    /// For each SM, the host time up to which the running kernel has been reported. It is empty
    /// before the first partial report.
    shown: Vec<u64>,
}

impl Traced {
    pub fn new(offset: usize, work: Work, launch: Launch, probe: Probe) -> Self {
        Self { offset, work, launch, probe, shown: Vec::new() }
    }

    /// The message for a launch that could not be timed after all.
    pub fn untimed(&self) -> Message<'static> {
        Message::Kernel(self.work, self.launch)
    }

    /// Whether every thread that has entered the SM has left it.
    fn is_empty(&self, sm: &Sm) -> bool {
        sm.exited_threads == sm.blocks.wrapping_mul(product(self.launch.block) as u32)
    }

    /// Whether the probes have nothing more to write.
    pub fn is_over(&self, bytes: &[u8], layout: Layout) -> bool {
        let warps_in_block = product(self.launch.block).div_ceil(32);
        let is_done = |sm: &Sm| match self.probe.is_end_inferred {
            true => {
                sm.warps.map(u64::from).iter().sum::<u64>() >= u64::from(sm.blocks) * warps_in_block
            }
            false => self.is_empty(sm),
        };
        let blocks = sms(bytes, layout)
            .try_fold(0, |sum, sm| is_done(&sm).then_some(sum + u64::from(sm.blocks)));
        blocks.is_some_and(|blocks| blocks >= product(self.launch.grid))
    }

    /// The device's times at which its first block and its last one started.
    pub fn starts(&self, bytes: &[u8], layout: Layout) -> Option<(u64, u64)> {
        let times = sms(bytes, layout).map(|sm| (sm.first_enter, sm.last_enter));
        times.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }

    /// Reports a kernel that is still running. Each SM's span ends at the last time that the kernel
    /// is known to have been there, which is at most the host time `now`.
    pub fn report_so_far(
        &mut self,
        bytes: &[u8],
        layout: Layout,
        clock: &Clock,
        now: u64,
        mut send: impl FnMut(Message<'_>),
    ) {
        self.shown.resize(layout.sm_ids, 0);
        for sm in sms(bytes, layout) {
            let end = match self.probe.is_end_inferred {
                true => clock.host_time(sm.last_enter),
                false if self.is_empty(&sm) => clock.host_time(sm.last_exit),
                false => now,
            };
            // The clock's corrections must not pass for progress.
            if end > self.shown[sm.id as usize].max(clock.host_time(sm.first_enter)) + 1_000_000 {
                send(self.residence(&sm, clock, end, layout, true));
                self.shown[sm.id as usize] = end;
            }
        }
    }

    /// Reports a kernel that has ended. `passed` is when its stream was seen to be past it. If the
    /// table does not hold exactly its blocks, this sends nothing and returns false.
    pub fn report(
        &self,
        bytes: &[u8],
        layout: Layout,
        clock: &Clock,
        passed: Option<u64>,
        mut send: impl FnMut(Message<'_>),
    ) -> bool {
        if sms(bytes, layout).map(|sm| u64::from(sm.blocks)).sum::<u64>()
            != product(self.launch.grid)
        {
            return false;
        }
        let end_of = |sm: &Sm| {
            if self.probe.is_end_inferred { self.infer_end(sm, passed) } else { sm.last_exit }
        };
        let (start, end) = sms(bytes, layout).fold((u64::MAX, 0), |(start, end), sm| {
            (start.min(sm.first_enter), end.max(end_of(&sm)))
        });
        send(Message::Probed(
            self.timed(clock.host_time(start), clock.host_time(end)),
            self.launch,
            self.probe,
        ));
        for sm in sms(bytes, layout) {
            send(self.residence(&sm, clock, clock.host_time(end_of(&sm)), layout, false));
        }
        self.report_warps(&bytes[layout.sm_ids * SM_LEN..layout.kernel_len()], clock, send);
        true
    }

    /// Estimates when the kernel left an SM. The last block is assumed to last as long as the
    /// earlier waves did, but not past the kernel's end. An SM with only one wave is assumed to be
    /// busy until the kernel's end, if that is known.
    fn infer_end(&self, sm: &Sm, passed: Option<u64>) -> u64 {
        let earlier_waves = (sm.blocks - 1).checked_div(self.probe.blocks_per_sm).unwrap_or(0);
        let lifetime =
            sm.last_enter.saturating_sub(sm.first_enter).checked_div(earlier_waves.into());
        let bounds = lifetime.map(|lifetime| sm.last_enter + lifetime).into_iter().chain(passed);
        bounds.min().unwrap_or(sm.last_enter)
    }

    fn timed(&self, start: u64, end: u64) -> Work {
        Work { start, nanoseconds: Some(end.saturating_sub(start)), ..self.work }
    }

    fn residence(
        &self,
        sm: &Sm,
        clock: &Clock,
        end: u64,
        layout: Layout,
        continues: bool,
    ) -> Message<'static> {
        let start = clock
            .host_time(sm.first_enter)
            .max(self.shown.get(sm.id as usize).copied().unwrap_or(0));
        let residence = Residence {
            name: self.launch.name,
            launch: self.probe.number,
            sm: sm.id,
            blocks: sm.blocks,
            warps: sm.warps,
            remote_accesses: (layout.warps > 0 && self.launch.cluster != [0; 3])
                .then_some(sm.remote_accesses),
            is_end_inferred: self.probe.is_end_inferred && !continues,
            continues,
        };
        Message::Residence(self.timed(start, end), residence)
    }

    fn report_warps(&self, bytes: &[u8], clock: &Clock, mut send: impl FnMut(Message<'_>)) {
        let ([x, y, _], warps_in_block) =
            (self.launch.grid, product(self.launch.block).div_ceil(32) as u32);
        for (index, entry) in
            (0u32..).zip(bytes.as_chunks::<WARP_LEN>().0).filter(|(_, entry)| u64_at(*entry, 8) > 0)
        {
            let (block, cluster) =
                (index / warps_in_block, [u32_at(entry, 24), entry[31].into(), u32_at(entry, 20)]);
            let warp = Warp {
                launch: self.probe.number,
                block: [block % x, block / x % y, block / x / y],
                first_thread: index % warps_in_block * 32,
                sm: u32_at(entry, 28) & 0xffff,
                slot: entry[30].into(),
                lanes: u32_at(entry, 16),
                cluster: (self.launch.cluster != [0; 3]).then_some(cluster),
            };
            send(Message::Warp(
                self.timed(clock.host_time(u64_at(entry, 0)), clock.host_time(u64_at(entry, 8))),
                warp,
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::clock::Reading;
    use super::*;

    /// Five blocks of one warp, two to an SM: four on SM 0 from 100 to 150, and one on SM 1 at 110.
    fn launch(is_end_inferred: bool, exited: [u32; 2]) -> (Traced, Vec<u8>) {
        let entries = [
            [!100, 150, 190, 0, 4 | u64::from(exited[0]) << 32, 0, 4, 0],
            [!110, 110, 170, 0, 1 | u64::from(exited[1]) << 32, 0, 1, 0],
        ];
        let launch = Launch { grid: [5, 1, 1], block: [32, 1, 1], ..Launch::default() };
        let work =
            Work { device: 0, stream: 7, start: 0, nanoseconds: None, origin: Default::default() };
        let traced = Traced::new(
            0,
            work,
            launch,
            Probe { number: 1, sms: 2, blocks_per_sm: 2, is_end_inferred },
        );
        (traced, entries.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect())
    }

    /// The start and the end of the kernel, and then of each SM.
    fn times((traced, bytes): (Traced, Vec<u8>), passed: Option<u64>) -> Vec<(u64, u64)> {
        let (mut times, clock) = (Vec::new(), Clock::new(Reading { device: 0, host: 0 }));
        assert!(traced.report(&bytes, Layout::new(2, 1, 0), &clock, passed, |message| {
            let (Message::Probed(work, ..) | Message::Residence(work, _)) = message else {
                panic!("{message:?}")
            };
            times.push((work.start, work.start + work.nanoseconds.unwrap()));
        }));
        times
    }

    #[test]
    fn a_kernel_is_over_when_every_thread_has_left() {
        let is_over =
            |(traced, bytes): (Traced, Vec<u8>)| traced.is_over(&bytes, Layout::new(2, 1, 0));
        assert!(is_over(launch(false, [128, 32])) && is_over(launch(true, [0, 0])));
        assert!(!is_over(launch(false, [128, 31])));
        assert_eq!(times(launch(false, [128, 32]), None), [(100, 190), (100, 190), (110, 170)]);
    }

    #[test]
    fn ends_are_inferred_from_earlier_waves_and_from_the_stream() {
        assert_eq!(times(launch(true, [0, 0]), Some(230)), [(100, 230), (100, 200), (110, 230)]);
        assert_eq!(times(launch(true, [0, 0]), Some(180))[1], (100, 180));
    }
}
