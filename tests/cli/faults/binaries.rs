//! The recorder holds neither the disk space nor a copy of the programs that have ended.

use std::fs;

use nix::unistd::Pid;

use crate::support::{Sandbox, build, wait_until};

/// Makes `name`: a program that works for 0.2 s in `named`, and is this many MiB long.
fn install(sandbox: &Sandbox, name: &str, flags: &str, mebibytes: u32) {
    sandbox.install(&build::program("tests/programs/named.c", flags), name);
    sandbox.shell(&format!("truncate -s {mebibytes}M {name}")).succeed();
}

/// Whether a process has a file open or mapped whose path contains `name`.
fn holds(pid: Pid, name: &str) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let mut paths = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok());
    paths.any(|path| path.to_string_lossy().contains(name))
        || fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().contains(name)
}

#[test]
fn a_program_that_has_ended_is_let_go_and_has_its_names_when_it_runs_again() {
    // The smaller is copied, and the larger is mapped.
    for mebibytes in [1, 20] {
        let sandbox = Sandbox::new();
        install(&sandbox, "short-lived", "", mebibytes);
        let script = "while read line; do ./short-lived; echo; done";
        let mut vesper = sandbox.vesper("-g -o t sh -c").arg(script).start();
        for _ in 0..3 {
            vesper.write_line("");
            vesper.read_line();
            wait_until(|| !holds(vesper.recorder(), "short-lived"));
        }
        vesper.finish().expect(0, "");
        let trace = sandbox.trace();
        let whole =
            trace.stacks().into_iter().filter(|s| s.contains(&"main") && s.contains(&"named"));
        assert!(whole.count() > 480);
        let leaves = trace.leaves("short-lived").into_iter().filter(|leaf| leaf.name == "named");
        assert!(Vec::from_iter(leaves).windows(2).all(|pair| pair[0].region == pair[1].region));
    }
}

#[test]
fn a_library_that_is_unloaded_and_deleted_is_let_go_while_its_process_lives() {
    let sandbox = Sandbox::new();
    install(&sandbox, "plugin.so", "-shared -fPIC", 20);
    let vesper = sandbox.vesper("-o t").arg(build::awkward()).words("unloaded-library ./plugin.so");
    let mut vesper = vesper.start();
    vesper.read_line();
    wait_until(|| !holds(vesper.recorder(), "plugin.so"));
    vesper.finish().expect(0, "");
    assert!(sandbox.trace().samples_in("awkward", "named") > 160);
}

#[test]
fn memory_does_not_grow_with_the_number_of_programs() {
    let sandbox = Sandbox::new();
    (0..24).for_each(|number| install(&sandbox, &format!("test{number}"), "", 15));
    let script = "for test in ./test*; do $test; done; echo; read line; :";
    let mut vesper = sandbox.vesper("-g -o t sh -c").arg(script).start();
    vesper.read_line();
    let status = fs::read_to_string(format!("/proc/{}/status", vesper.recorder())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let peak: u64 = peak.unwrap().trim().parse().unwrap();
    // Copies of all would take 360 MiB.
    assert!(peak < 260 << 10, "{peak} KiB");
    vesper.finish().expect(0, "");
    assert!(sandbox.trace().samples_in("test", "named") > 24 * 160);
}
