//! Runs the `vesper` command as users do, and reads its traces with readers that are not ours.

#[macro_use]
mod support;

mod annotations;
mod budget;
mod command;
mod control;
mod corpus;
mod cpu;
mod cuda;
mod faults;
mod gpu;
mod host;
mod jobs;
mod long_runs;
mod names;
mod nec;
mod output;
mod parallel;
mod processes;
mod python;
mod recipes;
mod recovery;
mod resources;
mod signals;
mod sms;
mod symbols;
mod usage;
mod viewing;
