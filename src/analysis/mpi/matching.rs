//! Matches sends with receives, and the calls of each collective, by their order.
//!
//! It holds only what is under way, so its memory does not grow with the length of a trace.

use otf2_sys::*;
use rustc_hash::FxHashMap;

use crate::trace::read::{Collective, Message};

/// More than this many messages or collectives under way means that partners are missing.
const MAX_OPEN: usize = 1 << 21;

/// A thread enters a call.
#[derive(Clone, Copy, Default)]
pub struct Arrival {
    pub stream: u32,
    pub time: u64,
    /// When it would have, if communication took no time.
    pub ideal: u64,
    /// When it last left a call that could have waited.
    pub synchronised: u64,
    /// The start and the end of its last wait, and the stream that caused that.
    pub last_wait: (u64, u64, u32),
}

/// Messages within one channel never overtake each other. Its ends are MPI processes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Channel {
    pub communicator: u32,
    pub from: u32,
    pub to: u32,
    pub tag: u32,
}

/// The number of a channel, and that of a message in it.
pub type MessageId = (u64, u64);

/// A message of which at least one end has started, and not both have completed.
#[derive(Clone, Copy)]
pub struct Flight {
    pub channel: Channel,
    pub bytes: u64,
    pub send: Option<Arrival>,
    pub post: Option<Arrival>,
    pub is_received: bool,
    pub is_send_complete: bool,
}

#[derive(Default)]
pub struct Messages {
    /// Each channel's number, and how many sends and receives have started in it.
    channels: FxHashMap<Channel, (u64, [u64; 2])>,
    next_channel: u64,
    pub flights: FxHashMap<MessageId, Flight>,
}

impl Messages {
    /// Starts one end of a message of the process `own`.
    pub fn start(&mut self, own: u32, message: &Message, is_send: bool, at: Arrival) -> MessageId {
        let (from, to) = if is_send { (own, message.peer) } else { (message.peer, own) };
        let channel = Channel { communicator: message.communicator, from, to, tag: message.tag };
        if self.channels.len() > MAX_OPEN {
            self.channels.retain(|_, (_, [sends, receives])| sends != receives);
        }
        let (number, counts) = self.channels.entry(channel).or_insert_with(|| {
            self.next_channel += 1;
            (self.next_channel, [0; 2])
        });
        let count = &mut counts[usize::from(!is_send)];
        *count = count.wrapping_add(message.skipped).wrapping_add(1);
        let (send, post, is_received, is_send_complete) = Default::default();
        let new =
            Flight { channel, bytes: message.bytes, send, post, is_received, is_send_complete };
        let flight = self.flights.entry((*number, *count)).or_insert(new);
        match is_send {
            true => (flight.send, flight.bytes) = (Some(at), message.bytes),
            false => flight.post = Some(at),
        }
        (*number, *count)
    }

    /// Completes one end. Returns the message as it then is.
    pub fn complete(&mut self, id: MessageId, is_send: bool) -> Option<Flight> {
        let flight = self.flights.get_mut(&id)?;
        *(if is_send { &mut flight.is_send_complete } else { &mut flight.is_received }) = true;
        let is_over = flight.is_received && (flight.is_send_complete || flight.send.is_none());
        if is_over { self.flights.remove(&id) } else { Some(*flight) }
    }

    pub fn is_overfull(&self) -> bool {
        self.flights.len() > MAX_OPEN / 2
    }
}

/// Who must wait for whom in a collective.
#[derive(Clone, Copy, PartialEq)]
pub enum Pattern {
    AllForAll,
    AllForRoot,
    RootForAll,
    /// A scan, in which each rank needs only some of the others.
    Other,
}

impl Pattern {
    pub fn of(collective: &Collective) -> Self {
        match collective.operation.into() {
            OTF2_COLLECTIVE_OP_BCAST | OTF2_COLLECTIVE_OP_SCATTER | OTF2_COLLECTIVE_OP_SCATTERV => {
                Self::AllForRoot
            }
            OTF2_COLLECTIVE_OP_REDUCE | OTF2_COLLECTIVE_OP_GATHER | OTF2_COLLECTIVE_OP_GATHERV => {
                Self::RootForAll
            }
            OTF2_COLLECTIVE_OP_SCAN | OTF2_COLLECTIVE_OP_EXSCAN => Self::Other,
            _ => Self::AllForAll,
        }
    }
}

/// Whether no rank can leave it before all have entered.
pub fn is_barrier(collective: &Collective) -> bool {
    let operation = u32::from(collective.operation);
    operation == OTF2_COLLECTIVE_OP_BARRIER
        || operation == OTF2_COLLECTIVE_OP_ALLREDUCE && collective.bytes() > 0
}

/// One collective, as far as its ranks have arrived.
#[derive(Clone, Copy, Default)]
pub struct Meeting {
    pub arrived: u32,
    left: u32,
    pub last: Arrival,
    pub root: Option<Arrival>,
    pub latest_ideal: u64,
}

/// A communicator, whether the collective blocks, and its number among such. MPI never matches one
/// that blocks with one that does not.
pub type MeetingId = (u32, bool, u64);

#[derive(Default)]
pub struct Collectives {
    /// By communicator, by whether they block, and by process: how many it has entered.
    counts: FxHashMap<(u32, bool, u32), u64>,
    meetings: FxHashMap<MeetingId, Meeting>,
}

impl Collectives {
    /// Of those that block.
    pub fn count(&self, communicator: u32, process: u32) -> u64 {
        self.counts.get(&(communicator, true, process)).copied().unwrap_or(0)
    }

    pub fn enter(
        &mut self,
        own: u32,
        collective: &Collective,
        blocks: bool,
        at: Arrival,
    ) -> MeetingId {
        let count = self.counts.entry((collective.communicator, blocks, own)).or_default();
        *count = count.wrapping_add(collective.skipped).wrapping_add(1);
        let id = (collective.communicator, blocks, *count);
        let meeting = self.meetings.entry(id).or_default();
        meeting.arrived += 1;
        meeting.latest_ideal = meeting.latest_ideal.max(at.ideal);
        meeting.root = meeting.root.or((collective.root == Some(own)).then_some(at));
        if at.time >= meeting.last.time {
            meeting.last = at;
        }
        id
    }

    pub fn get(&self, id: MeetingId) -> Meeting {
        self.meetings.get(&id).copied().unwrap_or_default()
    }

    /// `members` is how many of the communicator's ranks were recorded.
    pub fn leave(&mut self, id: MeetingId, members: u32) {
        let Some(meeting) = self.meetings.get_mut(&id) else { return };
        meeting.left += 1;
        if meeting.left >= members {
            self.meetings.remove(&id);
        }
    }

    pub fn is_overfull(&self) -> bool {
        self.meetings.len() > MAX_OPEN / 2
    }
}
