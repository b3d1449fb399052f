//! Replays a large node through the recorder's pipeline, from the rings to the finished trace.
//!
//! Its records are real samples of this process, with other threads and times written into them.
//! So they have real stacks, and are unwound and named from real files.

use std::collections::BTreeMap;
use std::fs::File;
use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use indicatif::ProgressBar;
use nix::time::{ClockId, clock_gettime};
use perf_event_open_sys::bindings::*;

use crate::clock::Time;
use crate::event::{Definition, Pid, Run};
use crate::source::cpu::replay::{Replay, sample_own_thread};
use crate::source::cpu::{Config, Follow, Rate, Sampling, Scope};
use crate::source::perf::{Format, NamedEvent, ROUND};
use crate::spool::flight::Keep;
use crate::spool::{self, Reader, Sink, Spool};
use crate::symbols::{DebugInfo, Resolver};
use crate::{clock, trace};

const PERIOD: u64 = 1_000_000_000 / 997;
/// A thread leaves its CPU for a moment after this many samples.
const SAMPLES_BETWEEN_SWITCHES: u64 = 100;
const SWITCH_LEN: u64 = 20_000;
/// Above the ids of real threads.
const FIRST_TID: u64 = 5_000_000;
/// Where a sample has its thread, and then its time.
const IDENTITY: std::ops::Range<usize> = 16..32;

/// What a replay made, and the CPU seconds that each stage took.
#[derive(serde::Serialize)]
pub struct Figures {
    samples: u64,
    recording: f64,
    conversion: f64,
    /// The seconds that passed meanwhile.
    recording_wall: f64,
    conversion_wall: f64,
    spool_bytes: u64,
}

/// Records `seconds` of a node on which each CPU runs a thread, into `directory`.
/// With `keep_last`, it is a flight recorder that keeps so many seconds.
pub fn replay(
    (cpus, seconds): (u32, f64),
    stacks: bool,
    keep_last: Option<f64>,
    directory: &Path,
) -> Result<Figures> {
    let (config, (spool, mut sink)) = (config(stacks), Spool::new());
    let (format, records) = sample_varied_work(&config, &mut sink)?;
    let samples = samples_in(format, &records)?;

    std::fs::create_dir_all(directory)?;
    let path = directory.join(spool::FILE_NAME);
    let file = File::create_new(&path)?;
    let before = cpu_seconds(ClockId::CLOCK_PROCESS_CPUTIME_ID);
    let writer = match keep_last.map(|seconds| Keep::Time(Duration::from_secs_f64(seconds))) {
        Some(keep) => spool.keep_in((file.try_clone()?, &path), keep),
        None => spool.write_to(file.try_clone()?),
    }?;
    let (resolver, resolver_thread) = Resolver::start(sink.sibling(), DebugInfo::Local)?;
    let pid = Pid(std::process::id());
    sink.define(Definition::Run(Run { start: Time::now(), ..Run::default() }));
    let config = Config { scope: Scope::Process(pid), ..config };
    let mut replay = Replay::new(&config, (format, cpus), resolver, &mut sink)?;

    let mut node = Node::new(pid, cpus, samples);
    let (end, mut filling) = (node.now.shifted((seconds * 1e9) as i64), 0.0);
    let mut draining = Duration::ZERO;
    while node.now < end {
        // Filling the rings is the kernel's work.
        filling -= cpu_seconds(ClockId::CLOCK_THREAD_CPUTIME_ID);
        node.run_until(node.now.shifted(clock::nanoseconds(ROUND) as i64));
        filling += cpu_seconds(ClockId::CLOCK_THREAD_CPUTIME_ID);
        let horizon = if node.now < end { node.now.shifted(-5_000_000) } else { Time(u64::MAX) };
        let start = Instant::now();
        replay.drain(node.rings.iter().map(|ring| [ring.as_slice(), &[]]), horizon, &mut sink);
        draining += start.elapsed();
        node.rings.iter_mut().for_each(Vec::clear);
    }
    replay.finish(&mut sink);
    sink.define(Definition::End(node.now));
    sink.close();
    resolver_thread.join().map_err(|_| anyhow!("the resolver failed"))?;
    writer.join().map_err(|_| anyhow!("the writer failed"))??;
    let (made, recorded) = (node.made, cpu_seconds(ClockId::CLOCK_PROCESS_CPUTIME_ID));
    drop(node);

    let (converting, start) = (cpu_seconds(ClockId::CLOCK_PROCESS_CPUTIME_ID), Instant::now());
    let totals = trace::convert(Reader::new(&file)?, directory, &ProgressBar::hidden())?;
    let conversion = cpu_seconds(ClockId::CLOCK_PROCESS_CPUTIME_ID) - converting;
    let samples = totals.samples.values().sum();
    ensure!(
        (samples == made || keep_last.is_some()) && totals.lost_records() == 0,
        "{samples} of {made} samples arrived"
    );
    Ok(Figures {
        samples,
        recording: recorded - before - filling,
        conversion,
        recording_wall: draining.as_secs_f64(),
        conversion_wall: start.elapsed().as_secs_f64(),
        spool_bytes: file.metadata()?.len(),
    })
}

