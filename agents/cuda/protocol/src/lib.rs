//! The messages and settings that the CUDA agent and the recorder exchange. Both come from the same
//! build, so nothing here is a stable format.

mod host;
mod message;
mod settings;

pub use host::*;
pub use message::*;
pub use settings::*;
