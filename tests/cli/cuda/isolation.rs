//! The agent as a guest: beside the program's own profiler, through its ends, and in containers.

use std::fs;

use nix::sys::signal::{Signal, kill};

use super::{vesper, with_cuda};
use crate::support::{Sandbox, assert_near, build, is_root, wait_until};

const GAP: &str = "GPU work not recorded";

#[test]
fn a_profiler_of_the_programs_own_gets_what_it_gets_without_vesper() {
    for (words, ours) in [("4 profile 3 nap nap", 4), ("first profile 3 nap nap", 0)] {
        let sandbox = Sandbox::new();
        let bare = with_cuda(sandbox.command("cuda_program").words(words), 13).succeed().stdout;
        let outcome = vesper(&sandbox, &format!("cuda_program {words} +late pop")).run();
        let outcome = outcome.expect(0, "Vesper detached").expect(0, "GPU0 now comes from GPM");
        assert_eq!((&*bare, &outcome.stdout), ("3 records by clock 1\n", &bare));
        let trace = sandbox.trace();
        let (kernels, gap) = (trace.spans("plain"), &trace.location("GPU0 not recorded").spans[0]);
        assert_eq!((kernels.len(), trace.property("COMPLETE")), (ours, "false"));
        assert!(
            kernels.iter().all(|kernel| kernel.end <= gap.start)
                && gap.end >= trace.spans("late")[0].end
        );
        trace.location("metrics for GPU0 by GPM").assert_constant("cuda::sm_active", 0.4);
    }
}

#[test]
fn calls_of_cupti_are_noticed_however_they_are_bound_unless_the_hooks_are_off() {
    let (headers, libraries) = (build::wheels().join("cu13/include"), build::cuda_stand_ins(13));
    for binding in ["-z lazy", "-z now", "-fno-plt", "-no-pie -z now -z noseparate-code"] {
        let flags =
            format!("-I {headers:?} -L {libraries:?} -l:libcupti.so.13 -l:libcuda.so.1 {binding}");
        let program = build::program("tests/programs/cupti_client.c", &flags);
        let run = |options| vesper(&Sandbox::new(), options).arg(&program).run();
        assert_eq!(run("").expect(0, "detached from CUPTI").stdout, "1 0 0\n", "{binding}");
        // All eight threads find the agent's setting, and CUPTI refuses a second subscriber.
        assert_eq!(run("--no-cupti-hooks").expect(0, "").stdout, "1 8 39\n", "{binding}");
    }
}

#[test]
fn an_old_cupti_is_not_finalized_under_a_graph_and_still_gives_the_program_real_time() {
    for (words, is_finalized) in [("2 profile 3", true), ("2 graph profile 3", false)] {
        let sandbox = Sandbox::new();
        let recording = vesper(&sandbox, &format!("cuda_program {words}"));
        let outcome = recording.env("STAND_IN_CUPTI_VERSION", "22").run().expect(0, "2 kernels");
        let clock = outcome.stdout.trim().strip_prefix("3 records by clock ").unwrap();
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        let expected = if is_finalized { 0.0 } else { now };
        assert_near(clock.parse::<f64>().unwrap() / 1e9, expected, 60.0);
    }
}

#[test]
fn peer_copies_end_at_the_first_graph_where_cupti_would_crash_it() {
    for (version, gpus, copies, is_told) in
        [("130001", "0,1", 1, true), ("130001", "0", 1, false), ("130500", "0,1", 2, false)]
    {
        let sandbox = Sandbox::new();
        let outcome = vesper(&sandbox, "cuda_program peer graph peer transfers")
            .env("STAND_IN_CUPTI_VERSION", version)
            .env("CUDA_VISIBLE_DEVICES", gpus)
            .succeed();
        assert_eq!(outcome.stderr.contains("copies between GPUs are not recorded"), is_told);
        let trace = sandbox.trace();
        assert_eq!(["memcpy PtoP", "memcpy DtoH"].map(|name| trace.spans(name).len()), [copies, 1]);
    }
}