fn config(stacks: bool) -> Config {
    let sampling =
        Sampling { event: Some(NamedEvent::cpu_clock()), rate: Rate::Frequency(4000), stacks };
    Config {
        follow: Follow::Inherit,
        sampling: Some(sampling),
        scheduling: true,
        stack_size: 16 << 10,
        ..Config::default()
    }
}

/// The perf records of this thread, over 0.3 s of CPU time.
fn sample_varied_work(config: &Config, sink: &mut Sink) -> Result<(Format, Vec<u8>)> {
    let until = cpu_seconds(ClockId::CLOCK_THREAD_CPUTIME_ID) + 0.3;
    sample_own_thread(config, sink, || {
        varied_work();
        cpu_seconds(ClockId::CLOCK_THREAD_CPUTIME_ID) < until
    })
}

fn samples_in(format: Format, mut records: &[u8]) -> Result<Vec<&[u8]>> {
    let all = std::iter::from_fn(|| records.split_off(..format.peek(records)?.0));
    let samples: Vec<_> =
        all.filter(|record| record.starts_with(&PERF_RECORD_SAMPLE.to_ne_bytes())).collect();
    ensure!(!samples.is_empty(), "this thread gave no samples");
    Ok(samples)
}

/// Fills a ring buffer for each CPU, as the kernel would.
struct Node<'a> {
    pid: u64,
    samples: Vec<&'a [u8]>,
    rings: Vec<Vec<u8>>,
    now: Time,
    made: u64,
}

impl<'a> Node<'a> {
    fn new(pid: Pid, cpus: u32, samples: Vec<&'a [u8]>) -> Self {
        let (pid, now) = (u64::from(pid.0), Time::now());
        let rings = (0..cpus.into()).map(|cpu: u64| {
            let (mut ring, parent) = (Vec::new(), pid | pid << 32);
            let words = [parent, (FIRST_TID + cpu) | pid << 32, now.0, parent, now.0];
            append(&mut ring, PERF_RECORD_FORK, 0, &words);
            ring
        });
        Self { pid, samples, rings: rings.collect(), now, made: 0 }
    }

    fn run_until(&mut self, end: Time) {
        for (cpu, ring) in (0..).zip(&mut self.rings) {
            let (thread, phase) = (self.pid | (FIRST_TID + cpu) << 32, cpu * 7919 % PERIOD);
            let tick = |time: Time| (time.0 - phase).div_ceil(PERIOD);
            for tick in tick(self.now)..tick(end) {
                let (time, start) = (tick * PERIOD + phase, ring.len());
                let choice = self.made.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
                ring.extend_from_slice(self.samples[choice as usize % self.samples.len()]);
                let identity = [thread, time].map(u64::to_ne_bytes);
                ring[start..][IDENTITY].copy_from_slice(identity.as_flattened());
                self.made += 1;
                if (tick + cpu) % SAMPLES_BETWEEN_SWITCHES == 0 {
                    append(ring, PERF_RECORD_SWITCH, PERF_RECORD_MISC_SWITCH_OUT, &[thread, time]);
                    append(ring, PERF_RECORD_SWITCH, 0, &[thread, time + SWITCH_LEN]);
                }
            }
        }
        self.now = end;
    }
}

fn append(ring: &mut Vec<u8>, kind: u32, misc: u32, words: &[u64]) {
    let header = u64::from(kind) | u64::from(misc) << 32 | (8 * (words.len() as u64 + 1)) << 48;
    ring.extend([header].iter().chain(words).flat_map(|word| word.to_ne_bytes()));
}

