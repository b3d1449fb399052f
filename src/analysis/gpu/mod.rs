//! What GPUs did, when they were idle, and what the host asked of them.

pub(super) mod gap_causes;
pub(super) mod host_calls;
pub mod idle;
pub mod kernel_names;
mod launch_times;
mod memory;
mod nccl;
mod occupancy;
mod overview;
mod range_times;
mod stream;
mod unwatched;
pub(super) mod work;

pub(super) use launch_times::nearest_in_size;
pub use overview::{first_work, overview};
