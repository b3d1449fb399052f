//! The OTF2 properties of the archive, and of nodes, groups, locations and calling contexts.

use std::fmt::Display;

use super::table::table;

/// What merging traces does with an archive property.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merging {
    /// It is a count, and the counts are added.
    Sum,
    /// It is a share, and the greatest is kept.
    Max,
    /// Each distinct value gets a line, unless the merge works out a value of its own.
    Lines,
    /// It describes one input, and is not carried over.
    Omit,
}

use Merging::{Lines, Max, Omit, Sum};

table! {
    /// The name lacks `VESPER::`, as in a spool. One that ends with `_` is followed by a device
    /// or a source.
    ArchiveProperty (Merging) {
        FormatVersion "FORMAT_VERSION" "The version of this layout: 1" Lines;
        Complete "COMPLETE" "`false` if data is missing that could not be counted" Lines;
        IncompleteBecause "INCOMPLETE_BECAUSE" "Why data is missing, one reason on each line" Lines;
        Notices "NOTICES" "The notices that were printed while recording, one on each line" Lines;
        LostRecords "LOST_RECORDS" "The number of records that were dropped" Sum;
        CommandLine "COMMAND_LINE" "The command line of the recording" Lines;
        Host "HOST" "The name of the host" Lines;
        Cost "COST_" "An estimate of the share of the program's time that this source took, such as `0.004`" Max;
        FixedCost "FIXED_COST_" "The part of that which lower rates and windows cannot save" Max;
        Budget "BUDGET" "The share that `--overhead` gave" Max;
        KeepLastNs "KEEP_LAST_NS" "The time that `--keep-last` was given" Lines;
        DiscardedNs "DISCARDED_NS" "With `--keep-last`: how long the recording had run when this trace begins" Lines;

        Clock "CLOCK" "The name of the clock" Lines;
        ClockId "CLOCK_ID" "The boot id, the clock and its time namespace's offset. Traces that share a clock have the same value" Lines;
        ClockReadings "CLOCK_READINGS" "Pairs of `TICK:REAL_TIME`" Lines;
        ClockDeviationNs "CLOCK_DEVIATION_NS" "How far a straight line between two readings may be from the host's real time" Lines;
        RealTimeErrorNs "REAL_TIME_ERROR_NS" "How far the host's real time may be from UTC, or `unknown`" Lines;

        Job "JOB" "With `vesper job`: the id of the batch job" Lines;
        Run "RUN" "With `vesper job`: what tells this launch from others in the job" Lines;
        Launcher "LAUNCHER" "With `vesper job`: the launcher that started the ranks" Lines;
        JobDirectory "JOB_DIRECTORY" "In a part of a job: where the job's trace goes" Omit;
        Rank "RANK" "In the trace of one rank: its number" Omit;
        Part "PART" "In a trace of node-wide sources: which sources it holds" Omit;
        MergedFrom "MERGED_FROM" "In a merged trace: the number of inputs" Omit;
        ClockErrorNs "CLOCK_ERROR_NS" "In a merged trace: how far apart two events of the same moment may lie" Lines;
        Gaps "GAPS" "In a merged trace: when no rank recorded a node's node-wide sources" Lines;
        ExportedFrom "EXPORTED_FROM" "In an exported OTF2 trace: the tool that wrote the original" Lines;

        SamplingEvent "SAMPLING_EVENT" "The perf event that triggered CPU samples" Lines;
        SamplingFrequency "SAMPLING_FREQUENCY" "Samples per second, if a frequency was set" Lines;
        SamplingPeriod "SAMPLING_PERIOD" "Events per sample, if a period was set" Lines;
        KernelSampled "KERNEL_SAMPLED" "Whether time in the kernel was sampled" Lines;
        KernelNotSampledBecause "KERNEL_NOT_SAMPLED_BECAUSE" "Why time in the kernel was not sampled" Lines;
        UnsampledKernelNanoseconds "UNSAMPLED_KERNEL_NANOSECONDS" "The system time that was not sampled" Sum;
        Follow "FOLLOW" "How the command's threads were followed: `inherit` or `filter`" Lines;
        UnsampledNanoseconds "UNSAMPLED_NANOSECONDS" "The CPU time that threads ran after their last sample" Sum;
        RingBytes "RING_BYTES" "The size of each CPU's ring buffer" Lines;
        UnwoundStacks "UNWOUND_STACKS" "How many stacks were unwound" Sum;
        CutStacks "CUT_STACKS" "How many of the unwound stacks go on past what their sample held" Sum;
        JoinedStacks "JOINED_STACKS" "How many of those reach their first frame through inferred callers" Sum;
        UncountedNanoseconds "UNCOUNTED_NANOSECONDS" "The CPU time that threads ran before they had counters" Sum;
        SensorsReadoutIntervalNs "SENSORS_READOUT_INTERVAL_NS" "The time between readings of sensors" Lines;
        EnergyReadoutIntervalNs "ENERGY_READOUT_INTERVAL_NS" "The time between readings of RAPL counters" Lines;
        HealthReadoutIntervalNs "HEALTH_READOUT_INTERVAL_NS" "The time between readings of `--health`" Lines;
        Mpi "MPI" "What `--mpi` kept: `trace` or `summary`" Lines;

        NecReadoutIntervalNs "NEC_READOUT_INTERVAL_NS" "The time between readouts of VE threads" Lines;
        NecCheckIntervalNs "NEC_CHECK_INTERVAL_NS" "The time between checks for new VE threads" Lines;
        NecMetricIntervalNs "NEC_METRIC_INTERVAL_NS" "The time between records of a VE thread's counters" Lines;
        NecSkippedReadouts "NEC_SKIPPED_READOUTS_" "How many readouts of that card were skipped" Sum;

        CudaReadoutIntervalNs "CUDA_READOUT_INTERVAL_NS" "The time between readings of a GPU's activity" Lines;
        CudaCounters "CUDA_COUNTERS_" "Where that GPU's activity came from: `pm`, `gpm` or `nvml`" Lines;
        CudaSm "CUDA_SM" "What was traced on the SMs: `blocks` or `warps`" Lines;
        CudaSmIntervalNs "CUDA_SM_INTERVAL_NS" "The time between windows of SM tracing, or `auto`" Lines;
        CudaSmKernel "CUDA_SM_KERNEL" "The filter that chose the kernels for SM tracing" Lines;
    }
}

