//! Vesper records CPU threads, NEC Vector Engine threads and CUDA GPUs into one OTF2 trace.
//!
//! The product is the `vesper` command, and `docs/architecture.md` is the map of its code.

mod analysis;
mod cli;
mod clock;
mod control;
mod cpu_share;
mod doctor;
mod event;
mod export;
#[cfg(any(test, feature = "harness"))]
pub mod harness;
mod index;
mod job;
mod launcher;
mod live;
mod machine;
mod message;
mod mounts;
mod output;
mod process_memory;
mod procfs;
mod recent;
mod record;
mod report;
mod schema;
mod snapshot;
mod source;
mod spool;
mod symbols;
#[cfg(test)]
mod testing;
mod thread_pool;
mod topology;
mod trace;

pub use cli::run;

/// The exit status where Vesper itself failed.
const FAILED: u8 = 125;
