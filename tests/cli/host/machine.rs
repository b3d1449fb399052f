//! Tracepoints, disks, sensors and cgroups.

use super::{in_own_mounts, known, with_tree, works};
use crate::support::{Sandbox, assert_spun, build, is_root, paranoid_level};

#[test]
fn tracepoints_have_their_numbers_and_strings_from_the_whole_machine() {
    skip_unless!(is_root(), "root");
    let sandbox = Sandbox::new();
    sandbox.install(&known(), "traced");
    let vesper =
        sandbox.vesper("-t 'syscalls/sys_e*_getpp?d' -t sched:sched_process_exec -o t cat").start();
    sandbox.wait_for_spool();
    let bystander = sandbox.command("./traced").arg("calls").start();
    let pid = f64::from(bystander.pid().as_raw());
    bystander.finish().expect(0, "");
    vesper.finish().expect(0, " hits");
    let trace = sandbox.trace();
    let cpus = trace.locations("tracepoint metrics for cpu ");
    let values = |name: &str| -> Vec<f64> {
        cpus.iter()
            .filter(|cpu| cpu.metrics.contains_key(name))
            .flat_map(|cpu| cpu.values(name))
            .collect()
    };
    assert_eq!(
        values("syscalls/sys_enter_getppid::common_pid").iter().filter(|&&tid| tid == pid).count(),
        700
    );
    let parent = f64::from(std::process::id());
    assert!(
        values("syscalls/sys_exit_getppid::ret").iter().filter(|&&ret| ret == parent).count()
            >= 1000
    );
    assert!(values("sched/sched_process_exec::pid").contains(&pid));
    let names = cpus.iter().filter_map(|cpu| cpu.texts.get("sched/sched_process_exec::filename"));
    assert_eq!(names.flatten().filter(|name| name.ends_with("/traced")).count(), 1);
}

#[test]
fn a_missing_tracepoint_is_not_a_forbidden_one() {
    skip_unless!(is_root() && paranoid_level() >= 0, "root, and kernel.perf_event_paranoid from 0");
    let sandbox = Sandbox::new();
    let mounts =
        || std::fs::read_to_string("/proc/self/mounts").unwrap().matches("tracefs").count();
    let before = mounts();
    sandbox
        .vesper("-t sched/sched_swtich true")
        .run()
        .expect(125, "did you mean sched:sched_switch?");
    assert!(
        sandbox.vesper("--list-tracepoints").succeed().stdout.contains("\nsched:sched_switch\n")
    );
    assert_eq!(mounts(), before);
    sandbox.install(&Sandbox::binary(), "vesper");
    let as_user = |rights: &str, options: &str| {
        let script = format!(
            "mkdir -p m; mount -t tracefs none m; setpriv --reuid 65534 {rights} ./vesper {options} true"
        );
        in_own_mounts(&sandbox, &script).run()
    };
    as_user("", "-t sched:sched_switch").expect(125, "no permission to ");
    let may_look = "--inh-caps +dac_read_search --ambient-caps +dac_read_search";
    as_user(may_look, "-t sched:sched_switch")
        .expect(125, "no permission to record sched/sched_switch");
    as_user(may_look, "-t sched:none").expect(125, "no such tracepoint");
}

#[test]
fn a_disk_shows_each_operation() {
    skip_unless!(is_root() && works("losetup --find"), "root and loop devices");
    let sandbox = Sandbox::new();
    let script = "truncate -s 16M disk; device=$(losetup --find --show disk) || exit; echo $device; \
        $VESPER --block-io -o t sh -c \"dd if=/dev/zero of=$device oflag=direct bs=8K count=50; \
        dd if=/dev/zero of=$device oflag=direct bs=8M count=1; dd if=$device of=/dev/null iflag=direct bs=3K count=20\"; \
        losetup --detach $device";
    let device = sandbox.shell(script).succeed().stdout;
    let trace = sandbox.trace();
    let io = &trace.location(&format!("block I/O events for {}", device.trim())).io;
    let count = |mode, bytes| io.iter().filter(|io| (io.mode, io.asked) == (mode, bytes)).count();
    assert_eq!((count(1, 8192), count(0, 3072)), (50, 20));
    let written = io.iter().filter(|io| io.mode == 1);
    assert!(
        written
            .clone()
            .all(|io| io.is_issued && io.moved == Some(io.asked) && io.handle == device.trim())
    );
    assert_eq!(written.map(|io| io.asked).sum::<u64>(), 50 * 8192 + (8 << 20));
}