impl ArchiveProperty {
    /// What the names have in front of them in a trace.
    pub const PREFIX: &str = "VESPER::";

    pub fn full_name(self) -> String {
        format!("{}{self}", Self::PREFIX)
    }

    /// The name of one that each device has, such as `CUDA_COUNTERS_GPU0`.
    pub fn of_device(self, device: &str) -> String {
        format!("{self}{device}")
    }

    /// Like `from_name`, but it also knows the names that end with a device.
    pub fn find(name: &str) -> Option<Self> {
        let per_device =
            |known: &Self| known.name().ends_with('_') && name.starts_with(known.name());
        Self::from_name(name).or_else(|| Self::ALL.iter().copied().find(per_device))
    }

    pub fn merging(self) -> Merging {
        self.columns().0
    }
}

table! {
    /// Of a location. One that differs between the threads that share a location is left out.
    LocationProperty () {
        Kind "VESPER::KIND" "What the location shows: a word from the table of kinds";
        Device "VESPER::DEVICE" "The name of its accelerator, such as `GPU0` or `VE1`";
        Pid "VESPER::PID" "The id of its process";
        Tid "VESPER::TID" "The id of its thread";
        Rank "VESPER::RANK" "The rank of its process";
        Api "VESPER::API" "Whose calls or ranges it holds, such as `CUDA` or `NVTX`";
        Index "VESPER::INDEX" "The number of its CPU, stream or SM";
    }
}

