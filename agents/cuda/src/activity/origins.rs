//! Keeps the origin of each recent launch until its activity records arrive.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use cuda_protocol::Origin;

const SLOTS: usize = 1 << 18;

/// A table by correlation id, which is allocated at the first launch that has an origin.
#[derive(Default)]
pub struct Origins(OnceLock<Box<[[AtomicU64; 2]]>>);

/// 0 stands for none.
fn pack(number: Option<u32>) -> u64 {
    number.map_or(0, |number| u64::from(number) + 1)
}

impl Origins {
    pub fn store(&self, id: u32, origin: Origin) {
        let Origin { stack, is_stack_reused, ranges, nccl_group, .. } = origin;
        if stack.or(ranges).is_none() {
            return;
        }
        let table = self.0.get_or_init(|| (0..SLOTS).map(|_| Default::default()).collect());
        let [first, second] = &table[id as usize % SLOTS];
        first.store(u64::from(id) << 32 | pack(stack) << 1 | u64::from(is_stack_reused), Relaxed);
        second.store(u64::from(nccl_group) << 32 | pack(ranges), Relaxed);
    }

    /// It is empty if later calls have taken the slot. The correlation id is left out.
    pub fn find(&self, id: u32) -> Origin {
        let slot = self.0.get().map(|table| &table[id as usize % SLOTS]);
        match slot.map(|slot| slot.each_ref().map(|word| word.load(Relaxed))) {
            Some([first, second]) if first >> 32 == id.into() => Origin {
                correlation: 0,
                stack: (first as u32 >> 1).checked_sub(1),
                is_stack_reused: first & 1 == 1,
                ranges: (second as u32).checked_sub(1),
                nccl_group: (second >> 32) as u32,
            },
            _ => Origin::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_found_until_its_slot_is_taken() {
        let (origins, stack, ranges) = (Origins::default(), Some(0), Some(7));
        let origin = Origin { correlation: 0, stack, is_stack_reused: true, ranges, nccl_group: 9 };
        origins.store(5, origin);
        assert_eq!([5, 0].map(|id| origins.find(id)), [origin, Origin::default()]);
        origins.store(5 + SLOTS as u32, origin);
        assert_eq!(origins.find(5), Origin::default());
    }
}
