//! The live screen and the flight recorder.

mod flight;
mod screen;
