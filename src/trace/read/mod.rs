//! Reads any OTF2 trace: its definitions at once, and its events one location at a time.
//!
//! Times are nanoseconds since the trace's start. Mapping tables and clock offsets are applied, and
//! every id that a definition or an event holds is [`NONE`] or a valid index into its table.

mod archive;
mod communicators;
mod definitions;
mod errors;
mod events;
mod files;
mod filter;
mod ids;
mod launches;
#[allow(unsafe_code)]
mod libotf2;
mod locations;
mod merge_input;
mod processes;
mod recordings;
mod sampling_event;
mod seek;
mod selection;
mod stacks;
mod threads;
mod trace;

pub use super::otf2::NONE;
pub use crate::event::{Collective, IoMode, Message, MpiRecord};
pub use definitions::*;
pub use errors::StopReading;
pub use events::{Event, Span};
pub use filter::Filter;
pub use launches::{LaunchRank, of_launch};
pub use merge_input::{MergeInput, OpenInput};
pub use recordings::Recording;
pub use sampling_event::{SamplingEvent, Unit};
pub use seek::SeekPoints;
pub use selection::Selection;
pub use stacks::{Cost, Frame, Stacks};
pub use threads::{LocationThread, ThreadSplitter};
pub use trace::Trace;
