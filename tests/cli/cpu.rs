//! Samples and scheduling, in each way of choosing what to record.

use nix::sys::signal::{Signal, kill};

use crate::support::{
    Sandbox, Trace, assert_near, assert_spun, build, freeze, is_root, paranoid_level, wait_until,
};

/// Checks the samples of `split` threads that ran for `seconds` of CPU time, at `hertz`.
#[track_caller]
fn assert_split(trace: &Trace, thread: &str, seconds: f64, hertz: f64) {
    let samples = trace.leaves(thread).len() as f64;
    assert_spun(samples, seconds * hertz, 0.1 * seconds * hertz, hertz);
    // On a busy machine, some percent of its time goes to the scheduler.
    let [three, one] =
        ["three_quarters", "one_quarter"].map(|f| trace.samples_in(thread, f) as f64);
    assert!(three + one > 0.9 * samples, "{three} and {one} of {samples}");
    assert_near(three / (three + one), 0.75, 0.03);
}

/// Attaches to two running threads of `split`, which are held still until the recording is on.
fn attach_to_split(sandbox: &Sandbox, options: &str) -> Trace {
    sandbox.install(&build::split(), "split");
    let target = sandbox.shell_as_user("exec ./split 1.5 2").start();
    wait_until(|| std::fs::read_dir(format!("/proc/{}/task", target.pid())).unwrap().count() == 2);
    freeze(target.pid());
    let script = format!("{options} -o t -p {}", target.pid());
    let vesper = if options.contains("filter") {
        sandbox.shell(&script)
    } else {
        sandbox.shell_as_user(&script)
    }
    .start();
    sandbox.wait_for_spool();
    target.signal(Signal::SIGCONT);
    vesper.finish().expect(0, "three_quarters");
    sandbox.trace()
}

#[test]
fn a_command_shows_its_split() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.vesper("-o t --").arg(build::split()).words("1 2").succeed();
    let trace = sandbox.trace();
    trace.assert_whole();
    assert_split(&trace, "split (", 2.0, 997.0);
    assert_eq!(trace.locations("split (").len(), 2);
    let has_fallen_back = trace.generators.contains_key("cpu-clock");
    assert_eq!(outcome.stderr.contains("so cpu-clock is sampled"), has_fallen_back);
    assert!(has_fallen_back || trace.generators.contains_key("cycles"));
}

#[test]
fn an_ordinary_user_records_a_command_but_not_all_cpus() {
    skip_unless!(paranoid_level() == 2, "kernel.perf_event_paranoid at 2");
    let sandbox = Sandbox::new();
    sandbox.install(&build::split(), "split");
    sandbox.shell_as_user("$VESPER -o t ./split 1 2").run().expect(0, "kernel is not sampled");
    assert_split(&sandbox.trace(), "split (", 2.0, 997.0);
    for options in ["-A", "-a", "--follow filter"] {
        let refused = sandbox.shell_as_user(&format!("$VESPER {options} -o u touch ran")).run();
        refused.expect(125, "paranoid is 2\nhelp: drop -a, -A");
    }
    sandbox.shell_as_user("$VESPER -e cs -o u touch ran").run().expect(125, "happen in the kernel");
    assert!(!sandbox.path("ran").exists() && !sandbox.path("u").exists());
}

#[test]
fn attaching_shows_threads_that_already_run() {
    let trace = attach_to_split(&Sandbox::new(), "$VESPER --follow inherit");
    trace.assert_whole();
    assert_split(&trace, "split (", 3.0, 997.0);
}

#[test]
fn attaching_by_filter_shows_them_too() {
    skip_unless!(is_root(), "root");
    let trace = attach_to_split(&Sandbox::new(), "$VESPER --follow filter");
    assert_split(&trace, "split (", 3.0, 997.0);
    assert_eq!(trace.locations.len(), 2);
}

#[test]
fn attaching_follows_new_threads_even_with_few_descriptors() {
    for (limit, notice) in [("", ""), ("ulimit -n 80;", "followed only once they are seen")] {
        let sandbox = Sandbox::new();
        let mut target = sandbox.command(build::awkward()).arg("many-threads").start();
        target.read_line();
        let vesper = sandbox
            .shell(&format!("{limit} $VESPER --follow inherit -o t -p {}", target.pid()))
            .start();
        sandbox.wait_for_spool();
        target.write_line("");
        vesper.finish().expect(
            0,
            if std::thread::available_parallelism().unwrap().get() > 1 { notice } else { "" },
        );
        let trace = sandbox.trace();
        assert_eq!(trace.locations("awkward (").len(), 42);
        let least = if limit.is_empty() { 270 } else { 100 };
        let late = trace.samples_in("awkward", "late");
        assert!((least..330).contains(&late), "{late}");
    }
}

