//! The CPU source without a kernel: records come from memory, for benchmarks and fuzzing.

use anyhow::Result;

use super::attributes::Attributes;
use super::capture::{Coverage, Handler};
use super::extra_events::Role;
use super::interpret::{Interpreter, Samples};
use super::parallel_unwinding::Round;
use super::thread_tracers::ThreadTracers;
use super::walker::Walker;
use super::{Config, SOURCE};
use crate::clock::Time;
use crate::event::{Cpu, Definition, Period, Sampler, SamplerId, Tid};
use crate::machine;
use crate::source::perf::{Format, Input, Merger, PerfEvent, Queue, RING_LEN, Ring, Target};
use crate::spool::Sink;
use crate::symbols::{Resolver, Stacks};

pub struct Replay {
    merger: Merger,
    queues: Vec<Queue>,
    interpreter: Interpreter,
    /// How many stacks were unwound on several threads.
    pub unwound_ahead: usize,
}

impl Replay {
    pub fn new(
        config: &Config,
        (format, cpus): (Format, u32),
        resolver: Resolver,
        sink: &mut Sink,
    ) -> Result<Self> {
        let (sampler, period) = (SamplerId::fresh(), Period::Events(1));
        let described = Sampler { source: SOURCE.into(), name: "replay".into(), period };
        sink.define(Definition::Sampler(sampler, described));
        let walker = Walker::new(Stacks::new(resolver, config.wants_stacks()), config);
        let tracers = ThreadTracers::new(config, None, &Attributes::default(), None, sink)?;
        let samples = Samples { sampler, has_periods: false, longest_gap: None };
        let mut interpreter =
            Interpreter::new(config.clone(), Coverage::Inherited, Some(samples), walker, tracers);
        interpreter.begin(sink, Time::now(), None);
        let queues = (0..cpus).map(|cpu| Queue::new(Cpu(cpu))).collect();
        Ok(Self { merger: Merger::new(format, 0), queues, interpreter, unwound_ahead: 0 })
    }

    /// One drain of rings that hold these bytes, each before and after its wrap.
    pub fn drain<'a>(
        &mut self,
        rings: impl IntoIterator<Item = [&'a [u8]; 2]>,
        horizon: Time,
        sink: &mut Sink,
    ) {
        let inputs = self.queues.iter_mut().zip(rings).map(|(queue, fresh)| Input { queue, fresh });
        let mut inputs = Vec::from_iter(inputs);
        self.interpreter.begin_round(&Round { merger: &self.merger, inputs: &inputs, horizon });
        self.merger.release(&mut inputs, horizon, |record| {
            self.interpreter.handle(sink, Role::Sample, record)
        });
        self.unwound_ahead += self.interpreter.walker.unwound.len();
        self.interpreter.end_round();
        sink.flush_if_due();
    }

    pub fn finish(self, sink: &mut Sink) {
        self.interpreter.finish(sink, 0);
    }
}

/// Samples this thread for as long as `work` asks to be called again, and returns the records.
pub fn sample_own_thread(
    config: &Config,
    sink: &mut Sink,
    mut work: impl FnMut() -> bool,
) -> Result<(Format, Vec<u8>)> {
    let attributes = Attributes::negotiate(config, &machine::permitted_cpus()?, sink)?;
    let event = PerfEvent::open(attributes.attr(None), Target::Thread(Tid(0), None))?;
    let (mut ring, mut records) = (Ring::map(&event, RING_LEN)?, Vec::new());
    event.set_enabled(true)?;
    while work() {
        ring.drain_into(&mut records);
    }
    Ok((attributes.format, records))
}
