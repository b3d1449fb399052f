//! Conversion of spools with known content. `otf2-print` reads the traces.

use std::fs::File;
use std::iter::successors;
use std::process::Command;

use indicatif::ProgressBar;
use regex_lite::Regex;
use tempfile::TempDir;

use super::fast_path::FastPath;
use super::paged_table::Paging;
use super::state::State;
use super::write_archive;
use crate::clock::Time;
use crate::event::*;
use crate::harness::heap;
use crate::spool::{Events, Reader, Sink, Spool};

/// The number of functions, and of the stacks that each stack calls.
const FRAMES: u32 = 16;
/// Lowers the limits on memory, so that a few thousand threads or stacks exceed them all.
const LIMIT_DIVISOR: usize = 64;
const CPU: Cpu = Cpu(0);
const SAMPLER: SamplerId = SamplerId(0);

/// A spool with a tree of `stacks` stacks, in which the stack `n` ends in the function `f{n % 16}`.
fn spool(stacks: u32, add_events: impl FnOnce(&mut Sink)) -> File {
    let ((spool, mut sink), file) = (Spool::new(), tempfile::tempfile().unwrap());
    let writer = spool.write_to(file.try_clone().unwrap()).unwrap();
    let (source, name, period) = ("CPU".into(), "cycles".into(), Period::Nanoseconds(1000));
    sink.define(Definition::Sampler(SAMPLER, Sampler { source, name, period }));
    sink.define(Definition::Module(ModuleId(0), "module".into()));
    for frame in 0..FRAMES {
        let symbol = Symbol { name: format!("f{frame}"), ..Symbol::default() };
        sink.define(Definition::Frame(FrameId(frame), ModuleId(0), vec![symbol]));
    }
    for stack in 0..stacks {
        let (frame, caller) = (FrameId(stack % FRAMES), caller(&stack).map(StackId));
        sink.define(Definition::Stack(StackId(stack), frame, caller));
    }
    add_events(&mut sink);
    sink.close();
    writer.join().unwrap().unwrap();
    file
}

fn caller(stack: &u32) -> Option<u32> {
    (stack / FRAMES).checked_sub(1)
}

fn sample(tid: Tid, stack: u32, period: Option<u64>) -> Event<'static> {
    let (cpu, sampler, stack) = (CPU, SAMPLER, StackId(stack));
    match period {
        Some(period) => Event::PeriodSample { cpu, tid, sampler, stack, period, is_lone: false },
        None => Event::Sample { cpu, tid, sampler, stack },
    }
}

/// Returns the trace, and the most heap that conversion held, in bytes.
fn convert(spool: &File) -> (TempDir, f64) {
    convert_on(1, spool)
}

/// Only the heap of the calling thread counts.
fn convert_on(workers: usize, spool: &File) -> (TempDir, f64) {
    let (directory, reader) = (tempfile::tempdir().unwrap(), Reader::new(spool).unwrap());
    let (path, progress) = (directory.path(), ProgressBar::hidden());
    let paging = Paging::new(path, LIMIT_DIVISOR);
    let usage =
        heap::measure(|| _ = write_archive(reader, path, (&paging, workers), &progress).unwrap());
    (directory, usage.peak_bytes as f64)
}

/// The groups of each match of `pattern` in the lines that `otf2-print` prints.
fn printed<const N: usize>(trace: &TempDir, pattern: &str) -> Vec<[String; N]> {
    let anchor = trace.path().join("traces.otf2");
    let output = Command::new("otf2-print").args(["-Werror", "-A"]).arg(anchor).output().unwrap();
    assert!(output.status.success());
    let (text, pattern) = (String::from_utf8(output.stdout).unwrap(), Regex::new(pattern).unwrap());
    let matches = text.lines().filter_map(|line| pattern.captures(line));
    matches.map(|groups| groups.extract().1.map(String::from)).collect()
}

