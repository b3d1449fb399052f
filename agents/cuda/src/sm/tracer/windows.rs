//! Opens and closes the windows in which SMs are watched, and patches modules to match.

use std::sync::atomic::AtomicUsize;

use agent_runtime::isolation;
use cuda_protocol::Message;
use cupti_sys::Error;
use cupti_sys::driver::CUmodule;

use super::Tracer;
use crate::sm::Probes;
use crate::sm::schedule::Schedule;

impl Tracer {
    /// Opens or closes the window, and patches the module of a selected kernel. If `launching` is
    /// `None`, waiting is not allowed, so nothing changes.
    pub(super) fn update_window(
        &mut self,
        index: usize,
        (is_wanted, module): (bool, Option<CUmodule>),
        launching: Option<&AtomicUsize>,
    ) -> Result<(), Error> {
        let context = &mut self.contexts[index];
        let schedule = context.schedule.get_or_insert_with(|| {
            Schedule::new(self.interval, self.budget, fastrand::Rng::with_seed(isolation::now()))
        });
        let Some(launching) = launching.filter(|_| is_wanted || context.is_watched) else {
            return Ok(());
        };
        let is_due = schedule.wants(isolation::now()) && !context.readout.is_closed();
        match (context.is_watched, is_due && !context.is_tuning()) {
            (false, false) => Ok(()),
            (true, false) => self.close_window(index, launching),
            (false, true) => self.open_window(index, launching),
            (true, true) => {
                let best = |handle| {
                    let state =
                        context.modules.get(&handle).filter(|state| !state.probes_are_fixed)?;
                    Some((handle, state.best_probes(self.with_warps)))
                        .filter(|best| best.1 != state.probes)
                };
                match module.and_then(best) {
                    Some((handle, probes)) if context.drain(launching) => {
                        context.patch(handle, probes, self.with_warps)
                    }
                    _ => Ok(()),
                }
            }
        }
    }

    /// Removes the probes before a delay kernel starts. Afterwards the context could not be
    /// drained, since that kernel runs until later launches are made.
    pub(super) fn begin_tuning(&mut self, index: usize, launching: Option<&AtomicUsize>) {
        if let Some(launching) = launching.filter(|_| self.contexts[index].is_watched)
            && let Err(error) = self.close_window(index, launching)
        {
            self.libraries.outbox.fail(&error);
        }
        self.contexts[index].note_delay_kernel();
        if !std::mem::replace(&mut self.has_told_of_tuning, true) {
            self.libraries.outbox.sender().send(&Message::Notice(
                "SMs are not traced while the program times its own kernels, as XLA's autotuner does",
            ));
        }
    }

    /// Opens a window. It patches all modules that are likely to be needed in one go, since each
    /// round of patching drains the GPU.
    fn open_window(&mut self, index: usize, launching: &AtomicUsize) -> Result<(), Error> {
        let (context, start) = (&mut self.contexts[index], isolation::now());
        let is_idle = context.drain(launching);
        if !is_idle && !context.schedule.as_ref().is_some_and(Schedule::traces_everything) {
            context.charge(isolation::now() - start);
            context.schedule.iter_mut().for_each(|schedule| schedule.close(isolation::now()));
            return Ok(());
        }
        let used = context.modules.iter().filter(|(_, module)| module.was_used && is_idle);
        let used: Vec<_> =
            used.map(|(&handle, module)| (handle, module.best_probes(self.with_warps))).collect();
        let patched = used
            .into_iter()
            .try_for_each(|(handle, probes)| context.patch(handle, probes, self.with_warps));
        context.schedule.iter_mut().for_each(|schedule| schedule.open(isolation::now()));
        self.node_callbacks.forget_all();
        self.mark_window(index, true);
        patched
    }

    /// Closes a window. Modules whose probes cannot be removed now keep them until the next one
    /// ends.
    pub(super) fn close_window(
        &mut self,
        index: usize,
        launching: &AtomicUsize,
    ) -> Result<(), Error> {
        let start = isolation::now();
        let is_idle = self.contexts[index].drain(launching);
        self.mark_window(index, false);
        let context = &mut self.contexts[index];
        context.modules.values_mut().for_each(|module| module.was_used = false);
        let modules: Vec<_> = context.modules.keys().copied().filter(|_| is_idle).collect();
        let cleaned =
            modules.into_iter().try_for_each(|handle| context.patch(handle, Probes::None, false));
        context.charge(isolation::now() - start);
        context.schedule.iter_mut().for_each(|schedule| schedule.close(isolation::now()));
        cleaned
    }

    fn mark_window(&mut self, index: usize, is_open: bool) {
        let context = &mut self.contexts[index];
        context.is_watched = is_open;
        self.libraries.outbox.send_devices(self.libraries.driver);
        let window =
            Message::Window { device: context.device as u32, time: isolation::now(), is_open };
        self.libraries.outbox.sender().send(&window);
    }
}
