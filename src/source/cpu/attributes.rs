//! Chooses the `perf_event_attr` of the sampling event, within what the kernel, the machine and the
//! user's permissions allow.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use anyhow::Result;
use nix::errno::Errno;
use perf_event_open_sys::bindings::*;

use super::{Config, Follow, Rate, SOURCE, Sampling, Scope, cgroup};
use crate::clock::Clock;
use crate::event::{Cpu, Period, Sampler, Tid};
use crate::message::advice;
use crate::procfs;
use crate::schema::ArchiveProperty;
use crate::source::perf::{
    Format, NamedEvent, Payload, PerfEvent, Target, is_refusal, paranoid_level, refusal,
};
use crate::spool::Sink;

#[derive(Clone, Default)]
pub struct Attributes {
    sampling: Option<(NamedEvent, Rate)>,
    /// With stacks: how much of each is copied, if the kernel is not to follow frame pointers.
    stacks: Option<Option<u32>>,
    pub format: Format,
    /// Whether events watch whole CPUs, not threads.
    pub cpu_wide: bool,
    pub cgroup: Option<Arc<OwnedFd>>,
    with_maps: bool,
    with_switches: bool,
    pub with_kernel: bool,
    /// Whether sideband records (forks, mappings, switches) come from a separate event, so that
    /// sampling can be disabled in a pause.
    pub has_sideband_event: bool,
}

impl Attributes {
    /// Tries events on one of `cpus`, and prints a notice for each part of `config` that fails.
    pub fn negotiate(config: &Config, cpus: &[Cpu], sink: &mut Sink) -> Result<Self> {
        let wants_cpus = config.scope == Scope::System || config.follow == Follow::Filter;
        let mut found = Self {
            sampling: None,
            stacks: None,
            format: Format::default(),
            cpu_wide: wants_cpus,
            cgroup: None,
            with_maps: config.needs_maps(),
            with_switches: config.needs_switches(),
            with_kernel: false,
            has_sideband_event: false,
        };
        found.extra_event(cpus).map_err(|errno| refusal(errno, wants_cpus))?;
        if let Some(name) = &config.cgroup {
            found.cgroup = Some(Arc::new(cgroup::open(name)?));
            found.extra_event(cpus).map_err(|errno| cgroup::refusal(name, errno))?;
        }
        found.try_with(cpus, |attributes| attributes.format.counts_lost = true);
        found.try_with(cpus, |attributes| attributes.with_kernel = config.kernel);
        // All tasks on a CPU count toward the period of an event on that CPU. That is fair only
        // for time: other events can fall into step with the period, and always hit one task.
        let event = config.sampling.as_ref().and_then(|sampling| sampling.event.as_ref());
        let needs_own_period = event.is_some_and(|e| e.name == "task-clock" || !e.measures_time());
        // On whole CPUs, these would slow every switch and system call of the machine.
        let has_probes = config.off_cpu || config.wants_calls();
        // And the stacks of all other programs would be copied, and would fill the rings.
        let copies_stacks = config.wants_stacks() && config.stack_copy().is_some();
        if config.follow == Follow::Auto && !has_probes && !copies_stacks && !needs_own_period {
            found.try_with(cpus, |attributes| attributes.cpu_wide = true);
        }
        found.format.with_origin = has_probes
            || !found.cpu_wide && matches!(config.scope, Scope::Process(_) | Scope::Members);
        if let Some(sampling) = &config.sampling {
            found.stacks = sampling.stacks.then(|| config.stack_copy());
            found.add_sampling(sampling, config, cpus, sink)?;
            found.has_sideband_event = sink.schedule().may_stop_sampling();
        }
        Ok(found)
    }

