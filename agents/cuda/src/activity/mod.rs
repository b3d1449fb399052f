//! Records kernels, copies and memsets with CUPTI, until the program starts to use CUPTI itself.

mod attributes;
mod buffers;
mod callbacks;
mod graphs;
mod hooks;
mod managed_memory;
mod multi_subscriber;
mod origins;
mod pc_sampling;
mod records;
mod selection;
mod stream_order;
mod windows;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Once, OnceLock};
use std::time::{Duration, Instant, UNIX_EPOCH};

use agent_runtime::isolation::{self, lock};
use cuda_protocol::Message;
use cupti_sys::cupti::*;
use cupti_sys::driver::Driver;
use cupti_sys::{Error, call, get};

use self::attributes::Attributes;
use self::buffers::Buffers;
pub use self::hooks::deactivate as deactivate_hooks;
use self::multi_subscriber::MultiSubscriber;
use self::origins::Origins;
use self::pc_sampling::PcSampling;
use self::selection::Selection;
use self::stream_order::StreamOrder;
use self::windows::{Switch, Windows};
use crate::connection::Connection;
use crate::{Agent, Tool};

/// How long finished work may stay in CUPTI's buffers.
const FLUSH_INTERVAL: Duration = Duration::from_millis(50);
/// How long running work gets to finish when the program wants CUPTI.
const FINAL_FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Activity {
    cupti: &'static Cupti,
    version: u32,
    connection: &'static Connection,
    /// Whether the program used CUPTI before it started CUDA.
    was_in_use: bool,
    buffers: Buffers,
    origins: Origins,
    order: Mutex<StreamOrder>,
    /// The program's threads take this lock, so it is never held during a flush.
    selection: Mutex<Option<Selection>>,
    pcs: Option<PcSampling>,
    /// Complete once the program has begun to instantiate a graph.
    first_graph: Once,
    first_graph_call: Once,
    first_allocation: Once,
    peer_notice: Once,
    /// Set once the agent has subscribed alongside a program that allows several subscribers.
    shared: OnceLock<MultiSubscriber>,
    /// Locked during a flush, so that no flush overlaps the final one or the exit that follows it.
    state: Mutex<State>,
}

struct State {
    /// Whether the agent is CUPTI's only client.
    is_own: bool,
    subscriber: Option<Subscriber>,
    attributes: Attributes,
    is_recording: bool,
    is_over: bool,
    flushed: Instant,
    windows: Option<Windows>,
}

#[derive(Clone, Copy)]
struct Subscriber(CUpti_SubscriberHandle);

// SAFETY: CUPTI's handles are valid on every thread.
unsafe impl Send for Subscriber {}
// SAFETY: as above.
unsafe impl Sync for Subscriber {}

static IS_DETACHED: AtomicBool = AtomicBool::new(false);

/// CUPTI's timestamp callback. It stays registered unless CUPTI is finalized, so after the agent
/// has detached it must behave like CUPTI's default clock.
extern "C" fn timestamp() -> u64 {
    match IS_DETACHED.load(Ordering::Relaxed) {
        true => UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64,
        false => isolation::now(),
    }
}

/// The agent and its CUPTI state, for callbacks.
fn current() -> Option<(&'static Agent, &'static Activity)> {
    let agent = crate::agent()?;
    if let Tool::Cupti(activity) = &agent.tool { Some((agent, activity)) } else { None }
}

/// Called at the process's first NVTX range, from when on each launch's ranges must be noted.
pub fn watch_launches() {
    if let Some((agent, activity)) = current()
        && let Some(selection) = &*lock(&activity.selection)
        && let Err(error) = selection.update(activity.cupti, activity.connection)
    {
        agent.outbox.fail(&error);
    }
}

impl Activity {
    pub fn load(driver: &Driver, connection: &'static Connection) -> Result<Self, Error> {
        let was_in_use = hooks::was_used();
        let cupti = &*Box::leak(Box::new(Cupti::load(driver)?));
        let state = State {
            is_own: false,
            subscriber: None,
            attributes: Attributes::default(),
            is_recording: false,
            is_over: false,
            flushed: Instant::now(),
            windows: connection.settings.budget.map(|share| Windows::new(share, isolation::now())),
        };
        Ok(Self {
            cupti,
            // SAFETY: the call takes only a place for its answer.
            version: unsafe { get!(cupti, cuptiGetVersion()) }?,
            connection,
            was_in_use,
            buffers: Buffers::default(),
            origins: Origins::default(),
            order: Mutex::default(),
            selection: Mutex::default(),
            pcs: connection
                .settings
                .pc_interval
                .map(|time| PcSampling::new(cupti, connection, time)),
            first_graph: Once::new(),
            first_graph_call: Once::new(),
            first_allocation: Once::new(),
            peer_notice: Once::new(),
            shared: OnceLock::new(),
            state: Mutex::new(state),
        })
    }

