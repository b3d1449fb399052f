//! What the kernel counts for each process and thread, which is recorded by default.

use serde_json::Value;

use crate::support::{Sandbox, assert_near, build, number};

/// It prints its own counts, and then works on, so that a reading follows.
const SCRIPT: &str = "
import os, resource, threading, time
def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: sum(range(9999))
def pinned():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); spin(0.3); time.sleep(0.3)
worker = threading.Thread(target=pinned); worker.start(); worker.join()
kept = b'x' * (100 << 20)
os.write(os.open('/dev/null', os.O_WRONLY), kept)
os.read(os.open('/dev/zero', os.O_RDONLY), 30 << 20)
own = resource.getrusage(resource.RUSAGE_SELF)
print(own.ru_utime + own.ru_stime, own.ru_minflt, min(os.sched_getaffinity(0)), flush=True)
time.sleep(1); os._exit(0)
";

fn processes(sandbox: &Sandbox, options: &str) -> Vec<Value> {
    let report = sandbox.vesper(&format!("report t --json {options}")).succeed().stdout;
    serde_json::from_str::<Value>(&report).unwrap()["processes"].as_array().unwrap().clone()
}

#[test]
fn the_totals_are_those_that_the_process_counts_itself() {
    let sandbox = Sandbox::new();
    let printed = sandbox.vesper("-o t /usr/bin/python3 -S -c").arg(SCRIPT).succeed().stdout;
    let own: Vec<f64> = printed.split_whitespace().map(|word| word.parse().unwrap()).collect();
    let [process] = &processes(&sandbox, "")[..] else { panic!() };
    let mib = f64::from(1 << 20);
    assert_near(number(&process["user_ns"]) + number(&process["system_ns"]), own[0] * 1e9, 4e7);
    assert_near(number(&process["minor_faults"]), own[1], 50.0);
    assert_near(number(&process["written_bytes"]), 100.0 * mib, 1000.0);
    assert_near(number(&process["read_bytes"]), 31.0 * mib, mib);
    assert_near(number(&process["max_resident_bytes"]), 125.0 * mib, 25.0 * mib);
    assert!(number(&process["memory_limit_bytes"]) > 125.0 * mib);
    let mut threads = process["threads"].as_array().unwrap().iter();
    let worker = threads.find(|thread| thread["thread"] != process["process"]).unwrap();
    assert_eq!(worker["allowed_cpus"], own[2].to_string());
    assert_near(number(&worker["cpu_ns"]), 3e8, 2e7);

    let [location] = &sandbox.trace().resource_usage[..] else { panic!() };
    let written = &location.metrics["process::written_bytes"];
    assert_eq!((written[0].1, written.last().unwrap().1), (0.0, number(&process["written_bytes"])));
    let text = sandbox.vesper("report t").succeed().stdout;
    assert!(text.contains("\nProcesses") && text.contains("105 MB"), "{text}");
}

#[test]
fn threads_on_one_cpu_wait_for_it_as_long_as_the_other_runs() {
    let sandbox = Sandbox::new();
    let script = "cpu=$(taskset -cp $$ | grep -o '[0-9]*$'); taskset -c $cpu $0 0.6 & taskset -c $cpu $0 0.6";
    sandbox.vesper("-o t sh -c").arg(script).arg(build::split()).succeed();
    let both = processes(&sandbox, "");
    assert_eq!(both.len(), 2);
    for process in both {
        assert!(number(&process["runnable_ns"]) > 0.8 * number(&process["user_ns"]), "{process}");
    }
}

#[test]
fn what_a_process_used_before_the_attach_is_left_out() {
    let sandbox = Sandbox::new();
    let script = "import os\nos.write(os.open('/dev/null', os.O_WRONLY), b'x' * 9999)\n\
                  open('ready', 'w')\nwhile True: pass";
    let target = sandbox.command("/usr/bin/python3").arg("-c").arg(script).start();
    crate::support::wait_until(|| sandbox.path("ready").exists());
    sandbox.vesper(&format!("-o t --duration 1 -p {}", target.pid())).succeed();
    let [process] = &processes(&sandbox, "")[..] else { panic!() };
    assert_eq!(process["written_bytes"], 0);
    assert!((5e7..1.1e9).contains(&number(&process["user_ns"])), "{process}");
}
