//! What a sample stands for, where the event is not time.

use crate::support::{Sandbox, Trace, assert_near, build, is_root};

/// The sum of the periods of the samples that hit a function.
fn events(trace: &Trace, function: &str) -> f64 {
    let samples = trace.locations.iter().flat_map(|location| &location.samples);
    let hits = samples.filter(|sample| trace.path(sample.context).contains(&function));
    hits.map(|sample| sample.period.unwrap()).sum::<u64>() as f64
}

#[test]
fn at_a_frequency_each_sample_has_its_own_period() {
    let program = build::program("tests/programs/faults.c", "");
    for options in ["", "-g --off-cpu", "--no-process-recording"] {
        let sandbox = Sandbox::new();
        let vesper = sandbox.vesper(&format!("-e page-faults {options} -o t")).arg(&program);
        let (summary, trace) = (vesper.succeed().stderr, sandbox.trace());
        assert_near(events(&trace, "often"), 100_000.0, 10_000.0);
        assert!(events(&trace, "seldom") < 10_000.0, "{options}");
        let hottest = summary.lines().find_map(|line| line.trim().strip_prefix("hottest")).unwrap();
        assert!(hottest.split_once('%').unwrap().0.trim().parse::<f64>().unwrap() > 88.0);
        assert!(trace.locations[0].samples.iter().all(|sample| sample.weight == 1));
        assert_eq!(trace.locations[0].spans.is_empty(), options.contains("--no-process"));
    }
}

#[test]
fn a_constant_period_is_not_stored_with_the_samples() {
    for options in ["-e cpu-clock", "-e page-faults -c 10"] {
        let sandbox = Sandbox::new();
        sandbox.vesper(&format!("{options} -o t")).arg(build::split()).arg("0.1").succeed();
        let samples = &sandbox.trace().locations[0].samples;
        assert!(!samples.is_empty() && samples.iter().all(|sample| sample.period.is_none()));
    }
}

#[test]
fn only_time_shares_its_period_with_other_tasks_by_default() {
    skip_unless!(is_root(), "root");
    for (options, follow, warns) in [
        ("-e cpu-clock", "filter", false),
        ("-e cpu-clock -g --unwind fp", "filter", false),
        ("-e cpu-clock -g", "inherit", false),
        ("-e page-faults", "inherit", false),
        ("-e page-faults --follow filter", "filter", true),
        ("-e page-faults -c 1 --follow filter", "filter", false),
    ] {
        let sandbox = Sandbox::new();
        let said = sandbox.vesper(&format!("{options} -o t true")).succeed().stderr;
        assert_eq!(sandbox.trace().property("FOLLOW"), follow, "{options}");
        assert_eq!(said.contains("count toward one period"), warns, "{options}");
    }
    let sandbox = Sandbox::new();
    let vesper = sandbox.vesper("-e context-switches -c 20 -o t").arg(build::awkward());
    vesper.words("switches 4000").succeed();
    let trace = sandbox.trace();
    let switches = trace.locations[0].spans.len() as f64;
    assert_near(trace.leaves("awkward").len() as f64, switches / 20.0, 3.0);
}