#[test]
fn with_pc_sampling_such_a_cupti_is_not_asked_for_copies_that_could_crash_it() {
    for (version, copies) in [("130001", 0), ("130500", 1)] {
        let sandbox = Sandbox::new();
        let outcome =
            vesper(&sandbox, "--cuda-pc-sampling cuda_program peer transfers graph transfers")
                .env("STAND_IN_CUPTI_VERSION", version)
                .env("CUDA_VISIBLE_DEVICES", "0,1")
                .succeed();
        assert_eq!(outcome.stderr.contains("copies between GPUs are not recorded"), copies == 0);
        let trace = sandbox.trace();
        let counts = ["memcpy PtoP", "memcpy DtoH", "memset"].map(|name| trace.spans(name).len());
        assert_eq!(counts, [copies, 1 + copies, 1 + copies]);
        assert_eq!(trace.property("COMPLETE"), (copies == 1).to_string());
    }
}

#[test]
fn work_that_kernels_may_launch_is_said_to_be_missing() {
    for (word, told) in
        [("device-graph", "graphs that kernels launch"), ("nested", "dynamic parallelism")]
    {
        let sandbox = Sandbox::new();
        vesper(&sandbox, &format!("cuda_program 1 {word}")).run().expect(0, told);
        assert_eq!(sandbox.trace().property("COMPLETE"), "false");
    }
}

#[test]
fn timestamps_are_pinned_and_threads_share_a_buffer_until_the_program_asks_cupti() {
    let outcome = vesper(&Sandbox::new(), "cuda_program 1 nap attributes attributes").run();
    assert_eq!(outcome.expect(0, "Vesper detached").stdout, "1 0, 0 1\n0 1, 0 1\n");
}

#[test]
fn a_profiler_that_shares_cupti_is_joined() {
    let sandbox = Sandbox::new();
    let recording = vesper(&sandbox, "--cuda-counters pm cuda_program 4 share nap nap nap nap 3");
    let outcome = recording.env("STAND_IN_CUPTI_VERSION", "130300").succeed();
    assert!(outcome.stdout.starts_with("3 records") && !outcome.stderr.contains("now comes"));
    let trace = sandbox.trace();
    let (kernels, gap) = (trace.spans("plain"), trace.spans(GAP)[0]);
    assert!(kernels.len() == 7 && kernels[3].end <= gap.start && gap.end <= kernels[4].start);
}

#[test]
fn a_kernel_that_still_runs_does_not_hold_back_finished_ones() {
    for (end, status, later) in [("kill", 137, 0), ("_exit", 0, 0), ("exec", 0, 2)] {
        let sandbox = Sandbox::new();
        let recording = vesper(&sandbox, &format!("cuda_program 1 1 1 running nap {end}"));
        recording.run().expect(status, "did not exit in order");
        let trace = sandbox.trace();
        let kernels = trace.spans("plain");
        assert_eq!((kernels.len(), trace.spans(GAP).len()), (3 + later, 2));
    }
}

#[test]
fn the_program_runs_on_when_the_recorder_dies() {
    let sandbox = Sandbox::new();
    let mut running = vesper(&sandbox, "cuda_program wait 500000 profile 3").start();
    running.read_line();
    kill(running.recorder(), Signal::SIGKILL).unwrap();
    assert_eq!(running.finish().stdout, "3 records by clock 1\n");
}

