//! The attributes of spans, samples and other records.

use super::table::table;
use super::unit::{BYTE, COUNT, NANOSECOND, NONE, ONE};

table! {
    /// The meaning is the attribute's description in the trace. A flag is present only if it is 1.
    /// Any accelerator may use those that start with `cuda::`: the prefix stays for old readers.
    AttributeName (&'static str) {
        Weight "vesper::weight" "How many samples this one stands for" COUNT;
        Period "vesper::period" "How many events this sample stands for" COUNT;
        Thread "vesper::thread" "The root context of the record's thread" NONE;
        Tid "vesper::tid" "The thread, where it is not the location's own" NONE;
        Cut "vesper::cut" "1 where a pause has taken a part of the span" ONE;
        WaitStack "vesper::stack" "Where the thread left its CPU" NONE;
        PythonStack "python::stack" "The Python frames of a thread that holds the GIL or waits for it" NONE;
        SyscallResult "syscall::result" "What a call that succeeded returned" NONE;
        SyscallErrno "syscall::errno" "Why a call failed" NONE;

        Calls "mpi::calls" "How many calls the span stands for: tests that found nothing, or a total" COUNT;
        CallTime "mpi::time" "The time within those calls" NANOSECOND;
        Messages "mpi::messages" "The messages of a total" COUNT;
        MpiBytes "mpi::bytes" "What a total, or a call without a message or a collective, has moved" BYTE;
        UnfinishedCall "mpi::unfinished" "1: the call had not returned when its process or the recording ended" ONE;
        Skipped "mpi::skipped" "On a message or a collective: how many like it a pause has dropped since the last" COUNT;
        Source "mpi::source" "The rank of the world that a request, or the messages of a total, come from" NONE;
        Destination "mpi::destination" "The rank of the world that a request, or the messages of a total, go to" NONE;
        Tag "mpi::tag" "The tag of a request that an unfinished call waits for, unless it takes any" NONE;
        Fork "openmp::fork" "1: the first span of a parallel region, on the thread that started it" ONE;

        GridX "cuda::grid_x" "Blocks in the grid" COUNT;
        GridY "cuda::grid_y" "Blocks in the grid" COUNT;
        GridZ "cuda::grid_z" "Blocks in the grid" COUNT;
        BlockX "cuda::block_x" "Threads in a block" COUNT;
        BlockY "cuda::block_y" "Threads in a block" COUNT;
        BlockZ "cuda::block_z" "Threads in a block" COUNT;
        ClusterX "cuda::cluster_x" "Blocks in a cluster" COUNT;
        ClusterY "cuda::cluster_y" "Blocks in a cluster" COUNT;
        ClusterZ "cuda::cluster_z" "Blocks in a cluster" COUNT;
        Registers "cuda::registers" "Registers of a thread" COUNT;
        StaticSharedMemory "cuda::static_shared_memory" "Bytes of a block that the kernel declares" BYTE;
        DynamicSharedMemory "cuda::dynamic_shared_memory" "Bytes of a block that the launch asks for" BYTE;
        Bytes "cuda::bytes" "Bytes copied or set" BYTE;
        Pageable "cuda::pageable" "1: one end of the copy is host memory that is not pinned" ONE;
        Correlation "cuda::correlation" "The same on a call and on the work that it caused, within a process" NONE;
        LaunchStack "cuda::launch_stack" "The stack of the thread that asked for it" NONE;
        Unfinished "cuda::unfinished" "1: the range, or the time that was not watched, was still open when its process or the recording ended" ONE;
        LaunchOnly "cuda::launch_only" "1: this is when the host asked for it, and its duration is unknown" ONE;
        Wait "cuda::wait" "1: the call waits for the GPU" ONE;
        Memory "cuda::memory" "Where the call allocated or freed memory: a GPU's name, `managed` or `pinned`" NONE;
        Address "cuda::address" "The address of that memory" NONE;
        Allocated "cuda::allocated" "Bytes that the call allocated" BYTE;
        Freed "cuda::freed" "Bytes that the call freed" BYTE;

        Ranges "nvtx::ranges" "The NVTX ranges in which the work was launched, one on each line, outermost first" NONE;
        Category "nvtx::category" "The name of the range's category, or else its number" NONE;
        Payload "nvtx::payload" "The range's payload, if it is a whole number that is not negative" NONE;
        PayloadText "nvtx::payload_text" "Any other payload" NONE;
        NcclCommunicator "nccl::communicator" "The hash of the communicator of an NCCL call" NONE;
        NcclBytes "nccl::bytes" "The size of the message of an NCCL call" BYTE;
        NcclGroup "nccl::group" "The same on the NCCL calls of one group and on their GPU work, within a process" NONE;

        Probed "cuda::probed" "1: timed by probes, which can stretch it" ONE;
        Stamped "cuda::stamped" "1: timed without probes, by time stamps before and after it on its stream" ONE;
        EndInferred "cuda::end_inferred" "1: the end is an estimate" ONE;
        Continues "cuda::continues" "1: the kernel was still running, and this is one piece of its time" ONE;
        Launch "cuda::launch" "The number of a probed launch within its process" NONE;
        Sms "cuda::sms" "SMs that the launch was allowed to use" COUNT;
        BlocksPerSm "cuda::blocks_per_sm" "Blocks that fit on an SM together" COUNT;
        Blocks "cuda::blocks" "Blocks that this SM has had" COUNT;
        Warps "cuda::warps" "Warps that this SM has had" COUNT;
        SubCore0 "cuda::sub_core_0_warps" "Warps whose slot is 0 modulo 4" COUNT;
        SubCore1 "cuda::sub_core_1_warps" "Warps whose slot is 1 modulo 4" COUNT;
        SubCore2 "cuda::sub_core_2_warps" "Warps whose slot is 2 modulo 4" COUNT;
        SubCore3 "cuda::sub_core_3_warps" "Warps whose slot is 3 modulo 4" COUNT;
        RemoteAccesses "cuda::remote_accesses" "Accesses of threads to distributed shared memory" COUNT;

        Duration "cuda::duration" "Nanoseconds from the warp's start to its end" NANOSECOND;
        Sm "cuda::sm" "The warp's %smid" NONE;
        WarpSlot "cuda::warp_slot" "The warp's %warpid" NONE;
        SubCore "cuda::sub_core" "Inferred: the warp's slot modulo 4" NONE;
        Lanes "cuda::lanes" "A bit for each lane that had a thread" NONE;
        BlockIndexX "cuda::block_index_x" "The warp's blockIdx" NONE;
        BlockIndexY "cuda::block_index_y" "The warp's blockIdx" NONE;
        BlockIndexZ "cuda::block_index_z" "The warp's blockIdx" NONE;
        FirstThread "cuda::first_thread" "The number, within its block, of the thread in lane 0" NONE;
        ClusterId "cuda::cluster_id" "The number of the warp's cluster within the grid" NONE;
        ClusterRank "cuda::cluster_rank" "The rank of the warp's block within its cluster" NONE;
    }
}

impl AttributeName {
    /// OTF2 has no place for it, so only the manual gives it.
    #[cfg(test)]
    pub fn unit(self) -> &'static str {
        self.columns().0
    }

    /// Whether its value in the trace is a string.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Memory | Self::Ranges | Self::Category | Self::PayloadText)
    }

    /// Whether it is a calling context. What is neither is an unsigned number.
    pub fn is_context(self) -> bool {
        matches!(self, Self::Thread | Self::WaitStack | Self::PythonStack | Self::LaunchStack)
    }

    /// The name without its prefix, such as `grid_x`.
    pub fn short_name(self) -> &'static str {
        self.name().rsplit(':').next().unwrap_or_default()
    }
}
