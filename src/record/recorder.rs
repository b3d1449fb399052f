//! The recorder: the process that runs the sources, and then writes the trace.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::SigSet;
use nix::sys::stat::{Mode, umask};

use super::event_loop::{Ending, EventLoop};
use super::pauses::{self, Pauses};
use super::requests::Requests;
use super::screen_link::ScreenLink;
use super::snapshot_triggers::Watchdog;
use super::start_pipe::StartSender;
use super::user::with_fs_ids;
use super::{Config, finish, local_spool, moved_spool, process};
use crate::clock::{Reading, Time};
use crate::event::{Definition, Pid, Run, View};
use crate::message::{self, advice, quoted};
use crate::procfs::Process;
use crate::schema::{ArchiveProperty, NodeProperty};
use crate::source::cpu::Scope;
use crate::source::{self, Setup, Stop, Worker};
use crate::spool::{Sink, Spool};
use crate::symbols::Resolver;
use crate::{FAILED, machine};

/// The descriptors that the recorder needs for its own files and for mapped binaries, in addition
/// to those of its perf events.
const SPARE_DESCRIPTORS: u64 = 26;

/// The recorder's `main`. For `memory_requests`, see [`crate::process_memory`].
pub fn run(
    config: &Config,
    control: UnixStream,
    memory_requests: Option<UnixStream>,
    command: Option<Pid>,
    mut start_sender: Option<StartSender>,
) -> u8 {
    // The pipe stays open after a failure, so that the error is printed before the command's
    // process exits.
    let record = |()| record(config, control, memory_requests, command, &mut start_sender);
    match isolate(config).and_then(record) {
        Ok(()) => 0,
        Err(error) => {
            message::error(&error);
            FAILED
        }
    }
}

/// Shields the recorder from the signals and limits that are meant for the command.
fn isolate(config: &Config) -> Result<()> {
    SigSet::all().thread_block()?;
    nix::unistd::setsid()?;
    nix::sys::prctl::set_name(c"vesper-recorder")?;
    raise_limits()?;
    unset_command_variables();
    let source::Config { cpu, system, nec, members, .. } = &config.sources;
    let target = config.pid.and_then(|pid| std::fs::metadata(format!("/proc/{pid}")).ok());
    let is_other_users =
        target.is_some_and(|target| target.uid() != nix::unistd::geteuid().as_raw());
    let is_node_wide = cpu.scope == Scope::System || members.is_some();
    if is_node_wide || system.sees_others() || nec.is_some() || is_other_users {
        // The trace can show what other users do, so only its owner may read it.
        umask(umask(Mode::empty()) | Mode::S_IRWXG | Mode::S_IRWXO);
    }
    Ok(())
}

/// Unsets the CUDA variables that are meant for the command alone. The process must have only one
/// thread.
pub fn unset_command_variables() {
    for name in source::cuda::COMMANDS_VARIABLES {
        process::set_variable(name.as_ref(), None);
    }
}

pub fn raise_limits() -> nix::Result<()> {
    [Resource::RLIMIT_NOFILE, Resource::RLIMIT_MEMLOCK].into_iter().try_for_each(|resource| {
        let (_, hard) = getrlimit(resource)?;
        setrlimit(resource, hard, hard)
    })
}

fn check_descriptors() -> Result<()> {
    let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let used = std::fs::read_dir("/proc/self/fd").map_or(0, |open| open.count() as u64);
    match used + SPARE_DESCRIPTORS {
        needed if needed > limit => Err(advice(
            format!("cannot record with a limit of only {limit} open files"),
            format!("raise `ulimit -n` to at least {needed}"),
        )),
        _ => Ok(()),
    }
}

