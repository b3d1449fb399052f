//! Conversion of spools with known content, as the first release wrote them.
//!
//! The spools are written here, from the positions of the variants in `src/event`.

use serde::Serialize;

use crate::support::{Sandbox, Trace};

/// The number of functions. Each has a stack of its own, with the same number.
const FRAMES: u32 = 16;

struct Spool {
    file: Vec<u8>,
    /// Definitions, and events.
    payloads: [Vec<u8>; 2],
    time: i64,
    /// Nanoseconds from one event to the next.
    step: i64,
}

impl Spool {
    fn new() -> Self {
        let file = b"VESPER SPOOL\x01\0\0\0".to_vec();
        let mut spool = Self { file, payloads: Default::default(), time: 0, step: 1000 };
        spool.define((6u8, 0u32, "module"));
        for frame in 0..FRAMES {
            spool.define((7u8, frame, 0u32, vec![(format!("f{frame}"), Some(frame), "", 0u32)]));
            spool.define((8u8, frame, frame, None::<u32>));
        }
        spool.define((9u8, 0u32, "CPU", "cpu-clock", 0u8, 1_000_000u64));
        spool
    }

    fn define(&mut self, definition: impl Serialize) {
        self.add(0, definition);
    }

    fn event(&mut self, event: impl Serialize) {
        self.time += self.step;
        self.add(1, (if self.payloads[1].is_empty() { self.time } else { self.step }, event));
    }

    fn add(&mut self, kind: u8, record: impl Serialize) {
        let payload = &mut self.payloads[usize::from(kind)];
        payload.extend(postcard::to_allocvec(&record).unwrap());
        if payload.len() > 60_000 {
            self.seal(kind);
        }
    }

    fn seal(&mut self, kind: u8) {
        let payload = std::mem::take(&mut self.payloads[usize::from(kind)]);
        let [len, checksum] =
            [payload.len() as u32, crc32fast::hash(&payload)].map(u32::to_le_bytes);
        let header = [[0xf7, b'V', b'B', kind], len, checksum].concat();
        self.file.extend([&header, &crc32fast::hash(&header).to_le_bytes()[..], &payload].concat());
    }

    /// Converts it into `t`, and returns the summary.
    fn convert(mut self, sandbox: &Sandbox) -> String {
        self.define((1u8, self.time as u64));
        (0..2).for_each(|kind| self.seal(kind));
        std::fs::create_dir(sandbox.path("t")).unwrap();
        std::fs::write(sandbox.path("t/vesper.spool"), self.file).unwrap();
        sandbox.vesper("recover t").succeed().stderr
    }

    fn thread(&mut self, pid: u32, tid: u32, name: &str) {
        self.event((0u8, pid, tid, None::<u32>));
        self.event((1u8, tid, name));
    }

    fn rank(&mut self, pid: u32, rank: u32) {
        self.define((21u8, pid, self.time as u64, "user", "/", None::<&str>, Some((0u8, rank))));
    }

    /// The card `VE0`, whose sampler 1 reads it every 10 ms.
    fn card(&mut self) {
        self.define((10u8, 0u32, "VE0", "vector engine", 0u8));
        self.define((9u8, 1u32, "VE", "VE readout", 0u8, 10_000_000u64));
    }

    /// A thread on that card. Its track has its tid.
    fn ve_thread(&mut self, pid: u32, tid: u32) {
        self.define((11u8, tid, format!("VE0 app ({tid})"), 0u8, 0u32, pid, "app"));
    }
}

#[test]
fn the_summary_has_the_greatest_finding_or_says_that_it_was_not_searched_for() {
    // In each round, one thread has three samples of 1 ms and the other has one.
    let summary_of = |step: i64| {
        let (sandbox, mut spool) = (Sandbox::new(), Spool::new());
        spool.step = step;
        spool.thread(10, 10, "app");
        spool.thread(10, 11, "app");
        for tid in [10u32, 10, 10, 11].repeat(100_000) {
            spool.event((5u8, 0u32, tid, 0u32, 0u32));
        }
        spool.convert(&sandbox)
    };
    let (long, short) = (summary_of(750_000), summary_of(1000));
    assert!(long.contains("[imbalance, about 100.00 s]") && !long.contains("searched"), "{long}");
    assert!(short.contains("findings    not searched for in a trace this large"), "{short}");
}

