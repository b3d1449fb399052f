//! Code that a runtime generates and announces.

use super::record;
use crate::host::works;
use crate::support::{Trace, is_root};

const LATE: &str = "announced only after it ran";

fn hits_containing(trace: &Trace, text: &str) -> usize {
    trace.leaves("").iter().filter(|leaf| leaf.name.contains(text)).count()
}

#[test]
fn a_perf_map_that_is_written_at_exit_names_earlier_samples_with_a_notice() {
    let build = "cc -O1 $0/relocates.c -o p";
    let (trace, stderr) = record(&format!("{build}; rm $($VESPER -o t ./p shared)"));
    assert!(trace.samples_in("", "named at exit") > 240 && stderr.contains(LATE));
    skip_unless!(is_root(), "root");
    let contained = "unshare -mpf sh -c 'mount -t tmpfs none /tmp && exec ./p shared'";
    let (trace, _) = record(&format!("{build}; $VESPER -o t {contained}"));
    assert!(trace.samples_in("", "named at exit") > 240);
}

#[test]
fn java_shows_its_methods_with_the_option_that_the_notice_names() {
    skip_unless!(works("javac -version"), "a JDK");
    let options = "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit";
    let run = |options: &str| {
        record(&format!(
            "javac -d . $0/Methods.java
            $VESPER -o t sh -c 'echo $$ >pid; exec java {options} -cp . Methods'
            rm -f /tmp/perf-$(cat pid).map"
        ))
    };
    let (trace, stderr) = run("");
    assert!(trace.samples_in("", "[anonymous memory]") > 400 && stderr.contains(options));
    let (trace, stderr) = run(options);
    assert!(hits_containing(&trace, "Methods.") > 400 && !stderr.contains(options));
    assert!(hits_containing(&trace, "long Methods.hot(long)") > 100);
}

#[test]
fn node_shows_its_functions_and_their_lines_in_a_jitdump_file() {
    skip_unless!(works("node --version"), "Node.js");
    let (trace, _) = record(
        // The file's name is a literal, since Node.js 20 writes freed memory in place of others.
        r#"echo 'function hot(x) {
            for (let i = 0; i < 1e5; i++) x = (x * 31 + i) | 0;
            return x; }
        for (let x = 0; process.cpuUsage().user < 6e5;) x = hot(x)' >p.js
        run="vm.runInThisContext(fs.readFileSync('p.js', 'utf8'), 'p.js')"
        $VESPER -o t node --perf-prof --no-turbo-inlining -e "$run""#,
    );
    let leaves = trace.leaves("").into_iter().filter(|leaf| leaf.name.contains("hot"));
    let (looping, rest): (Vec<_>, _) =
        leaves.partition(|leaf| leaf.file == "p.js" && leaf.line == 2);
    assert!(looping.len() > 200 && rest.len() < 20, "{} and {}", looping.len(), rest.len());
}

#[test]
fn llvm_shows_its_functions_through_the_interface_for_debuggers() {
    skip_unless!(works("lli --version"), "LLVM's lli");
    let (trace, stderr) = record(
        "clang -O1 -fno-inline -emit-llvm -c $0/named.c -o p.bc
        $VESPER -o t lli --jit-kind=mcjit p.bc",
    );
    assert!(trace.samples_in("", "named") > 160 && !stderr.contains(LATE));
}
