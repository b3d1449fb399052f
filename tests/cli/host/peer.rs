//! The hottest functions of programs that others wrote, beside what `perf report` finds.
//!
//! Both tools watch the same run, each with its own timer.

use std::collections::BTreeMap;

use object::{Object, ObjectSymbol};

use super::works;
use crate::support::Sandbox;

const NUMPY: &str = "import numpy as np\n\
    a = np.random.default_rng(1).random(1_000_000)\n\
    for _ in range(12):\n    \
    np.sort(a); np.fft.fft(a); np.cumsum(np.exp(a)); m = a[:90_000].reshape(300, 300); m @ m";

/// By file name and function.
type Counts = BTreeMap<(String, String), f64>;

/// The starts of a file's functions, by binutils' reading of its unwind tables.
fn function_starts(sandbox: &Sandbox, path: &str) -> Vec<u64> {
    let tables = sandbox
        .command("readelf")
        .words("--debug-dump=frames,no-follow-links")
        .arg(path)
        .run()
        .stdout;
    let start =
        |line: &str| u64::from_str_radix(line.split_once(" pc=")?.1.split_once("..")?.0, 16).ok();
    let mut starts: Vec<_> = tables.lines().filter_map(start).collect();
    starts.sort_unstable();
    starts
}

/// The names of the function that a file or its debug file calls `name`. glibc's `memcpy` is also
/// its `memmove`, and either tool may choose either. Only perf shows a version after the name.
fn aliases(path: &str, name: &str) -> Option<Vec<String>> {
    let mut bytes = std::fs::read(path).ok()?;
    let id = object::File::parse(&*bytes).ok()?.build_id().ok()??;
    let id: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let debug = format!("/usr/lib/debug/.build-id/{}/{}.debug", &id[..2], &id[2..]);
    bytes = std::fs::read(debug).unwrap_or(bytes);
    let file = object::File::parse(&*bytes).ok()?;
    let symbols = || file.symbols().chain(file.dynamic_symbols());
    let address = symbols().find(|symbol| symbol.name() == Ok(name))?.address();
    let same = symbols().filter(|symbol| symbol.address() == address);
    Some(same.filter_map(|symbol| Some(symbol.name().ok()?.split('@').next()?.into())).collect())
}

fn compare(command: &str, argument: &str) {
    let sandbox = Sandbox::new();
    let script = format!(
        "perf record -q -N -B --no-bpf-event -e cpu-clock:u -F 1009 -o data -- \
         $VESPER -e cpu-clock --no-kernel --no-python --follow inherit -o t {command} >/dev/null"
    );
    sandbox.shell(&script).arg(argument).env("OPENBLAS_NUM_THREADS", "1").succeed();
    let (trace, program) =
        (sandbox.trace(), command.split(' ').next().unwrap().rsplit('/').next().unwrap());
    let (mut ours, mut paths) = (Counts::new(), BTreeMap::new());
    for leaf in trace.leaves(program) {
        let file = leaf.module.rsplit('/').next().unwrap();
        paths.insert(file, &leaf.module);
        *ours.entry((file.into(), leaf.canonical.clone())).or_default() += 1.0;
    }

    let report = format!(
        "perf report -i data --stdio -q --no-demangle -t '|' -F sample,dso,sym --comms {program}"
    );
    let report = sandbox.shell(&report).env("DEBUGINFOD_URLS", "").succeed().stdout;
    let (mut theirs, mut starts) = (Counts::new(), BTreeMap::new());
    for line in report.lines().filter(|line| line.contains('|')) {
        let [count, file, symbol] = line.splitn(3, '|').map(str::trim).collect::<Vec<_>>()[..]
        else {
            continue;
        };
        let mut name = symbol[4..].to_owned();
        // perf gives each address of a function without a symbol a line of its own.
        if let (Some(hex), Some(path)) = (name.strip_prefix("0x"), paths.get(file)) {
            let offset = u64::from_str_radix(hex, 16).unwrap();
            let starts = starts.entry(file).or_insert_with(|| function_starts(&sandbox, path));
            name = format!(
                "{file}+{:#x}",
                starts.iter().rfind(|&&start| start <= offset).unwrap_or(&offset)
            );
        }
        *theirs.entry((file.into(), name)).or_default() += count.parse::<f64>().unwrap();
    }

    let totals = [&ours, &theirs].map(|counts| counts.values().sum::<f64>());
    assert!(totals.iter().all(|&total| total > 1000.0), "{totals:?}");
    let mut hottest: Vec<_> = theirs.iter().collect();
    hottest.sort_by(|a, b| b.1.total_cmp(a.1));
    for &(function, &count) in &hottest[..10] {
        let (file, name) = function;
        let names = paths.get(file.as_str()).and_then(|path| aliases(path, name));
        let mut names = names.unwrap_or(vec![name.clone()]).into_iter();
        let counts =
            [names.find_map(|name| ours.get(&(file.clone(), name))).map_or(0.0, |n| *n), count];
        let shares = [0, 1].map(|tool| counts[tool] / totals[tool]);
        let pooled = (counts[0] + counts[1]) / (totals[0] + totals[1]);
        let error = (pooled * (1.0 - pooled) * (1.0 / totals[0] + 1.0 / totals[1])).sqrt();
        eprintln!(
            "{:5.1}% {:5.1}% ±{:.1} {function:?}",
            100.0 * shares[0],
            100.0 * shares[1],
            100.0 * error
        );
        assert!(
            (shares[0] - shares[1]).abs() <= 4.0 * error,
            "{function:?}: {shares:?} among {ours:?}"
        );
    }
}

#[test]
fn xz() {
    skip_unless!(works("perf --version && xz --version"), "perf and xz");
    let sandbox = Sandbox::new();
    sandbox.shell("head -c 8M $VESPER >input").succeed();
    compare("xz -T1 -c $0", sandbox.path("input").to_str().unwrap());
}

#[test]
fn numpy() {
    skip_unless!(works("perf --version && /usr/bin/python3 -c 'import numpy'"), "perf and NumPy");
    compare("/usr/bin/python3 -c \"$0\"", NUMPY);
}