#[test]
fn the_summary_ranks_cpu_and_ve_functions_apart_as_the_report_does() {
    let (sandbox, mut spool) = (Sandbox::new(), Spool::new());
    let symbols = vec![("f0", Some(0u64), "", 0u32), ("inlined", None, "", 0)];
    spool.define((7u8, FRAMES, 0u32, symbols));
    spool.define((8u8, FRAMES, FRAMES, None::<u32>));
    spool.thread(10, 10, "app");
    spool.card();
    spool.ve_thread(10, 11);
    for (stack, count) in [(0, 600), (FRAMES, 300), (1, 100)] {
        (0..count).for_each(|_| spool.event((5u8, 0u32, 10u32, 0u32, stack)));
    }
    for (stack, count) in [(2u32, 3000), (0, 999), (1, 1)] {
        (0..count).for_each(|_| spool.event((7u8, 11u32, 1u32, stack)));
    }
    let summary = spool.convert(&sandbox);
    let expected = "  hottest CPU  60.0%  f0  (module)
               30.0%  inlined  (module)
               10.0%  f1  (module)
  hottest VE   75.0%  f2  (module)
               25.0%  f0  (module)
";
    assert!(summary.contains(expected) && !summary.contains(" 0.0%"), "{summary}");

    let report = sandbox.vesper("report t --json").succeed().stdout;
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    let profiles = report["profiles"].as_array().unwrap().iter();
    let functions = profiles.flat_map(|profile| profile["functions"].as_array().unwrap());
    let rows = functions.map(|function| {
        let (share, name) = (function["self"]["share"].as_f64(), function["name"].as_str());
        format!("{:.1}%  {}  (module)", 100.0 * share.unwrap(), name.unwrap())
    });
    let expected = expected.lines().map(|line| &line[15..]).chain(["0.0%  f1  (module)"]);
    assert_eq!(Vec::from_iter(rows), Vec::from_iter(expected));
}

/// Checks a location's properties, which are given like `KIND=thread PID=7`.
#[track_caller]
fn assert_properties(trace: &Trace, location: &str, expected: &str) {
    let properties = trace.location(location).own_properties.iter();
    let words = properties.map(|(name, value)| format!("{name}={value}").replace("VESPER::", ""));
    assert_eq!(Vec::from_iter(words).join(" "), expected);
}

#[test]
fn locations_have_the_properties_that_hold_for_all_their_threads() {
    let (sandbox, mut spool) = (Sandbox::new(), Spool::new());
    spool.card();
    spool.thread(10, 10, "app");
    spool.rank(10, 3);
    // The threads past the first 256 take over the location of the last one that has ended.
    for tid in 1000..1300 {
        spool.thread(10, tid, "worker");
        spool.event((2u8, tid));
        spool.ve_thread(10, tid);
        spool.event((7u8, tid, 1u32, 0u32));
        spool.event((10u8, tid));
    }
    for (pid, has_ended) in [(20, true), (21, false), (22, false)] {
        spool.thread(pid, pid, "late");
        spool.rank(pid, pid);
        has_ended.then(|| spool.event((2u8, pid)));
    }
    // Tracks of waits that their source has handed on: to no thread, a sibling and a stranger.
    spool.define((12u8, 0u32, "blocked", 5u8));
    spool.define((13u8, 0u32, "vesper::tid", ""));
    for (track, later) in [(10u32, None), (1000, Some(1299u64)), (1001, Some(22))] {
        spool.define((11u8, track + 5000, format!("waits of thread {track}"), 4u8, 10u32, "app"));
        spool.event((8u8, track + 5000, 0u32, 1u64, Vec::from_iter(later.map(|tid| (0u32, tid)))));
    }
    spool.event((6u8, "CPU", 1u64));
    spool.convert(&sandbox);
    let trace = sandbox.trace();
    for (location, expected) in [
        ("app (10)", "KIND=thread PID=10 RANK=3 TID=10"),
        ("worker (1000)", "KIND=thread PID=10 RANK=3 TID=1000"),
        ("worker (1254)", "KIND=thread PID=10 RANK=3"),
        ("late (20)", "KIND=thread"),
        ("late (22)", "KIND=thread PID=22 RANK=22 TID=22"),
        ("VE0 app (1000)", "DEVICE=VE0 KIND=device_thread PID=10 RANK=3 TID=1000"),
        ("VE0 app (1255)", "DEVICE=VE0 KIND=device_thread PID=10 RANK=3"),
        ("waits of thread 10", "KIND=waits PID=10 RANK=3 TID=10"),
        ("waits of thread 1000", "KIND=waits PID=10 RANK=3"),
        ("waits of thread 1001", "KIND=waits"),
        ("lost records of CPU", "KIND=lost_records"),
    ] {
        assert_properties(&trace, location, expected);
    }
}

#[test]
fn a_gpu_spool_of_the_first_release_gets_location_properties() {
    let trace = crate::recovery::replay("spool-1-gpu", |_| ());
    let thread = &trace.locations[0].name;
    let pid = thread.trim_start_matches("launches (").trim_end_matches(')');
    assert_properties(&trace, thread, &format!("KIND=thread PID={pid} TID={pid}"));
    assert_properties(
        &trace,
        "GPU0 stream 7",
        &format!("DEVICE=GPU0 INDEX=7 KIND=stream PID={pid}"),
    );
    assert_properties(&trace, "metrics for GPU0", "DEVICE=GPU0 KIND=metrics");
}
