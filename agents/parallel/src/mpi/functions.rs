//! The MPI functions that are wrapped, and where their arguments are. Numbers are positions.

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Blocking,
    Immediate,
    Persistent,
}

/// Which of its requests a wait or a test completes.
#[derive(Clone, Copy, PartialEq)]
pub enum Completes {
    One,
    All,
    Any,
    Several,
}

/// How many bytes a rank gives to a collective or gets from it.
#[derive(Clone, Copy, PartialEq)]
pub enum Amount {
    Nothing,
    /// A count, followed by its type.
    Block(usize),
    /// The same for each rank.
    BlockForEach(usize),
    /// An array of counts, and their type.
    Blocks(usize, usize),
    /// The block that follows this buffer, unless that is `MPI_IN_PLACE`.
    UnlessInPlace(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Collective {
    /// As OTF2 numbers it.
    pub operation: u8,
    pub communicator: usize,
    pub has_root: bool,
    /// What each rank sends and receives. Only arguments that all ranks must give are read.
    pub sent: Amount,
    pub received: Amount,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Init,
    Finalize,
    /// Sessions are not traced.
    Session,
    Send(Mode),
    Receive(Mode),
    /// With its source, which the tag, the communicator and the status or request follow.
    Exchange(Mode, usize),
    /// With its status. One that matches takes the message, and so counts as the receive.
    Probe {
        is_test: bool,
        matches: bool,
        status: usize,
    },
    Complete {
        which: Completes,
        is_test: bool,
    },
    Start,
    StartAll,
    FreeRequest,
    Collective(Mode, Collective),
    /// With the new communicator. `is_collective` says that all of the first argument's ranks call.
    Create {
        new: usize,
        is_collective: bool,
    },
    /// The duplicate cannot be asked anything until its request is complete.
    DuplicateLater {
        new: usize,
    },
    FreeCommunicator,
    /// A span, with the count and the type of what it moves.
    Other(Option<(usize, usize)>),
}

/// Each of these has a wrapper of its own, in which the kind is a constant.
pub const FREQUENT: [Kind; 7] = [
    Kind::Send(Mode::Blocking),
    Kind::Send(Mode::Immediate),
    Kind::Receive(Mode::Blocking),
    Kind::Receive(Mode::Immediate),
    Kind::Complete { which: Completes::One, is_test: false },
    Kind::Complete { which: Completes::One, is_test: true },
    Kind::Complete { which: Completes::All, is_test: false },
];

pub const CREATE_HANDLE: u8 = 17;
pub const DESTROY_HANDLE: u8 = 18;

/// Their names lack `MPI_`.
pub fn all() -> Vec<(String, Kind)> {
    use Completes::*;
    use Mode::*;
    let probe = |is_test, matches, status| Kind::Probe { is_test, matches, status };
    let complete = |which, is_test| Kind::Complete { which, is_test };
    let create = |new| Kind::Create { new, is_collective: true };
    let moves = |count, datatype| Kind::Other(Some((count, datatype)));
    let rows = [
        ("Init Init_thread", Kind::Init),
        ("Finalize", Kind::Finalize),
        ("Session_init", Kind::Session),
        ("Send Ssend Bsend Rsend", Kind::Send(Blocking)),
        ("Isend Issend Ibsend Irsend", Kind::Send(Immediate)),
        ("Send_init Ssend_init Bsend_init Rsend_init", Kind::Send(Persistent)),
        ("Recv", Kind::Receive(Blocking)),
        ("Irecv", Kind::Receive(Immediate)),
        ("Recv_init", Kind::Receive(Persistent)),
        ("Sendrecv", Kind::Exchange(Blocking, 8)),
        ("Sendrecv_replace", Kind::Exchange(Blocking, 5)),
        ("Isendrecv", Kind::Exchange(Immediate, 8)),
        ("Isendrecv_replace", Kind::Exchange(Immediate, 5)),
        ("Probe", probe(false, false, 3)),
        ("Iprobe", probe(true, false, 4)),
        ("Mprobe", probe(false, true, 4)),
        ("Improbe", probe(true, true, 5)),
        ("Wait", complete(One, false)),
        ("Waitall", complete(All, false)),
        ("Waitany", complete(Any, false)),
        ("Waitsome", complete(Several, false)),
        ("Test", complete(One, true)),
        ("Testall", complete(All, true)),
        ("Testany", complete(Any, true)),
        ("Testsome", complete(Several, true)),
        ("Start", Kind::Start),
        ("Startall", Kind::StartAll),
        ("Request_free", Kind::FreeRequest),
        ("Comm_dup", create(1)),
        ("Comm_create Comm_dup_with_info Cart_sub Intercomm_merge", create(2)),
        ("Comm_split", create(3)),
        ("Comm_split_type", create(4)),
        ("Cart_create Graph_create Intercomm_create", create(5)),
        ("Dist_graph_create", create(8)),
        ("Dist_graph_create_adjacent", create(9)),
        ("Comm_create_group", Kind::Create { new: 3, is_collective: false }),
        ("Comm_create_from_group", Kind::Create { new: 4, is_collective: false }),
        ("Comm_idup", Kind::DuplicateLater { new: 1 }),
        ("Comm_idup_with_info", Kind::DuplicateLater { new: 2 }),
        ("Comm_free Comm_disconnect", Kind::FreeCommunicator),
        ("Put Get Accumulate Rput Rget Raccumulate", moves(1, 2)),
        (
            "File_read File_write File_read_all File_write_all File_read_shared File_write_shared \
             File_read_ordered File_write_ordered File_iread File_iwrite File_iread_all \
             File_iwrite_all File_iread_shared File_iwrite_shared File_read_all_begin \
             File_write_all_begin File_read_ordered_begin File_write_ordered_begin",
            moves(2, 3),
        ),
        (
            "File_read_at File_write_at File_read_at_all File_write_at_all File_iread_at \
             File_iwrite_at File_iread_at_all File_iwrite_at_all File_read_at_all_begin \
             File_write_at_all_begin",
            moves(3, 4),
        ),
        (
            "File_open File_close File_delete File_sync File_set_view File_set_size File_set_info \
             File_set_atomicity File_preallocate File_seek_shared File_read_all_end \
             File_write_all_end File_read_at_all_end File_write_at_all_end File_read_ordered_end \
             File_write_ordered_end Mrecv Imrecv Cancel Buffer_detach Comm_spawn \
             Comm_spawn_multiple Comm_accept Comm_connect Win_create Win_allocate \
             Win_allocate_shared Win_create_dynamic Win_free Win_fence Win_start Win_complete \
             Win_post Win_wait Win_lock Win_unlock Win_lock_all Win_unlock_all Win_flush \
             Win_flush_all Win_flush_local Win_flush_local_all Fetch_and_op Compare_and_swap \
             Get_accumulate Rget_accumulate Neighbor_allgather Neighbor_allgatherv \
             Neighbor_alltoall Neighbor_alltoallv Neighbor_alltoallw Ineighbor_allgather \
             Ineighbor_allgatherv Ineighbor_alltoall Ineighbor_alltoallv Ineighbor_alltoallw",
            Kind::Other(None),
        ),
    ];
    let named =
        |(names, kind): (&'static str, Kind)| names.split(' ').map(move |n| (n.into(), kind));
    rows.into_iter().flat_map(named).chain(collectives()).collect()
}

fn collectives() -> impl Iterator<Item = (String, Kind)> {
    use Amount::*;
    // In OTF2's order. A root comes right before the communicator.
    let rows = [
        ("Barrier", 0, false, Nothing, Nothing),
        ("Bcast", 4, true, Nothing, Block(1)),
        ("Gather", 7, true, UnlessInPlace(0), Nothing),
        ("Gatherv", 8, true, UnlessInPlace(0), Nothing),
        ("Scatter", 7, true, Nothing, UnlessInPlace(3)),
        ("Scatterv", 8, true, Nothing, UnlessInPlace(4)),
        ("Allgather", 6, false, Block(4), BlockForEach(4)),
        ("Allgatherv", 7, false, UnlessInPlace(0), Blocks(4, 6)),
        ("Alltoall", 6, false, BlockForEach(4), BlockForEach(4)),
        ("Alltoallv", 8, false, Nothing, Blocks(5, 7)),
        ("Alltoallw", 8, false, Nothing, Nothing),
        ("Allreduce", 5, false, Block(2), Block(2)),
        ("Reduce", 6, true, Block(2), Nothing),
        ("Reduce_scatter", 5, false, Blocks(2, 3), Nothing),
        ("Scan", 5, false, Block(2), Block(2)),
        ("Exscan", 5, false, Block(2), Block(2)),
        ("Reduce_scatter_block", 5, false, BlockForEach(2), Block(2)),
    ];
    (0..).zip(rows).flat_map(|(operation, (name, communicator, has_root, sent, received))| {
        let collective = Collective { operation, communicator, has_root, sent, received };
        [
            (name.into(), Kind::Collective(Mode::Blocking, collective)),
            (format!("I{}", name.to_lowercase()), Kind::Collective(Mode::Immediate, collective)),
        ]
    })
}

impl Kind {
    /// Whether a call can wait for long.
    #[inline(always)]
    pub fn may_block(self) -> bool {
        match self {
            Self::Send(mode)
            | Self::Receive(mode)
            | Self::Exchange(mode, _)
            | Self::Collective(mode, _) => mode == Mode::Blocking,
            Self::Probe { is_test, .. } | Self::Complete { is_test, .. } => !is_test,
            Self::Finalize | Self::Create { .. } | Self::FreeCommunicator | Self::Other(_) => true,
            Self::Init
            | Self::Session
            | Self::Start
            | Self::StartAll
            | Self::FreeRequest
            | Self::DuplicateLater { .. } => false,
        }
    }

    #[inline(always)]
    pub fn is_test(self) -> bool {
        matches!(self, Self::Probe { is_test: true, .. } | Self::Complete { is_test: true, .. })
    }
}
