//! Score-P's metric plugins, which `LO2S_METRIC_PLUGINS` names.
//!
//! A plugin is other people's code, so each runs in a process of its own, without privilege. Its
//! crash, or its hang, costs only its metrics.

mod host;
mod interface;
mod messages;

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use serde::Serialize;

pub use self::host::serve;
use self::messages::{Connection, Job, Reply};
use super::{Setup, Stop};
use crate::clock::{Clock, Time};
use crate::event::{Event, Metric, MetricSetId, Owner, TrackId};
use crate::message::{self, advice};
use crate::schema::TrackName;
use crate::spool::Sink;

/// The `argv[0]` by which Vesper knows that it is to run a plugin.
pub const HOST_NAME: &str = "vesper-plugin";
/// How long a plugin may take to start, and to hand over its values at the end.
const TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const NOBODY: u32 = 65534;

#[derive(Clone, Debug, Serialize)]
pub struct Config {
    /// Each with the metrics that it is asked for.
    plugins: Vec<(String, Vec<String>)>,
    /// Between readings of a synchronous plugin.
    interval: Duration,
    /// The uid and the gid that run them, if Vesper runs as root.
    user: (u32, u32),
}

impl Config {
    /// `None` if no plugin is named. `user` is who runs the command, if that is not the caller.
    pub fn from_environment(interval: Duration, user: Option<(u32, u32)>) -> Option<Self> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let list = |text: String| {
            Vec::from_iter(text.split(',').filter(|it| !it.is_empty()).map(String::from))
        };
        let with_metrics = |plugin: String| {
            let name = plugin.to_uppercase();
            let names = ["", "_PLUGIN"].into_iter().flat_map(|end| {
                ["LO2S", "SCOREP"].map(|tool| format!("{tool}_METRIC_{name}{end}"))
            });
            let metrics = names.into_iter().find_map(|name| variable(&name));
            (plugin, metrics.map(list).unwrap_or_default())
        };
        let plugins =
            list(variable("LO2S_METRIC_PLUGINS")?).into_iter().map(with_metrics).collect();
        let id = |name| variable(name)?.parse().ok();
        let user = user.or(id("SUDO_UID").zip(id("SUDO_GID"))).filter(|ids| ids.0 != 0);
        Some(Self { plugins, interval, user: user.unwrap_or((NOBODY, NOBODY)) })
    }
}

/// As in lo2s, a plugin that cannot start is left out, unless it `is_required`.
pub(super) fn prepare(config: &Config, is_required: bool, setup: &mut Setup) -> Result<()> {
    for (name, metrics) in &config.plugins {
        let (interval, user, clock) = (config.interval, config.user, Clock::chosen().id().as_raw());
        let job = Job { plugin: name.clone(), metrics: metrics.clone(), interval, user, clock };
        match Plugin::start(&job, &mut setup.sink) {
            Ok(plugin) => {
                setup.add_worker(format!("the plugin {name}"), |sink, stop| plugin.run(sink, stop))
            }
            Err(error) => {
                let error = error.context(format!("the plugin {name} is not recorded"));
                if is_required {
                    return Err(error);
                }
                setup.sink.incomplete(message::one_line(&error));
            }
        }
    }
    Ok(())
}

/// Its process is killed when this is dropped.
struct Plugin {
    process: Child,
    connection: Connection,
    start: Time,
    /// Each with the time of its last value.
    channels: Vec<(TrackId, MetricSetId, Time)>,
}

impl Plugin {
    fn start(job: &Job, sink: &mut Sink) -> Result<Self> {
        if job.metrics.is_empty() {
            let remedy = format!("list them in LO2S_METRIC_{}", job.plugin.to_uppercase());
            return Err(advice("no metrics are named for it", remedy));
        }
        let (ours, theirs) = UnixStream::pair()?;
        let process =
            Command::new("/proc/self/exe").arg0(HOST_NAME).stdin(OwnedFd::from(theirs)).spawn()?;
        let (connection, start) = (Connection::new(ours), Time::now());
        let mut plugin = Self { process, connection, start, channels: Vec::new() };
        plugin.connection.send(job)?;
        match plugin.next(TIMEOUT)? {
            Some(Reply::Ready(metrics, refused)) => {
                for name in refused {
                    sink.notice(format_args!("the plugin {} has no metric {name}", job.plugin));
                }
                let channel = |metric: Metric| {
                    let track =
                        sink.track(TrackName::Plugin(&job.plugin, &metric.name), Owner::Machine);
                    (track, sink.metric_set([metric]), start)
                };
                plugin.channels = metrics.into_iter().map(channel).collect();
                Ok(plugin)
            }
            Some(Reply::Failed(problem, remedy)) => Err(advice(problem, remedy)),
            _ => bail!("it has not started within {TIMEOUT:?}"),
        }
    }

    /// `None` after the timeout.
    fn next(&mut self, timeout: Duration) -> Result<Option<Reply>> {
        self.connection.socket.set_read_timeout(Some(timeout))?;
        match self.connection.receive() {
            Ok(reply) => Ok(Some(reply)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(self.failure(&error)),
        }
    }

    fn failure(&mut self, error: &io::Error) -> anyhow::Error {
        // A process that has crashed keeps that as its status.
        let _ = self.process.kill();
        match self.process.wait() {
            Ok(status) if error.kind() != ErrorKind::InvalidData => {
                anyhow!("it has ended with {status}")
            }
            _ => anyhow!("it has sent an invalid message"),
        }
    }

    fn run(mut self, sink: &mut Sink, stop: &Stop) -> Result<()> {
        let mut stopped = None;
        loop {
            if stop.is_requested() && stopped.is_none() {
                stopped = Some((Instant::now(), Time::now()));
                self.connection.socket.shutdown(Shutdown::Write)?;
            }
            match self.next(POLL_INTERVAL)? {
                Some(Reply::Values(channel, values)) => {
                    self.write(channel, values, stopped.map_or(Time::now(), |it| it.1), sink)
                }
                Some(Reply::Done) => return Ok(()),
                _ => {}
            }
            if stopped.is_some_and(|(since, _)| since.elapsed() > TIMEOUT) {
                bail!("it has not ended within {TIMEOUT:?}");
            }
            sink.flush_if_due();
        }
    }

    /// Values from outside the recording are left out. Those that go back in time count as lost.
    fn write(&mut self, channel: usize, values: Vec<(Time, u64)>, end: Time, sink: &mut Sink) {
        let Some((track, set, last)) = self.channels.get_mut(channel) else { return };
        for (time, value) in values.into_iter().filter(|it| (self.start..=end).contains(&it.0)) {
            if time < *last {
                sink.lost(*last, "plugins", 1);
                continue;
            }
            *last = time;
            sink.event(
                time,
                Event::Metric { track: *track, set: *set, values: [value][..].into() },
            );
        }
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
