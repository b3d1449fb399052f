//! Turns a trace into plain values: findings, profiles, kernel totals, idle time and waits.
//!
//! The text, the JSON, the page and the exports only present these values, so they agree.

mod activity;
mod activity_reader;
pub mod breakdown;
pub mod call_tree;
pub mod diff;
mod efficiency;
mod files;
mod findings;
mod function_counters;
pub mod function_name;
mod gil;
pub mod gpu;
mod gpu_model;
mod header;
mod imbalance;
mod intervals;
mod location_totals;
mod lost;
mod metrics;
pub mod model;
pub mod mpi;
mod mpi_model;
mod openmp;
mod overhead;
mod pauses;
mod pools;
mod profile;
mod rank_positions;
mod resources;
pub mod runtimes;
pub mod scaling;
pub mod sm;
pub mod source_file;
pub mod source_lines;
pub mod stack_costs;
pub mod stack_totals;
mod summary;
mod teams;
mod thread;
pub mod usage;
mod vectors;
mod waits;
pub mod weights;

pub use profile::Sort;
pub use summary::summarize;
