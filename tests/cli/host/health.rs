//! `--health`, on stand-in trees with the layouts that Linux documents.

use super::{in_own_mounts, with_tree};
use crate::support::card::Card;
use crate::support::daemon::State;
use crate::support::{Sandbox, is_root, number, row};

/// The mean of a metric, or else its increase.
fn figure(report: &serde_json::Value, name: &str) -> f64 {
    let metric = row(&report["metrics"], "name", name);
    number(if metric["mean"].is_null() { &metric["increase"] } else { &metric["mean"] })
}

#[test]
fn traffic_is_in_bytes_and_only_of_real_interfaces() {
    skip_unless!(is_root(), "root");
    let sandbox = Sandbox::new();
    let files = "infiniband/mlx5_0/ports/1/counters/port_xmit_data 100; net/eth0/device/x 0; \
                 net/eth0/statistics/rx_bytes 7; net/br0/statistics/rx_bytes 7";
    let traffic = "echo 350 >tree/infiniband/mlx5_0/ports/1/counters/port_xmit_data; echo 507 >tree/net/eth0/statistics/rx_bytes";
    let script = format!("$VESPER --health -o t sh -c '{traffic}'");
    with_tree(&sandbox, "/sys/class", files, &script).succeed();
    sandbox.trace().assert_whole();
    let report = sandbox.report("");
    let found =
        ["infiniband::mlx5_0:1::sent", "network::eth0::received"].map(|it| figure(&report, it));
    assert_eq!(found, [1000.0, 500.0]);
    assert!(
        !report["metrics"].to_string().contains("br0")
            && figure(&report, "node::memory_available") > 1e6
    );
}

#[test]
fn clocks_throttling_pressure_and_numa_come_from_their_files() {
    skip_unless!(is_root(), "root");
    let script = r#"
        cpus=/sys/devices/system/cpu nodes=/sys/devices/system/node
        cp $cpus/{online,possible,present} . && mount -t tmpfs none /sys/devices/system || exit
        mkdir -p $nodes/node0 $cpus/cpu{0,1}/{cpufreq,topology,thermal_throttle}
        cp online possible present $cpus
        for cpu in 0 1; do
            echo $((2000000 + cpu * 1000000)) >$cpus/cpu$cpu/cpufreq/scaling_cur_freq
            echo 0 >$cpus/cpu$cpu/topology/physical_package_id
            echo $cpu >$cpus/cpu$cpu/topology/core_id
            echo 10 >$cpus/cpu$cpu/thermal_throttle/package_throttle_total_time_ms
        done
        echo 'Node 0 MemUsed:         2048 kB' >$nodes/node0/meminfo
        printf 'local_node 5\nother_node 1\n' >$nodes/node0/numastat
        $VESPER --health -o t bash -c "
            echo 40 | tee $cpus/cpu?/thermal_throttle/package_throttle_total_time_ms
            printf 'local_node 8\nother_node 9\n' >$nodes/node0/numastat""#;
    let sandbox = Sandbox::new();
    in_own_mounts(&sandbox, script).succeed();
    let report = sandbox.report("");
    for (name, expected) in [
        ("node::cpu_frequency", 2500.0),
        ("node::cpu_frequency_min", 2000.0),
        ("node::package_throttled_time", 3e7),
        ("numa::node0::memory_used", 2_097_152.0),
        ("numa::node0::remote_pages", 8.0),
    ] {
        assert_eq!(figure(&report, name), expected, "{name}");
    }
}

#[test]
fn a_gpu_has_its_throttling_its_errors_and_its_links() {
    let sandbox = Sandbox::new();
    crate::cuda::vesper(&sandbox, "--health=50ms sleep 0.3")
        .run()
        .expect(0, "GPU1 reports the error Xid 79");
    let trace = sandbox.trace();
    let [sound, hot] = ["GPU0", "GPU1"].map(|gpu| trace.location(&format!("health of {gpu}")));
    sound.assert_constant("cuda::thermal_slowdown", 0.0);
    hot.assert_constant("cuda::thermal_slowdown", 1.0);
    assert_eq!(
        (hot.values("cuda::xid"), sound.metrics.contains_key("cuda::xid")),
        (vec![79.0], false)
    );
    let sent = hot.values("cuda::nvlink_sent");
    assert_eq!(sent[2] - sent[1], 3072.0);
}

#[test]
fn a_card_has_the_temperature_of_its_hottest_sensor() {
    let sandbox = Sandbox::new();
    let mut card = Card::new(&sandbox, 0, 0, 1);
    card.set("sensor_14", 41_000_000);
    card.set("sensor_20", 55_500_000);
    let tid = card.spawn(State::Running);
    let recording = crate::nec::start(&sandbox, "");
    card.wait_for_readouts(tid, 150);
    recording.finish().expect(0, "");
    assert_eq!(figure(&sandbox.report(""), "nec::temperature"), 55.5);
}
