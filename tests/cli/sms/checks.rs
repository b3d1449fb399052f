//! What must hold of `--cuda-sm` and TPC masks on any GPU. The tests at the end run each check on
//! the simulated one, and `gpu::sms` on a real one.

use std::collections::BTreeSet;

use serde_json::Value;

use super::placement::*;
use crate::support::{Sandbox, Span, assert_near};

pub fn every_thread_is_where_it_says_it_was(gpu: Gpu) {
    for (mode, [x, y], threads) in [("threads", [20, 5], 80), ("clusters", [200, 1], 64)] {
        let (trace, rows) = gpu.record("--cuda-sm=warps", mode);
        let mut seen = 0;
        for warp in trace.spans("warp") {
            let block = get(warp, "block_index_x")
                + x * (get(warp, "block_index_y") + y * get(warp, "block_index_z"));
            for lane in (0..32).filter(|lane| get(warp, "lanes") >> lane & 1 == 1) {
                let row = &rows[(block * threads + get(warp, "first_thread") + lane) as usize];
                assert_eq!(row[..3], [get(warp, "sm"), get(warp, "warp_slot"), lane]);
                if mode == "clusters" {
                    assert_eq!(
                        [
                            get(warp, "cluster_id"),
                            get(warp, "cluster_rank"),
                            get(warp, "remote_accesses")
                        ],
                        [row[3], row[4], 32 * 11]
                    );
                } else {
                    assert!((20_000..100_000).contains(&get(warp, "duration")));
                }
                seen += 1;
            }
        }
        assert_eq!(seen, rows.len());
        for (sm, span) in on_sms(&trace, "") {
            let here = || rows.iter().filter(|row| row[0] == sm);
            assert_eq!(get(span, "blocks"), here().count() as u64 / threads);
            assert_eq!(
                get(span, "sub_core_1_warps"),
                here().filter(|row| row[2] == 0 && row[1] % 4 == 1).count() as u64
            );
        }
        assert_blocks_add_up(&trace);
    }
}

pub fn a_spin_is_timed_on_exactly_its_sms_and_read_out_while_it_runs(gpu: Gpu) {
    let (trace, rows) = gpu.record("--cuda-sm", "spin 20");
    let stays = on_sms(&trace, "stay");
    assert_eq!(
        stays.iter().map(|stay| stay.0).collect::<BTreeSet<_>>(),
        rows.iter().map(|row| row[0]).collect()
    );
    stays.iter().for_each(|(_, span)| assert_near((span.end - span.start) as f64, 20e6, 0.4e6));
    // It starts after its window opened, and ends before the copy that followed its end was asked for.
    let (window, copy) = (trace.spans("SMs watched")[0], trace.spans("memcpy DtoH")[0]);
    eprintln!(
        "{} ns after the window, {} ns before the copy",
        stays[0].1.start as i64 - window.start as i64,
        copy.start as i64 - stays[0].1.end as i64
    );
    assert!(window.start < stays[0].1.start && stays[0].1.end <= copy.start);
    assert!(trace.spans("CreateDebuggerSession").is_empty());
    let active = trace.location("metrics for GPU0").values("cuda::sm_active_max");
    if gpu == Gpu::Real {
        assert!(copy.start < stays[0].1.end + 1_000_000 && !trace.leaves("placement").is_empty());
        assert!(active.iter().filter(|&&share| share > 0.99).count() >= 18);
    }

    gpu.placement(&Sandbox::new(), "--cuda-sm", "spin 1").expect(0, "in use, without copies");

    let sandbox = Sandbox::new();
    gpu.placement(&sandbox, "--cuda-sm", "spin 3000 abort").expect(134, "did not exit in order");
    let trace = sandbox.trace();
    let shown: u64 = on_sms(&trace, "stay")
        .iter()
        .map(|(_, piece)| get(piece, "continues") * (piece.end - piece.start))
        .sum();
    // The simulated GPU shares its CPUs with the other tests.
    assert_near(shown as f64 / 5.0, 0.9e9, if gpu == Gpu::Real { 0.11e9 } else { 0.7e9 });
}

pub fn grids_give_their_waves_and_tails(gpu: Gpu) {
    let sandbox = Sandbox::new();
    gpu.placement(&sandbox, "--cuda-sm --cuda-sm-interval 0", "waves").expect(0, "");
    assert_blocks_add_up(&sandbox.trace());
    super::assert_waves(&sandbox);
}

pub fn concurrent_streams_graphs_and_resets(gpu: Gpu) {
    let everything = "--cuda-sm --cuda-sm-interval 0";
    let (trace, _) = gpu.record(everything, "streams");
    assert_blocks_add_up(&trace);
    assert!(launches(&trace, "other")[1].start < launches(&trace, "stay")[0].end);
    assert!(
        trace
            .locations
            .iter()
            .any(|lane| lane.name.starts_with("GPU0 SM") && lane.name.ends_with(" #2"))
    );

    let (trace, rows) = gpu.record(everything, "graph");
    assert_blocks_add_up(&trace);
    let all = launches(&trace, "");
    assert!(all.len() == 400 && all.iter().all(|span| is_probed(span)));
    for (span, (blocks, microseconds)) in
        all.iter().zip([(5, 1000), (6, 2000), (7, 3000), (1, 0)].repeat(100))
    {
        assert_eq!(get(span, "grid_x"), blocks);
        assert_near((span.end - span.start) as f64 / 1e3, microseconds.into(), 30.0);
    }
    let last = on_sms(&trace, "")
        .into_iter()
        .filter(|(_, span)| get(span, "launch") == get(all[398], "launch"));
    assert_eq!(
        last.map(|stay| stay.0).collect::<BTreeSet<_>>(),
        rows.iter().map(|row| row[0]).collect()
    );

    let (trace, _) = gpu.record("--cuda-sm --cuda-sm-interval 100ms", "graph");
    assert_blocks_add_up(&trace);
    assert!(launches(&trace, "").len() == 400 && trace.spans("SMs watched").len() > 1);

    let (trace, _) = gpu.record(everything, "reset");
    assert_eq!(on_sms(&trace, "other").len(), 5);
}

