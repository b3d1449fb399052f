//! Counts the messages and collectives that a pause drops.
//!
//! Sends and receives are matched by their order. A pause can drop one end of a message and keep the
//! other, so the next record that is kept says how many like it are missing.

use rustc_hash::FxHashMap;

use crate::event::{Collective, Message, MpiRecord, TrackId};

/// A program with ever new tags needs no counts for the old ones.
const MAX_CHANNELS: usize = 1 << 20;

/// The communicator, whether it is a send or a blocking collective, and a message's peer and tag.
type Channel = (u32, bool, Option<(u32, u32)>);

#[derive(Default)]
pub struct SkippedMessages(FxHashMap<(TrackId, Channel), u64>);

fn channel(record: &MpiRecord) -> Option<Channel> {
    match record {
        MpiRecord::Send(it) => Some((it.communicator, true, Some((it.peer, it.tag)))),
        MpiRecord::Receive(it) => Some((it.communicator, false, Some((it.peer, it.tag)))),
        MpiRecord::Collective(it) => Some((it.communicator, true, None)),
        MpiRecord::CollectiveComplete(it, _) => Some((it.communicator, false, None)),
        _ => None,
    }
}

impl SkippedMessages {
    /// Returns the record if it `is_kept`.
    pub fn pass(
        &mut self,
        track: TrackId,
        mut record: MpiRecord,
        is_kept: bool,
    ) -> Option<MpiRecord> {
        if let Some((key, skipped)) =
            channel(&record).map(|it| (track, it)).zip(record.skipped_mut())
        {
            if is_kept {
                *skipped = skipped.saturating_add(self.0.remove(&key).unwrap_or(0));
            } else if self.0.len() < MAX_CHANNELS || self.0.contains_key(&key) {
                let count = self.0.entry(key).or_default();
                *count = count.saturating_add(*skipped).saturating_add(1);
            }
        }
        is_kept.then_some(record)
    }

    /// For each channel, one record that counts as much as all that were dropped.
    pub fn records(&self) -> impl Iterator<Item = (TrackId, MpiRecord)> {
        self.0.iter().map(|(&(track, (communicator, is_send, message)), count)| {
            let (skipped, (operation, root, sent, received)) = (count - 1, Default::default());
            let Some((peer, tag)) = message else {
                let it = Collective { operation, communicator, root, sent, received, skipped };
                let record = if is_send {
                    MpiRecord::Collective(it)
                } else {
                    MpiRecord::CollectiveComplete(it, 0)
                };
                return (track, record);
            };
            let it = Message { communicator, peer, tag, bytes: 0, request: None, skipped };
            (track, if is_send { MpiRecord::Send(it) } else { MpiRecord::Receive(it) })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kept_message_keeps_its_place_in_its_channel() {
        let (mut rng, mut skipped) = (fastrand::Rng::with_seed(20), SkippedMessages::default());
        let (mut places, mut counted) = ([0; 3], [0; 3]);
        for tag in (0..500).map(|_| rng.usize(..3)) {
            places[tag] += 1;
            let (communicator, peer, bytes, request) = Default::default();
            let message =
                Message { communicator, peer, tag: tag as u32, bytes, request, skipped: 0 };
            let is_kept = places[tag] % 7 > 3;
            if let Some(mut kept) = skipped.pass(TrackId(0), MpiRecord::Send(message), is_kept) {
                counted[tag] += 1 + *kept.skipped_mut().unwrap();
                assert_eq!(counted[tag], places[tag]);
            }
        }
        assert!(counted.iter().all(|&count| count > 100));
    }
}
