//! What is left when Vesper is killed.

use std::fs;
use std::path::Path;

use nix::sys::signal::{Signal, kill};

use crate::support::{Sandbox, Trace, assert_near, assert_spun, build, wait_until};

#[test]
fn after_a_kill_the_command_runs_on_and_the_spool_gives_a_trace() {
    for victim in ["supervisor", "recorder"] {
        let sandbox = Sandbox::new();
        let script = "./split 0.5; sleep 1; echo; read line; echo survived; exit 4";
        sandbox.install(&build::split(), "split");
        let mut vesper = sandbox.vesper("-o t sh -c").arg(script).start();
        vesper.read_line();
        let recorder = vesper.recorder();
        kill(if victim == "recorder" { recorder } else { vesper.pid() }, Signal::SIGKILL).unwrap();
        let state = || fs::read_to_string(format!("/proc/{recorder}/stat")).unwrap_or(") Z".into());
        wait_until(|| state().contains(") Z"));
        let outcome = vesper.finish();
        assert_eq!(
            (outcome.status, &*outcome.stdout),
            ((victim == "recorder").then_some(4), "survived\n")
        );
        assert!(outcome.stderr.contains("`vesper recover t`"), "{}", outcome.stderr);

        fs::remove_file(sandbox.path("split")).unwrap();
        sandbox.vesper("recover t").run().expect(0, "incomplete  the recording was cut off");
        sandbox.vesper("recover t").run().expect(0, "nothing to recover");
        let trace = sandbox.trace();
        assert_eq!(trace.property("COMPLETE"), "false");
        assert_spun(trace.samples_in("split", "three_quarters") as f64, 375.0, 40.0, 997.0);
    }
}

#[test]
fn recovering_what_is_no_recording_says_so() {
    let sandbox = Sandbox::new();
    sandbox.vesper("recover nowhere").run().expect(125, "help: name the directory");
    fs::write(sandbox.path("vesper.spool"), "these are not the bytes of a spool").unwrap();
    sandbox.vesper("recover .").run().expect(125, "does not start like a spool");
    assert!(sandbox.path("vesper.spool").exists());
}

/// Recovers a spool of `tests/fixtures`, after `damage`.
pub fn replay(fixture: &str, damage: impl FnOnce(&mut Vec<u8>)) -> Trace {
    let sandbox = Sandbox::new();
    let mut spool =
        fs::read(Path::new("tests/fixtures").join(fixture).join("vesper.spool")).unwrap();
    damage(&mut spool);
    fs::create_dir(sandbox.path("t")).unwrap();
    fs::write(sandbox.path("t/vesper.spool"), spool).unwrap();
    sandbox.vesper("recover t").succeed();
    sandbox.trace()
}

/// It is `launches spin 5 100` on an H100, recorded with `-g --cuda`.
#[test]
fn a_spool_from_a_real_gpu_gives_what_ran_there() {
    let trace = replay("spool-1-gpu", |_| ());
    trace.assert_whole();
    let spin = trace.spans("spin(unsigned long long)")[0];
    assert_near((spin.end - spin.start) as f64, 100e6, 0.1e6);
    assert_eq!(spin.attributes["cuda::grid_x"], 5);
    let readings = &trace.location("metrics for GPU0").metrics["cuda::sm_active"];
    let busy: Vec<_> =
        readings.iter().filter(|(_, share)| (share * 132.0 - 5.0).abs() < 0.1).collect();
    assert_near(busy.len() as f64, 99.0, 1.0);
    assert_near(busy[0].0 as f64, spin.start as f64 + 1.5e6, 1e6);
    assert!(!trace.leaves("launches").is_empty());
}

#[test]
fn a_damaged_spool_gives_a_valid_trace_that_says_so() {
    let mut rng = fastrand::Rng::with_seed(11);
    for round in 0..12 {
        let trace = replay("spool-1-gpu", |spool| {
            let position = rng.usize(16..spool.len());
            // The first block holds what the others refer to.
            match round % 3 {
                0 => spool.truncate(position),
                1 => spool[position] ^= 1,
                _ => spool[16 + round * 100] ^= 1,
            }
        });
        assert_eq!(trace.property("COMPLETE"), "false");
    }
}
