//! Runs the program `placement` on a real or a simulated GPU, and finds its kernels in the trace.

use std::collections::BTreeMap;

use crate::cuda::with_cuda;
use crate::support::{Outcome, Sandbox, Span, Trace, Vesper, build};

#[derive(Clone, Copy, PartialEq)]
pub enum Gpu {
    Real,
    Simulated,
}

impl Gpu {
    pub fn vesper(self, sandbox: &Sandbox, words: &str) -> Vesper {
        if self == Self::Real {
            return sandbox.vesper(words);
        }
        let libraries = [build::simulated_gpu(), build::cuda_stand_ins(13)];
        with_cuda(sandbox.vesper(words), 13)
            .env("LD_LIBRARY_PATH", std::env::join_paths(libraries).unwrap())
    }

    pub fn command(self, sandbox: &Sandbox, options: &str, mode: &str) -> Vesper {
        let program = match self {
            Self::Real => build::program("tests/programs/placement.cu", ""),
            Self::Simulated => build::simulated_gpu().join("placement"),
        };
        self.vesper(sandbox, &format!("--force -o t {options} --")).arg(program).words(mode)
    }

    pub fn placement(self, sandbox: &Sandbox, options: &str, mode: &str) -> Outcome {
        self.command(sandbox, options, mode).run()
    }

    /// The trace, and the rows that the program printed: SM, warp slot, lane, cluster and rank.
    pub fn record(self, options: &str, mode: &str) -> (Trace, Vec<Vec<u64>>) {
        let sandbox = Sandbox::new();
        let counters = if mode.starts_with("spin") { "pm" } else { "off" };
        let stdout = self
            .placement(&sandbox, &format!("{options} --cuda-counters {counters}"), mode)
            .expect(0, "")
            .stdout;
        let row = |line: &str| line.split(' ').map(|number| number.parse().unwrap()).collect();
        let trace = sandbox.trace();
        trace.assert_whole();
        (trace, stdout.lines().map(row).collect())
    }
}

pub fn get(span: &Span, attribute: &str) -> u64 {
    span.attributes[&format!("cuda::{attribute}")]
}

/// The spans of a kernel on the SMs, each with its SM.
pub fn on_sms<'a>(trace: &'a Trace, kernel: &str) -> Vec<(u64, &'a Span)> {
    let lanes = trace.locations.iter().filter_map(|lane| {
        Some((lane.name.strip_prefix("GPU0 SM ")?.split(' ').next()?.parse().ok()?, lane))
    });
    let spans = lanes.flat_map(|(sm, lane)| lane.spans.iter().map(move |span| (sm, span)));
    spans.filter(|(_, span)| trace.contexts[span.context].name.contains(kernel)).collect()
}

/// The launches of a kernel, in the order of their starts.
pub fn launches<'a>(trace: &'a Trace, kernel: &str) -> Vec<&'a Span> {
    let spans = trace.locations("GPU0 stream").into_iter().flat_map(|stream| &stream.spans);
    let is_kernel = |span: &&Span| {
        span.attributes.contains_key("cuda::grid_x")
            && trace.contexts[span.context].name.contains(kernel)
    };
    let mut launches: Vec<_> = spans.filter(is_kernel).collect();
    launches.sort_by_key(|span| span.start);
    launches
}

pub fn is_probed(span: &Span) -> bool {
    span.attributes.contains_key("cuda::probed")
}

/// Checks that the SMs had exactly the blocks of each probed launch.
pub fn assert_blocks_add_up(trace: &Trace) {
    let mut blocks = BTreeMap::<u64, u64>::new();
    for (_, span) in on_sms(trace, "")
        .into_iter()
        .filter(|(_, span)| !span.attributes.contains_key("cuda::continues"))
    {
        *blocks.entry(get(span, "launch")).or_default() += get(span, "blocks");
    }
    let grid = |span: &Span| {
        (get(span, "launch"), get(span, "grid_x") * get(span, "grid_y") * get(span, "grid_z"))
    };
    assert_eq!(
        blocks,
        launches(trace, "").into_iter().filter(|span| is_probed(span)).map(grid).collect()
    );
}
