//! The metrics that have fixed names, and the families whose names come from the machine.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::table::table;
use super::unit::*;

/// How a metric's readings are to be understood. Spools store a variant as its position, so a new
/// one goes at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum MetricKind {
    /// A `u64` that has been counted up since the first reading.
    Count,
    /// An `f64` that has been summed since the first reading.
    Total,
    /// An `f64` that says nothing of the time between readings.
    Point,
    /// An `f64` that is the mean since the previous reading.
    Mean,
    /// An `i64` that holds until the next reading.
    State,
    /// An `i64` that says nothing of the time between readings.
    Signed,
    /// The same as a `u64`.
    Unsigned,
}

use MetricKind::{Count, Mean, Point, State, Total, Unsigned};

table! {
    /// The meaning is the metric's description in the trace.
    MetricName (&'static str, MetricKind) {
        Cpu "CPU" "The CPU that the thread is on, or -1" CPU_ID, State;
        Recording "vesper::recording" "1 while the recording is on, and 0 while it is paused" ONE, State;
        LostRecords "vesper::lost_records" "Records that were dropped before they reached the trace" COUNT, Count;
        TimeEnabled "time_enabled" "How long the perf event was enabled" NANOSECOND, Count;
        TimeRunning "time_running" "How long the perf event was counting" NANOSECOND, Count;

        UserTime "process::user_time" "CPU time in user space" NANOSECOND, Count;
        SystemTime "process::system_time" "CPU time in the kernel" NANOSECOND, Count;
        RunnableTime "process::runnable_time" "Time that its threads waited for a CPU" NANOSECOND, Count;
        MinorFaults "process::minor_faults" "Page faults that needed no I/O" COUNT, Count;
        MajorFaults "process::major_faults" "Page faults that needed I/O" COUNT, Count;
        ReadBytes "process::read_bytes" "Bytes that it, and the children that it waited for, got from read and similar calls" BYTE, Count;
        WrittenBytes "process::written_bytes" "The same for write" BYTE, Count;
        IoCalls "process::io_calls" "The number of those calls" COUNT, Count;
        ResidentMemory "process::resident_memory" "Its resident set size" BYTE, Unsigned;
        MemoryLimit "process::memory_limit" "The limit of its cgroup, or else the host's memory" BYTE, Unsigned;
        MemoryAvailable "process::memory_available" "What is left of that, counting the page cache as free" BYTE, Unsigned;
        CpuLimit "process::cpu_limit" "Its cgroup's quota of CPU time, if it has one" "CPUs", Point;
        ThrottledTime "process::throttled_time" "Time that the quota stopped the cgroup, summed over CPUs" NANOSECOND, Count;

        CpuFrequency "node::cpu_frequency" "CPU clock, mean over CPUs" MEGAHERTZ, Point;
        CpuFrequencyMin "node::cpu_frequency_min" "Clock of the slowest CPU" MEGAHERTZ, Point;
        CpuFrequencyMax "node::cpu_frequency_max" "Clock of the fastest CPU" MEGAHERTZ, Point;
        PackageThrottledTime "node::package_throttled_time" "Time that a package was throttled for its temperature, mean over packages" NANOSECOND, Total;
        CoreThrottledTime "node::core_throttled_time" "The same for a core, mean over cores" NANOSECOND, Total;
        ThrottlingEvents "node::throttling_events" "How often a package or a core became too hot" COUNT, Total;
        NodeMemoryAvailable "node::memory_available" "Memory that programs can get without swapping" BYTE, Point;
        SwapUsed "node::swap_used" "Swap space in use" BYTE, Point;
        CpuPressure "node::cpu_pressure" "Time in which some task waited for a CPU" NANOSECOND, Total;
        MemoryPressure "node::memory_pressure" "Time in which some task waited for memory" NANOSECOND, Total;
        IoPressure "node::io_pressure" "Time in which some task waited for I/O" NANOSECOND, Total;

        VeUserCycles "nec::user_cycles" "Cycles that the thread ran (USRCC)" CYCLES, Count;
        VeVectorInstructions "nec::vector_instructions" "Vector instructions (PMC01 in mode 0)" COUNT, Count;
        VeMflops "nec::mflops" "Floating-point operations while on a core" "MFLOP/s", Point;
        VeMops "nec::mops" "Operations while on a core" "MOP/s", Point;
        VeVectorOperationRatio "nec::vector_operation_ratio" "Share of operations that are vector elements" ONE, Point;
        VeAverageVectorLength "nec::average_vector_length" "Elements in a vector instruction" "elements", Point;
        VeVectorTime "nec::vector_time" "Share of cycles in vector instructions" ONE, Point;
        VeL1MissShare "nec::l1_miss_share" "Share of cycles lost to L1 misses" ONE, Point;
        VePower "nec::power" "Card power: two measured rails, and an estimated 5 W for the rest" WATT, Point;
        VeTemperature "nec::temperature" "The hottest of a VE1's or VE2's sensors 14 to 28" CELSIUS, Point;

        GpuPowerCapped "cuda::power_capped" "1 while the power limit holds the clocks down" ONE, Point;
        GpuThermalSlowdown "cuda::thermal_slowdown" "1 while the temperature holds the clocks down" ONE, Point;
        GpuHardwareSlowdown "cuda::hardware_slowdown" "1 while the hardware at least halves the clocks, for heat or power" ONE, Point;
        GpuClocksSet "cuda::clocks_set" "1 while a setting, or another GPU of its group, holds the clocks down" ONE, Point;
        GpuCorrectedErrors "cuda::ecc_corrected" "Memory errors that ECC has corrected" COUNT, Total;
        GpuUncorrectedErrors "cuda::ecc_uncorrected" "Memory errors that ECC could not correct" COUNT, Total;
        GpuXid "cuda::xid" "One reading for each critical Xid error: its number" NONE, Unsigned;
        NvlinkReceived "cuda::nvlink_received" "Data into the GPU, over all NVLinks" BYTE, Total;
        NvlinkSent "cuda::nvlink_sent" "Data out of the GPU, over all NVLinks" BYTE, Total;

        SmActive "cuda::sm_active" "Share of time in which an SM had a warp, mean over SMs" ONE, Mean;
        SmActiveMin "cuda::sm_active_min" "Share of time in which the least busy SM had a warp" ONE, Mean;
        SmActiveMax "cuda::sm_active_max" "Share of time in which the most busy SM had a warp" ONE, Mean;
        SmOccupancy "cuda::sm_occupancy" "Share of warp slots in use, mean over SMs" ONE, Point;
        ResidentWarps "cuda::resident_warps" "Warps on an SM, mean over SMs" "warps", Mean;
        GpuInstructions "cuda::instructions" "Warp instructions of all SMs" PER_SECOND, Mean;
        TensorActive "cuda::tensor_active" "Share of time in which the tensor cores were busy" ONE, Mean;
        GpuMemoryRead "cuda::memory_read" "Traffic from device memory" BYTES_PER_SECOND, Mean;
        GpuMemoryWrite "cuda::memory_write" "Traffic to device memory" BYTES_PER_SECOND, Mean;
        GpuMemoryReadShare "cuda::memory_read_share" "Share of the memory's bandwidth that reads used" ONE, Mean;
        GpuMemoryWriteShare "cuda::memory_write_share" "Share of the memory's bandwidth that writes used" ONE, Mean;
        GpuMemoryBandwidthUsed "cuda::memory_bandwidth_used" "Share of the memory's bandwidth" ONE, Point;
        PcieRead "cuda::pcie_read" "PCIe traffic into the GPU" BYTES_PER_SECOND, Mean;
        PcieWrite "cuda::pcie_write" "PCIe traffic out of the GPU" BYTES_PER_SECOND, Mean;
        GpuUtilization "cuda::gpu_utilization" "Share of the driver's last period in which any kernel ran" ONE, Point;
        GpuMemoryUtilization "cuda::memory_utilization" "Share of the driver's last period in which memory was accessed" ONE, Point;
        GpuPower "cuda::power" "Board power" WATT, Point;
        GpuEnergy "cuda::energy" "Board energy" JOULE, Total;
        SmClock "cuda::sm_clock" "SM clock" MEGAHERTZ, Point;
        GpuMemoryClock "cuda::memory_clock" "Memory clock" MEGAHERTZ, Point;
        GpuTemperature "cuda::temperature" "Chip temperature" CELSIUS, Point;
        GpuMemoryUsed "cuda::memory_used" "Device memory in use" BYTE, Point;
        GpuProcessMemory "cuda::process_memory" "Device memory of the process; 0 once it has left, and -1 if unknown" BYTE, State;
        DeviceAllocated "cuda::allocated_device" "Device memory that the process has allocated, on all GPUs" BYTE, State;
        ManagedAllocated "cuda::allocated_managed" "Managed memory that the process has allocated" BYTE, State;
        PinnedAllocated "cuda::allocated_pinned" "Host memory that the process has pinned" BYTE, State;
        GpuPageFaults "cuda::gpu_page_faults" "Groups of page faults that GPUs had in the process's managed memory" COUNT, Count;
        CpuPageFaults "cuda::cpu_page_faults" "Page faults that CPUs had in the process's managed memory" COUNT, Count;
    }
}

