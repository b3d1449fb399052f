//! Helpers for unit tests.

use crate::clock::Time;
use crate::event::Event;
use crate::spool::{Events, Reader, Sink, Spool};

/// The events that `write` puts into a spool.
pub fn spooled(write: impl FnOnce(&mut Sink)) -> Vec<(Time, Event<'static>)> {
    let ((spool, mut sink), file) = (Spool::new(), tempfile::tempfile().unwrap());
    let writer = spool.write_to(file.try_clone().unwrap()).unwrap();
    write(&mut sink);
    sink.close();
    writer.join().unwrap().unwrap();
    let mut all = Vec::new();
    let visit = |events: &mut Events<'_>| {
        all.extend(std::iter::from_fn(|| events.take()));
        Ok(())
    };
    Reader::new(&file).unwrap().events(visit).unwrap();
    all
}

/// Seeded copies of `sample`, each with a few bytes changed, dropped or cut off.
pub fn mutations(sample: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(7);
    (0..2000).map(move |_| {
        let mut bytes = sample.to_vec();
        for _ in 0..rng.usize(1..4) {
            let Some(at) = rng.choice(0..bytes.len()) else { break };
            match rng.u8(..8) {
                0 => bytes.truncate(at),
                1 => _ = bytes.remove(at),
                2 => bytes[at] = 0xff,
                3 => bytes[at] = sample[rng.usize(..sample.len())],
                _ => bytes[at] = rng.u8(..),
            }
        }
        bytes
    })
}