#[test]
fn sensors_have_their_values_and_units() {
    skip_unless!(is_root(), "root");
    let files = "hwmon/hwmon0/name cpu; hwmon/hwmon0/temp1_input -4500; hwmon/hwmon0/temp1_label Core 0; \
        hwmon/hwmon0/temp1_max 9; hwmon/hwmon1/name cpu; hwmon/hwmon1/temp1_input 61000; \
        hwmon/hwmon2/name board; hwmon/hwmon2/power1_average 250000000; hwmon/hwmon2/in0_input 1200; \
        hwmon/hwmon2/fan2_input 900; hwmon/hwmon2/fan3_input broken";
    for interval in ["-i 20", "-i 1h --sensors-read-interval 20"] {
        let sandbox = Sandbox::new();
        with_tree(&sandbox, "/sys/class", files, &format!("$VESPER -S {interval} -o t sleep 1"))
            .succeed();
        let trace = sandbox.trace();
        let sensors = trace.location("sensors");
        for (name, value, unit) in [
            ("hwmon::cpu-hwmon0::Core 0", -4.5, "°C"),
            ("hwmon::cpu-hwmon1::temp1", 61.0, "°C"),
            ("hwmon::board::power1", 250.0, "W"),
            ("hwmon::board::in0", 1.2, "V"),
            ("hwmon::board::fan2", 900.0, "RPM"),
        ] {
            let values = sensors.values(name);
            assert!(
                values.len() > 20
                    && values.iter().all(|&read| read == value)
                    && trace.units[name] == unit
            );
        }
        assert_eq!(sensors.metrics.len(), 5);
    }
    with_tree(&Sandbox::new(), "/sys/class", "a b", "$VESPER -S true")
        .run()
        .expect(125, "has none");
}

#[test]
fn energy_is_right_across_a_wrap() {
    skip_unless!(is_root(), "root");
    let sandbox = Sandbox::new();
    let files = "intel-rapl:0/name package-0; intel-rapl:0/energy_uj 7000000; \
        intel-rapl:0/max_energy_range_uj 9000000; intel-rapl:0:0/name dram; intel-rapl:0:0/energy_uj 5; \
        intel-rapl-mmio:0/name package-0; intel-rapl-mmio:0/energy_uj 1";
    let files = format!("powercap/{}", files.replace("; ", "; powercap/"));
    let script = "$VESPER -X -i 10 -o t sh -c 'for count in 8500000 1000000 6000000 2000000; do \
        echo $count 1<>tree/powercap/intel-rapl:0/energy_uj; sleep 0.4; done'";
    with_tree(&sandbox, "/sys/class", &files, script).succeed();
    let trace = sandbox.trace();
    let mut joules = trace.location("energy").values("rapl::package-0");
    joules.dedup();
    assert_eq!(
        (joules, trace.units["rapl::package-0::dram"].as_str()),
        (vec![0.0, 1.5, 3.0, 8.0, 13.0], "J")
    );
    assert_eq!(trace.location("energy").metrics.len(), 2);
    sandbox.install(&Sandbox::binary(), "vesper");
    let closed = "chmod 400 tree/*/*/energy_uj; setpriv --reuid 65534 ./vesper -X true";
    with_tree(&sandbox, "/sys/class", &files, closed).run().expect(125, "no permission");
}

#[test]
fn a_cgroup_is_recorded_alone() {
    let sandbox = Sandbox::new();
    sandbox.vesper("--cgroup a true").run().expect(2, "needs -a or -A");
    let is_unified = works("grep -q '^perf_event.0' /proc/cgroups");
    skip_unless!(is_root() && is_unified, "root, and perf events under cgroup v2");
    sandbox.install(&build::split(), "member");
    sandbox.install(&build::split(), "outsider");
    let script = "mkdir c; mount -t cgroup2 none c; mkdir c/job-$$ || exit; \
        $VESPER -A --cgroup job-$$ -E cpu-clock -o t sh -c \"./outsider 0.5 & sh -c 'echo 0 >c/job-$$/cgroup.procs; exec ./member 0.5'; wait\"; \
        rmdir c/job-$$; $VESPER -a --cgroup job-$$ true";
    in_own_mounts(&sandbox, script).run().expect(125, "there is none of that name");
    let trace = sandbox.trace();
    assert_spun(trace.samples_in("member (", "three_quarters") as f64, 375.0, 45.0, 997.0);
    assert!(trace.contexts.iter().all(|context| !context.name.starts_with("outsider")));
    let cpus = trace.locations("metrics for cpu ");
    let counted = cpus.iter().map(|cpu| *cpu.values("cpu-clock").last().unwrap()).sum();
    assert_spun(counted, 0.5e9, 0.1e9, 1e9);
    let busy: u64 = trace.locations("samples for cpu ").iter().map(|cpu| cpu.busy()).sum();
    assert_spun(busy as f64, 0.5e9, 0.1e9, 1e9);
}
