//! Decides, on the program's threads, which launches are traced.

mod graph_calls;
mod stamping;
mod submit;
mod windows;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use agent_runtime::isolation;
use cuda_protocol::{Launch, SmSettings};
use cupti_sys::driver::*;
use cupti_sys::{Error, get};
use regex_lite::Regex;
use rustc_hash::{FxHashMap, FxHashSet};

use self::stamping::HeldStream;
pub use self::submit::Submitted;
use super::context::Context;
use super::graphs::GraphKernels;
use super::kernels::Filter;
use super::node_callbacks::NodeCallbacks;
use super::readout::Readout;
use super::schedule::DEFAULT_BUDGET;
use super::stamps::StampSchedule;
use super::table::Layout;
use super::{Change, Libraries};
use crate::calls::{Call, Kind, LaunchShape};

/// The part of the budget that is for launches between the windows.
const STAMPS_PART: f64 = 0.25;

pub struct Tracer {
    libraries: Libraries,
    with_warps: bool,
    interval: Option<u64>,
    /// That of the windows.
    budget: f64,
    stamps: StampSchedule,
    pub node_callbacks: NodeCallbacks,
    filter: Filter,
    contexts: Vec<Context>,
    graphs: FxHashMap<CUgraphExec, Arc<GraphKernels>>,
    /// The graphs in which a node was given another kernel or shape.
    changed_graphs: FxHashSet<CUgraphExec>,
    /// The number of streams being captured. Waiting for a context would break their captures.
    captures: usize,
    /// The number of calls in progress that may unload modules without naming them.
    unloads: usize,
    launches: u64,
    has_told_of_tuning: bool,
}

// SAFETY: the driver's handles are valid on every thread.
unsafe impl Send for Tracer {}

/// How one launch call is to be traced.
pub struct Plan {
    readout: Arc<Readout>,
    time: u64,
    content: Launched,
    /// Whether it is in a window, and has a kernel that the filter selects.
    is_wanted: bool,
    memory: Option<(Range<usize>, Layout)>,
    /// The kernels of a graph whose nodes need no callbacks.
    known: Option<Arc<[Launch]>>,
    held: Option<HeldStream>,
}

enum Launched {
    Kernel(LaunchShape),
    Graph(CUgraphExec, Arc<GraphKernels>),
}

impl Launched {
    fn shapes(&self) -> &[LaunchShape] {
        match self {
            Self::Kernel(shape) => std::slice::from_ref(shape),
            Self::Graph(_, content) => &content.kernels,
        }
    }
}

impl Plan {
    /// The address to pass to the probes. With 0 they return at once.
    pub fn probe_address(&self) -> u64 {
        self.memory
            .as_ref()
            .map_or(0, |(part, layout)| layout.tag(self.readout.address(part.start)))
    }
}

impl Tracer {
    pub fn new(
        libraries: Libraries,
        settings: &SmSettings,
        budget: Option<f64>,
    ) -> Result<Self, Error> {
        let filter = settings.kernels.as_deref().map(Regex::new).transpose();
        Ok(Self {
            libraries,
            with_warps: settings.with_warps,
            interval: settings.interval.map(|interval| interval.as_nanos() as u64),
            budget: budget.unwrap_or(DEFAULT_BUDGET) * (1.0 - STAMPS_PART),
            stamps: StampSchedule::new(
                budget.unwrap_or(DEFAULT_BUDGET) * STAMPS_PART,
                isolation::now(),
            ),
            node_callbacks: NodeCallbacks::new(),
            filter: Filter {
                names: filter.map_err(|error| Error::new(error.to_string()))?,
                excluded: Vec::new(),
            },
            contexts: Vec::new(),
            graphs: FxHashMap::default(),
            changed_graphs: FxHashSet::default(),
            captures: 0,
            unloads: 0,
            launches: 0,
            has_told_of_tuning: false,
        })
    }

    pub fn update(&mut self, change: Change) {
        match change {
            Change::NewContext(context) => self.contexts.push(*context),
            Change::NestedLaunches(module) => self.filter.excluded.push(module),
            Change::Gone(handle) => self.forget(handle),
        }
    }

    /// Forgets a context or a module.
    fn forget(&mut self, handle: usize) {
        self.contexts.retain(|context| context.handle.addr() != handle);
        self.filter.excluded.retain(|&module| module != handle);
        for context in &mut self.contexts {
            if context.modules.remove(&std::ptr::without_provenance_mut(handle)).is_some() {
                context.catalog.forget(handle);
            }
        }
    }