    pub fn start(&self) -> Result<(), Error> {
        let (cupti, mut state) = (self.cupti, lock(&self.state));
        let is_taken =
            |error: &Error| error.code == Some(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
        let attached = (!self.was_in_use).then(|| self.attach(&mut state));
        let Some(attached) = attached.filter(|attached| !attached.as_ref().is_err_and(is_taken))
        else {
            self.connection.outbox.report_detached();
            return Ok(());
        };
        attached?;
        state.is_own = true;
        state.is_recording = true;
        if !self.connection.settings.without_hooks
            && let Err(error) = hooks::install(cupti)
        {
            let text =
                format!("if the program starts a CUPTI profiler itself, that will fail: {error}");
            self.connection.outbox.sender().send(&Message::Notice(&text));
        }
        Ok(())
    }

    fn attach(&self, state: &mut State) -> Result<(), Error> {
        let cupti = self.cupti;
        self.select_callbacks(*state.subscriber.insert(callbacks::subscribe(cupti)?))?;
        state.attributes.change(cupti)?;
        // SAFETY: the callbacks stay valid for the life of the process.
        unsafe {
            call!(cupti, cuptiActivityRegisterTimestampCallback(Some(timestamp)))?;
            call!(
                cupti,
                cuptiActivityRegisterCallbacks(
                    Some(buffers::request_buffer),
                    Some(buffers::complete_buffer)
                )
            )?;
        }
        self.enable_kinds()
    }

    fn select_callbacks(&self, subscriber: Subscriber) -> Result<(), Error> {
        let mut selection = lock(&self.selection);
        *selection = Some(Selection::new(self.cupti, subscriber, self.connection)?);
        Ok(())
    }

    /// The kinds of record that the settings ask for.
    fn kinds(&self, with_peer_copies: bool) -> Vec<CUpti_ActivityKind> {
        let kinds = [
            (CUPTI_ACTIVITY_KIND_GRAPH_TRACE, self.connection.settings.with_whole_graphs),
            (CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, true),
            (CUPTI_ACTIVITY_KIND_MEMCPY, true),
            (CUPTI_ACTIVITY_KIND_MEMCPY2, with_peer_copies),
            (CUPTI_ACTIVITY_KIND_MEMSET, true),
        ];
        kinds.into_iter().filter_map(|(kind, is_wanted)| is_wanted.then_some(kind)).collect()
    }

    fn enable_kinds(&self) -> Result<(), Error> {
        // SAFETY: the call takes only a number.
        let enable = |kind| unsafe { call!(self.cupti, cuptiActivityEnable(kind)) };
        self.kinds(self.starts_with_peer_copies()).into_iter().try_for_each(enable)
    }

    /// Opens or closes a window, if that is due.
    fn keep_budget(&self, windows: &mut Windows) -> Result<(), Error> {
        let Connection { outbox, cost, .. } = self.connection;
        let Some(switch) = windows.step(isolation::now(), cost.parts()) else { return Ok(()) };
        let (is_on, before) = (switch != Switch::Pause, isolation::now());
        if let Some(selection) = &mut *lock(&self.selection) {
            selection.set_watching(is_on).update(self.cupti, self.connection)?;
        }
        match switch {
            Switch::Pause => self.kinds(true).into_iter().rev().for_each(|kind| self.disable(kind)),
            Switch::Resume(unseen_cost) => {
                cost.add_fixed(unseen_cost);
                if !windows.is_open_for_good() {
                    self.enable_kinds()?;
                }
            }
        }
        let time = if is_on { isolation::now() } else { before };
        outbox.send_blocking(&Message::Watching { time, is_on });
        Ok(())
    }

    /// Collects finished work. Returns the time until the next call, or `None` once recording
    /// stops.
    pub fn collect(&self) -> Option<Duration> {
        let mut state = lock(&self.state);
        if state.is_over {
            return None;
        }
        if !state.is_recording {
            state.is_recording = self.reattach();
            return Some(FLUSH_INTERVAL);
        }
        if state.flushed.elapsed() >= FLUSH_INTERVAL {
            state.flushed = Instant::now();
            // Alongside the program, CUPTI may keep a buffer for each thread, and a flush is unsafe.
            if self.shared.get().is_none() {
                self.flush(0).ok();
                self.buffers.adapt();
            }
            self.report_missing_peer_copies();
            if let Some(Err(error)) = state.windows.as_mut().map(|it| self.keep_budget(it)) {
                self.connection.outbox.fail(&error);
            }
        }
        let pcs = self.pcs.as_ref().filter(|_| state.is_own);
        Some(pcs.map_or(FLUSH_INTERVAL, |pcs| pcs.collect().min(FLUSH_INTERVAL)))
    }

    /// Collects all buffers and stops recording, so that the program runs at full speed.
    pub fn stop(&self) {
        let mut state = lock(&self.state);
        state.is_over = true;
        self.end_recording(&mut state, Duration::ZERO);
    }

    /// Flushes CUPTI's buffers. If it fails, the next flush gets what is left.
    fn flush(&self, flags: u32) -> Result<(), Error> {
        // SAFETY: the call takes only a flag.
        unsafe { call!(self.cupti, cuptiActivityFlushAll(flags)) }
    }

    fn end_recording(&self, state: &mut State, timeout: Duration) {
        if !std::mem::take(&mut state.is_recording) {
            return;
        }
        self.pcs.iter().for_each(PcSampling::stop);
        self.report_missing_peer_copies();
        let (cost, windows) = (&self.connection.cost, state.windows.take());
        let unseen_cost = windows.and_then(|it| it.unseen_cost(isolation::now(), cost.parts()));
        cost.add_fixed(unseen_cost.unwrap_or(0));
        self.kinds(true).into_iter().rev().for_each(|kind| self.disable(kind));
        if self.first_allocation.is_completed() {
            self.disable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
        }
        if self.shared.get().is_some() {
            // If the recorder has ended first, the program may still be launching. At the program's
            // exit, a forced flush would hand it its own unfinished records.
            if !self.connection.outbox.is_closed() {
                self.flush(0).ok();
                self.connection.outbox.sender().lose(self.buffers.are_any_lent().into());
            }
            return;
        }
        let start = Instant::now();
        while self.flush(0).is_ok() && self.buffers.are_any_lent() && start.elapsed() < timeout {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.buffers.stop_freeing();
        if let Err(error) = self.flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) {
            self.connection.outbox.fail(&error);
        }
    }

    fn has_pc_sampling_failed(&self) -> bool {
        self.pcs.as_ref().is_some_and(PcSampling::has_failed)
    }

    fn disable(&self, kind: CUpti_ActivityKind) {
        match self.shared.get() {
            _ if self.has_pc_sampling_failed() => {}
            Some(shared) => shared.disable(kind),
            // SAFETY: the call takes only a number.
            None => _ = unsafe { call!(self.cupti, cuptiActivityDisable(kind)) },
        }
    }

    /// Restores CUPTI to its state without the agent, because the program is about to call it.
    fn detach(&self, driver: &Driver) {
        let mut state = lock(&self.state);
        if !std::mem::take(&mut state.is_own) {
            return;
        }
        let was_recording = state.is_recording;
        self.end_recording(&mut state, FINAL_FLUSH_TIMEOUT);
        *lock(&self.selection) = None;
        state.attributes.restore(self.cupti);
        IS_DETACHED.store(true, Ordering::Relaxed);
        let end = |subscriber| match self.can_finalize() && !self.has_pc_sampling_failed() {
            true => callbacks::finalize(self.cupti, driver, subscriber),
            false => callbacks::unsubscribe(self.cupti, subscriber),
        };
        if let Some(Err(error)) = state.subscriber.take().map(end) {
            self.connection.outbox.fail(&error);
        }
        if self.connection.settings.tpcs.is_some() {
            self.connection
                .outbox
                .fail(&"the TPC mask no longer applies to threads that start using CUDA");
        }
        if was_recording {
            self.connection.outbox.report_detached();
        }
        hooks::deactivate();
    }

    /// Subscribes again alongside the program, if that allows several subscribers.
    fn reattach(&self) -> bool {
        let Some(shared) = MultiSubscriber::join(self.cupti) else {
            return false;
        };
        let (shared, outbox) = (self.shared.get_or_init(|| shared), &self.connection.outbox);
        outbox.set_pending(true);
        // The program may have made graphs while the agent was away.
        let kinds = self.kinds(self.can_trace_peer_copies_with_graphs());
        let started = self
            .select_callbacks(shared.subscriber)
            .and_then(|()| shared.start(self.cupti, &kinds));
        match started {
            Ok(()) => outbox.send_blocking(&Message::Reattached(isolation::now())),
            Err(error) => outbox.fail(&error),
        }
        true
    }
}
