//! The spool: an append-only file of checksummed blocks. It stays readable wherever it is
//! truncated.
//!
//! `docs/architecture.md` describes the format.

mod backlog;
mod block;
mod block_writer;
pub mod codec;
mod cut;
mod events;
mod excerpt;
pub mod flight;
mod follower;
mod pause_filter;
mod reader;
mod schedule;
mod sink;
mod skipped_messages;
mod writer;

pub use cut::Cut;
pub use events::{Events, Origin, Sample};
pub use excerpt::Excerpt;
pub use follower::{Follower, Update};
pub use reader::Reader;
pub use schedule::Schedule;
pub use sink::Sink;
pub use writer::Spool;

/// The spool's name in the trace directory.
pub const FILE_NAME: &str = "vesper.spool";

pub const MAGIC: &[u8; 12] = b"VESPER SPOOL";
const VERSION: u32 = 1;
const FILE_HEADER_LEN: usize = MAGIC.len() + size_of::<u32>();

/// The events that `write` puts into a spool.
#[cfg(test)]
pub fn spooled(
    write: impl FnOnce(&mut Sink),
) -> Vec<(crate::clock::Time, crate::event::Event<'static>)> {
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

/// A spool of two blocks that hold whatever they are given.
#[cfg(any(test, feature = "harness"))]
pub fn forge(definitions: &[u8], events: &[u8]) -> Vec<u8> {
    let sealed = |kind, payload: &[u8]| {
        let mut bytes = [&[0; block::HEADER_LEN][..], payload].concat();
        block::seal(kind, &mut bytes);
        bytes
    };
    let blocks =
        [sealed(block::Kind::Definitions, definitions), sealed(block::Kind::Events, events)];
    [MAGIC.as_slice(), &VERSION.to_le_bytes(), &blocks[0], &blocks[1]].concat()
}

#[cfg(test)]
mod tests;
