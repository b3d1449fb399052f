//! The sources of data. Each reads one kernel or vendor interface, and writes events to a sink.

mod agent;
mod annotations;
pub mod cpu;
pub mod cuda;
mod gauges;
mod identity;
#[cfg(test)]
mod imaginary;
mod members;
pub mod nec;
pub mod parallel;
pub mod perf;
pub mod plugin;
mod stop;
mod suggestion;
pub mod system;

use std::ffi::OsString;
use std::fmt::Debug;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use self::identity::IdentityReader;
pub use self::members::Members;
pub use self::stop::{Stop, Ticker};
use crate::event::{Cpu, Owner, Pid, TrackId};
use crate::schema::{ArchiveProperty, TrackName};
use crate::spool::Sink;
use crate::symbols::Resolver;

/// Which sources to run, and how.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Config {
    /// False leaves the CPUs to another recorder.
    #[serde(skip)]
    pub with_cpu: bool,
    pub cpu: cpu::Config,
    pub system: system::Config,
    /// The time between readings of the health of the node and its GPUs, if that is wanted.
    pub health: Option<Duration>,
    pub nec: Option<nec::Config>,
    #[serde(serialize_with = "as_text")]
    pub cuda: Option<cuda::Config>,
    pub parallel: Option<parallel::Config>,
    /// The variable that holds a process's rank, if ranks are wanted.
    pub rank_variable: Option<String>,
    /// The only processes to record, on the CPUs and on Vector Engines.
    pub members: Option<Members>,
    /// The share of the program's time that all sources together may take.
    pub overhead: Option<f64>,
    /// Who runs the command, if not the recorder's own user.
    #[serde(skip)]
    pub user: Option<u32>,
    /// The sources whose failure is an error, if not all.
    #[serde(skip)]
    pub required: Option<Vec<Name>>,
}

fn as_text<S: Serializer>(value: &Option<impl Debug>, serializer: S) -> Result<S::Ok, S::Error> {
    value.as_ref().map(|value| format!("{value:?}")).serialize(serializer)
}

/// A check of `vesper doctor`: what was tried, and the result or why it failed.
pub type Check = (String, Result<String>);

/// The sources, as `--require` names them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Name {
    Cpu,
    Nec,
    Cuda,
    // The one agent of --mpi and --openmp.
    #[value(name = "mpi", alias = "openmp")]
    Parallel,
    Tracepoints,
    BlockIo,
    Sensors,
    Energy,
    Health,
    Plugins,
    #[cfg(test)]
    #[value(skip)]
    Imaginary,
}

impl Name {
    pub fn word(self) -> String {
        self.to_possible_value().map_or_else(String::new, |value| value.get_name().into())
    }
}

impl Config {
    /// Whether a source was asked for.
    pub fn has(&self, name: Name) -> bool {
        match name {
            Name::Cpu => self.with_cpu,
            Name::Nec => self.nec.is_some(),
            Name::Cuda => self.cuda.is_some(),
            Name::Parallel => self.parallel.is_some(),
            Name::Tracepoints => !self.system.tracepoints.is_empty(),
            Name::BlockIo => self.system.block_io,
            Name::Sensors => self.system.sensors.is_some(),
            Name::Energy => self.system.energy.is_some(),
            Name::Health => self.system.health,
            Name::Plugins => self.system.plugins.is_some(),
            #[cfg(test)]
            Name::Imaginary => true,
        }
    }

    /// Divides a budget among the sources. With `keeps_rate`, the CPUs are sampled as the user said.
    pub fn share_budget(&mut self, budget: f64, keeps_rate: bool) {
        // What is left over is for the records of context switches, and for errors of the estimate.
        let cpu_part = if self.cuda.is_some() { 0.3 } else { 0.8 };
        self.overhead = Some(budget);
        self.cpu.budget = Some(budget * cpu_part).filter(|_| !keeps_rate);
        self.cuda.iter_mut().for_each(|cuda| cuda.settings.budget = Some(budget * 0.6));
        // A Vector Engine runs beside the host.
        self.nec.iter_mut().for_each(|nec| nec.budget = Some(budget));
    }

    pub fn requires(&self, name: Name) -> bool {
        self.required.as_ref().is_none_or(|required| required.contains(&name))
    }
}

/// A source's name, its title, and the function that sets it up.
pub struct Source(
    pub Name,
    pub &'static str,
    fn(&Config, &IdentityReader, &mut Setup) -> Result<()>,
);

