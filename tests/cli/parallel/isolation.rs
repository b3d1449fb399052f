//! Processes that the agent cannot trace, or need not, run as they do without it.

use super::*;
use crate::host::works;

/// Compiles `other_mpi.c` with each list of flags, and runs `command`.
fn with_other_mpi(builds: &[&str], command: &str) -> crate::support::Outcome {
    let (sandbox, source) = (Sandbox::new(), source("other_mpi.c"));
    for flags in builds {
        sandbox.shell(&format!("cc -fPIC {source:?} {flags}")).succeed();
    }
    sandbox.shell(command).env("LD_LIBRARY_PATH", ".").succeed()
}

#[test]
fn an_unknown_library_another_tool_and_a_static_link_get_one_notice() {
    let (library, user) = ("-DLIBRARY -shared -o libmpi.so", "-L. -lmpi -o app");
    let twice = "$VESPER --mpi -o t sh -c './app && ./app'";
    let cases = [
        (vec![library, user], twice.into(), "42\n", "libmpi.so is of an unknown kind"),
        (
            vec![library, user, "-DTOOL -shared -L. -lmpi -o tool.so"],
            format!("exec env LD_PRELOAD=./tool.so {twice}"),
            "tool\n42\n",
            "tool.so wraps it already",
        ),
        (vec!["-DLIBRARY -DSTATIC -rdynamic -o app"], twice.into(), "42\n", "a static link"),
    ];
    for (builds, command, output, notice) in cases {
        let outcome = with_other_mpi(&builds, &command).expect(0, notice);
        assert_eq!(outcome.stdout, output.repeat(2));
        assert_eq!(
            outcome.stderr.matches("MPI is not traced").count()
                + outcome.stderr.matches("no MPI calls").count(),
            1,
            "{}",
            outcome.stderr
        );
    }
}

/// The program's output and its errors are the same with the agent.
fn assert_unchanged(build: &str, command: &str) {
    let sandbox = Sandbox::new();
    sandbox.shell(build).succeed();
    std::fs::write(sandbox.path("script"), format!("{command} 2>&1; echo $?")).unwrap();
    let bare = sandbox.shell("sh script").succeed().stdout;
    assert!(bare.ends_with("\n0\n") || bare == "0\n", "{bare}");
    assert_eq!(sandbox.vesper("--mpi --openmp -o t sh script").succeed().stdout, bare);
}

#[test]
fn a_program_that_probes_for_mpi_finds_none() {
    assert_unchanged(&format!("cc {:?} -o app", source("probes.c")), "./app");
}

#[test]
fn address_sanitizer_runs_even_with_options_of_its_own() {
    let build = format!("cc -fsanitize=address {:?} -o app", source("probes.c"));
    assert_unchanged(&build, "ASAN_OPTIONS=detect_leaks=0 ./app");
}

#[test]
fn a_32_bit_program_gets_no_complaint_from_its_loader() {
    skip_unless!(works("/lib/ld-linux.so.2 --version"), "a 32-bit loader");
    let flags = "-m32 -nostdlib -pie -fPIC -fno-stack-protector -Wl,-e,start";
    let code = r#"void start(void) { __asm__("int $0x80" : : "a"(1), "b"(0)); }"#;
    assert_unchanged(&format!("echo '{code}' | cc {flags} -x c - -o app"), "./app");
}

#[test]
fn the_preloaded_library_asks_for_no_recent_c_library() {
    let script =
        r#"$VESPER --mpi -o t sh -c 'readelf -dV "$(dirname "$(dirname "$LD_PRELOAD")")"/*.so'"#;
    let output = Sandbox::new().shell(script).succeed().stdout;
    let versions = output.split("Name: GLIBC_2.").skip(1);
    let minor = |text: &str| text.split(['.', ' ']).next().unwrap().parse::<u32>().unwrap();
    assert!(
        versions.map(minor).max().unwrap() <= 17 && output.matches("NEEDED").count() == 1,
        "{output}"
    );
}

#[test]
fn a_child_that_cannot_see_the_agent_gets_no_complaint_and_keeps_its_own_preload() {
    skip_unless!(works("unshare -rm true"), "user namespaces");
    // The shell calls execve, and env calls execvp.
    let inner = "mount -t tmpfs none /tmp && printenv LD_PRELOAD; env true";
    let build = format!("echo '{inner}' >inner");
    assert_unchanged(&build, "unshare -rm sh inner");
    assert_unchanged(&build, "LD_PRELOAD=\"libm.so.6:$LD_PRELOAD\" unshare -rm sh inner | tr -d :");
}

#[test]
fn apptainer_is_told_to_mount_the_agent_even_if_a_script_starts_it() {
    let script = r#"ln -s "$(command -v printenv)" apptainer
        $VESPER --mpi -o t sh -c 'echo "/data,${LD_PRELOAD%/preload/*}"
            SINGULARITY_BINDPATH=/data ./apptainer APPTAINER_BINDPATH SINGULARITY_BINDPATH'"#;
    let output = Sandbox::new().shell(script).succeed().stdout;
    assert_eq!(Vec::from_iter(output.lines()), [output.lines().next().unwrap(); 3]);
}

#[test]
fn sessions_get_one_notice_and_run_as_they_do_bare() {
    skip_unless!(has_mpi(), "Open MPI and MPICH");
    let mpi = libraries().pop().unwrap();
    let sandbox = mpi.build("sessions.c", "");
    for command in ["$MPIEXEC -n 2 ./app", "$MPIEXEC -n 2 ./app with-world"] {
        let bare = mpi.shell(&sandbox, command).run();
        skip_unless!(bare.stdout == "2\n".repeat(4), "an MPI that has sessions");
        let traced =
            mpi.shell(&sandbox, &format!("rm -rf t; $VESPER --mpi -o t {command}")).succeed();
        assert_eq!(traced.stdout, bare.stdout);
        assert_eq!(traced.stderr.matches("MPI Sessions are not traced").count(), 1);
    }
}
