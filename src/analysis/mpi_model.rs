//! The results of the analysis of MPI calls and OpenMP regions. `docs/mpi.md` describes them.

use serde::Serialize;

/// Ranks are those of `MPI_COMM_WORLD`. In each list, the most time or bytes come first.
#[derive(Default, Serialize)]
pub struct Mpi {
    /// How many of the selected ranks made calls.
    pub ranks: usize,
    /// How many starts of an MPI program the selection has. Their equal ranks are added up.
    pub launches: usize,
    pub calls: Vec<CallTotal>,
    pub messages: Vec<Traffic>,
    /// The smallest first.
    pub sizes: Vec<SizeClass>,
    /// `None` if the trace has no single messages and collectives.
    pub matching: Option<Matching>,
    pub wait_states: Vec<WaitState>,
    pub delays: Vec<Delay>,
    pub critical_path: Option<CriticalPath>,
    /// By rank.
    pub blocked: Vec<Blocked>,
    /// Ranks of which each waits for the next, and the last for the first.
    pub cycle: Vec<u32>,
}

/// A function of MPI, and the place that called it.
#[derive(Clone, Serialize)]
pub struct CallSite {
    pub call: String,
    pub caller: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Serialize)]
pub struct CallTotal {
    #[serde(flatten)]
    pub site: CallSite,
    pub ranks: usize,
    pub count: u64,
    pub bytes: u64,
    /// Summed over the ranks, and that of the rank with the most.
    pub ns: u64,
    pub max_ns: u64,
    pub max_rank: u32,
}

/// The point-to-point messages that one rank sent to another.
#[derive(Serialize)]
pub struct Traffic {
    pub from: u32,
    pub to: u32,
    pub count: u64,
    pub bytes: u64,
}

/// The messages of at most `up_to` bytes that are too large for the class before.
#[derive(Serialize)]
pub struct SizeClass {
    pub up_to: u64,
    pub count: u64,
    pub bytes: u64,
}

/// Of the whole trace, between the ranks that were recorded.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Matching {
    pub matched: u64,
    pub unmatched_sends: u64,
    pub unmatched_receives: u64,
    /// Those that seem to be received before they were sent, since clocks disagree.
    pub backwards: u64,
    /// How far the analysis has moved a rank of another tool's trace, to make the clocks agree.
    pub shifted_ns: u64,
    /// When matching had to stop, since records were lost or too many had no partner.
    pub until_ns: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitKind {
    LateSender,
    LateReceiver,
    Collective,
}

/// How long one rank waited at one place for another.
#[derive(Serialize)]
pub struct WaitState {
    pub kind: WaitKind,
    #[serde(flatten)]
    pub site: CallSite,
    pub rank: u32,
    pub count: u64,
    pub ns: u64,
    pub caused_by_rank: u32,
    /// An estimate from the samples.
    pub caused_by_function: Option<String>,
}

/// The same, summed over the ranks that waited.
#[derive(Serialize)]
pub struct Delay {
    pub kind: WaitKind,
    #[serde(flatten)]
    pub site: CallSite,
    pub ranks: Vec<u32>,
    pub ns: u64,
    pub caused_by_rank: u32,
    pub caused_by_function: Option<String>,
    /// A stack in that function.
    #[serde(skip)]
    pub stack: Option<u32>,
}

#[derive(Serialize)]
pub struct CriticalPath {
    pub ns: u64,
    pub ranks: Vec<RankOnPath>,
    /// Estimates from the samples.
    pub functions: Vec<FunctionOnPath>,
}

#[derive(Serialize)]
pub struct RankOnPath {
    pub rank: u32,
    pub ns: u64,
}

#[derive(Serialize)]
pub struct FunctionOnPath {
    pub name: String,
    pub ns: u64,
    /// Its mean time over the ranks, on the path or not.
    pub mean_ns: u64,
}

/// A call that had not returned when the trace ended.
#[derive(Serialize)]
pub struct Blocked {
    pub rank: u32,
    #[serde(flatten)]
    pub site: CallSite,
    pub since_ns: u64,
    pub ns: u64,
    pub waits_for: Vec<u32>,
}

/// Times are summed over the threads of all processes.
#[derive(Serialize)]
pub struct ParallelRegion {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub count: u64,
    pub threads: usize,
    pub work_ns: u64,
    pub barrier_ns: u64,
    pub lock_ns: u64,
    /// In barriers where threads may have run tasks.
    pub tasks_ns: u64,
    /// The time in barriers over the rest. `None` for a region with tasks.
    pub imbalance: Option<f64>,
    /// The thread with the most work.
    pub slowest: String,
}

impl Mpi {
    /// Keeps the first rows of each ranking. The matrix of messages stays whole.
    pub fn shorten(&mut self, top: usize) {
        self.calls.truncate(top);
        self.wait_states.truncate(top);
        self.delays.truncate(top);
        if let Some(path) = &mut self.critical_path {
            path.ranks.truncate(top);
            path.functions.truncate(top);
        }
    }
}

impl WaitKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::LateSender => "late sender",
            Self::LateReceiver => "late receiver",
            Self::Collective => "collective",
        }
    }
}
