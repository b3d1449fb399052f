//! How many of a kernel's blocks fit on an SM, by the rules of compute capability 7.0 and later.

use super::launch_times::Shape;
use crate::analysis::model::{Limit, Occupancy};
use crate::schema::NodeProperty;
use crate::trace::read::Node;

const WARP: u64 = 32;
/// Each sub-core has its part of the registers, and gives them to a warp in such steps.
const SUB_CORES: u64 = 4;
const REGISTER_STEP: u64 = 256;

/// What one SM has.
#[derive(Clone, Copy)]
pub struct SmLimits {
    threads: u64,
    blocks: u64,
    registers: u64,
    shared_memory: u64,
    /// What the driver takes of it for each block.
    reserved_shared_memory: u64,
}

impl SmLimits {
    pub fn of(gpu: &Node) -> Option<Self> {
        let get = |name: NodeProperty| {
            gpu.properties.get(name.name())?.parse::<u32>().ok().map(u64::from)
        };
        Some(Self {
            threads: get(NodeProperty::SmThreads).filter(|&threads| threads > 0)?,
            blocks: get(NodeProperty::SmBlocks)?,
            registers: get(NodeProperty::SmRegisters)?,
            shared_memory: get(NodeProperty::SmSharedMemory)?,
            reserved_shared_memory: get(NodeProperty::ReservedSharedMemory)?,
        })
    }

    pub fn occupancy(&self, shape: Shape) -> Option<Occupancy> {
        let [threads, registers, shared] =
            [shape.threads, shape.registers, shape.shared_memory].map(u64::from);
        if threads == 0 || registers == 0 {
            return None;
        }
        let warps = threads.div_ceil(WARP);
        let of_warp = (registers * WARP).next_multiple_of(REGISTER_STEP);
        // The GPUs that reserve shared memory are those that give it out in smaller steps.
        let step = if self.reserved_shared_memory > 0 { 128 } else { 256 };
        let of_block = (shared + self.reserved_shared_memory).next_multiple_of(step);
        let limits = [
            (self.threads / WARP / warps, Limit::Warps),
            (self.blocks, Limit::Blocks),
            (self.registers / SUB_CORES / of_warp * SUB_CORES / warps, Limit::Registers),
            (self.shared_memory / of_block.max(1), Limit::SharedMemory),
        ];
        let (blocks_per_sm, limited_by) = limits.into_iter().min_by_key(|limit| limit.0)?;
        Some(Occupancy {
            theoretical: (blocks_per_sm * warps * WARP) as f64 / self.threads as f64,
            blocks_per_sm,
            limited_by,
            threads,
            registers,
            shared_memory_bytes: shared,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_resource_of_an_h100_can_be_the_limit() {
        let h100 = SmLimits {
            threads: 2048,
            blocks: 32,
            registers: 65_536,
            shared_memory: 233_472,
            reserved_shared_memory: 1024,
        };
        for ((threads, registers, shared_memory), expected) in [
            ((256, 32, 0), (8, 1.0, Limit::Warps)),
            ((32, 16, 0), (32, 0.5, Limit::Blocks)),
            ((256, 33, 0), (6, 0.75, Limit::Registers)),
            ((384, 168, 1000), (1, 0.1875, Limit::Registers)),
            ((128, 32, 100_000), (2, 0.125, Limit::SharedMemory)),
        ] {
            let found =
                h100.occupancy(Shape { size: 1, threads, registers, shared_memory }).unwrap();
            assert_eq!((found.blocks_per_sm, found.theoretical, found.limited_by), expected);
        }
    }
}
