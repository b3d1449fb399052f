//! Writes the buffered events of all locations with libotf2, on several threads if they are many.
//!
//! Stacks become calling contexts only here. The contexts of one location fit the CPU's cache, and
//! those of all locations together do not. A thread locks the contexts to prepare one chunk of a
//! location's buffer, and writes that chunk without the lock.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};

use super::calling_contexts::{CallingContexts, ContextId};
use super::context_cache::{ContextCache, Path};
use super::event_buffers::{LocationKey, RECORD, Record, ShortSample, Weight};
use super::metrics::Metrics;
use super::spool_definitions::{AddedAttribute, SpoolDefinitions};
use super::state::State;
use super::tree_definitions::THREAD_COMM;
use crate::clock::Time;
use crate::spool::codec::Timeline;
use crate::thread_pool;
use crate::trace::otf2::{Archive, EventWriter, NONE};

/// A location's position in `keys` is its id. `advance` gets the length of each chunk.
pub fn write_all(
    archive: &Archive,
    state: &mut State,
    (keys, threads): (&[LocationKey], usize),
    advance: impl Fn(usize) -> Result<()> + Sync,
) -> Result<()> {
    let State { definitions, contexts, metrics, buffers, .. } = state;
    let (shared, idle_caches) = (Mutex::new(&mut *contexts), Mutex::new(Vec::new()));
    let write_location = |id: usize| {
        let mut cache = lock(&idle_caches).pop().unwrap_or_else(ContextCache::new);
        let (mut location, mut cursor) = (archive.open_location(id as u64)?, Cursor::default());
        let mut samples = Vec::new();
        buffers.read(keys[id], |bytes| {
            advance(bytes.len())?;
            let mut chunk = Chunk { samples: &mut samples, records: Vec::new() };
            cursor.prepare(bytes, (&mut lock(&shared), &mut cache), &mut chunk)?;
            chunk.write(location.events(), metrics, definitions)
        })?;
        lock(&idle_caches).push(cache);
        location.close()
    };
    thread_pool::run_on(
        threads,
        &Vec::from_iter(0..keys.len()),
        || write_location,
        |_, ()| Ok(()),
    )?;
    lock(&idle_caches).iter_mut().for_each(|cache| cache.flush(&mut lock(&shared)));
    Ok(())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Sample {
    time: Time,
    context: ContextId,
    unwind: u32,
    generator: u32,
    period: Option<u32>,
}

/// A record, with the calling context and the unwind distance that it may need.
struct Prepared<'a> {
    /// How many of the chunk's samples come before it.
    samples_before: usize,
    time: Time,
    record: Record<'a>,
    context: ContextId,
    unwind: u32,
    generator: u32,
}

struct Chunk<'a, 'b> {
    samples: &'a mut Vec<Sample>,
    records: Vec<Prepared<'b>>,
}

/// What one chunk of a location leaves to the next.
struct Cursor {
    timeline: Timeline,
    /// The context from which the next unwind distance is measured.
    previous: ContextId,
    /// The root context and the interrupt generator of the samples that follow.
    root: ContextId,
    generator: u32,
}

impl Default for Cursor {
    fn default() -> Self {
        Self { timeline: Timeline::default(), previous: NONE, root: NONE, generator: 0 }
    }
}

type Contexts<'a> = (&'a mut CallingContexts, &'a mut ContextCache);