    /// Handles a call that unloads modules. It holds the tracer's lock, so no patching is in
    /// progress.
    pub fn on_unload(&mut self, call: &Call) {
        match (call.kind, call.result) {
            // SAFETY: the kind of the call says what its argument is.
            (Kind::UnloadModule, None) => self.forget(unsafe { call.argument(0) }),
            (Kind::Unload | Kind::ResetDevice, None) => self.unloads += 1,
            (Kind::Unload | Kind::ResetDevice, Some(_)) => {
                self.unloads = self.unloads.saturating_sub(1)
            }
            _ => {}
        }
    }

    fn may_patch(&self) -> bool {
        self.captures == 0 && self.unloads == 0
    }

    /// The index of the current context. A green context counts as its primary context.
    fn current(&self) -> Option<usize> {
        let driver = self.libraries.driver;
        // SAFETY: the calls take only places for their answers.
        let handle = unsafe { get!(driver, cuCtxGetCurrent()) }.ok()?;
        self.contexts.iter().position(|context| context.handle == handle).or_else(|| {
            // SAFETY: as above.
            let device = unsafe { get!(driver, cuCtxGetDevice()) }.ok()?;
            self.contexts.iter().position(|context| context.device == device)
        })
    }

    /// Gets ready for a launch call. `None` if there is no context that could be traced.
    pub fn plan(&mut self, call: &Call, launching: &AtomicUsize) -> Result<Option<Plan>, Error> {
        let (Some(index), Some(content)) = (self.current(), self.launched(call)) else {
            return Ok(None);
        };
        let (context, time) = (&mut self.contexts[index], isolation::now());
        let (mut is_wanted, mut module, mut is_delay) = (false, None, false);
        match &content {
            Launched::Kernel(shape) => {
                if let Some(kernel) =
                    context.catalog.kernel(self.libraries, shape.function, &self.filter)
                {
                    let state = context.modules.entry(kernel.module).or_default();
                    is_delay = kernel.is_delay;
                    if kernel.is_wanted && !is_delay {
                        state.note_launch(shape.warps());
                        (is_wanted, module) = (true, Some(kernel.module));
                    }
                }
            }
            Launched::Graph(_, graph) if graph.has_conditions => self.libraries.outbox.fail(
                &"with --cuda-sm, kernels in conditional graph nodes are not recorded, and the \
                  rest of their graph is not timed; --cuda alone records them",
            ),
            Launched::Graph(_, graph) => {
                let mut kernel = |shape: &LaunchShape| {
                    context.catalog.kernel(self.libraries, shape.function, &self.filter)
                };
                is_wanted = graph
                    .kernels
                    .iter()
                    .any(|shape| kernel(shape).is_some_and(|kernel| kernel.is_wanted));
            }
        }
        let mut memory = None;
        let can_wait = self.may_patch();
        if is_delay {
            self.begin_tuning(index, can_wait.then_some(launching));
        }
        if let Err(error) =
            self.update_window(index, (is_wanted, module), can_wait.then_some(launching))
        {
            self.libraries.outbox.fail(&error);
        }
        let context = &mut self.contexts[index];
        let schedule = context.schedule.as_mut().expect("`update_window` made it");
        is_wanted &= context.is_watched;
        if is_wanted {
            let most_warps =
                content.shapes().iter().map(LaunchShape::warps).max().filter(|_| self.with_warps);
            let layout = Layout::new(
                context.readout.sm_ids,
                content.shapes().len(),
                most_warps.unwrap_or(0),
            );
            memory = context.readout.take(layout.len()).map(|part| (part, layout));
            if memory.is_none() && !schedule.traces_everything() && can_wait {
                // A window that ends early loses nothing.
                is_wanted = false;
                self.close_window(index, launching)?;
            }
        }
        let known = match content {
            Launched::Graph(graph, _) => {
                let graph = Some(graph).filter(|_| !self.needs_each_node());
                self.node_callbacks.before_launch(self.libraries.sanitizer, graph)?
            }
            Launched::Kernel(_) => None,
        };
        let held = match &content {
            Launched::Kernel(shape) if module.is_some() && !self.contexts[index].is_watched => {
                self.hold(index, call, shape)
            }
            _ => None,
        };
        let (context, now) = (&mut self.contexts[index], isolation::now());
        if is_wanted {
            context.charge(now - time);
        }
        let readout = context.readout.clone();
        Ok(Some(Plan { readout, time: now, content, is_wanted, memory, known, held }))
    }

    fn launched(&self, call: &Call) -> Option<Launched> {
        if call.kind != Kind::GraphLaunch {
            return call.shape().map(Launched::Kernel);
        }
        // SAFETY: the first argument of a graph's launch is the graph.
        let graph = unsafe { call.argument(0) };
        Some(Launched::Graph(graph, self.graphs.get(&graph).cloned().unwrap_or_default()))
    }

    /// Whether launches may be captured or traced now.
    fn needs_each_node(&self) -> bool {
        self.captures > 0 || self.contexts.iter().any(|context| context.is_watched)
    }
}
