//! `vesper doctor` agrees with what recording then does.

use crate::cuda::with_cuda;
use crate::support::{Sandbox, Vesper, build, is_root, paranoid_level};

const SOURCES: [(&str, &str); 9] = [
    ("samples", ""),
    ("hardware counters", "--standard-metrics"),
    ("whole CPUs", "-a"),
    ("system calls", "-s all"),
    ("tracepoints", "-t sched:sched_process_exec"),
    ("block I/O", "--block-io"),
    ("sensors", "-S"),
    ("energy", "-X"),
    ("Vector Engines", "--nec"),
];

#[test]
fn each_verdict_holds_and_each_refusal_has_a_remedy() {
    let shells: [fn(&Sandbox, &str) -> Vesper; 2] = [Sandbox::shell, Sandbox::shell_as_user];
    for shell in shells {
        let sandbox = Sandbox::new();
        let report = shell(&sandbox, "$VESPER doctor").succeed().stdout;
        let lines: Vec<_> = report.lines().collect();
        for (subject, options) in SOURCES {
            let at = lines
                .iter()
                .position(|line| line.get(4..).is_some_and(|l| l.starts_with(subject)))
                .unwrap();
            let recording = shell(&sandbox, &format!("$VESPER {options} true")).run();
            assert_eq!(
                lines[at].starts_with("ok"),
                recording.status == Some(0),
                "{subject}\n{report}"
            );
            assert!(
                lines[at].starts_with("ok") || lines[at + 1].starts_with("    help: "),
                "{report}"
            );
        }
    }
}

#[test]
fn limits_and_rights_are_named() {
    skip_unless!(is_root() && paranoid_level() == 2, "root, and kernel.perf_event_paranoid at 2");
    let sandbox = Sandbox::new();
    let report = sandbox.shell_as_user("ulimit -n 100 -l 64; $VESPER doctor").succeed().stdout;
    for words in [
        "no capabilities",
        "perf_event_paranoid=0",
        "perf_event_paranoid=1",
        "perf_event_mlock_kb",
        "`nofile`",
        "CUDA",
    ] {
        assert!(report.contains(words), "no {words} in:\n{report}");
    }
    let capable =
        "setpriv --reuid 65534 --inh-caps +perfmon --ambient-caps +perfmon ./vesper doctor";
    let report = sandbox.shell(capable).succeed().stdout;
    assert!(report.contains("with CAP_PERFMON;") && report.contains("ok  whole CPUs"), "{report}");
}

#[test]
fn a_remedy_says_first_what_a_user_without_root_can_do() {
    skip_unless!(paranoid_level() == 2, "kernel.perf_event_paranoid at 2");
    let script = "ulimit -n 100 -l 64; $VESPER doctor";
    let report = Sandbox::new().shell_as_user(script).succeed().stdout;
    let needs_root = |text: &str| {
        ["sudo", "root", "CAP_", "administrator", "/etc/"].iter().any(|word| text.contains(word))
    };
    let remedies = report.lines().filter_map(|line| line.strip_prefix("    help: "));
    let remedies = Vec::from_iter(remedies.filter(|remedy| needs_root(remedy)));
    assert!(remedies.len() >= 5, "{report}");
    for remedy in remedies {
        let first = remedy.split([',', ';']).next().unwrap();
        assert!(!needs_root(first), "{remedy}");
    }
}