pub fn launches_outside_the_windows_or_the_filter_are_instants(gpu: Gpu) {
    let (trace, _) = gpu.record("--cuda-sm --cuda-sm-interval 150ms", "periodic");
    let (all, windows) = (launches(&trace, ""), trace.spans("SMs watched"));
    // A window and its pause take about 200 ms.
    let expected = (all[all.len() - 1].end - all[0].start) as f64 / 200e6;
    assert_eq!(all.len(), 2000);
    assert_near(windows.len() as f64, expected + 1.0, 0.7 * expected);
    for span in all {
        let is_watched =
            windows.iter().any(|window| window.start <= span.start && span.end <= window.end);
        let has = |name: &str| span.attributes.contains_key(&format!("cuda::{name}"));
        assert_eq!(
            (is_probed(span), has("launch_only") != has("stamped")),
            (is_watched, !is_watched)
        );
    }
    let is_stamped = |span: &&Span| span.attributes.contains_key("cuda::stamped");
    let stamped = launches(&trace, "stay").into_iter().filter(is_stamped).count();
    assert!((3..100).contains(&stamped), "{stamped}");
    let (trace, _) =
        gpu.record("--cuda-sm --cuda-sm-interval 0 --cuda-sm-kernel '^oth'", "periodic");
    let probed =
        |kernel| launches(&trace, kernel).into_iter().filter(|span| is_probed(span)).count();
    assert_eq!((probed("other"), probed("stay"), launches(&trace, "stay").len()), (1000, 0, 1000));
}

pub fn no_block_runs_on_a_masked_tpc(gpu: Gpu) {
    let sandbox = Sandbox::new();
    eprintln!("{}", gpu.vesper(&sandbox, "topology").succeed().stdout);
    let topology: Value =
        serde_json::from_str(&gpu.vesper(&sandbox, "topology --json").succeed().stdout).unwrap();
    let tpcs: Vec<_> = topology["gpus"][0]["sms"]
        .as_array()
        .unwrap()
        .iter()
        .map(|sm| sm["tpc"].as_u64().unwrap())
        .collect();
    let used =
        |rows: &[Vec<u64>]| rows.iter().map(|row| tpcs[row[0] as usize]).collect::<BTreeSet<_>>();
    for (options, mode, allowed) in [
        ("--cuda-tpc-mask 0xffffffffffff", "blocks 0", (48..tpcs.len() as u64 / 2).collect()),
        ("--cuda-tpc-mask '~0x10000000000000021'", "blocks 1", BTreeSet::from([0, 5, 64])),
        ("--cuda-tpcs 0-7,12 --cuda-sm", "blocks 1", (0..8).chain([12]).collect()),
    ] {
        let (trace, rows) = gpu.record(options, mode);
        assert_eq!((used(&rows), launches(&trace, "").len()), (allowed, 1));
        let map = &trace.nodes.iter().find(|node| node.class == "gpu").unwrap().properties["CUDA::SM_TPC"];
        assert!(map.split(',').map(|tpc| tpc.parse::<u64>().unwrap()).eq(tpcs.iter().copied()));
        assert!(launches(&trace, "").iter().all(|span| !is_probed(span) || get(span, "sms") == 18));
    }
    assert_eq!(used(&gpu.record("--cuda-tpcs 3", "graph").1), [3].into());
    assert_eq!(launches(&gpu.record("--cuda-tpcs 3", "reset").0, "").len(), 2);
    for options in ["--cuda", "--cuda-sm"] {
        let (_, rows) = gpu.record(options, "masked-stream");
        assert!(used(&rows[..500]) == [1, 64].into() && used(&rows[500..]).len() > 60);
    }
    gpu.placement(&sandbox, "--cuda-tpc-mask '~0'", "blocks").expect(125, "leaves none");
    gpu.placement(&sandbox, "--cuda-tpcs 1,900", "blocks").expect(125, "no TPC 900");
}

/// Defines a test for each check, given the body that runs `$check`.
macro_rules! for_each_check {
    ($check:ident => $body:block) => {
        for_each_check!($check => $body:
            every_thread_is_where_it_says_it_was
            a_spin_is_timed_on_exactly_its_sms_and_read_out_while_it_runs
            grids_give_their_waves_and_tails
            concurrent_streams_graphs_and_resets
            launches_outside_the_windows_or_the_filter_are_instants
            no_block_runs_on_a_masked_tpc
        );
    };
    ($check:ident => $body:block: $($name:ident)*) => {$(
        #[test]
        fn $name() {
            let $check = crate::sms::checks::$name;
            $body
        }
    )*};
}
pub(crate) use for_each_check;

mod simulated {
    for_each_check!(check => { check(super::Gpu::Simulated) });
}