#[test]
fn two_recorders_run_side_by_side_and_each_has_a_private_channel() {
    let sandboxes = [Sandbox::new(), Sandbox::new()];
    let script = |count| format!("sh -c 'echo $CUDA_INJECTION64_PATH; cuda_program wait {count}'");
    let mut runs = [0, 1].map(|index| vesper(&sandboxes[index], &script(index + 2)).start());
    for run in &mut runs {
        let directory = std::path::PathBuf::from(run.read_line()).with_file_name("");
        run.read_line();
        let mode =
            |path| std::os::unix::fs::MetadataExt::mode(&fs::metadata(path).unwrap()) & 0o777;
        assert_eq!([directory.join("channel"), directory].map(mode), [0o600, 0o700]);
    }
    for (run, kernels) in runs.into_iter().zip(["2 kernels", "3 kernels"]) {
        run.finish().expect(0, kernels);
    }
}

#[test]
fn the_user_for_whom_root_records_reaches_the_agent() {
    skip_unless!(is_root(), "root");
    let sandbox = Sandbox::new();
    let script = "cp -r $0 cuda; chmod -R a+rX cuda; export LD_LIBRARY_PATH=$PWD/cuda
        $VESPER --cuda -o t --as-user nobody cuda/cuda_program 6";
    sandbox.shell(script).arg(build::cuda_stand_ins(13)).run().expect(0, "6 kernels");
}

#[test]
fn a_process_that_uses_a_gpu_without_the_agent_is_named_during_the_run() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("dev")).unwrap();
    fs::write(sandbox.path("dev/nvidia-uvm"), "").unwrap();
    let script = "sh -c 'cuda_program context nap nap nap nap 1; exec 2>&1
        env -u CUDA_INJECTION64_PATH cuda_program context wait'";
    let mut running = vesper(&sandbox, script).start();
    running.read_line();
    let spool = || fs::read(sandbox.path("t/vesper.spool")).unwrap();
    wait_until(|| spool().windows(13).any(|text| text == b"a GPU without"));
    let told = running.finish().expect(0, "uses a GPU without Vesper's agent").stderr;
    assert_eq!(
        told.lines().filter(|line| line.starts_with("vesper: cuda_program (")).count(),
        1,
        "{told}"
    );

    vesper(&sandbox, "--force true").run().expect(0, "no process of the command started CUDA");
}

#[test]
fn the_agent_follows_an_ordinary_user_into_apptainer_with_a_clean_environment() {
    let sandbox = Sandbox::new();
    sandbox.shell("cp -r $0 cuda").arg(build::cuda_stand_ins(13)).succeed();
    let image = "export LD_LIBRARY_PATH=$PWD/cuda; mkdir -p image/{proc,sys,dev,tmp,etc,lib,var/tmp}
        cp -L --parents /bin/sh $(ldd /bin/sh $VESPER cuda/* | grep -o '\\s/[^ ]*' | grep -v $PWD) image
        cp cuda/lib* image/lib; cp cuda/cuda_program image/bin; touch image/etc/{passwd,group}";
    sandbox.shell(&format!("chmod -R a+rX cuda; {image}; chmod -R a+rX image")).succeed();
    let tools = std::path::absolute("target/apptainer/bin").unwrap();
    let run = |script: &str| {
        let script = format!("export HOME=$PWD PATH=$PATH:$0 LD_LIBRARY_PATH=$PWD/cuda; {script}");
        sandbox.shell_as_user(&script).arg(&tools).run()
    };
    skip_unless!(
        run("apptainer exec image /bin/sh -c :").status == Some(0),
        "Apptainer without root"
    );
    let record = "$VESPER --cuda --cuda-counters off -g --force -o t";
    let inside = "exec --nv --cleanenv";
    for command in [
        format!("sh -c 'apptainer {inside} image /bin/cuda_program +range launches'"),
        format!("apptainer {inside} --containall image /bin/cuda_program +range launches nap"),
    ] {
        run(&format!("{record} {command}")).expect(0, "4 kernels");
        let trace = sandbox.trace();
        assert_eq!((trace.spans("range").len(), trace.property("COMPLETE")), (1, "true"));
    }
    let sealed = format!("sh -c 'apptainer {inside} --contain image /bin/cuda_program 4'");
    run(&format!("{record} {sealed}")).expect(0, "no process of the command started CUDA");
}