#[test]
fn a_recording_is_judged_as_it_would_go_and_nothing_is_run_or_left() {
    let sandbox = Sandbox::new();
    std::fs::create_dir_all(sandbox.path("taken/traces")).unwrap();
    let cases = SOURCES.map(|source| source.1).into_iter();
    for options in cases.chain(["-g --off-cpu", "--cuda", "-o taken", "-o /proc/t", "-F 999999"]) {
        let words =
            format!("--force {options} -- touch ran").replace("--force -o taken", "-o taken");
        let before = std::fs::read_dir(sandbox.path("")).unwrap().count();
        let doctor = sandbox.shell_as_user(&format!("$VESPER doctor {words}")).run();
        assert!(std::fs::read_dir(sandbox.path("")).unwrap().count() <= before.max(2), "{options}");
        assert_eq!(doctor.stderr, "");
        let recording = sandbox.shell_as_user(&format!("$VESPER {words}")).run();
        let (status, verdict) = match std::fs::remove_file(sandbox.path("ran")) {
            Ok(()) => (0, "would run"),
            Err(_) => (1, "would be refused"),
        };
        assert!(
            doctor.status == Some(status) && doctor.stdout.contains(verdict),
            "{}",
            doctor.stdout
        );
        // Whatever the recording says first, the doctor has said.
        let first = recording.stderr.lines().next().unwrap().split_once(": ").unwrap().1;
        assert!(first.starts_with("recorded") || doctor.stdout.contains(first), "{first}");
    }
}

#[test]
fn what_a_program_lacks_is_named() {
    let sandbox = Sandbox::new();
    let doctor = |options: &str, program: &std::path::Path| {
        sandbox.vesper("doctor").words(options).arg(program).run().stdout
    };
    let whole = doctor("-g -F 99", &build::split());
    for words in ["ok  names: functions, source lines", " at 99 Hz", "call stacks", "would run.\n"]
    {
        assert!(whole.contains(words), "no {words} in:\n{whole}");
    }
    let without_index = build::program("examples/split.c", "-static");
    assert!(!doctor("-g", &without_index).contains("no  whole stacks"));
    sandbox.shell("objcopy -S -R .eh_frame -R .eh_frame_hdr $0 bare").arg(build::split()).succeed();
    let bare = sandbox.path("bare");
    let (ve, cuda) =
        (build::VeFile::new(false).path, build::cuda_stand_ins(13).join("cuda_program"));
    let cases = [
        (bare.clone(), "no  function names: it is stripped"),
        (
            bare.clone(),
            "no  source lines: it has no debug information\n    help: compile it with -g",
        ),
        (bare, "no  whole stacks"),
        (ve, "help: add --nec"),
        (cuda.clone(), "help: add --cuda"),
        (sandbox.install(&build::split(), "srun"), "put `vesper job` after the launcher"),
        ("./absent".into(), "no  command: cannot run ./absent"),
    ];
    for (program, words) in cases {
        let report = doctor("-g", &program);
        assert!(report.contains(words), "no {words} in:\n{report}");
    }
    let report = with_cuda(sandbox.vesper("doctor --cuda").arg(cuda), 13).succeed().stdout;
    assert!(report.contains("ok  CUDA kernels") && report.contains("comes from PM"), "{report}");
}

#[test]
fn the_self_test_compares_with_known_answers_and_names_no_path() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.vesper("doctor --self-test").env("VESPER_NEC_ROOT", "/none").succeed();
    assert!(outcome.stdout.contains("ok  CPU: share of three_quarters: 0.7"), "{}", outcome.stdout);
    assert!(outcome.stdout.contains("--  Vector Engine: skipped"), "{}", outcome.stdout);

    // This compiler's program never reaches the card, and the other one fails.
    let _card = crate::support::card::Card::new(&sandbox, 0, 0, 1);
    let script = r#"
        printf '#!/bin/sh\ncp /bin/true load\n' >ncc; printf '#!/bin/sh\necho "no $PWD" >&2; exit 1\n' >cc
        chmod +x ncc cc; PATH=$PWD:$PATH VESPER_NEC_ROOT=$PWD/nec $VESPER doctor --self-test"#;
    sandbox.shell(script).run().expect(1, "attach it");
    let file = std::fs::read_to_string(sandbox.path("vesper-self-test.txt")).unwrap();
    assert!(file.contains("no  Vector Engine: share of three_quarters: missing"), "{file}");
    assert!(file.contains("no [removed]") && !file.contains('/'), "{file}");
}