fn record(
    config: &Config,
    control: UnixStream,
    memory_requests: Option<UnixStream>,
    command: Option<Pid>,
    start_sender: &mut Option<StartSender>,
) -> Result<()> {
    config.clock.choose();
    check_descriptors()?;
    let watched = config.pid.map(find_process).transpose()?;
    let (spool, sink) = Spool::new();
    let sink = if config.is_muted { sink.muted() } else { sink };
    config.timing.prepare(sink.schedule());
    let (resolver, resolver_thread) = Resolver::start(sink.sibling(), config.debug_info)?;
    let mut setup = Setup::new(&config.sources, sink, resolver, command);
    crate::process_memory::connect(memory_requests);
    let mut run = describe(config, &mut setup.sink)?;
    let names = source::prepare(&source::SOURCES, &config.sources, &mut setup)?;
    check_descriptors()?;
    let Setup { mut sink, resolver, environment, workers, .. } = setup;
    drop(resolver);

    let (directory, file) = with_fs_ids(config.user.as_ref(), || config.output.claim(&mut sink))?;
    if config.verbose {
        message::notice(&format!("recording {} into {}", names.join(", "), quoted(&directory)));
        for (name, value) in &environment {
            message::notice(&format!("the command gets {name}={}", value.display()));
        }
    }
    let cannot_write = || format!("cannot write to {}", quoted(&directory));
    let write = |file| match config.keep_last {
        Some(keep) => spool.keep_in((file, &directory.join(crate::spool::FILE_NAME)), keep),
        None => spool.write_to(file),
    };
    // The thread keeps these ids, for the files that a flight recorder creates later.
    let writer = with_fs_ids(config.user.as_ref(), || {
        File::try_clone(&file).and_then(write).with_context(cannot_write)
    })?;
    let pid = command.or(config.pid).unwrap_or(Pid(std::process::id()));
    let requests = Requests::open(&directory, config.user.as_ref(), pid, &mut sink);
    run.start = Time::now();
    let mut pauses = Pauses::begin(&config.timing, run.start, &directory, config.quiet, &mut sink);
    sink.define(Definition::Run(run));
    sink.flush();
    let stop = Arc::new(Stop::new()?);
    let workers = workers.into_iter().map(|worker| spawn(worker, sink.sibling(), stop.clone()));
    let workers = workers.collect::<io::Result<Vec<_>>>()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    if let Some(start_sender) = start_sender.take() {
        start_sender.send(&environment);
    } else if watched.is_none() && config.timing.duration.is_none() && !config.quiet {
        message::notice("recording; press Ctrl-C to stop");
    }

    config.screen.iter().for_each(ScreenLink::open);

    let is_over = || {
        writer.is_finished()
            || watched.is_some_and(|process| !process.is_running())
            || config.part.until_file.as_ref().is_some_and(|path| has_appeared(path))
    };
    let event_loop = EventLoop {
        config,
        spool: &file,
        stop: &stop,
        pauses: &mut pauses,
        requests,
        watchdog: Watchdog::new(config, &directory),
        sink: &mut sink,
    };
    let ending = runtime.block_on(event_loop.run(control, is_over));
    let end = Time::now();
    stop.request();
    config.screen.iter().for_each(ScreenLink::close);
    // A worker reports its own failure.
    workers.into_iter().for_each(|worker| _ = worker.join());
    if resolver_thread.join().is_err() {
        sink.incomplete("symbol resolution failed, so some samples have no function name");
    }
    pauses.finish(end, &mut sink);
    sink.define(Definition::Clock(Reading::now()));
    if ending.as_ref().is_ok_and(|ending| *ending == Ending::Normal) {
        sink.define(Definition::End(end));
    }
    sink.close();
    with_fs_ids(config.user.as_ref(), || {
        crate::control::remove(&directory);
        Ok(())
    })?;
    if let Err(error) =
        writer.join().unwrap_or_else(|_| Err(std::io::Error::other("a bug in Vesper")))
    {
        message::notice(&format!("the recording stopped early: {}: {error}", cannot_write()));
    }
    if !config.keeps_trace() {
        // The supervisor removes it too, unless that was killed.
        return config.as_user(|| Ok(std::fs::remove_dir_all(&directory)?));
    }
    let (file, directory) =
        with_fs_ids(config.user.as_ref(), || moved_spool::find_or_copy(file, directory))?;
    if config.part.is_in_job() {
        // `vesper job` decides where and when the spool is converted.
        ending?;
        return config.as_user(|| match config.output.scratch {
            Some(_) => local_spool::move_spool_to_trace_dir(&directory),
            None => finish::leave(&file, &directory, true),
        });
    }
    if ending? == Ending::SupervisorKilled {
        let directory = quoted(&directory);
        message::notice(&format!(
            "killed; run `vesper recover {directory}` to get a trace of what was recorded"
        ));
        return Ok(());
    }
    with_fs_ids(config.user.as_ref(), || {
        match config.convert {
            true => finish::finish(&file, &directory, config.quiet)?,
            false => finish::leave(&file, &directory, config.quiet)?,
        }
        config.output.link_to(&directory);
        Ok(())
    })
}

fn has_appeared(path: &Path) -> bool {
    pauses::refresh(path);
    path.exists()
}

pub fn find_process(pid: Pid) -> Result<Process> {
    let problem = || format!("cannot attach to {pid}");
    match crate::procfs::process_of(pid.main_thread()) {
        Some(owner) if owner != pid => Err(advice(
            format!("{}: it is a thread of process {owner}", problem()),
            format!("use `-p {owner}`"),
        )),
        _ => Process::find(pid).filter(|process| process.is_running()).ok_or_else(|| {
            advice(
                format!("{}: no such process is running", problem()),
                "look its pid up with `pgrep`",
            )
        }),
    }
}

fn describe(config: &Config, sink: &mut Sink) -> Result<Run> {
    let words: Vec<_> = std::env::args_os().collect();
    sink.property(
        ArchiveProperty::CommandLine,
        message::shell_words(words.iter().map(AsRef::as_ref)),
    );
    sink.property(ArchiveProperty::Clock, config.clock.name());
    let (clock, shift) = (config.clock.name(), config.clock.namespace_offset());
    sink.property(ArchiveProperty::ClockId, format_args!("{} {clock} {shift}", machine::boot_id()));
    config.part.properties.iter().for_each(|(name, value)| sink.property(*name, value));
    sink.define(Definition::Clock(Reading::now()));
    let mut host_properties = machine::properties()?;
    host_properties.push((NodeProperty::StartedAt.to_string(), jiff::Timestamp::now().to_string()));
    Ok(Run {
        start: Time::default(),
        host: machine::host_name(),
        host_properties,
        cpus: machine::topology()?,
        view: if config.sources.cpu.scope == Scope::System { View::Cpus } else { View::Threads },
    })
}

/// Runs a worker in a thread. If it fails, the trace is marked incomplete and the other workers go
/// on.
fn spawn(
    Worker { name, run }: Worker,
    mut sink: Sink,
    stop: Arc<Stop>,
) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name(format!("vesper-{name}")).spawn(move || {
        match catch_unwind(AssertUnwindSafe(|| run(&mut sink, &stop))) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => sink.incomplete(format_args!(
                "{name} is no longer recorded: {}",
                message::one_line(&error)
            )),
            Err(_) => {
                sink.incomplete(format_args!("{name} is no longer recorded: a bug in Vesper"))
            }
        }
        sink.close();
    })
}