/// About a millisecond in some dozens of functions.
fn varied_work() {
    let entry = |n: u64| (format!("{:x}", n.wrapping_mul(0x9e37_79b9)), (n as f64).sqrt());
    let table: BTreeMap<_, _> = (0..500).map(entry).collect();
    let text = serde_json::to_string(&table).unwrap_or_default();
    black_box(serde_json::from_str::<serde_json::Value>(&text).is_ok());
}

fn cpu_seconds(clock: ClockId) -> f64 {
    clock_gettime(clock).map_or(0.0, |time| Duration::from(time).as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::heap;

    #[test]
    fn a_sample_whose_stack_is_known_allocates_nothing() {
        for stacks in [false, true] {
            let (config, (_spool, mut sink)) = (config(stacks), Spool::new());
            let (format, records) = sample_varied_work(&config, &mut sink).unwrap();
            let (pid, cpus) = (Pid(std::process::id()), 4);
            let config = Config { scope: Scope::Process(pid), ..config };
            let mut replay =
                Replay::new(&config, (format, cpus), Resolver::discarding(), &mut sink).unwrap();
            let mut node = Node::new(pid, cpus, samples_in(format, &records).unwrap());
            // The second round repeats the first half of the samples of the first.
            let [first, second] = [500_000_000, 250_000_000].map(|nanoseconds| {
                node.made = 0;
                node.run_until(node.now.shifted(nanoseconds));
                sink.flush();
                let rings = node.rings.iter().map(|ring| [ring.as_slice(), &[]]);
                let usage = heap::measure(|| replay.drain(rings, Time(u64::MAX), &mut sink));
                node.rings.iter_mut().for_each(Vec::clear);
                usage.allocations
            });
            assert!(node.made > 990 && first > 10, "{} samples, {first} allocations", node.made);
            // A round allocates its list of rings, and may hand one block to the spool's writer.
            assert!(second <= 2, "{second} allocations, with stacks: {stacks}");
        }
    }

    #[test]
    fn several_threads_give_the_stacks_that_one_gives() {
        if crate::thread_pool::threads() == 1 {
            return eprintln!("SKIPPED: it needs two CPUs");
        }
        let (config, (spool, mut sink)) = (config(true), Spool::new());
        let (format, records) = sample_varied_work(&config, &mut sink).unwrap();
        let (pid, file) = (Pid(std::process::id()), tempfile::tempfile().unwrap());
        let writer = spool.write_to(file.try_clone().unwrap()).unwrap();
        let config = Config { scope: Scope::Process(pid), ..config };
        let mut replay =
            Replay::new(&config, (format, 8), Resolver::discarding(), &mut sink).unwrap();
        let mut node = Node::new(pid, 8, samples_in(format, &records).unwrap());
        // The first round meets every frame for the first time, and the second repeats it.
        let [first, second] = [(); 2].map(|()| {
            node.made = 0;
            node.run_until(node.now.shifted(200 * PERIOD as i64));
            let rings = node.rings.iter().map(|ring| [ring.as_slice(), &[]]);
            replay.drain(rings, Time(u64::MAX), &mut sink);
            node.rings.iter_mut().for_each(Vec::clear);
            replay.unwound_ahead
        });
        assert!(first == 0 && second > 1400, "{first} and {second} of 1,600");
        replay.finish(&mut sink);
        sink.close();
        writer.join().unwrap().unwrap();
        let mut stacks = Vec::new();
        let collect = |events: &mut spool::Events<'_>| {
            while let Some((_, event)) = events.take() {
                if let crate::event::Event::Sample { stack, .. } = event {
                    stacks.push(stack);
                }
            }
            Ok(())
        };
        Reader::new(&file).unwrap().events(collect).unwrap();
        assert!(stacks.len() == 3200 && stacks[..1600] == stacks[1600..]);
    }

    #[test]
    fn every_sample_of_256_cpus_reaches_the_trace() {
        for (cpus, stacks) in [(256, false), (16, true)] {
            let directory = tempfile::tempdir().unwrap();
            let figures = replay((cpus, 0.2), stacks, None, directory.path()).unwrap();
            assert!((199..=200).contains(&(figures.samples / u64::from(cpus))));
        }
    }
}
