"""The programs that need an NVIDIA GPU. Those that take longest come first, and so start first."""

from dataclasses import replace

from program import Kind, Program

AFTER_GRAPH = {"cuda-pc-sampling": "after its first CUDA graph"}


def modules(*names: str) -> str:
    """Tests for Python modules without the seconds that it takes to import them."""
    return f'python3 -c "import importlib.util as u; assert all(map(u.find_spec, {names}))"'


def framework_load(name: str, *needs: str) -> Program:
    return Program(
        name,
        Kind.GPU,
        f"python3 $LOADS/frameworks.py {name}",
        needs=modules(*needs),
        environment={
            # The bare run compiles the kernels, and the others find them.
            "TORCHINDUCTOR_CACHE_DIR": "$INPUT/inductor",
            "TRITON_CACHE_DIR": "$INPUT/triton",
            "TORCHINDUCTOR_COMPILE_THREADS": "2",
            "OMP_NUM_THREADS": "2",
        },
        result=r"^RESULT sum=\S+",
        gaps=AFTER_GRAPH,
    )


def nvcc(source: str, flags: str = "") -> str:
    return f"nvcc -O2 -lineinfo -arch=${{CUDA_ARCH:-native}} $LOADS/{source} {flags} -o program"


def launch_load(name: str, launches: dict[str, int]) -> Program:
    return Program(
        name,
        Kind.GPU,
        f"$INPUT/program {name}",
        needs="command -v nvcc",
        prepare=nvcc("launch_kinds.cu"),
        launches=launches,
        gaps=AFTER_GRAPH,
    )


RANKS = replace(
    launch_load("ranks", {"relax": 2 * 500}),
    ranks=2,
    result=r"^sum=\d+ mps=0$",
    gaps={"cuda-pc-sampling": "only one process on a GPU"},
)

CUDA_12_LIBRARIES = "$CUDA_12/cuda_runtime/lib:$CUDA_12/cuda_cupti/lib"

PROGRAMS = [
    framework_load("decode", "torch", "transformers"),
    framework_load("compiled", "torch", "triton"),
    framework_load("starved", "torch", "timm"),
    replace(framework_load("jax_scan", "jax"), warning="Delay kernel timed out"),
    framework_load("jax_reload", "jax"),
    Program(
        "preempted",
        Kind.GPU,
        "$INPUT/program",
        needs="command -v nvcc",
        prepare=nvcc("preempted.cu"),
        # Freed memory is overwritten, so that a later use of it shows.
        environment={"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.perturb=165"},
        launches={"add": 300 * 2 * 5, "triple": 300 * 2 * 5},
        gaps=AFTER_GRAPH,
    ),
    Program(
        "cupy",
        Kind.GPU,
        "python3 $LOADS/gpu_arrays.py",
        needs=modules("cupy"),
        environment={"CUPY_CACHE_DIR": "$INPUT"},
        launches={"scramble": 200},
    ),
    launch_load("cooperative", {"rotate": 20}),
    launch_load("graph", {"add": 10 * 50, "triple": 10 * 50}),
    replace(
        launch_load("conditional", {"add": 1, "iterate": 100}),
        excuses={"iterate": "conditional"},
    ),
    Program(
        "nested",
        Kind.GPU,
        "$INPUT/program",
        needs="command -v nvcc",
        prepare=nvcc("nested.cu", "-rdc=true -lcudadevrt"),
        launches={"parent": 10, "child": 10 * 4},
        excuses={"child": "dynamic parallelism|nested|kernels launch"},
        gaps={"cuda-sm": "dynamic parallelism"},
    ),
    RANKS,
    replace(RANKS, name="ranks-mps", uses_mps=True, result=r"^sum=\d+ mps=1$"),
    Program(
        "cuda-12",
        Kind.GPU,
        "$INPUT/program",
        needs="test -f $CUDA_12/cuda_cupti/lib/libcupti.so.12",
        # It loads CUPTI without calling it, as PyTorch does.
        prepare="""
            cc -O1 -g -I $CUDA_12/cuda_runtime/include -I $CUDA_12/cuda_nvcc/include \
                $LOADS/runtime_12.c -o program -ldl -Wl,--no-as-needed \
                $CUDA_12/cuda_runtime/lib/libcudart.so.12 $CUDA_12/cuda_cupti/lib/libcupti.so.12
        """,
        environment={
            "LD_LIBRARY_PATH": CUDA_12_LIBRARIES + "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}",
            "VESPER_CUPTI": "$CUDA_12/cuda_cupti/lib/libcupti.so.12",
        },
        result=r"^sum=\d+ runtime=12\d+ cupti_13=0$",
        launches={"count_up": 300},
    ),
]
# NVIDIA's libraries and compilers have no symbols.
PROGRAMS = [replace(program, named=0.3) for program in PROGRAMS]