#[test]
fn attaching_is_refused_with_the_reason() {
    let sandbox = Sandbox::new();
    sandbox.vesper("-o t -p 2147483647").run().expect(125, "no such process");
    sandbox
        .vesper(&format!("-o t -p {}", nix::unistd::gettid()))
        .run()
        .expect(125, "it is a thread of");
    skip_unless!(paranoid_level() > 0 && is_root(), "root, and kernel.perf_event_paranoid above 0");
    let target = sandbox.command("cat").start();
    sandbox
        .shell_as_user(&format!("$VESPER -o t -p {}", target.pid()))
        .run()
        .expect(125, "another user's");
}

#[test]
fn the_whole_system_shows_the_split_on_its_cpus() {
    skip_unless!(is_root(), "root");
    let sandbox = Sandbox::new();
    sandbox
        .vesper("-A -o t")
        .arg(sandbox.install(&build::split(), "split-in-all"))
        .words("1 2")
        .succeed();
    let trace = sandbox.trace();
    assert_split(&trace, "split-in-all (", 2.0, 997.0);
    let cpus = trace.nodes.iter().filter(|node| node.class == "cpu").count();
    assert_eq!(trace.locations("samples for cpu ").len(), cpus);
    assert_eq!(trace.location("samples for cpu 0").group, "cpu 0");
}