    fn add_sampling(
        &mut self,
        sampling: &Sampling,
        config: &Config,
        cpus: &[Cpu],
        sink: &mut Sink,
    ) -> Result<()> {
        let mut event = sampling.event.clone().unwrap_or_else(NamedEvent::cycles);
        self.sampling = Some((event.clone(), Rate::Period(1 << 30)));
        if sampling.event.is_none() && self.extra_event(cpus).is_err() {
            sink.notice("no hardware counter can sample cycles here, so cpu-clock is sampled");
            event = NamedEvent::cpu_clock();
        }
        check_rate(&event, sampling.rate)?;
        self.sampling = Some((event.clone(), sampling.rate));
        self.extra_event(cpus).map_err(|errno| match Clock::chosen() {
            _ if is_refusal(errno) => refusal(errno, self.cpu_wide),
            Clock::Boottime | Clock::Realtime | Clock::Tai if errno == Errno::EINVAL => advice(
                format!("cannot sample {} by the clock {}", event.name, Clock::chosen().name()),
                "hardware counters need `--clockid monotonic` or `monotonic-raw`",
            ),
            _ => advice(
                format!(
                    "cannot sample {}: this machine has no counter for it ({errno})",
                    event.name
                ),
                "use `-e cpu-clock`, which needs none",
            ),
        })?;
        if !self.with_kernel && event.needs_kernel() {
            return Err(kernel_needed("sample", &event, config));
        }
        if !self.with_kernel {
            let reason = why_no_kernel(config);
            if config.kernel {
                sink.notice(format_args!("time in the kernel is not sampled: {reason}"));
            }
            sink.property(ArchiveProperty::KernelNotSampledBecause, reason);
        }
        if config.follow == Follow::Filter
            && !event.measures_time()
            && sampling.rate != Rate::Period(1)
        {
            sink.notice(format_args!(
                "under `--follow filter`, the {} of all tasks on a CPU count toward one period, so \
                 the program may get too many samples or too few; `--follow inherit` is exact",
                event.name
            ));
        }
        sink.property(ArchiveProperty::SamplingEvent, &event.name);
        sink.property(ArchiveProperty::KernelSampled, self.with_kernel);
        match sampling.rate {
            Rate::Frequency(hertz) => sink.property(ArchiveProperty::SamplingFrequency, hertz),
            Rate::Period(count) => sink.property(ArchiveProperty::SamplingPeriod, count),
        }
        Ok(())
    }

    /// Makes a change if the kernel accepts it.
    fn try_with(&mut self, cpus: &[Cpu], change: impl FnOnce(&mut Self)) {
        let mut changed = self.clone();
        change(&mut changed);
        if changed.extra_event(cpus).is_ok() {
            *self = changed;
        }
    }

    fn extra_event(&self, cpus: &[Cpu]) -> nix::Result<PerfEvent> {
        let &cpu = cpus.iter().find(|&&cpu| !self.lacks_event(cpu)).ok_or(Errno::ENODEV)?;
        PerfEvent::open(self.attr(Some(cpu)), self.target(Tid(0), cpu))
    }