table! {
    /// Of a process's location group or, if it has none, of the root contexts of its threads.
    ProcessProperty () {
        User "VESPER::USER" "The name of the process's user, or the uid if there is no name";
        Cgroup "VESPER::CGROUP" "The path of its cgroup";
        Job "VESPER::JOB" "The id of its batch job";
        Parent "VESPER::PARENT" "Only of a group: the pid of the process that started it, if that was recorded too";
        Rank "VESPER::RANK" "Its rank";
        Launch "VESPER::LAUNCH" "A number that is equal for the ranks that one launcher's process started, or that one `vesper job` recorded";
    }
}

table! {
    /// Of a calling context.
    ContextProperty () {
        Pid "VESPER::PID" "On the root of a CPU thread: the id of its process";
        Tid "VESPER::TID" "On the root of a CPU thread: its id";
        Inlined "VESPER::INLINED" "1 on the context of an inlined function";
        AllowedCpus "VESPER::ALLOWED_CPUS" "On the root of a CPU thread, as of its last reading: the CPUs that it may run on, such as `0-3,8`";
        CpuNs "VESPER::CPU_NS" "Likewise: its time on a CPU";
        RunnableNs "VESPER::RUNNABLE_NS" "Likewise: the time that it waited for a CPU";
        UserNs "VESPER::USER_NS" "Likewise: its time in user space";
        SystemNs "VESPER::SYSTEM_NS" "Likewise: its time in the kernel";
    }
}

table! {
    /// Of a node in the system tree. A name that ends with `_` is followed by a number.
    NodeProperty () {
        Sysname "UNAME::SYSNAME" "Of a machine: `uname -s`";
        Nodename "UNAME::NODENAME" "Of a machine: `uname -n`";
        Release "UNAME::RELEASE" "Of a machine: `uname -r`";
        Version "UNAME::VERSION" "Of a machine: `uname -v`";
        Machine "UNAME::MACHINE" "Of a machine: `uname -m`";
        BootId "VESPER::BOOT_ID" "Of a machine: the kernel's boot id";
        StartedAt "VESPER::STARTED_AT" "Of a machine: the date and time at which the recording started";
        Recording "VESPER::RECORDING_" "Of a cluster, for each merged recording: its first location, its first calling context, and its first and last tick";

        GpuUuid "CUDA::UUID" "Of a GPU: its UUID";
        GpuModel "CUDA::MODEL" "Of a GPU: its product name";
        GpuDriver "CUDA::DRIVER" "Of a GPU: the driver's version";
        SmTpc "CUDA::SM_TPC" "Of a GPU: the TPC of each SM, separated by commas, with `?` where unknown";
        SmGpc "CUDA::SM_GPC" "Of a GPU: the GPC of each SM, in the same form";
        SmThreads "CUDA::SM_THREADS" "Of a GPU: the most threads on one SM";
        SmBlocks "CUDA::SM_BLOCKS" "Of a GPU: the most blocks on one SM";
        SmRegisters "CUDA::SM_REGISTERS" "Of a GPU: the registers of one SM";
        SmSharedMemory "CUDA::SM_SHARED_MEMORY" "Of a GPU: the bytes of shared memory of one SM";
        ReservedSharedMemory "CUDA::RESERVED_SHARED_MEMORY" "Of a GPU: the bytes of shared memory that the driver takes for each block";
        GpuProcess "CUDA::PROCESS_" "Of a GPU: the name of the process with that pid, which used it";

        VeModel "NEC::MODEL" "Of a VE: `model` in sysfs";
        VeType "NEC::TYPE" "Of a VE: `type` in sysfs";
        VeCores "NEC::NUM_OF_CORE" "Of a VE: `num_of_core` in sysfs";
        VeMemorySize "NEC::MEMORY_SIZE" "Of a VE: `memory_size` in sysfs";
        VeClock "NEC::CLOCK_CHIP" "Of a VE: `clock_chip` in sysfs";
    }
}

impl NodeProperty {
    /// The name of one that ends with a number, such as `CUDA::PROCESS_17`.
    pub fn numbered(self, number: impl Display) -> String {
        format!("{self}{number}")
    }

    /// The number in a name that `numbered` made.
    pub fn number_in(self, name: &str) -> Option<u32> {
        name.strip_prefix(self.name())?.parse().ok()
    }
}