#[test]
fn scheduling_alone_shows_who_ran_and_is_private() {
    use std::os::unix::fs::PermissionsExt;
    skip_unless!(is_root(), "root");
    let sandbox = Sandbox::new();
    let _bystander =
        sandbox.command(sandbox.install(&build::split(), "bystander")).arg("60").start();
    sandbox.vesper("-a -o t --duration 0.5").succeed();
    let trace = sandbox.trace();
    assert!(trace.leaves("").is_empty() && trace.generators.is_empty());
    assert!(trace.contexts.iter().any(|root| root.name.starts_with("bystander (")));
    assert_eq!(sandbox.path("t").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn the_rate_is_the_one_asked_for() {
    for (options, hertz) in [("-F 4000", 4000.0), ("-c 2000000", 500.0)] {
        let sandbox = Sandbox::new();
        sandbox
            .vesper(&format!("-e cpu-clock {options} -o t"))
            .arg(build::split())
            .arg("1.5")
            .succeed();
        let trace = sandbox.trace();
        assert_split(&trace, "split (", 1.5, hertz);
        assert_eq!(trace.generators["cpu-clock"], (1e9 / hertz) as u64);
    }
    Sandbox::new().vesper("-e cpu-clock -c 10 true").run().expect(125, "the kernel's limit is");
}

#[test]
fn another_event_gives_its_known_count() {
    let sandbox = Sandbox::new();
    sandbox
        .vesper("-e page-faults -c 10 --follow inherit -o t")
        .arg(build::awkward())
        .arg("page-faults")
        .succeed();
    let trace = sandbox.trace();
    assert_near(trace.hits("awkward", "page_faults") as f64, 500.0, 5.0);
    assert_eq!(trace.generators["page-faults"], 10);
}

#[test]
fn stacks_reach_from_the_thread_to_the_inlined_function() {
    let sandbox = Sandbox::new();
    sandbox
        .vesper("-g --unwind fp -o t")
        .arg(build::split())
        .arg("0.5")
        .run()
        .expect(0, "spin_until");
    let trace = sandbox.trace();
    let paths = trace.locations[0].samples.iter().map(|sample| trace.path(sample.context));
    let expected = ["main", "work", "three_quarters", "spin_until"];
    let whole = paths.filter(|path| path.windows(expected.len()).any(|part| part == expected));
    assert_spun(whole.count() as f64, 375.0, 45.0, 997.0);
    let call = trace.contexts.iter().find(|context| context.name == "three_quarters").unwrap();
    let caller = &trace.contexts[call.parent.unwrap()];
    let source = std::fs::read_to_string("examples/split.c").unwrap();
    assert!(source.lines().nth(caller.line as usize - 1).unwrap().contains("three_quarters(round"));
}

#[test]
fn a_sleeping_thread_is_not_shown_as_running() {
    for follow in ["auto", "inherit"] {
        let sandbox = Sandbox::new();
        sandbox.vesper("-o t --follow").arg(follow).arg(build::awkward()).arg("naps").succeed();
        let trace = sandbox.trace();
        let thread = &trace.locations[0];
        assert!(thread.spans.len() >= 21 && trace.length > 500_000_000);
        assert_spun(thread.busy() as f64, 110e6, 30e6, 1e9);
        let cpus = thread.values("CPU");
        assert!(cpus.chunks(2).all(|pair| pair[0] >= 0.0 && pair[1] == -1.0));
    }
}

#[test]
fn descendants_are_followed_and_bystanders_are_not() {
    let sandbox = Sandbox::new();
    let _bystander = sandbox.command(build::split()).arg("60").start();
    sandbox.install(&build::program("tests/programs/named.c", ""), "named");
    sandbox.vesper("-o t sh -c './named & ./named; wait'").succeed();
    let trace = sandbox.trace();
    let groups: Vec<_> = trace.locations.iter().map(|location| location.group.as_str()).collect();
    assert_eq!(groups, ["sh", "named", "named"]);
    assert_spun(trace.samples_in("named (", "named") as f64, 400.0, 50.0, 997.0);
    let child = trace.nodes.iter().find(|node| node.name == trace.locations[1].node).unwrap();
    assert_eq!(child.parent.as_ref(), Some(&trace.locations[0].name));
}

#[test]
fn a_command_is_followed_onto_cpus_that_vesper_was_kept_off() {
    skip_unless!(std::thread::available_parallelism().unwrap().get() > 1, "two CPUs");
    let sandbox = Sandbox::new();
    sandbox.shell("taskset -c 0 $VESPER -o t taskset -c 1 $0 0.5").arg(build::split()).succeed();
    assert_split(&sandbox.trace(), "split (", 0.5, 997.0);
}

#[test]
fn short_threads_are_sampled_by_filter_and_else_reported() {
    let (sandbox, churn) = (Sandbox::new(), build::program("tests/programs/churn.c", ""));
    let outcome =
        sandbox.vesper("--follow inherit -F 100 -o t").arg(&churn).words("threads 1000 300").run();
    outcome.expect(0, "went unsampled");
    assert!(sandbox.trace().property("UNSAMPLED_NANOSECONDS").parse::<f64>().unwrap() > 200e6);
    skip_unless!(is_root(), "root");
    sandbox.vesper("--force -o t").arg(&churn).words("threads 1000 300").succeed();
    let trace = sandbox.trace();
    let expected =
        trace.locations.iter().map(|location| location.busy()).sum::<u64>() as f64 * 997e-9;
    assert_near(trace.leaves("churn").len() as f64, expected, 0.2 * expected);
}

#[test]
fn past_256_threads_locations_are_reused() {
    for (kind, groups) in [("threads", 1), ("processes", 2)] {
        let sandbox = Sandbox::new();
        let churn = build::program("tests/programs/churn.c", "");
        sandbox.vesper("-o t").arg(churn).arg(kind).words("600 10").succeed();
        let trace = sandbox.trace();
        assert!((256..270).contains(&trace.locations.len()), "{}", trace.locations.len());
        assert_eq!(trace.locations.iter().map(|location| location.threads).sum::<usize>(), 601);
        assert_eq!(trace.contexts.iter().filter(|context| context.parent.is_none()).count(), 601);
        assert_eq!(trace.locations.last().unwrap().group == "other processes", groups == 2);
    }
}

#[test]
fn records_that_overflow_a_ring_are_counted() {
    let sandbox = Sandbox::new();
    let mut vesper = sandbox
        .vesper("--follow inherit -o t taskset -c 0")
        .arg(build::awkward())
        .words("switches 30000")
        .start();
    vesper.read_line();
    let recorder = vesper.recorder();
    freeze(recorder);
    vesper.write_line("");
    vesper.read_line();
    kill(recorder, Signal::SIGCONT).unwrap();
    vesper.finish().expect(0, " CPU)");
    let trace = sandbox.trace();
    let (thread, lost) =
        (&trace.locations[0], trace.property("LOST_RECORDS").parse::<f64>().unwrap());
    assert!(lost > 30_000.0);
    assert_near(lost + 2.0 * thread.spans.len() as f64, 60_000.0, 3000.0);
    assert_eq!(
        trace.location("lost records of CPU").values("vesper::lost_records").last(),
        Some(&lost)
    );
}

#[test]
fn a_time_namespace_does_not_split_the_clock() {
    skip_unless!(
        is_root() && std::path::Path::new("/proc/self/timens_offsets").exists(),
        "root and time namespaces"
    );
    let sandbox = Sandbox::new();
    sandbox
        .shell("unshare -T --monotonic 36000 --fork $VESPER -o t $0 0.3")
        .arg(build::split())
        .succeed();
    let trace = sandbox.trace();
    assert!(trace.length < 60_000_000_000 && trace.start > 36_000_000_000_000);
    let samples = &trace.locations[0].samples;
    assert!(samples.last().unwrap().time - samples[0].time > 250_000_000);
}
