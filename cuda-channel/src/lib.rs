//! The channel from the CUDA agent, inside a profiled process, to the recorder.
//!
//! The recorder puts the agent and a socket into a private directory. The agent creates a ring in
//! shared memory, and sends it over the socket. From then on it needs no descriptor and never
//! waits for the recorder. Both ends come from one build, so nothing here is a stable format.

mod handover;
mod message;
mod ring;
mod settings;

pub use handover::{Incoming, Listener, connect};
pub use message::*;
pub use ring::{Batch, Consumer, Corrupt, Producer};
pub use settings::*;