    /// The CPU if whole CPUs are watched, and else the thread there.
    pub fn target(&self, tid: Tid, cpu: Cpu) -> Target<'_> {
        match self.cpu_wide {
            true => Target::Cpu(cpu, self.cgroup.as_ref().map(AsFd::as_fd)),
            false => Target::Thread(tid, Some(cpu)),
        }
    }

    /// Whether this is a kind of core that the sampling event is not for.
    pub fn lacks_event(&self, cpu: Cpu) -> bool {
        self.sampling.as_ref().is_some_and(|(event, _)| event.on(Some(cpu)).is_none())
    }

    pub fn is_hybrid(&self) -> bool {
        self.sampling.as_ref().is_some_and(|(event, _)| event.encodings.len() > 1)
    }

    /// Whether the kernel varies the period to keep a frequency. A clock's period is constant.
    pub fn has_periods(&self) -> bool {
        matches!(&self.sampling, Some((event, Rate::Frequency(_))) if !event.is_clock())
    }

    /// The longest that a thread can run in sampled code without a sample, in nanoseconds. `None`
    /// where the lack of samples says nothing of time.
    pub fn longest_gap(&self) -> Option<u64> {
        self.sampling.as_ref().filter(|(event, _)| event.measures_time())?;
        match self.sampler()?.period {
            Period::Nanoseconds(period) => Some(period),
            Period::Events(_) => self.with_kernel.then_some(u64::MAX),
        }
    }

    /// Changes how much of a stack is copied, if samples have stacks.
    pub fn set_stack_copy(&mut self, copy: Option<u32>) {
        self.stacks = self.stacks.map(|_| copy);
    }

    /// The same attributes, with sideband records but no samples.
    pub fn without_samples(&self) -> Self {
        Self { sampling: None, ..self.clone() }
    }

    /// The event for sideband records, if they have a separate one.
    pub fn sideband_event(&self) -> Option<perf_event_attr> {
        let alone = || Self { has_sideband_event: false, ..self.without_samples() }.attr(None);
        self.has_sideband_event.then(alone)
    }

    pub fn sampler(&self) -> Option<Sampler> {
        let (event, rate) = self.sampling.as_ref()?;
        let period = match *rate {
            Rate::Frequency(hertz) => Period::Nanoseconds(1_000_000_000 / hertz),
            Rate::Period(count) if event.is_clock() => Period::Nanoseconds(count),
            Rate::Period(count) => Period::Events(count),
        };
        Some(Sampler { source: SOURCE.into(), name: event.name.clone(), period })
    }

    /// One event carries both samples and sideband records, since each event adds cost to every
    /// clone.
    pub fn attr(&self, cpu: Option<Cpu>) -> perf_event_attr {
        let mut attr = self.format.attr();
        if let Some((event, rate)) = &self.sampling
            && let Some(encoding) = event.on(cpu)
        {
            encoding.apply(&mut attr);
            rate.apply(&mut attr);
            if self.has_periods() {
                attr.sample_type |= u64::from(PERF_SAMPLE_PERIOD);
            }
            attr.set_exclude_idle((encoding.kind == PERF_TYPE_SOFTWARE).into());
            self.stacks.inspect(|&copy| Payload::ask_for_stack(&mut attr, copy));
        }
        attr.set_exclude_kernel((!self.with_kernel).into());
        attr.set_exclude_callchain_kernel((!self.with_kernel).into());
        attr.set_exclude_hv((!self.with_kernel).into());
        if self.has_sideband_event {
            return attr;
        }
        attr.set_context_switch(self.with_switches.into());
        attr.set_task(1);
        attr.set_comm(1);
        attr.set_comm_exec(1);
        attr.set_mmap(self.with_maps.into());
        attr.set_mmap2(self.with_maps.into());
        attr
    }
}

pub fn why_no_kernel(config: &Config) -> String {
    match config.kernel {
        true => format!("kernel.perf_event_paranoid is {}", paranoid_level()),
        false => "--no-kernel was given".into(),
    }
}

pub fn check_rate(event: &NamedEvent, rate: Rate) -> Result<()> {
    let limit = procfs::number("/proc/sys/kernel/perf_event_max_sample_rate").unwrap_or(100_000);
    // The kernel silently raises a clock's period to 10 µs.
    let limit: u64 = if event.is_clock() { limit.min(100_000) } else { limit };
    let hertz = match rate {
        Rate::Frequency(hertz) => hertz,
        Rate::Period(nanoseconds) if event.is_clock() => 1_000_000_000 / nanoseconds,
        Rate::Period(_) => 0,
    };
    if hertz <= limit {
        return Ok(());
    }
    Err(advice(
        format!("cannot sample {} at {hertz} Hz: the kernel's limit is {limit} Hz", event.name),
        "lower -F, raise -c, or ask an administrator to raise kernel.perf_event_max_sample_rate",
    ))
}

/// The error for an event that occurs only in the kernel, when the kernel is excluded.
pub fn kernel_needed(verb: &str, event: &NamedEvent, config: &Config) -> anyhow::Error {
    let problem = format!("cannot {verb} {}, which happen in the kernel", event.name);
    match config.kernel {
        true => advice(
            format!("{problem}: kernel.perf_event_paranoid is {}", paranoid_level()),
            format!(
                "{verb} another event, or ask an administrator to run `sudo sysctl kernel.perf_event_paranoid=1`"
            ),
        ),
        false => advice(problem, "drop --no-kernel"),
    }
}
