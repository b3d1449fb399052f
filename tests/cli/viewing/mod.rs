//! `report` and `export`, on traces whose answers are known, read back by the real viewers.

mod comparisons;
mod damage;
mod exports;
mod findings;
mod first_release;
mod foreign;
mod identity;
mod page;
mod properties;
mod report;
mod second_release;
mod server;
mod viewers;
mod views;
mod weights;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::Sandbox;

/// A name in the trace `job`, and as it must be shown.
const NASTY: &str = "=1+1;@\"a\",'b' </script><img src=x onerror=alert(1)>\x1b[2J\n\u{9b}\u{202e}é";
const SPELLED: &str =
    r#"=1+1;@"a",'b' </script><img src=x onerror=alert(1)>\u{1b}[2J\n\u{9b}\u{202e}é"#;
pub const MS: u64 = 1_000_000;
const VIEWERS: &str = "target/viewers-env/bin/python3";

/// A sandbox that holds these scenarios of `make_trace.py`, each under its name.
fn with(scenarios: &[&str]) -> Sandbox {
    made_by("tests/cli/viewing/make_trace.py", scenarios)
}

/// The same for those of `make_odd_trace.py`.
fn with_odd(scenarios: &[&str]) -> Sandbox {
    made_by("tests/cli/viewing/make_odd_trace.py", scenarios)
}

/// The same for those of `make_viewer_trace.py`.
fn with_viewer_traces(scenarios: &[&str]) -> Sandbox {
    made_by("tests/cli/viewing/make_viewer_trace.py", scenarios)
}

/// The same for those of `make_report_trace.py`.
fn with_views(scenarios: &[&str]) -> Sandbox {
    made_by("tests/cli/viewing/make_report_trace.py", scenarios)
}

pub fn made_by(script: &str, scenarios: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    let environment = std::env::var_os("VESPER_TEST_ENV").unwrap_or("target/test-env".into());
    for scenario in scenarios {
        let mut python = Command::new(Path::new(&environment).join("bin/python3"));
        output(python.args(["-B", script, scenario]).arg(sandbox.path(scenario)));
    }
    sandbox
}

/// Links the first release's trace of `launches spin 5 100` on an H100 into a sandbox, as `gpu`.
fn add_real_gpu(sandbox: &Sandbox) {
    let fixture = std::path::absolute("tests/fixtures/trace-1-gpu").unwrap();
    std::os::unix::fs::symlink(fixture, sandbox.path("gpu")).unwrap();
}

/// A sandbox that holds the trace of a spool in `tests/fixtures`, as `t`.
fn recovered(fixture: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("t")).unwrap();
    sandbox.install(format!("tests/fixtures/{fixture}/vesper.spool").as_ref(), "t/vesper.spool");
    sandbox.vesper("recover t").succeed();
    sandbox
}

/// Score-P's `ping-pong-papi`, from the tests of Pipit, if it lies beside the checkout.
pub fn score_p() -> Option<PathBuf> {
    std::fs::canonicalize("../shared/traces/ping-pong-papi").ok()
}

fn has(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|directory| directory.join(program).exists())
}

pub fn has_viewers() -> bool {
    has("chromium") && Path::new(VIEWERS).exists() && Path::new("viewer/node_modules").exists()
}

/// What `viewers.py` says that a viewer saw in a file.
#[track_caller]
pub fn view(viewer: &str, file: &Path, arguments: &[&str]) -> Value {
    let mut python = Command::new("timeout");
    python.args(["300", VIEWERS, "tests/cli/viewing/viewers.py", viewer]).arg(file).args(arguments);
    serde_json::from_str(&output(&mut python)).unwrap()
}

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn json_of(sandbox: &Sandbox, words: &str) -> Value {
    serde_json::from_str(&sandbox.vesper("report --json").words(words).succeed().stdout).unwrap()
}

/// For each object of an array, the values at these JSON pointers, which spaces separate.
#[track_caller]
pub fn columns(rows: &Value, pointers: &str) -> Value {
    let cell = |row: &Value, pointer| row.pointer(&format!("/{pointer}")).expect(pointer).clone();
    let cells = |row| Value::from_iter(pointers.split(' ').map(|pointer| cell(row, pointer)));
    rows.as_array().unwrap().iter().map(cells).collect()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    let spaced = text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    for part in parts {
        assert!(spaced.contains(part), "no {part:?} in:\n{text}");
    }
}

#[track_caller]
fn assert_harmless(text: &str) {
    let found = text.chars().find(|&c| (c.is_control() && c != '\n') || c == '\u{202e}');
    assert_eq!(found, None, "{text}");
}

#[track_caller]
fn assert_row(rows: &Value, row: Value) {
    assert!(rows.as_array().unwrap().contains(&row), "no {row} in {rows}");
}
