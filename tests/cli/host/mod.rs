//! Counters, tracepoints, sensors and the other sources of the host.

mod calls;
mod conversion;
mod counters;
mod debug_files;
mod doctor;
mod health;
mod i386;
mod machine;
mod options;
mod peer;
mod periods;
mod plugins;
mod rings;
mod stacks;
mod unseen;
mod waits;
mod whole_stacks;

use std::path::PathBuf;
use std::process::Command;

use crate::support::{Sandbox, Vesper, build};

fn known() -> PathBuf {
    build::program("tests/programs/known.c", "-Wno-unused-result")
}

/// Whether a line of shell succeeds.
pub fn works(line: &str) -> bool {
    Command::new("sh").args(["-c", line]).output().is_ok_and(|output| output.status.success())
}

/// A script that sees the sandbox's `tree` at `place`. `files` is like `a/b text; c other text`.
fn with_tree(sandbox: &Sandbox, place: &str, files: &str, script: &str) -> Vesper {
    for (path, text) in files.split("; ").map(|file| file.split_once(' ').unwrap()) {
        let path = sandbox.path("tree").join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("{text}\n")).unwrap();
    }
    in_own_mounts(sandbox, &format!("mount --bind tree {place} && {script}"))
}

pub fn in_own_mounts(sandbox: &Sandbox, script: &str) -> Vesper {
    sandbox.shell("exec unshare --mount --cgroup bash -c \"$0\" \"$@\"").arg(script)
}
