//! What the tests share.
//!
//! Paths are relative to the package's root, where Cargo runs tests. On a machine without Rust,
//! `scripts/gpu-checks.sh` sets `VESPER_BIN`, `VESPER_TEST_ENV` (a Python environment) and
//! `VESPER_TEST_CACHE` (compiled programs).

pub mod build;
pub mod card;
pub mod daemon;
mod sandbox;
pub mod skips;
mod steal;
mod trace;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use sandbox::{Outcome, Running, Sandbox, Vesper};
pub use steal::assert_spun;
pub use trace::{Context, Location, Span, Trace};

/// Ends a test that cannot run here, and says so. scripts/test.sh goes by the words of `$need`.
macro_rules! skip_unless {
    ($condition:expr, $need:literal) => {
        if !$crate::support::skips::is_met($need, || $condition) {
            return;
        }
    };
}

/// For a test that leaves some of its cases out without root, and says so.
pub fn can_run_all_cases() -> bool {
    skips::is_met("root for some of its cases", is_root)
}

#[track_caller]
pub fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!((value - expected).abs() <= tolerance, "{value} is not {expected} ± {tolerance}");
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

pub fn paranoid_level() -> i32 {
    std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap().trim().parse().unwrap()
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "waited in vain");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Stops a process. Its threads run on until one of them gets a CPU, and takes the signal.
pub fn freeze(pid: nix::unistd::Pid) {
    nix::sys::signal::kill(pid, nix::sys::signal::SIGSTOP).unwrap();
    let runs = |task: std::fs::DirEntry| {
        let status = std::fs::read_to_string(task.path().join("status"));
        status.is_ok_and(|status| {
            !["T", "Z"].iter().any(|state| status.contains(&format!("\nState:\t{state}")))
        })
    };
    wait_until(|| !std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().any(runs));
}

fn path_from(variable: &str, default: &str) -> PathBuf {
    std::path::absolute(std::env::var_os(variable).unwrap_or(default.into())).unwrap()
}

pub fn python_environment() -> PathBuf {
    let path = path_from("VESPER_TEST_ENV", "target/test-env");
    assert!(path.exists(), "{path:?} is missing: run the tests with scripts/test.sh");
    path
}

pub fn number(value: &serde_json::Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// The first row of a report's table that has this value.
pub fn row<'a>(table: &'a serde_json::Value, key: &str, value: &str) -> &'a serde_json::Value {
    let found = table.as_array().unwrap().iter().find(|row| row[key] == value);
    found.unwrap_or_else(|| panic!("no {key} is {value} in {table}"))
}
