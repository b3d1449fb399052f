//! How each kernel used the SMs of its GPU, from a trace of `--cuda-sm`.

mod launches;
mod model;
mod other_processes;
mod verdict;
mod whole_run;

pub use launches::analyse;
pub use model::{Blamed, Kernel, Sm, SmReport, SmUse};
pub use verdict::percent;
