"""The ways to record a program."""

from dataclasses import dataclass

from program import Kind, Program

CPU = (Kind.CPU,)
CUPTI = (Kind.GPU, Kind.STAND_IN_CUPTI)


@dataclass(frozen=True)
class Mode:
    name: str
    options: str
    kinds: tuple[Kind, ...]
    #: `mpirun` starts `vesper job`. Otherwise Vesper starts `mpirun`.
    is_job: bool = False
    is_for_python: bool = False
    #: `perf record` watches the same run.
    has_perf: bool = False
    has_stand_ins: bool = False
    needs_root: bool = False
    #: It does nothing while another recorder holds the GPU's counters.
    needs_gpu_counters: bool = False
    sees_each_launch: bool = True

    @property
    def unwinds(self) -> bool:
        return "-g" in self.options.split() and "--unwind" not in self.options

    def applies_to(self, program: Program) -> bool:
        return (
            program.kind in self.kinds
            and (program.ranks > 0 or not self.is_job)
            and (program.is_python or not self.is_for_python)
        )


MODES = [
    Mode("samples", "", CPU),
    Mode("stacks", "-g", CPU),
    Mode("frame-pointers", "-g --unwind fp", CPU),
    Mode("no-python", "-g --no-python", CPU, is_for_python=True),
    Mode("waits", "--off-cpu", CPU),
    Mode("counters", "-E page-faults -E context-switches", CPU),
    Mode("calls", "-s openat,mmap --posix-io", CPU, needs_root=True),
    Mode("all-cpus", "-A", CPU, needs_root=True),
    Mode(
        "perf",
        "-e cpu-clock --no-kernel --follow inherit --no-process-recording --no-python",
        CPU,
        has_perf=True,
    ),
    Mode("stand-ins", "-g --nec --cuda", CPU, has_stand_ins=True),
    Mode("job", "", CPU, is_job=True),
    Mode("job-stacks", "-g", CPU, is_job=True),
    Mode("job-mpi", "--mpi --openmp", CPU, is_job=True),
    Mode("cuda", "--cuda", CUPTI),
    Mode("cuda-stacks", "--cuda -g", CUPTI),
    Mode("cuda-api", "--cuda-api", CUPTI),
    Mode("cuda-budget", "--cuda --overhead 1%", CUPTI, sees_each_launch=False),
    Mode("cuda-memory", "--cuda-memory --cuda-graphs whole", CUPTI, sees_each_launch=False),
    Mode("cuda-sm", "--cuda-sm", (Kind.GPU, Kind.SIMULATED_GPU)),
    Mode("cuda-pc-sampling", "--cuda-pc-sampling", CUPTI, needs_gpu_counters=True),
    Mode("job-cuda", "--cuda", CUPTI, is_job=True),
]

#: The modes of `--short`.
SHORT = ["perf", "stand-ins", "job", "cuda", "cuda-sm", "cuda-pc-sampling", "job-cuda"]