impl Cursor {
    fn prepare<'b>(
        &mut self,
        mut bytes: &'b [u8],
        (contexts, cache): Contexts<'_>,
        chunk: &mut Chunk<'_, 'b>,
    ) -> Result<()> {
        chunk.samples.clear();
        while let Some(&first) = bytes.first() {
            let len = bytes.len();
            self.short_samples(&mut bytes, ShortSample::take, (contexts, cache), chunk.samples);
            let with_period = ShortSample::take_with_period;
            self.short_samples(&mut bytes, with_period, (contexts, cache), chunk.samples);
            if bytes.len() < len {
                continue;
            }
            bytes = &bytes[1..];
            let next = self.timeline.take(&mut bytes).filter(|_| first == RECORD);
            let (time, record) = next.context("a temporary file is damaged")?;
            let (context, unwind) = self.follow(&record, (contexts, cache));
            let (samples_before, generator) = (chunk.samples.len(), self.generator);
            chunk.records.push(Prepared {
                samples_before,
                time,
                record,
                context,
                unwind,
                generator,
            });
        }
        Ok(())
    }

    /// Moves the samples that `take` finds at the start of `bytes`.
    #[inline(always)]
    fn short_samples(
        &mut self,
        bytes: &mut &[u8],
        take: impl Fn(&mut &[u8]) -> Option<ShortSample>,
        (contexts, cache): Contexts<'_>,
        samples: &mut Vec<Sample>,
    ) {
        let mut previous = Path::NONE;
        while let Some(ShortSample { step, stack, period }) = take(bytes) {
            self.timeline.0.0 += step;
            let slot = cache.sample(contexts, (self.root, stack), period.map(u64::from));
            let (context, unwind) = (slot.context, slot.distance_from(&previous));
            previous = slot.path;
            let unwind = unwind.unwrap_or_else(|| contexts.unwind_distance(self.previous, context));
            self.previous = context;
            let (time, generator) = (self.timeline.0, self.generator);
            samples.push(Sample { time, context, unwind, generator, period });
        }
    }

    /// Returns the record's calling context and unwind distance, if it has them.
    fn follow(&mut self, record: &Record<'_>, (contexts, cache): Contexts<'_>) -> (ContextId, u32) {
        let entered = match *record {
            Record::Sample { stack, weight: Weight::Samples(amount) | Weight::Period(amount) } => {
                Some(cache.sample(contexts, (self.root, stack), Some(amount)).context)
            }
            Record::Enter { context } => Some(context),
            Record::SampleSource { root, generator } => {
                (self.root, self.generator) = (root, generator);
                cache.set_generator(contexts, generator);
                None
            }
            Record::Leave { context } => {
                self.previous = contexts.parent(context);
                None
            }
            Record::ThreadEnd => {
                contexts.end_thread();
                None
            }
            _ => None,
        };
        entered.map_or((NONE, 0), |context| {
            let previous = std::mem::replace(&mut self.previous, context);
            (context, contexts.unwind_distance(previous, context))
        })
    }
}

impl Chunk<'_, '_> {
    fn write(
        self,
        writer: &mut EventWriter,
        metrics: &Metrics,
        definitions: &SpoolDefinitions,
    ) -> Result<()> {
        let write_samples = |writer: &mut EventWriter, samples: &[Sample]| {
            samples.iter().try_for_each(|&Sample { time, context, unwind, generator, period }| {
                if let Some(period) = period {
                    writer.attach(&[definitions.added(AddedAttribute::Period, period.into())])?;
                }
                writer.sample(time, context, unwind, generator)
            })
        };
        let mut written = 0;
        for prepared in self.records {
            write_samples(writer, &self.samples[written..prepared.samples_before])?;
            written = prepared.samples_before;
            prepared.write(writer, metrics, definitions)?;
        }
        write_samples(writer, &self.samples[written..])
    }
}

impl Prepared<'_> {
    fn write(
        self,
        writer: &mut EventWriter,
        metrics: &Metrics,
        definitions: &SpoolDefinitions,
    ) -> Result<()> {
        let Self { time, context, unwind, generator, .. } = self;
        match self.record {
            Record::SampleSource { .. } => Ok(()),
            Record::Sample { weight, .. } => {
                let attribute = match weight {
                    Weight::Samples(1) => None,
                    Weight::Samples(count) => {
                        Some(definitions.added(AddedAttribute::Weight, count))
                    }
                    Weight::Period(period) => {
                        Some(definitions.added(AddedAttribute::Period, period))
                    }
                };
                writer.attach(attribute.as_slice())?;
                writer.sample(time, context, unwind, generator)
            }
            Record::Enter { context } => writer.enter(time, context, unwind),
            Record::Attributes(attributes) => writer.attach(&attributes),
            Record::Leave { context } => writer.leave(time, context),
            Record::ThreadBegin { number } => writer.thread_begin(time, THREAD_COMM, number),
            Record::ThreadEnd => writer.thread_end(time, THREAD_COMM),
            Record::Io { handle, number, step } => writer.io(time, handle, number, step),
            Record::CollectiveBegin => writer.collective_begin(time),
            Record::Mpi(record) => writer.mpi(time, record),
            Record::Metric { instance, values } => {
                let (metric, types) = metrics.reference(instance);
                writer.metric(time, metric, types, &values)
            }
        }
    }
}
