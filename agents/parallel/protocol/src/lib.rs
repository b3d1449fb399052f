//! What the agent for MPI, OpenMP and Kokkos tells the recorder.
//!
//! The agent reports what it sees, and the recorder keeps track of requests. Sites and
//! communicators are sent once, and are numbered in the order in which they are sent. Times are
//! nanoseconds on `CLOCK_MONOTONIC_RAW`.

#![allow(missing_docs, reason = "most fields are named as in MPI")]

mod encode;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

pub use encode::Output;

/// The most sites, and the most communicators, of one process.
pub const MAX_DEFINITIONS: usize = 1 << 18;
pub const MAX_NAME_LEN: usize = 1024;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Settings {
    pub with_mpi: bool,
    pub with_openmp: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Message<'a> {
    /// A call that has returned, or a piece of a thread's time in a parallel region.
    Span {
        thread: u32,
        site: u32,
        start: u64,
        nanoseconds: u64,
        steps: Cow<'a, [Step]>,
    },
    /// A call that may block. It is sent beforehand, so that a hang shows.
    Begin {
        thread: u32,
        site: u32,
        start: u64,
        steps: Cow<'a, [Step]>,
    },
    End {
        thread: u32,
        nanoseconds: u64,
        steps: Cow<'a, [Step]>,
    },
    Site(Activity<'a>, Caller<'a>),
    /// A line of the process's memory map.
    Mapping(&'a [u8]),
    /// `launch` is the launcher's name for this start of the program, if it has one.
    World {
        rank: u32,
        size: u32,
        launch: &'a str,
    },
    Communicator(Communicator),
    /// Why something is not traced.
    Notice(&'a str),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Activity<'a> {
    /// The name of a call.
    Mpi(&'a str),
    OpenMp(OpenMpState),
    /// The label of a kernel or a region.
    Kokkos(&'a str),
}

/// What a thread does in a parallel region.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum OpenMpState {
    Work,
    Barrier,
    Lock,
    /// A barrier of a region that has tasks. Threads run those there, so it need not be a wait.
    Tasks,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Caller<'a> {
    Unknown,
    /// A return address.
    Native(u64),
    Python {
        function: &'a str,
        file: &'a str,
        line: u32,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Communicator {
    /// Ranks of the world. An inter-communicator has both groups, that of the lower leader first.
    pub members: Vec<u32>,
    /// Where the ranks that name peers start among the members.
    pub first_peer: u32,
    /// How many communicators with these members were created before it, counting the world. All
    /// members count alike, so this identifies it without a message. `None` if that was not seen.
    pub ordinal: Option<u32>,
}

/// The other end of a message. `peer` and `tag` are negative for a wildcard.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Envelope {
    pub communicator: u32,
    pub peer: i32,
    pub tag: i32,
}

/// What a receive got.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Status {
    /// Negative if there was no message.
    pub source: i32,
    pub tag: i32,
    pub bytes: u64,
    pub is_cancelled: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Transfer {
    Send(Envelope, u64),
    Receive(Envelope),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Step {
    /// What a blocking call sends, or waits for.
    Transfer(Transfer),
    Received {
        communicator: u32,
        status: Status,
    },
    /// A new request. `transfer` is `None` if its peer is `MPI_PROC_NULL`, or cannot be named.
    Request {
        handle: u64,
        is_persistent: bool,
        transfer: Option<Transfer>,
    },
    Start(u64),
    Await(u64),
    /// A send's status has only `is_cancelled`.
    Complete(u64, Option<Status>),
    Free(u64),
    /// `operation` is numbered as in OTF2. One that does not block has the handle of its request.
    Collective {
        operation: u8,
        communicator: u32,
        root: Option<u32>,
        sent: u64,
        received: u64,
        request: Option<u64>,
    },
    /// What a call of any other kind moves.
    Bytes(u64),
    /// The span stands for this many tests that found nothing, and that took this long in all.
    Polls {
        count: u64,
        nanoseconds: u64,
    },
    /// The call returned an error, so none of its steps count.
    Failed,
    /// The span is the first of a parallel region.
    Fork,
}
