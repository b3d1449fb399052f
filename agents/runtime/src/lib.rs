//! What any agent needs to run safely inside a profiled process. Nothing here is specific to CUDA.

#![allow(unsafe_code)]

pub mod exports;
pub mod fast_clock;
pub mod interpose;
pub mod isolation;
pub mod loaded_files;
mod own_memory;
pub mod python;
pub mod unwind;
