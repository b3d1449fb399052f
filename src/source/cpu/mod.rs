//! CPU samples, scheduling, and all else that is recorded for each followed thread.
//!
//! `capture` opens and drains the perf events. `interpret` turns their records into events. It
//! leaves stacks to `walker` and `python`, and waits, system calls and counters to `thread_tracers`.

mod attach;
mod attributes;
mod blocked;
mod calls;
mod capture;
mod cgroup;
mod config;
mod cost;
mod counters;
mod diagnosis;
mod extra_events;
mod hotplug;
mod interpret;
mod job_processes;
mod page_cache;
mod parallel_unwinding;
mod privileged_execs;
mod python;
#[cfg(any(test, feature = "harness"))]
pub mod replay;
mod resources;
mod stack_copies;
mod system_time;
mod tasks;
mod thread_tracers;
mod thread_tracks;
mod waits;
mod walker;

use anyhow::Result;

pub use self::calls::SystemCalls;
use self::capture::Capture;
pub use self::config::*;
pub use self::counters::{CounterConfig, ReadTrigger, countable_events};
pub use self::diagnosis::diagnose;
use self::hotplug::Hotplug;
use self::interpret::{Interpreter, Samples};
use self::job_processes::JobProcesses;
use self::python::Python;
use self::resources::Resources;
use self::system_time::SystemTime;
use self::thread_tracers::ThreadTracers;
use self::walker::Walker;
use super::{IdentityReader, Members, Setup, Stop, perf};
use crate::clock::Time;
use crate::event::{Definition, SamplerId};
use crate::spool::Sink;
use crate::symbols::{MapsCheck, Stacks};

const SOURCE: &str = "CPU";

pub(super) fn prepare(
    config: &Config,
    members: Option<Members>,
    identity_reader: IdentityReader,
    setup: &mut Setup,
) -> Result<()> {
    let (config, command, start) = (cost::within_budget(config), setup.command, Time::now());
    let call_points = config.wants_calls().then(calls::Points::find).transpose()?;
    let online = crate::machine::online_cpus()?;
    let capture = Capture::open(&config, call_points.as_ref(), command, &mut setup.sink)?;
    let tracers =
        ThreadTracers::new(&config, call_points, &capture.attributes, command, &mut setup.sink)?;
    let samples = capture.attributes.sampler().map(|sampler| {
        let id = SamplerId::fresh();
        setup.sink.define(Definition::Sampler(id, sampler));
        let (has_periods, longest_gap) =
            (capture.attributes.has_periods(), capture.attributes.longest_gap());
        Samples { sampler: id, has_periods, longest_gap }
    });
    let period = capture.attributes.sampler().map(|sampler| sampler.period);
    let python = Python::new(&config, period);
    let stacks = Stacks::new(setup.resolver.clone(), config.wants_stacks());
    let job_processes =
        members.filter(|_| config.scope != Scope::Command).map(JobProcesses::new).transpose()?;
    let misses_kernel = samples.is_some() && !capture.attributes.with_kernel;
    let system_time = misses_kernel.then(|| SystemTime::new(&config, command)).flatten();
    capture.enable()?;
    setup.add_worker(SOURCE, move |sink, stop| {
        let walker = Walker::new(stacks, &config);
        let mut interpreter = Interpreter::new(config, capture.coverage, samples, walker, tracers);
        interpreter.tasks.identity_reader = Some(identity_reader);
        interpreter.tasks.python = python;
        interpreter.has_members = job_processes.is_some();
        interpreter.begin(sink, start, command);
        let hotplug = Hotplug::new(online, capture.attributes.cpu_wide);
        run(capture, interpreter, hotplug, job_processes, system_time, sink, stop)
    });
    Ok(())
}

fn run(
    mut capture: Capture,
    mut interpreter: Interpreter,
    mut hotplug: Hotplug,
    mut job_processes: Option<JobProcesses>,
    mut system_time: Option<SystemTime>,
    sink: &mut Sink,
    stop: &Stop,
) -> Result<()> {
    capture.wake_on(stop)?;
    let mut maps_check = MapsCheck::default();
    let mut resources = interpreter.wants_resources().then(Resources::new);
    loop {
        let is_last = stop.is_requested();
        let horizon = if is_last {
            capture.disable();
            Time(u64::MAX)
        } else {
            perf::horizon()
        };
        // The command's exec enables its events, so they can be disabled only after that.
        if !is_last && interpreter.has_begun() {
            capture.set_sampling(sink.schedule().is_recording());
        }
        interpreter.collect_python(sink);
        capture.drain(horizon, sink, &mut interpreter);
        hotplug.poll(sink, is_last);
        system_time.iter_mut().for_each(|time| time.poll(&interpreter.tasks));
        if is_last {
            system_time.into_iter().for_each(|time| time.finish(&interpreter.tasks, sink));
            resources.into_iter().for_each(|resources| resources.finish(&interpreter.tasks, sink));
            interpreter.finish(sink, capture.lost());
            job_processes.into_iter().for_each(|job_processes| job_processes.finish(sink));
            return Ok(());
        }
        if let Some(job_processes) = &mut job_processes {
            job_processes.poll(&mut capture, &mut interpreter.tasks, sink, horizon);
        }
        if let Some(receipt) = stop.take_snapshot_request() {
            interpreter.snapshot(sink, horizon, receipt);
        }
        let tasks = &mut interpreter.tasks;
        resources.iter_mut().for_each(|resources| resources.poll(tasks, sink, horizon));
        let spaces = tasks.processes.iter_mut().map(|(&pid, one)| (pid, &mut one.program.space));
        maps_check.poll(&mut tasks.files, spaces, horizon);
        let pause = tasks.tracers.poll(sink).min(tasks.python.poll(horizon));
        let program = |pid| tasks.processes.get(&pid).map(|process| &process.program);
        let pause = pause.min(interpreter.walker.poll(program));
        sink.flush_if_due();
        capture.wait(pause);
    }
}