/// For each sample, the names of its calling contexts from the innermost to the root.
fn stacks(trace: &TempDir) -> Vec<Vec<String>> {
    let contexts = printed(trace, r#"^CALLING_CONTEXT .*?"([^"]*)".*Parent: .*?(\d*)>?$"#);
    let find = |id: &String| Some(&contexts[id.parse::<usize>().ok()?]);
    let stack = |[context]: &[String; 1]| {
        let path = successors(find(context), |[_, parent]| find(parent));
        path.map(|[name, _]| name.clone()).collect()
    };
    printed(trace, r"^CALLING_CONTEXT_SAMPLE .*?<(\d+)>").iter().map(stack).collect()
}

#[test]
fn memory_does_not_grow_with_the_threads_and_each_keeps_its_name() {
    const FEW: u32 = 5000;
    // The last thousand of each five thousand processes reuse earlier pids.
    let id = |number: u32| 1 + number / FEW * FEW + number % FEW % 4001;
    let name = |number: u32| format!("f{}", number % FRAMES);
    let add_process = |sink: &mut Sink, number| {
        let (pid, tid, time) = (Pid(id(number)), Tid(id(number)), Time(u64::from(number) * 1000));
        let identity = Identity { user: "user".into(), cgroup: "/".into(), job: None, rank: None };
        sink.define(Definition::Identity(pid, time, identity));
        sink.event(time, Event::ThreadStart { pid, tid, parent: None });
        sink.event(time, Event::ThreadName { tid, name: name(number).into() });
        sink.event(time, sample(tid, number % FRAMES, None));
        sink.event(time, Event::ThreadEnd { tid });
    };
    let [(trace, few), (_, many)] = [FEW, 4 * FEW].map(|processes| {
        convert(&spool(FRAMES, |sink| (0..processes).for_each(|number| add_process(sink, number))))
    });
    assert!(many < 1.1 * few, "{few} and {many} bytes");
    let expected = (0..FEW).map(|n| vec![name(n), format!("{} ({})", name(n), id(n))]);
    assert!(stacks(&trace).into_iter().eq(expected));
}

#[test]
fn memory_does_not_grow_with_the_stacks_and_each_keeps_its_frames() {
    const FEW: u32 = 10_000;
    let [(trace, few), (_, many)] = [FEW, 4 * FEW].map(|stacks| {
        let add = |sink: &mut Sink, n| sink.event(Time(u64::from(n)), sample(Tid(1), n, None));
        convert(&spool(stacks, |sink| (0..stacks).for_each(|stack| add(sink, stack))))
    });
    assert!(many < 1.1 * few, "{few} and {many} bytes");
    let expected = (0..FEW).map(|stack| {
        let frames = successors(Some(stack), caller).map(|n| format!("f{}", n % FRAMES));
        Vec::from_iter(frames.chain(["<unknown> (1)".into()]))
    });
    assert!(stacks(&trace).into_iter().eq(expected));
}

#[test]
fn each_sample_keeps_its_time_stack_and_period() {
    let (mut rng, mut time) = (fastrand::Rng::with_seed(9), 1);
    // Some steps and some periods are too large for the fast path, or for a short record.
    let mut samples = Vec::new();
    for _ in 0..4000 {
        time += rng.u64(..1 << 33) >> rng.u32(..33);
        samples.push((time, rng.u32(..FRAMES), rng.u64(..1 << 34) >> rng.u32(..34)));
    }
    let (trace, _) = convert(&spool(FRAMES, |sink| {
        for &(time, stack, period) in &samples {
            sink.event(Time(time), sample(Tid(1), stack, Some(period)));
        }
    }));
    let records = printed(&trace, r#"^CALLING_CONTEXT_SAMPLE +\d+ +(\d+) .*?"f(\d+)""#);
    let periods = printed(&trace, r#""vesper::period" <\d+>; UINT64; (\d+)"#);
    let read = records.iter().zip(&periods).map(|([time, stack], [period])| {
        (time.parse().unwrap(), stack.parse().unwrap(), period.parse().unwrap())
    });
    assert_eq!(read.collect::<Vec<(u64, u32, u64)>>(), samples);
}

#[test]
fn repeated_samples_take_the_fast_path_with_and_without_a_period() {
    for (period, bytes_per_sample) in [(None, 8), (Some(3_000_000), 13)] {
        let event = sample(Tid(4_000_000), 0, period);
        let spool =
            spool(1, |sink| (0..1000).for_each(|n| sink.event(Time(n << 20), event.clone())));
        let (mut reader, paging) = (Reader::new(&spool).unwrap(), Paging::new("".as_ref(), 1));
        let mut state = State::new(&mut reader, &paging, tempfile::tempfile().unwrap()).unwrap();
        let (mut fast_path, location) = (FastPath::new(), state.buffers.add());
        let take_block = |events: &mut Events<'_>| {
            let origin = fast_path.take_all(events, &mut state)?.unwrap();
            fast_path.expect(CPU, origin, location, (0, 0));
            fast_path.take_all(events, &mut state).map(drop)
        };
        reader.events(take_block).unwrap();
        // The last few bytes of a block are too short to be read in that way.
        let taken = state.buffers[location].events;
        assert!(taken >= 997, "{taken}");
        assert_eq!(state.buffers.bytes() / taken, bytes_per_sample);
    }
}

#[test]
fn several_threads_write_what_one_writes() {
    let spool = spool(300, |sink| {
        for number in 0..20_000 {
            let (tid, cpu) = (Tid(100 + number % 7), Cpu(number % 7));
            let (sampler, stack) = (SamplerId(0), StackId(number * 31 % 300));
            sink.event(Time(number.into()), Event::LoneSample { cpu, tid, sampler, stack });
        }
    });
    let [one, several] = [1, 3].map(|workers| stacks(&convert_on(workers, &spool).0));
    assert!(one.len() == 20_000 && one == several);
}