pub const SOURCES: [Source; 10] = [
    Source(Name::Nec, "Vector Engines", |Config { nec, members, .. }, identity_reader, setup| {
        nec.iter()
            .try_for_each(|config| nec::prepare(config, members.as_ref(), identity_reader, setup))
    }),
    Source(Name::Cuda, "CUDA", |config, _, setup| {
        config.cuda.iter().try_for_each(|config| cuda::prepare(config, setup))
    }),
    Source(Name::Parallel, "MPI and OpenMP", |config, _, setup| {
        config.parallel.iter().try_for_each(|config| parallel::prepare(config, setup))
    }),
    Source(Name::Tracepoints, "machine", |all, _, setup| system::tracepoints(&all.system, setup)),
    Source(Name::BlockIo, "machine", |all, _, setup| system::block_io(&all.system, setup)),
    Source(Name::Sensors, "machine", |all, _, setup| system::sensors(&all.system, setup)),
    Source(Name::Energy, "machine", |all, _, setup| system::energy(&all.system, setup)),
    Source(Name::Health, "machine", |_, _, setup| system::health(setup)),
    Source(Name::Plugins, "machine", |all, _, setup| {
        let is_required = all.required.as_ref().is_some_and(|all| all.contains(&Name::Plugins));
        all.system.plugins.iter().try_for_each(|it| plugin::prepare(it, is_required, setup))
    }),
    Source(Name::Cpu, "CPU", |Config { cpu, members, .. }, identity_reader, setup| {
        cpu::prepare(cpu, members.clone(), identity_reader.clone(), setup)
    }),
];

/// Sets up those of `sources` that were asked for, and returns the names of their workers. It fails
/// if a required source cannot run.
pub fn prepare(sources: &[Source], config: &Config, setup: &mut Setup) -> Result<Vec<String>> {
    let identity_reader = IdentityReader::start(config.rank_variable.clone(), setup);
    if config.with_cpu {
        annotations::prepare(config.user, setup);
    }
    let helpers = setup.workers.len();
    config.overhead.inspect(|budget| setup.sink.property(ArchiveProperty::Budget, budget));
    for Source(name, _, prepare) in sources.iter().filter(|source| config.has(source.0)) {
        let (workers, variables) = (setup.workers.len(), setup.environment.len());
        let Err(error) = prepare(config, &identity_reader, setup) else { continue };
        if config.requires(*name) {
            return Err(error);
        }
        setup.workers.truncate(workers);
        setup.environment.truncate(variables);
        let text = crate::message::one_line(&error);
        match name {
            // The nodes of a job need not all be alike.
            Name::Nec | Name::Cuda | Name::Sensors | Name::Energy | Name::Health => {
                setup.sink.notice(text)
            }
            _ => setup.sink.incomplete(text),
        }
    }
    Ok(setup.workers[helpers..].iter().map(|worker| worker.name.clone()).collect())
}

/// What a source gets from the recorder, and what it hands back.
pub struct Setup {
    pub sink: Sink,
    pub resolver: Resolver,
    /// The command, which waits to be executed.
    pub command: Option<Pid>,
    /// Whether call stacks were asked for, not counting those of waits.
    pub stacks: bool,
    /// Whether they are to have Python frames.
    pub python: bool,
    /// See [`Config::health`].
    pub health: Option<Duration>,
    /// Variables to add to the command's environment.
    pub environment: Vec<(&'static str, OsString)>,
    pub workers: Vec<Worker>,
}

/// A loop that gets a thread of its own, and runs until the stop.
pub struct Worker {
    pub name: String,
    pub run: Box<Work>,
}

type Work = dyn FnOnce(&mut Sink, &Stop) -> Result<()> + Send;

impl Setup {
    pub fn new(config: &Config, sink: Sink, resolver: Resolver, command: Option<Pid>) -> Self {
        let (stacks, python) = (config.cpu.samples_stacks(), config.cpu.python != Some(false));
        let (environment, workers) = Default::default();
        Self {
            sink,
            resolver,
            command,
            stacks,
            python,
            health: config.health,
            environment,
            workers,
        }
    }

    fn add_worker(
        &mut self,
        name: impl Into<String>,
        run: impl FnOnce(&mut Sink, &Stop) -> Result<()> + Send + 'static,
    ) {
        self.workers.push(Worker { name: name.into(), run: Box::new(run) });
    }
}

/// A track of metrics for each CPU that has some.
struct CpuTracks {
    /// Makes a track's name from a CPU's number.
    track_name: fn(u32) -> TrackName<'static>,
    tracks: FxHashMap<Cpu, TrackId>,
}

impl CpuTracks {
    fn new(track_name: fn(u32) -> TrackName<'static>) -> Self {
        Self { track_name, tracks: FxHashMap::default() }
    }

    fn of(&mut self, sink: &mut Sink, cpu: Cpu) -> TrackId {
        let define = || sink.track((self.track_name)(cpu.0), Owner::Cpu(cpu));
        *self.tracks.entry(cpu).or_insert_with(define)
    }
}
