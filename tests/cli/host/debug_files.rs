//! Where names and lines come from, and where they must not.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use super::{in_own_mounts, works};
use crate::support::{Sandbox, Trace, build, freeze, is_root};

const BUILD_ID: &str = "ab0123456789abcdef0123456789abcdef012345";

/// Leaves a program `p` without symbols, and `debug` with all that was taken from it.
fn strip(sandbox: &Sandbox) {
    let program = build::program("tests/programs/named.c", &format!("-Wl,--build-id=0x{BUILD_ID}"));
    sandbox.shell("objcopy --only-keep-debug $0 debug && objcopy -S $0 p").arg(program).succeed();
}

fn hits_with_lines(trace: &Trace, function: &str) -> usize {
    trace.leaves("").iter().filter(|leaf| leaf.name == function && leaf.line > 0).count()
}

#[test]
fn dwarf_none_gives_names_alone() {
    let sandbox = Sandbox::new();
    sandbox.vesper("-g --dwarf none -o t").arg(build::split()).arg("0.4").succeed();
    let trace = sandbox.trace();
    assert!(trace.samples_in("", "three_quarters") > 240);
    assert!(trace.contexts.iter().all(|context| context.line == 0 && context.name != "spin_until"));
}

#[test]
fn a_large_packed_debug_file_gives_lines_to_all_samples_once_its_code_matters() {
    let sandbox = Sandbox::new();
    // The types make the debug information large. The work is on one address, or on 4,000:
    // a wide CPU is interrupted at only some of them.
    let script =
        "{ seq -f 'struct { long a, b, c; } v%.0f;' 6000; echo 'int main(int n, char **v) {
            for (volatile long i = 0; i < 2e6; i++) if (n > 1) asm(\".rept 4000\\nnop\\n.endr\"); }'
        } | cc -g -gz -xc - -o p && objcopy --only-keep-debug p p.debug &&
        objcopy -S --add-gnu-debuglink=p.debug p";
    sandbox.shell(script).succeed();
    for (options, has_lines) in [("./p", false), ("--dwarf full ./p", true), ("./p all", true)] {
        let vesper = sandbox.vesper(&format!("--force -e cpu-clock -F 10000 -o t {options}"));
        vesper.env("DEBUGINFOD_URLS", "").succeed();
        let trace = sandbox.trace();
        let hits = trace.hits("", "main");
        assert!(hits > 0 && hits_with_lines(&trace, "main") == if has_lines { hits } else { 0 });
    }
}

#[test]
fn debuginfod_is_asked_only_with_dwarf_full() {
    skip_unless!(works("debuginfod-find --version"), "debuginfod-find");
    let sandbox = Sandbox::new();
    strip(&sandbox);
    let (server, debug) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), std::fs::read(sandbox.path("debug")).unwrap());
    let (url, (asked, requests)) =
        (format!("http://{}", server.local_addr().unwrap()), mpsc::channel());
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let is_ours = request.contains(&format!("/buildid/{BUILD_ID}/debuginfo"));
            let (status, body) =
                if is_ours { ("200 OK", &debug[..]) } else { ("404 Not Found", &[][..]) };
            let head = format!("HTTP/1.0 {status}\r\nContent-Length: {}\r\n\r\n", body.len());
            let _ = (asked.send(request), client.write_all(&[head.as_bytes(), body].concat()));
        }
    });
    let record = |level: &str, url: &str| {
        let vesper =
            sandbox.vesper(&format!("--force {level} -o t ./p")).env("DEBUGINFOD_URLS", url);
        let vesper =
            vesper.env("DEBUGINFOD_CACHE_PATH", sandbox.path("cache")).env("no_proxy", "*");
        (vesper.succeed().stderr, hits_with_lines(&sandbox.trace(), "named"))
    };
    assert_eq!((record("", &url).1, requests.try_iter().count()), (0, 0));
    assert!(record("--dwarf full", "").0.contains("DEBUGINFOD_URLS is not set"));
    assert!(record("--dwarf full", &url).1 > 160);
}

#[test]
fn a_container_has_its_own_files_and_debug_files() {
    skip_unless!(is_root(), "root");
    let sandbox = Sandbox::new();
    strip(&sandbox);
    sandbox.install(&build::program("tests/programs/named.c", "-DNAME=outside"), "outside");
    // Both file systems are new, so both files have one inode number, at one path.
    let inside = format!(
        "mount -t tmpfs none m && cp p m/p && mount -t tmpfs none /usr/lib/debug && \
         install -D debug /usr/lib/debug/.build-id/ab/{}.debug && m/p && sleep 2",
        &BUILD_ID[2..]
    );
    skip_unless!(std::path::Path::new("/usr/lib/debug").is_dir(), "a directory /usr/lib/debug");
    let script =
        "mkdir m; mount -t tmpfs none m; cp outside m/p; $VESPER -o t unshare -mpf sh -c \"$0\"";
    in_own_mounts(&sandbox, script).arg(inside).succeed();
    let trace = sandbox.trace();
    assert!(trace.hits("p (", "outside") == 0 && trace.leaves("p (").len() > 160);
    assert!(hits_with_lines(&trace, "named") > 160);
}

#[test]
fn a_file_that_is_gone_never_takes_the_names_of_its_namesake_outside() {
    skip_unless!(is_root(), "root");
    let sandbox = Sandbox::new();
    for name in ["inside", "outside"] {
        sandbox.install(&build::program("tests/programs/named.c", &format!("-DNAME={name}")), name);
    }
    // The recorder is held until the container has ended.
    let script = "mkdir m; mount -t tmpfs none m; cp outside m/p; exec $VESPER --follow inherit -o t sh -c \
        'echo; read line; unshare -m sh -c \"mount -t tmpfs none m; cp inside m/p; m/p\"; echo; read line'";
    let mut vesper = in_own_mounts(&sandbox, script).start();
    vesper.read_line();
    freeze(vesper.recorder());
    vesper.write_line("");
    vesper.read_line();
    nix::sys::signal::kill(vesper.recorder(), nix::sys::signal::SIGCONT).unwrap();
    vesper.write_line("");
    vesper.finish().expect(0, "named by offset");
    assert!(
        sandbox.trace().leaves("p (").iter().filter(|leaf| leaf.name.starts_with("p+0x")).count()
            > 160
    );
}

#[test]
fn the_vdso_has_names_and_callers() {
    let sandbox = Sandbox::new();
    let source =
        "#include <time.h>\nint main() { for (time_t end = time(0) + 2; time(0) < end;); }";
    sandbox.shell("cc -O2 -xc - -o p <<<$0 && $VESPER -g -o t ./p").arg(source).succeed();
    let trace = sandbox.trace();
    let contexts = trace.locations[0].samples.iter().map(|sample| sample.context);
    let in_vdso = contexts.filter(|&context| trace.contexts[context].module == "[vdso]");
    let paths: Vec<_> = in_vdso.map(|context| trace.path(context)).collect();
    let is_right =
        |path: &&Vec<&str>| path.contains(&"main") && path.last().unwrap().contains("time");
    assert!(
        paths.len() > 10 && paths.iter().filter(is_right).count() * 10 >= paths.len() * 9,
        "{paths:?}"
    );
}
