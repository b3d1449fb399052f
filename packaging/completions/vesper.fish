# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_vesper_global_optspecs
    string join \n h/help V/version
end

function __fish_vesper_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_vesper_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_vesper_using_subcommand
    set -l cmd (__fish_vesper_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c vesper -n "__fish_vesper_needs_command" -s h -l help -d 'Print help'
complete -c vesper -n "__fish_vesper_needs_command" -s V -l version -d 'Print version'
complete -c vesper -n "__fish_vesper_needs_command" -f -a "record" -d 'Record a command, a running process or the whole machine (the default)'
complete -c vesper -n "__fish_vesper_needs_command" -f -a "report" -d 'Show where the time went, as text, as JSON or as an HTML page with a timeline'
complete -c vesper -n "__fish_vesper_needs_command" -f -a "export" -d 'Convert a trace for Perfetto, the Firefox Profiler, pprof, pandas and others'
complete -c vesper -n "__fish_vesper_needs_command" -f -a "ctl" -d 'Watch, start, pause or mark a running recording, or take a snapshot of it'
complete -c vesper -n "__fish_vesper_needs_command" -f -a "job" -d 'Record a parallel job: run it on every rank, and get one trace of all ranks'
complete -c vesper -n "__fish_vesper_needs_command" -f -a "merge" -d 'Merge several traces, or the parts that a job\'s ranks left, into one trace'
complete -c vesper -n "__fish_vesper_needs_command" -f -a "recover" -d 'Write the trace of a recording that was killed, or that ran with --no-convert'
complete -c vesper -n "__fish_vesper_needs_command" -f -a "topology" -d 'Show the CPUs, the Vector Engines, and each GPU\'s GPCs, TPCs and SMs'
complete -c vesper -n "__fish_vesper_needs_command" -f -a "doctor" -d 'Check what you can record on this machine, and how to fix what you cannot'
complete -c vesper -n "__fish_vesper_using_subcommand record" -s o -l output-trace -l output -d 'The trace directory; may contain {DATE}, {HOSTNAME} and {ENV=VAR} [default: vesper_trace_{DATE}]' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l max-size -d 'Stop recording once the trace has about this size, like 500M. COMMAND keeps running' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l overhead -d 'Choose rates and windows so that recording costs the program about this share of its time, like 1%' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -s p -l pid -d 'Attach to a running process and its descendants. With -a or -A, stop when it ends' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -s k -l clockid -d 'The clock for the trace\'s timestamps' -r -f -a "monotonic-raw\t''
monotonic\t''
boottime\t''
realtime\t''
tai\t''"
complete -c vesper -n "__fish_vesper_using_subcommand record" -l dwarf -d 'Where to look for debug information, which gives source lines and inlined functions' -r -f -a "none\t'Function names alone'
local\t'Files on this machine'
full\t'Also the servers in DEBUGINFOD_URLS'"
complete -c vesper -n "__fish_vesper_using_subcommand record" -s m -l mmap-pages -d 'The size of each perf ring buffer in pages, a power of two [default: 512 KiB or more]' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -s U -l as-user -d 'Run COMMAND as USER, and make USER the trace\'s owner' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l delay -d 'Start recording after this long' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l start-on-file -d 'Start recording when this file appears, and pause when it is removed' -r -F
complete -c vesper -n "__fish_vesper_using_subcommand record" -l window -d 'Record for the time ON in every PERIOD, like 10s/10min. The windows follow the wall clock, so all nodes record together' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l duration -d 'Stop recording this long after it first starts. COMMAND keeps running' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l keep-last -d 'Keep only the last TIME or SIZE of the recording, like 10min or 500M' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l snapshot-on -d 'Take a snapshot on: failure, gpu-idle=TIME, ve-idle=TIME, no-progress=TIME or no-output=TIME; may be repeated' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -s e -l event -d 'The event that triggers samples [default: cycles, else cpu-clock]' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -s F -l frequency -d 'Samples per second [default: 997]' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -s c -l count -d 'Take a sample every COUNT events; for cpu-clock, every COUNT nanoseconds' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l unwind -d 'How call stacks are unwound [default: auto]' -r -f -a "auto\t'By DWARF tables, and by the frame pointer where code has none'
fp\t'By frame pointers, in the kernel; cheap, but wrong for code without them'
dwarf\t'By DWARF tables alone'"
complete -c vesper -n "__fish_vesper_using_subcommand record" -l stack-size -d 'Copy this many bytes of stack with each sample, up to 63K, and infer no callers beyond them [default: 16K to 63K, as the ring buffers allow]' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -s s -l syscall -d 'Record a system call, by its name or number, or `all`; may be repeated' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l follow -d 'How the threads of COMMAND or PID are followed' -r -f -a "auto\t'Filter for cycles and cpu-clock where that is permitted; inherit with DWARF stacks, --off-cpu, -s, --posix-io and all other events'
filter\t'Sample whole CPUs and keep the followed threads; this sees short threads, but all tasks on a CPU share one period'
inherit\t'Give each thread events of its own; this leaves other processes alone'"
complete -c vesper -n "__fish_vesper_using_subcommand record" -l cgroup -d 'With -a or -A, record only this cgroup and those below it' -r -F
complete -c vesper -n "__fish_vesper_using_subcommand record" -s E -l metric-event -d 'Count this event; may be repeated. All these events are read together, as one perf group' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l metric-frequency -d 'How many times per second the counters are read [default: 10]' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l metric-leader -d 'Read the counters when this event overflows, instead of on a timer' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l metric-count -d 'Read the counters every COUNT events of --metric-leader' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l userspace-metric-event -d 'Count this event outside the group, and read it on a timer; may be repeated' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l userspace-readout-interval -d 'How often the events of --userspace-metric-event are read' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -s t -l tracepoint -d 'Record a tracepoint on every CPU: GROUP:NAME or GROUP/NAME, with * and ?; may be repeated' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l health -d 'Record CPU frequency and throttling, memory, pressure, NUMA, InfiniBand and network traffic, and with --cuda each GPU\'s throttling, errors and NVLink traffic [default: every 1s]' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -s i -l readout-interval -d 'How often sensors, energy and synchronous metric plugins are read' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l sensors-read-interval -d 'How often sensors are read [default: the readout interval]' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l nec-readout-interval -d 'How often each VE thread is sampled' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l nec-check-interval -d 'How often to look for new VE threads [default: the readout interval]' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l nec-metric-interval -d 'How often a thread\'s counters are written to the trace [default: the readout interval]' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l cuda-readout-interval -d 'How often each GPU\'s counters are read' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l cuda-counters -d 'Where the counters of each GPU\'s activity come from' -r -f -a "auto\t'The first of pm, gpm and nvml that works'
pm\t'CUPTI\'s PM sampling: the most and the fastest, but only one tool can have it'
gpm\t'NVML\'s performance monitor (Hopper and later), about every 100 ms'
nvml\t'NVML\'s share of time in which any kernel ran'
off\t'None'"
complete -c vesper -n "__fish_vesper_using_subcommand record" -l cuda-metric-set -d 'Which metrics CUPTI\'s PM sampling reads' -r -f -a "full\t'SM activity, warps, instructions, tensor cores, memory and PCIe'
sm\t'SM activity alone, for the least CPU time'"
complete -c vesper -n "__fish_vesper_using_subcommand record" -l cuda-metric -d 'Also read this PM sampling metric; may be repeated. Implies --cuda' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l cuda-graphs -d 'How CUDA graphs are recorded. Implies --cuda [default: nodes, or whole with --overhead]' -r -f -a "nodes\t'Each kernel, copy and memset in a graph'
whole\t'One span for each launch of a graph, which costs far less'"
complete -c vesper -n "__fish_vesper_using_subcommand record" -l capture-range -d 'Record only while an NVTX range of this name is open. Implies --cuda' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l cuda-sm -d 'Record a timeline for each SM; implies --cuda. A CUPTI profiler of the program\'s own, such as torch.profiler, cannot work in this mode' -r -f -a "blocks\t'The kernels on each SM, with their counts of blocks and warps'
warps\t'Also each of the first 16384 warps of a launch'"
complete -c vesper -n "__fish_vesper_using_subcommand record" -l cuda-sm-interval -d 'The time between the windows in which SMs are traced; 0 traces every launch [default: chosen so that the windows cost under 2% of the time]' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l cuda-sm-kernel -d 'Trace the SMs only for kernels whose demangled names match' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l cuda-tpc-mask -d 'Keep COMMAND off the TPCs whose bits are set, like 0xff00; ~ inverts. Implies --cuda' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l cuda-tpcs -d 'Keep COMMAND on these TPCs, like 0-7,12. Implies --cuda' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l mpi -d 'Trace COMMAND\'s MPI calls and messages, to see who waits for whom' -r -f -a "trace\t'Every call and message'
summary\t'Only totals by call, caller and peer'"
complete -c vesper -n "__fish_vesper_using_subcommand record" -l job -d 'Record only the processes of this batch job, on this node' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l rank-env -d 'The environment variable that holds a process\'s rank. Where it is unset, the launcher\'s variable is used [default: RANK]' -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l accel -d 'The same as --cuda, --nec or --openmp; may be repeated' -r -f -a "nvidia\t''
nec\t''
openmp\t''"
complete -c vesper -n "__fish_vesper_using_subcommand record" -s x -l x86-adapt-knob -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -s I -l perf-readout-interval -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l tracepoint-read-interval -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l block-io-read-interval -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l posix-io-read-interval -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l ringbuf-read-interval -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l ringbuf-size -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l socket -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l ld-library-path -r
complete -c vesper -n "__fish_vesper_using_subcommand record" -l force -d 'Replace a trace at DIR. Other files there are kept'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l no-convert -d 'Keep the raw data (the spool), and convert it later with `vesper recover` or `vesper merge`'
complete -c vesper -n "__fish_vesper_using_subcommand record" -s a -l all-cpus -d 'Record which thread runs on every CPU of the machine, without samples'
complete -c vesper -n "__fish_vesper_using_subcommand record" -s A -l all-cpus-sampling -d 'Sample every CPU of the machine, and record which thread runs on each'
complete -c vesper -n "__fish_vesper_using_subcommand record" -s u -l drop-root -d 'Run COMMAND as the user who called sudo, and make that user the trace\'s owner'
complete -c vesper -n "__fish_vesper_using_subcommand record" -s q -l quiet -d 'Print no summary, unless data is missing. Of the ranks of a job, only the first prints notices'
complete -c vesper -n "__fish_vesper_using_subcommand record" -s v -l verbose -d 'Print which sources run, and what is added to COMMAND\'s environment'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l dump-config -d 'Print the resulting configuration as JSON, and record nothing'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l list-events -d 'List this machine\'s perf events, for -e and -E'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l list-tracepoints -d 'List the kernel\'s tracepoints, for -t'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l list-clockids -d 'List the clocks, for -k'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l start-paused -d 'Start paused, and begin recording at `vesper ctl DIR start`'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l live -d 'Show CPUs, devices, hot functions, processes and findings while recording. Without -o, no trace is kept'
complete -c vesper -n "__fish_vesper_using_subcommand record" -s g -l call-graph -d 'Record call stacks. As in perf, `--call-graph dwarf` and `--call-graph fp` also choose how they are unwound'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l off-cpu -d 'Record the time that threads spend waiting off a CPU, with the call stack of each wait'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l posix-io -d 'Record each read, write and flush of a file descriptor, with its number of bytes'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l instruction-sampling -d 'Take samples (the default, except with -a)'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l no-instruction-sampling -d 'Take no samples'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l process-recording -d 'Record which thread runs on which CPU (the default)'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l no-process-recording -d 'Do not record which thread runs on which CPU'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l kernel -d 'Also sample and count in the kernel, where permitted (the default)'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l no-kernel -d 'Sample and count only in user space'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l python -d 'Show Python\'s functions in place of the interpreter\'s, which is the default'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l no-python -d 'Show the interpreter\'s own functions, and read no perf map files'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l standard-metrics -d 'Also count instructions and cycles'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l block-io -d 'Record the reads and writes of every block device'
complete -c vesper -n "__fish_vesper_using_subcommand record" -s S -l sensors -d 'Record temperatures, voltages, fans and power, from hwmon'
complete -c vesper -n "__fish_vesper_using_subcommand record" -s X -l x86-energy -d 'Record the processors\' energy, from RAPL'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l nec-counters-only -d 'Read counters but no instruction addresses, so that no core is ever halted'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l list-cuda-metrics -d 'List the PM sampling metrics of the first GPU'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l cuda-api -d 'Record CUDA runtime and driver API calls, each linked to its kernel or copy. Implies --cuda'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l cuda-memory -d 'Record allocations and frees with their stacks, and the migrations and page faults of managed memory. Implies --cuda'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l cuda-pc-sampling -d 'Sample the program counters of COMMAND\'s warps, with their stall reasons. Implies --cuda'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l no-cupti-hooks -d 'Do not intercept COMMAND\'s own calls of CUPTI. A profiler in COMMAND, such as torch.profiler, then cannot work, and --cuda-pc-sampling is not guarded against a crash in CUPTI 13.0'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l capture-profiler-api -d 'Record only between cudaProfilerStart and cudaProfilerStop. Implies --cuda'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l list-knobs
complete -c vesper -n "__fish_vesper_using_subcommand record" -l disassemble
complete -c vesper -n "__fish_vesper_using_subcommand record" -l no-disassemble
complete -c vesper -n "__fish_vesper_using_subcommand record" -l no-ip
complete -c vesper -n "__fish_vesper_using_subcommand record" -l nec -d 'Sample every thread on every Vector Engine'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l cuda -d 'Record the kernels and copies of COMMAND, and the activity and power of every GPU'
complete -c vesper -n "__fish_vesper_using_subcommand record" -l openmp -d 'Trace COMMAND\'s OpenMP regions, barriers and locks, and its Kokkos kernels'
complete -c vesper -n "__fish_vesper_using_subcommand record" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c vesper -n "__fish_vesper_using_subcommand report" -l html -d 'Write a self-contained HTML page with a timeline, a flame graph and tables' -r -F
complete -c vesper -n "__fish_vesper_using_subcommand report" -l serve -d 'Serve that page on this host\'s loopback address, with every event of a trace of any size' -r
complete -c vesper -n "__fish_vesper_using_subcommand report" -l sort -d 'Rank functions by their own cost, or by that with all that they call [default: self]' -r -f -a "self\t''
total\t''"
complete -c vesper -n "__fish_vesper_using_subcommand report" -l callers -d 'Show from where FUNCTION was called; needs a trace recorded with -g' -r
complete -c vesper -n "__fish_vesper_using_subcommand report" -l source -d 'Show the source lines of FUNCTION with their shares' -r
complete -c vesper -n "__fish_vesper_using_subcommand report" -l source-root -d 'Read source files only from under DIR. With --html, put them into the page [default: the current directory; none with --html]' -r -F
complete -c vesper -n "__fish_vesper_using_subcommand report" -l by -d 'Split the time by rank, thread, process, host or library, or by user or batch job' -r -f -a "rank\t''
thread\t''
process\t''
host\t''
library\t''
user\t''
job\t''"
complete -c vesper -n "__fish_vesper_using_subcommand report" -l diff -d 'Show what got slower or faster since the trace OTHER' -r -F
complete -c vesper -n "__fish_vesper_using_subcommand report" -l fail-if-slower -d 'With --diff, exit with 1 if the run got slower by more than PERCENT, beyond the noise' -r
complete -c vesper -n "__fish_vesper_using_subcommand report" -l scaling -d 'Show speed-up and efficiency over traces of one problem on different numbers of workers' -r -F
complete -c vesper -n "__fish_vesper_using_subcommand report" -l top -d 'Rows in each table [default: 10; 500 with --html and --serve; all with --json]' -r
complete -c vesper -n "__fish_vesper_using_subcommand report" -l from -d 'Only from this time on, counted from the trace\'s start' -r
complete -c vesper -n "__fish_vesper_using_subcommand report" -l to -d 'Only up to this time, counted from the trace\'s start' -r
complete -c vesper -n "__fish_vesper_using_subcommand report" -l host -d 'Only these hosts' -r
complete -c vesper -n "__fish_vesper_using_subcommand report" -l process -d 'Only this process, by id or name; may be repeated' -r
complete -c vesper -n "__fish_vesper_using_subcommand report" -l rank -d 'Only these MPI ranks' -r
complete -c vesper -n "__fish_vesper_using_subcommand report" -l device -d 'Only these devices: cpu, gpu, ve, or names like GPU0 and VE1' -r
complete -c vesper -n "__fish_vesper_using_subcommand report" -l json -d 'Print JSON'
complete -c vesper -n "__fish_vesper_using_subcommand report" -l tree -d 'Show the call tree; needs a trace recorded with -g'
complete -c vesper -n "__fish_vesper_using_subcommand report" -l sm -d 'Show how each kernel used the SMs; needs a trace recorded with --cuda-sm'
complete -c vesper -n "__fish_vesper_using_subcommand report" -l full-names -d 'List the whole names of the kernels, with their template arguments and parameters'
complete -c vesper -n "__fish_vesper_using_subcommand report" -s h -l help -d 'Print help'
complete -c vesper -n "__fish_vesper_using_subcommand export" -s o -l output -d 'Where to write: a file, - for standard output, or a directory for otf2-regions and csv' -r -F
complete -c vesper -n "__fish_vesper_using_subcommand export" -s f -l format -d 'The format to write [default: chosen by the output\'s extension]' -r -f -a "perfetto\t'Protobuf for the Perfetto UI (.pftrace)'
firefox\t'JSON for the Firefox Profiler (.json)'
pprof\t'For `go tool pprof` (.pprof)'
folded\t'Folded stacks for speedscope and flame graph scripts (.folded)'
otf2-regions\t'OTF2 with plain Enter and Leave, for ViTE and Pipit (.otf2)'
csv\t'Tables for pandas (.csv)'"
complete -c vesper -n "__fish_vesper_using_subcommand export" -l table -d 'Write only this CSV table [default: all tables for a directory; samples for a .csv file or -]' -r -f -a "samples\t''
spans\t''
metrics\t''
warps\t''
io\t''
messages\t''"
complete -c vesper -n "__fish_vesper_using_subcommand export" -l from -d 'Only from this time on, counted from the trace\'s start' -r
complete -c vesper -n "__fish_vesper_using_subcommand export" -l to -d 'Only up to this time, counted from the trace\'s start' -r
complete -c vesper -n "__fish_vesper_using_subcommand export" -l host -d 'Only these hosts' -r
complete -c vesper -n "__fish_vesper_using_subcommand export" -l process -d 'Only this process, by id or name; may be repeated' -r
complete -c vesper -n "__fish_vesper_using_subcommand export" -l rank -d 'Only these MPI ranks' -r
complete -c vesper -n "__fish_vesper_using_subcommand export" -l device -d 'Only these devices: cpu, gpu, ve, or names like GPU0 and VE1' -r
complete -c vesper -n "__fish_vesper_using_subcommand export" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c vesper -n "__fish_vesper_using_subcommand ctl; and not __fish_seen_subcommand_from start stop mark snapshot live" -s h -l help -d 'Print help'
complete -c vesper -n "__fish_vesper_using_subcommand ctl; and not __fish_seen_subcommand_from start stop mark snapshot live" -a "start" -d 'Start or resume the recording'
complete -c vesper -n "__fish_vesper_using_subcommand ctl; and not __fish_seen_subcommand_from start stop mark snapshot live" -a "stop" -d 'Pause the recording. The program keeps running'
complete -c vesper -n "__fish_vesper_using_subcommand ctl; and not __fish_seen_subcommand_from start stop mark snapshot live" -a "mark" -d 'Put a named mark into the trace'
complete -c vesper -n "__fish_vesper_using_subcommand ctl; and not __fish_seen_subcommand_from start stop mark snapshot live" -a "snapshot" -d 'Write a trace of everything so far, while the recording goes on'
complete -c vesper -n "__fish_vesper_using_subcommand ctl; and not __fish_seen_subcommand_from start stop mark snapshot live" -a "live" -d 'Show CPUs, devices, hot functions, processes and findings, while the recording goes on'
complete -c vesper -n "__fish_vesper_using_subcommand ctl; and __fish_seen_subcommand_from start" -s h -l help -d 'Print help'
complete -c vesper -n "__fish_vesper_using_subcommand ctl; and __fish_seen_subcommand_from stop" -s h -l help -d 'Print help'
complete -c vesper -n "__fish_vesper_using_subcommand ctl; and __fish_seen_subcommand_from mark" -s h -l help -d 'Print help'
complete -c vesper -n "__fish_vesper_using_subcommand ctl; and __fish_seen_subcommand_from snapshot" -s o -l output -d 'The directory for the snapshot [default: DIR/snapshot-N]' -r -F
complete -c vesper -n "__fish_vesper_using_subcommand ctl; and __fish_seen_subcommand_from snapshot" -s h -l help -d 'Print help'
complete -c vesper -n "__fish_vesper_using_subcommand ctl; and __fish_seen_subcommand_from live" -s h -l help -d 'Print help'
complete -c vesper -n "__fish_vesper_using_subcommand job" -s o -l output-trace -l output -d 'The trace directory; may contain {DATE}, {HOSTNAME} and {ENV=VAR} [default: vesper_trace_{DATE}]' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l max-size -d 'Stop recording once the trace has about this size, like 500M. COMMAND keeps running' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l overhead -d 'Choose rates and windows so that recording costs the program about this share of its time, like 1%' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -s k -l clockid -d 'The clock for the trace\'s timestamps' -r -f -a "monotonic-raw\t''
monotonic\t''
boottime\t''
realtime\t''
tai\t''"
complete -c vesper -n "__fish_vesper_using_subcommand job" -l dwarf -d 'Where to look for debug information, which gives source lines and inlined functions' -r -f -a "none\t'Function names alone'
local\t'Files on this machine'
full\t'Also the servers in DEBUGINFOD_URLS'"
complete -c vesper -n "__fish_vesper_using_subcommand job" -s m -l mmap-pages -d 'The size of each perf ring buffer in pages, a power of two [default: 512 KiB or more]' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -s U -l as-user -d 'Run COMMAND as USER, and make USER the trace\'s owner' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l delay -d 'Start recording after this long' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l start-on-file -d 'Start recording when this file appears, and pause when it is removed' -r -F
complete -c vesper -n "__fish_vesper_using_subcommand job" -l window -d 'Record for the time ON in every PERIOD, like 10s/10min. The windows follow the wall clock, so all nodes record together' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l duration -d 'Stop recording this long after it first starts. COMMAND keeps running' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l keep-last -d 'Keep only the last TIME or SIZE of the recording, like 10min or 500M' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l snapshot-on -d 'Take a snapshot on: failure, gpu-idle=TIME, ve-idle=TIME, no-progress=TIME or no-output=TIME; may be repeated' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -s e -l event -d 'The event that triggers samples [default: cycles, else cpu-clock]' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -s F -l frequency -d 'Samples per second [default: 997]' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -s c -l count -d 'Take a sample every COUNT events; for cpu-clock, every COUNT nanoseconds' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l unwind -d 'How call stacks are unwound [default: auto]' -r -f -a "auto\t'By DWARF tables, and by the frame pointer where code has none'
fp\t'By frame pointers, in the kernel; cheap, but wrong for code without them'
dwarf\t'By DWARF tables alone'"
complete -c vesper -n "__fish_vesper_using_subcommand job" -l stack-size -d 'Copy this many bytes of stack with each sample, up to 63K, and infer no callers beyond them [default: 16K to 63K, as the ring buffers allow]' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -s s -l syscall -d 'Record a system call, by its name or number, or `all`; may be repeated' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l follow -d 'How the threads of COMMAND or PID are followed' -r -f -a "auto\t'Filter for cycles and cpu-clock where that is permitted; inherit with DWARF stacks, --off-cpu, -s, --posix-io and all other events'
filter\t'Sample whole CPUs and keep the followed threads; this sees short threads, but all tasks on a CPU share one period'
inherit\t'Give each thread events of its own; this leaves other processes alone'"
complete -c vesper -n "__fish_vesper_using_subcommand job" -l cgroup -d 'With -a or -A, record only this cgroup and those below it' -r -F
complete -c vesper -n "__fish_vesper_using_subcommand job" -s E -l metric-event -d 'Count this event; may be repeated. All these events are read together, as one perf group' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l metric-frequency -d 'How many times per second the counters are read [default: 10]' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l metric-leader -d 'Read the counters when this event overflows, instead of on a timer' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l metric-count -d 'Read the counters every COUNT events of --metric-leader' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l userspace-metric-event -d 'Count this event outside the group, and read it on a timer; may be repeated' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l userspace-readout-interval -d 'How often the events of --userspace-metric-event are read' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -s t -l tracepoint -d 'Record a tracepoint on every CPU: GROUP:NAME or GROUP/NAME, with * and ?; may be repeated' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l health -d 'Record CPU frequency and throttling, memory, pressure, NUMA, InfiniBand and network traffic, and with --cuda each GPU\'s throttling, errors and NVLink traffic [default: every 1s]' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -s i -l readout-interval -d 'How often sensors, energy and synchronous metric plugins are read' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l sensors-read-interval -d 'How often sensors are read [default: the readout interval]' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l nec-readout-interval -d 'How often each VE thread is sampled' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l nec-check-interval -d 'How often to look for new VE threads [default: the readout interval]' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l nec-metric-interval -d 'How often a thread\'s counters are written to the trace [default: the readout interval]' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l cuda-readout-interval -d 'How often each GPU\'s counters are read' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l cuda-counters -d 'Where the counters of each GPU\'s activity come from' -r -f -a "auto\t'The first of pm, gpm and nvml that works'
pm\t'CUPTI\'s PM sampling: the most and the fastest, but only one tool can have it'
gpm\t'NVML\'s performance monitor (Hopper and later), about every 100 ms'
nvml\t'NVML\'s share of time in which any kernel ran'
off\t'None'"
complete -c vesper -n "__fish_vesper_using_subcommand job" -l cuda-metric-set -d 'Which metrics CUPTI\'s PM sampling reads' -r -f -a "full\t'SM activity, warps, instructions, tensor cores, memory and PCIe'
sm\t'SM activity alone, for the least CPU time'"
complete -c vesper -n "__fish_vesper_using_subcommand job" -l cuda-metric -d 'Also read this PM sampling metric; may be repeated. Implies --cuda' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l cuda-graphs -d 'How CUDA graphs are recorded. Implies --cuda [default: nodes, or whole with --overhead]' -r -f -a "nodes\t'Each kernel, copy and memset in a graph'
whole\t'One span for each launch of a graph, which costs far less'"
complete -c vesper -n "__fish_vesper_using_subcommand job" -l capture-range -d 'Record only while an NVTX range of this name is open. Implies --cuda' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l cuda-sm -d 'Record a timeline for each SM; implies --cuda. A CUPTI profiler of the program\'s own, such as torch.profiler, cannot work in this mode' -r -f -a "blocks\t'The kernels on each SM, with their counts of blocks and warps'
warps\t'Also each of the first 16384 warps of a launch'"
complete -c vesper -n "__fish_vesper_using_subcommand job" -l cuda-sm-interval -d 'The time between the windows in which SMs are traced; 0 traces every launch [default: chosen so that the windows cost under 2% of the time]' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l cuda-sm-kernel -d 'Trace the SMs only for kernels whose demangled names match' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l cuda-tpc-mask -d 'Keep COMMAND off the TPCs whose bits are set, like 0xff00; ~ inverts. Implies --cuda' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l cuda-tpcs -d 'Keep COMMAND on these TPCs, like 0-7,12. Implies --cuda' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l mpi -d 'Trace COMMAND\'s MPI calls and messages, to see who waits for whom' -r -f -a "trace\t'Every call and message'
summary\t'Only totals by call, caller and peer'"
complete -c vesper -n "__fish_vesper_using_subcommand job" -l job -d 'Record only the processes of this batch job, on this node' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l rank-env -d 'The environment variable that holds a process\'s rank. Where it is unset, the launcher\'s variable is used [default: RANK]' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l accel -d 'The same as --cuda, --nec or --openmp; may be repeated' -r -f -a "nvidia\t''
nec\t''
openmp\t''"
complete -c vesper -n "__fish_vesper_using_subcommand job" -s x -l x86-adapt-knob -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -s I -l perf-readout-interval -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l tracepoint-read-interval -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l block-io-read-interval -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l posix-io-read-interval -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l ringbuf-read-interval -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l ringbuf-size -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l socket -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l ld-library-path -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l ranks -d 'Record only these ranks, like 0,4-7. The others run without Vesper' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l require -d 'Refuse to start COMMAND unless these sources can be recorded' -r -f -a "cpu\t''
nec\t''
cuda\t''
mpi\t''
tracepoints\t''
block-io\t''
sensors\t''
energy\t''
health\t''
plugins\t''"
complete -c vesper -n "__fish_vesper_using_subcommand job" -l scratch -d 'Write the raw data to this node-local directory, and move it to the trace directory at the end' -r -F
complete -c vesper -n "__fish_vesper_using_subcommand job" -l until-file -d 'With --per-node, end once this file exists' -r -F
complete -c vesper -n "__fish_vesper_using_subcommand job" -s p -l pid -d 'Attach to a running process and its descendants. With -a or -A, stop when it ends' -r
complete -c vesper -n "__fish_vesper_using_subcommand job" -l force -d 'Replace a trace at DIR. Other files there are kept'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l no-convert -d 'Keep the raw data (the spool), and convert it later with `vesper recover` or `vesper merge`'
complete -c vesper -n "__fish_vesper_using_subcommand job" -s a -l all-cpus -d 'Record which thread runs on every CPU of the machine, without samples'
complete -c vesper -n "__fish_vesper_using_subcommand job" -s A -l all-cpus-sampling -d 'Sample every CPU of the machine, and record which thread runs on each'
complete -c vesper -n "__fish_vesper_using_subcommand job" -s u -l drop-root -d 'Run COMMAND as the user who called sudo, and make that user the trace\'s owner'
complete -c vesper -n "__fish_vesper_using_subcommand job" -s q -l quiet -d 'Print no summary, unless data is missing. Of the ranks of a job, only the first prints notices'
complete -c vesper -n "__fish_vesper_using_subcommand job" -s v -l verbose -d 'Print which sources run, and what is added to COMMAND\'s environment'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l dump-config -d 'Print the resulting configuration as JSON, and record nothing'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l list-events -d 'List this machine\'s perf events, for -e and -E'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l list-tracepoints -d 'List the kernel\'s tracepoints, for -t'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l list-clockids -d 'List the clocks, for -k'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l start-paused -d 'Start paused, and begin recording at `vesper ctl DIR start`'
complete -c vesper -n "__fish_vesper_using_subcommand job" -s g -l call-graph -d 'Record call stacks. As in perf, `--call-graph dwarf` and `--call-graph fp` also choose how they are unwound'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l off-cpu -d 'Record the time that threads spend waiting off a CPU, with the call stack of each wait'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l posix-io -d 'Record each read, write and flush of a file descriptor, with its number of bytes'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l instruction-sampling -d 'Take samples (the default, except with -a)'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l no-instruction-sampling -d 'Take no samples'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l process-recording -d 'Record which thread runs on which CPU (the default)'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l no-process-recording -d 'Do not record which thread runs on which CPU'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l kernel -d 'Also sample and count in the kernel, where permitted (the default)'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l no-kernel -d 'Sample and count only in user space'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l python -d 'Show Python\'s functions in place of the interpreter\'s, which is the default'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l no-python -d 'Show the interpreter\'s own functions, and read no perf map files'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l standard-metrics -d 'Also count instructions and cycles'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l block-io -d 'Record the reads and writes of every block device'
complete -c vesper -n "__fish_vesper_using_subcommand job" -s S -l sensors -d 'Record temperatures, voltages, fans and power, from hwmon'
complete -c vesper -n "__fish_vesper_using_subcommand job" -s X -l x86-energy -d 'Record the processors\' energy, from RAPL'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l nec-counters-only -d 'Read counters but no instruction addresses, so that no core is ever halted'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l list-cuda-metrics -d 'List the PM sampling metrics of the first GPU'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l cuda-api -d 'Record CUDA runtime and driver API calls, each linked to its kernel or copy. Implies --cuda'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l cuda-memory -d 'Record allocations and frees with their stacks, and the migrations and page faults of managed memory. Implies --cuda'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l cuda-pc-sampling -d 'Sample the program counters of COMMAND\'s warps, with their stall reasons. Implies --cuda'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l no-cupti-hooks -d 'Do not intercept COMMAND\'s own calls of CUPTI. A profiler in COMMAND, such as torch.profiler, then cannot work, and --cuda-pc-sampling is not guarded against a crash in CUPTI 13.0'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l capture-profiler-api -d 'Record only between cudaProfilerStart and cudaProfilerStop. Implies --cuda'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l list-knobs
complete -c vesper -n "__fish_vesper_using_subcommand job" -l disassemble
complete -c vesper -n "__fish_vesper_using_subcommand job" -l no-disassemble
complete -c vesper -n "__fish_vesper_using_subcommand job" -l no-ip
complete -c vesper -n "__fish_vesper_using_subcommand job" -l nec -d 'Sample every thread on every Vector Engine'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l cuda -d 'Record the kernels and copies of COMMAND, and the activity and power of every GPU'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l openmp -d 'Trace COMMAND\'s OpenMP regions, barriers and locks, and its Kokkos kernels'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l whole-node -d 'Let node-wide sources cover other jobs\' processes and devices too'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l per-node -d 'Run one recorder on each node, which finds the job\'s processes by itself. COMMAND is optional'
complete -c vesper -n "__fish_vesper_using_subcommand job" -l live -d 'Show CPUs, devices, hot functions, processes and findings while recording. Without -o, no trace is kept'
complete -c vesper -n "__fish_vesper_using_subcommand job" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c vesper -n "__fish_vesper_using_subcommand merge" -s o -l output -d 'The directory for the merged trace. Without it, a job\'s trace goes into the job\'s directory' -r -F
complete -c vesper -n "__fish_vesper_using_subcommand merge" -l force -d 'Replace a trace at DIR. Other files there are kept'
complete -c vesper -n "__fish_vesper_using_subcommand merge" -s h -l help -d 'Print help'
complete -c vesper -n "__fish_vesper_using_subcommand recover" -s h -l help -d 'Print help'
complete -c vesper -n "__fish_vesper_using_subcommand topology" -l json -d 'Print JSON'
complete -c vesper -n "__fish_vesper_using_subcommand topology" -s h -l help -d 'Print help'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s o -l output-trace -l output -d 'The trace directory; may contain {DATE}, {HOSTNAME} and {ENV=VAR} [default: vesper_trace_{DATE}]' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l max-size -d 'Stop recording once the trace has about this size, like 500M. COMMAND keeps running' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l overhead -d 'Choose rates and windows so that recording costs the program about this share of its time, like 1%' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s p -l pid -d 'Attach to a running process and its descendants. With -a or -A, stop when it ends' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s k -l clockid -d 'The clock for the trace\'s timestamps' -r -f -a "monotonic-raw\t''
monotonic\t''
boottime\t''
realtime\t''
tai\t''"
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l dwarf -d 'Where to look for debug information, which gives source lines and inlined functions' -r -f -a "none\t'Function names alone'
local\t'Files on this machine'
full\t'Also the servers in DEBUGINFOD_URLS'"
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s m -l mmap-pages -d 'The size of each perf ring buffer in pages, a power of two [default: 512 KiB or more]' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s U -l as-user -d 'Run COMMAND as USER, and make USER the trace\'s owner' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l delay -d 'Start recording after this long' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l start-on-file -d 'Start recording when this file appears, and pause when it is removed' -r -F
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l window -d 'Record for the time ON in every PERIOD, like 10s/10min. The windows follow the wall clock, so all nodes record together' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l duration -d 'Stop recording this long after it first starts. COMMAND keeps running' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l keep-last -d 'Keep only the last TIME or SIZE of the recording, like 10min or 500M' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l snapshot-on -d 'Take a snapshot on: failure, gpu-idle=TIME, ve-idle=TIME, no-progress=TIME or no-output=TIME; may be repeated' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s e -l event -d 'The event that triggers samples [default: cycles, else cpu-clock]' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s F -l frequency -d 'Samples per second [default: 997]' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s c -l count -d 'Take a sample every COUNT events; for cpu-clock, every COUNT nanoseconds' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l unwind -d 'How call stacks are unwound [default: auto]' -r -f -a "auto\t'By DWARF tables, and by the frame pointer where code has none'
fp\t'By frame pointers, in the kernel; cheap, but wrong for code without them'
dwarf\t'By DWARF tables alone'"
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l stack-size -d 'Copy this many bytes of stack with each sample, up to 63K, and infer no callers beyond them [default: 16K to 63K, as the ring buffers allow]' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s s -l syscall -d 'Record a system call, by its name or number, or `all`; may be repeated' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l follow -d 'How the threads of COMMAND or PID are followed' -r -f -a "auto\t'Filter for cycles and cpu-clock where that is permitted; inherit with DWARF stacks, --off-cpu, -s, --posix-io and all other events'
filter\t'Sample whole CPUs and keep the followed threads; this sees short threads, but all tasks on a CPU share one period'
inherit\t'Give each thread events of its own; this leaves other processes alone'"
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l cgroup -d 'With -a or -A, record only this cgroup and those below it' -r -F
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s E -l metric-event -d 'Count this event; may be repeated. All these events are read together, as one perf group' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l metric-frequency -d 'How many times per second the counters are read [default: 10]' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l metric-leader -d 'Read the counters when this event overflows, instead of on a timer' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l metric-count -d 'Read the counters every COUNT events of --metric-leader' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l userspace-metric-event -d 'Count this event outside the group, and read it on a timer; may be repeated' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l userspace-readout-interval -d 'How often the events of --userspace-metric-event are read' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s t -l tracepoint -d 'Record a tracepoint on every CPU: GROUP:NAME or GROUP/NAME, with * and ?; may be repeated' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l health -d 'Record CPU frequency and throttling, memory, pressure, NUMA, InfiniBand and network traffic, and with --cuda each GPU\'s throttling, errors and NVLink traffic [default: every 1s]' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s i -l readout-interval -d 'How often sensors, energy and synchronous metric plugins are read' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l sensors-read-interval -d 'How often sensors are read [default: the readout interval]' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l nec-readout-interval -d 'How often each VE thread is sampled' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l nec-check-interval -d 'How often to look for new VE threads [default: the readout interval]' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l nec-metric-interval -d 'How often a thread\'s counters are written to the trace [default: the readout interval]' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l cuda-readout-interval -d 'How often each GPU\'s counters are read' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l cuda-counters -d 'Where the counters of each GPU\'s activity come from' -r -f -a "auto\t'The first of pm, gpm and nvml that works'
pm\t'CUPTI\'s PM sampling: the most and the fastest, but only one tool can have it'
gpm\t'NVML\'s performance monitor (Hopper and later), about every 100 ms'
nvml\t'NVML\'s share of time in which any kernel ran'
off\t'None'"
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l cuda-metric-set -d 'Which metrics CUPTI\'s PM sampling reads' -r -f -a "full\t'SM activity, warps, instructions, tensor cores, memory and PCIe'
sm\t'SM activity alone, for the least CPU time'"
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l cuda-metric -d 'Also read this PM sampling metric; may be repeated. Implies --cuda' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l cuda-graphs -d 'How CUDA graphs are recorded. Implies --cuda [default: nodes, or whole with --overhead]' -r -f -a "nodes\t'Each kernel, copy and memset in a graph'
whole\t'One span for each launch of a graph, which costs far less'"
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l capture-range -d 'Record only while an NVTX range of this name is open. Implies --cuda' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l cuda-sm -d 'Record a timeline for each SM; implies --cuda. A CUPTI profiler of the program\'s own, such as torch.profiler, cannot work in this mode' -r -f -a "blocks\t'The kernels on each SM, with their counts of blocks and warps'
warps\t'Also each of the first 16384 warps of a launch'"
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l cuda-sm-interval -d 'The time between the windows in which SMs are traced; 0 traces every launch [default: chosen so that the windows cost under 2% of the time]' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l cuda-sm-kernel -d 'Trace the SMs only for kernels whose demangled names match' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l cuda-tpc-mask -d 'Keep COMMAND off the TPCs whose bits are set, like 0xff00; ~ inverts. Implies --cuda' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l cuda-tpcs -d 'Keep COMMAND on these TPCs, like 0-7,12. Implies --cuda' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l mpi -d 'Trace COMMAND\'s MPI calls and messages, to see who waits for whom' -r -f -a "trace\t'Every call and message'
summary\t'Only totals by call, caller and peer'"
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l job -d 'Record only the processes of this batch job, on this node' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l rank-env -d 'The environment variable that holds a process\'s rank. Where it is unset, the launcher\'s variable is used [default: RANK]' -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l accel -d 'The same as --cuda, --nec or --openmp; may be repeated' -r -f -a "nvidia\t''
nec\t''
openmp\t''"
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s x -l x86-adapt-knob -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s I -l perf-readout-interval -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l tracepoint-read-interval -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l block-io-read-interval -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l posix-io-read-interval -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l ringbuf-read-interval -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l ringbuf-size -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l socket -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l ld-library-path -r
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l self-test -d 'Record known loads on this machine\'s devices, compare the figures with their known answers, and write vesper-self-test.txt'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l force -d 'Replace a trace at DIR. Other files there are kept'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l no-convert -d 'Keep the raw data (the spool), and convert it later with `vesper recover` or `vesper merge`'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s a -l all-cpus -d 'Record which thread runs on every CPU of the machine, without samples'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s A -l all-cpus-sampling -d 'Sample every CPU of the machine, and record which thread runs on each'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s u -l drop-root -d 'Run COMMAND as the user who called sudo, and make that user the trace\'s owner'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s q -l quiet -d 'Print no summary, unless data is missing. Of the ranks of a job, only the first prints notices'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s v -l verbose -d 'Print which sources run, and what is added to COMMAND\'s environment'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l dump-config -d 'Print the resulting configuration as JSON, and record nothing'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l list-events -d 'List this machine\'s perf events, for -e and -E'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l list-tracepoints -d 'List the kernel\'s tracepoints, for -t'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l list-clockids -d 'List the clocks, for -k'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l start-paused -d 'Start paused, and begin recording at `vesper ctl DIR start`'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l live -d 'Show CPUs, devices, hot functions, processes and findings while recording. Without -o, no trace is kept'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s g -l call-graph -d 'Record call stacks. As in perf, `--call-graph dwarf` and `--call-graph fp` also choose how they are unwound'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l off-cpu -d 'Record the time that threads spend waiting off a CPU, with the call stack of each wait'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l posix-io -d 'Record each read, write and flush of a file descriptor, with its number of bytes'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l instruction-sampling -d 'Take samples (the default, except with -a)'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l no-instruction-sampling -d 'Take no samples'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l process-recording -d 'Record which thread runs on which CPU (the default)'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l no-process-recording -d 'Do not record which thread runs on which CPU'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l kernel -d 'Also sample and count in the kernel, where permitted (the default)'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l no-kernel -d 'Sample and count only in user space'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l python -d 'Show Python\'s functions in place of the interpreter\'s, which is the default'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l no-python -d 'Show the interpreter\'s own functions, and read no perf map files'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l standard-metrics -d 'Also count instructions and cycles'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l block-io -d 'Record the reads and writes of every block device'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s S -l sensors -d 'Record temperatures, voltages, fans and power, from hwmon'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s X -l x86-energy -d 'Record the processors\' energy, from RAPL'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l nec-counters-only -d 'Read counters but no instruction addresses, so that no core is ever halted'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l list-cuda-metrics -d 'List the PM sampling metrics of the first GPU'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l cuda-api -d 'Record CUDA runtime and driver API calls, each linked to its kernel or copy. Implies --cuda'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l cuda-memory -d 'Record allocations and frees with their stacks, and the migrations and page faults of managed memory. Implies --cuda'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l cuda-pc-sampling -d 'Sample the program counters of COMMAND\'s warps, with their stall reasons. Implies --cuda'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l no-cupti-hooks -d 'Do not intercept COMMAND\'s own calls of CUPTI. A profiler in COMMAND, such as torch.profiler, then cannot work, and --cuda-pc-sampling is not guarded against a crash in CUPTI 13.0'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l capture-profiler-api -d 'Record only between cudaProfilerStart and cudaProfilerStop. Implies --cuda'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l list-knobs
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l disassemble
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l no-disassemble
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l no-ip
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l nec -d 'Sample every thread on every Vector Engine'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l cuda -d 'Record the kernels and copies of COMMAND, and the activity and power of every GPU'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -l openmp -d 'Trace COMMAND\'s OpenMP regions, barriers and locks, and its Kokkos kernels'
complete -c vesper -n "__fish_vesper_using_subcommand doctor" -s h -l help -d 'Print help (see more with \'--help\')'
