//! What an MPI call did. Spools hold these types, and the reader of traces gives them too.

use serde::{Deserialize, Serialize};

/// A peer or a root is a rank of the communicator in a spool, as it is in OTF2. The reader turns it
/// into a position among the trace's MPI processes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum MpiRecord {
    /// At the start of the call that sends.
    Send(Message),
    /// At the end of the call that completes the receive.
    Receive(Message),
    /// A non-blocking receive has started, with this request.
    ReceivePosted(u64),
    SendComplete(u64),
    Cancelled(u64),
    /// At the end of the call.
    Collective(Collective),
    /// A call that never returned was waiting for a transfer with this rank of the world. A wildcard
    /// is `u32::MAX`.
    Awaits {
        is_send: bool,
        rank: u32,
        tag: u32,
    },
    /// A non-blocking collective has started, with this request.
    CollectivePosted(u64),
    /// At the end of the call that completes that request.
    CollectiveComplete(Collective, u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub communicator: u32,
    pub peer: u32,
    pub tag: u32,
    pub bytes: u64,
    /// `None` for a blocking call.
    pub request: Option<u64>,
    /// How many messages of this communicator, peer, tag and direction a pause has dropped since
    /// the last one that was kept. Messages are matched by their order, so that must be known.
    pub skipped: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Collective {
    /// An `OTF2_CollectiveOp`.
    pub operation: u8,
    pub communicator: u32,
    pub root: Option<u32>,
    pub sent: u64,
    pub received: u64,
    /// As for a message, of this communicator's blocking or non-blocking collectives.
    pub skipped: u64,
}

/// One start of an MPI program.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Launch {
    /// The same on all of its ranks.
    pub name: String,
    pub size: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Communicator {
    pub launch: Launch,
    /// Ranks of the world.
    pub members: Vec<u32>,
    /// How many with these members were created before it, if that is known.
    pub ordinal: Option<u32>,
}

impl Collective {
    /// What reports count for it.
    pub fn bytes(&self) -> u64 {
        self.sent.max(self.received)
    }
}

impl MpiRecord {
    pub fn communicator_mut(&mut self) -> Option<&mut u32> {
        match self {
            Self::Send(message) | Self::Receive(message) => Some(&mut message.communicator),
            Self::Collective(collective) | Self::CollectiveComplete(collective, _) => {
                Some(&mut collective.communicator)
            }
            _ => None,
        }
    }

    pub fn skipped_mut(&mut self) -> Option<&mut u64> {
        match self {
            Self::Send(message) | Self::Receive(message) => Some(&mut message.skipped),
            Self::Collective(collective) | Self::CollectiveComplete(collective, _) => {
                Some(&mut collective.skipped)
            }
            _ => None,
        }
    }

    /// Whether it stands at the start of its call, and not at the end.
    pub fn is_at_start(&self) -> bool {
        matches!(
            self,
            Self::Send(_)
                | Self::ReceivePosted(_)
                | Self::CollectivePosted(_)
                | Self::Awaits { .. }
        )
    }
}
