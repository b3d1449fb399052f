//! Reads what the driver's calls allocate and free from their arguments.

use cuda_protocol::{MemoryChange, Pool};
use cupti_sys::driver::Driver;
use cupti_sys::get;

use crate::calls::Call;

/// The first arguments of a function. All of them are as wide as a pointer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MemoryCall {
    /// A place for the address, and the size.
    Allocate(Target),
    /// Places for the address and the pitch, and then the width and the height.
    AllocatePitched,
    /// The address and the size.
    Map(Target),
    /// The address.
    Free,
    /// The address and the size of a range that may hold several mappings.
    Unmap,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    CurrentDevice,
    Managed,
    Pinned,
}

impl MemoryCall {
    /// The first versions of some functions have narrower arguments, so the whole name counts.
    pub fn of(name: &str) -> Option<Self> {
        Some(match name.trim_end_matches("_ptsz") {
            "cuMemAlloc_v2" | "cuMemAllocAsync" | "cuMemAllocFromPoolAsync" => {
                Self::Allocate(Target::CurrentDevice)
            }
            "cuMemAllocManaged" => Self::Allocate(Target::Managed),
            "cuMemAllocHost_v2" | "cuMemHostAlloc" => Self::Allocate(Target::Pinned),
            "cuMemAllocPitch_v2" => Self::AllocatePitched,
            "cuMemMap" => Self::Map(Target::CurrentDevice),
            "cuMemHostRegister" | "cuMemHostRegister_v2" => Self::Map(Target::Pinned),
            "cuMemFree_v2" | "cuMemFreeAsync" | "cuMemFreeHost" | "cuMemHostUnregister" => {
                Self::Free
            }
            "cuMemUnmap" => Self::Unmap,
            _ => return None,
        })
    }
}

/// What a call has changed, once it has returned with success.
pub fn change(driver: &Driver, call: &Call) -> Option<MemoryChange> {
    let kind = call.function.memory.filter(|_| call.result == Some(0))?;
    // SAFETY: the kind says what the arguments are, and the call has filled in the places.
    unsafe {
        let number = |index| call.argument::<u64>(index);
        let answer = |index| *call.argument::<*const u64>(index);
        let (target, address, bytes) = match kind {
            MemoryCall::Allocate(target) => (target, answer(0), number(1)),
            MemoryCall::AllocatePitched => {
                (Target::CurrentDevice, answer(0), answer(1).saturating_mul(number(3)))
            }
            MemoryCall::Map(target) => (target, number(0), number(1)),
            MemoryCall::Free => return Some(MemoryChange::Free { address: number(0), bytes: 1 }),
            MemoryCall::Unmap => {
                return Some(MemoryChange::Free { address: number(0), bytes: number(1) });
            }
        };
        let pool = match target {
            Target::CurrentDevice => Pool::Device(get!(driver, cuCtxGetDevice()).ok()? as u32),
            Target::Managed => Pool::Managed,
            Target::Pinned => Pool::Pinned,
        };
        Some(MemoryChange::Allocate { pool, address, bytes })
    }
}
