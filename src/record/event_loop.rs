//! The recorder's main loop. It applies pauses, serves `vesper ctl` and waits for the end of the
//! recording.

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use tokio::time::{MissedTickBehavior, interval, sleep};

use super::Config;
use super::disk_space::{DiskSpaceCheck, Progress};
use super::pauses::Pauses;
use super::requests::Requests;
use super::snapshot_triggers::Watchdog;
use crate::clock::{Reading, Time};
use crate::event::Definition;
use crate::source::Stop;
use crate::spool::Sink;
use crate::spool::flight::{Keep, SEGMENTS};

/// The bytes with which the recorder is told to stop.
pub const STOP: u8 = 1;
pub const STOP_AFTER_FAILURE: u8 = 2;

const CLOCK_INTERVAL: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A flight recorder notes where threads are blocked at least this often.
const BLOCKED_INTERVAL: Duration = Duration::from_secs(10);

#[derive(PartialEq)]
pub enum Ending {
    Normal,
    SupervisorKilled,
}

pub struct EventLoop<'a> {
    pub config: &'a Config,
    pub spool: &'a File,
    pub stop: &'a Stop,
    pub pauses: &'a mut Pauses,
    pub requests: Requests<'a>,
    pub watchdog: Watchdog<'a>,
    pub sink: &'a mut Sink,
}

impl EventLoop<'_> {
    pub async fn run(
        self,
        supervisor: UnixStream,
        is_over: impl Fn() -> bool,
    ) -> io::Result<Ending> {
        let Self { config, spool, stop, pauses, mut requests, mut watchdog, sink } = self;
        supervisor.set_nonblocking(true)?;
        let supervisor = tokio::net::UnixStream::from_std(supervisor)?;
        let [mut clock, mut poll] = [CLOCK_INTERVAL, POLL_INTERVAL].map(|period| {
            let mut ticks = interval(period);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            ticks
        });
        let mut disk = DiskSpaceCheck::default();
        let blocked_interval = config.keep_last.map(|keep| match keep {
            Keep::Time(time) => BLOCKED_INTERVAL.min(time / SEGMENTS),
            Keep::Bytes(_) => BLOCKED_INTERVAL,
        });
        let (mut noted_blocked, mut is_ending, mut has_failed) = (Instant::now(), false, false);
        loop {
            let next_switch = pauses.apply_due_switches();
            if pauses.mark(sink) {
                stop.wake_sources();
            }
            is_ending |= pauses.left() == Some(Duration::ZERO);
            if !watchdog.is_busy() && std::mem::take(&mut has_failed) {
                watchdog.on_failure(sink).inspect(|why| requests.mark(Time::now(), why, sink));
            }
            if is_ending && !watchdog.is_busy() {
                return Ok(Ending::Normal);
            }
            let mut byte = [0];
            tokio::select! {
                () = sleep(next_switch), if next_switch <= POLL_INTERVAL && !is_ending => {}
                _ = supervisor.readable() => match supervisor.try_read(&mut byte) {
                    Ok(1) => (is_ending, has_failed) = (true, byte == [STOP_AFTER_FAILURE]),
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    _ => return Ok(Ending::SupervisorKilled),
                },
                _ = poll.tick() => {
                    is_ending |= is_over();
                    if !is_ending && config.max_size.is_some_and(|most| sink.trace_bytes() >= most) {
                        sink.incomplete("the recording stopped early: it reached --max-size");
                        is_ending = true;
                    }
                    requests.serve(pauses, stop, spool, sink);
                }
                _ = clock.tick() => {
                    let progress = Progress {
                        recorded: pauses.recorded(Time::now()),
                        share: config.timing.share(),
                        left: pauses.left(),
                        converts: config.convert || config.part.is_converted,
                        recorders: config.part.other_recorders + 1,
                    };
                    disk.check(spool, &progress, sink);
                    sink.define(Definition::Clock(Reading::now()));
                    sink.flush();
                    if !is_ending && let Some(reason) = watchdog.check(sink) {
                        requests.mark(Time::now(), &reason, sink);
                    }
                    // A thread that hangs leaves no events, and must be in what a kill leaves.
                    if blocked_interval.is_some_and(|time| noted_blocked.elapsed() >= time) {
                        noted_blocked = Instant::now();
                        stop.ask_for_snapshot();
                    }
                }
            }
        }
    }
}