impl MetricName {
    pub fn unit(self) -> &'static str {
        self.columns().0
    }

    pub fn kind(self) -> MetricKind {
        self.columns().1
    }

    /// Whether a timeline shows it from the start. A device's other metrics start folded away.
    pub fn is_prominent(self) -> bool {
        use MetricName::*;
        matches!(
            self,
            ResidentMemory
                | SmActive
                | GpuUtilization
                | GpuPower
                | VeMflops
                | VeAverageVectorLength
                | VePower
        )
    }

    /// Whether it is a part of a process's resource usage.
    pub fn is_resource_usage(self) -> bool {
        (Self::UserTime..=Self::ThrottledTime).contains(&self)
    }

    /// Whether it is about the recording itself, and not about the program or the machine.
    pub fn is_about_recording(self) -> bool {
        matches!(self, Self::Recording | Self::LostRecords)
    }
}

table! {
    /// Metrics whose names come from the machine. The name is their prefix.
    MetricFamily () {
        Hwmon "hwmon::" "A sensor of the kernel's hardware monitoring class, as `CHIP::LABEL`";
        Rapl "rapl::" "The energy of a RAPL zone";
        Numa "numa::" "Of a NUMA node, as `NODE::memory_used`, `NODE::local_pages` or `NODE::remote_pages`";
        InfiniBand "infiniband::" "Of a port, as `DEVICE:PORT::received`, `::sent`, `::send_wait` or `::errors`";
        Network "network::" "Of an interface, as `NAME::received`, `NAME::sent` or `NAME::errors`";
        VeCounter "nec::" "A raw counter of a Vector Engine thread";
        PmSampling "cuda::" "A metric that `--cuda-metric` named";
    }
}

impl MetricFamily {
    /// The name of one metric of the family.
    pub fn member(self, name: impl Display) -> String {
        format!("{self}{name}")
    }
}
