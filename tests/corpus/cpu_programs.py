"""The programs that need no GPU. scripts/corpus.sh installs them."""

from program import Kind, Program

MELT = "/usr/share/lammps/examples/melt/in.melt"
HPCC_INPUT = "/usr/share/doc/hpcc/examples/_hpccinf.txt"

PROGRAMS = [
    Program(
        "lammps",
        Kind.CPU,
        f"lmp -in {MELT} -log none",
        needs=f"command -v lmp && test -f {MELT}",
        ranks=2,
        # The table of temperatures, energies and pressures.
        result=r"^ +\d+(?: +[-\d.e]+){5} *$",
    ),
    Program(
        "gromacs",
        Kind.CPU,
        "gmx_mpi -quiet mdrun -s $INPUT/topol.tpr -ntomp 1 -reprod -dlb no -notunepme -pin off",
        needs="command -v gmx_mpi",
        prepare="""
            cp $LOADS/water.top topol.top
            gmx -quiet solvate -cs spc216 -box 3.72412 1.86206 1.86206 -o conf.gro -p topol.top
            gmx -quiet grompp -f $LOADS/water.mdp
        """,
        ranks=2,
        output="confout.gro",
        # The packages of this and the next three programs strip most of their own functions.
        named=0.55,
    ),
    Program(
        "hpcc",
        Kind.CPU,
        "hpcc",
        needs=f"command -v hpcc && test -f {HPCC_INPUT}",
        setup=f"sed -e '/ Ps$/s/^2/1/' -e '/ Ns$/s/^1000/600/' {HPCC_INPUT} >hpccinf.txt",
        ranks=2,
        output="hpccoutf.txt",
        result=r"^(?:Success=1|HPL_(?:N|[RAXB]norm.)=.*|PTRANS_residual=.*)$",
        named=0.1,
    ),
    # It calls MPI from Fortran.
    Program(
        "espresso",
        Kind.CPU,
        "pw.x -in $LOADS/silicon.in",
        needs="command -v pw.x && test -f /usr/share/espresso/pseudo/Si.pz-vbc.UPF",
        environment={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        ranks=2,
        result=r"^!? +total energy += .*$",
        named=0.1,
    ),
    Program(
        "numpy",
        Kind.CPU,
        "/usr/bin/python3 $LOADS/arrays.py",
        needs="/usr/bin/python3 -c 'import numpy'",
        environment={"OPENBLAS_NUM_THREADS": "1"},
        named=0.15,
        is_python=True,
    ),
    # scripts/corpus.sh installs Python 3.12 if it can.
    Program(
        "multiprocessing",
        Kind.CPU,
        "python3 $LOADS/pools.py",
        environment={"PATH": "$ROOT/target/pythons/3.12/bin:$PATH"},
        is_python=True,
    ),
    Program(
        "gofmt",
        Kind.CPU,
        "$INPUT/gofmt -s $INPUT",
        needs="command -v go",
        # The packaged binary has no symbols, so perf could not tell its functions.
        prepare="""
            GOCACHE=$PWD/.cache go build cmd/gofmt
            cp "$(go env GOROOT)"/src/cmd/compile/internal/ssa/rewrite[AP]*.go .
        """,
    ),
    Program(
        "javac",
        Kind.CPU,
        "javac -d . $INPUT/Sums.java",
        needs="command -v javac",
        prepare="""
            for n in {1..40}; do
                echo "class Sum$n { long of(java.util.List<Long> all) {"
                echo "return all.stream().map(x -> x * $n).reduce(0L, Long::sum); } }"
            done >Sums.java
        """,
        output="*.class",
        # Its interpreter is generated at run time, without names or unwind tables.
        whole=0.35,
        named=0.5,
    ),
    # Most of its work is to check the declarations of its own standard library.
    Program(
        "tsc",
        Kind.CPU,
        "tsc --strict --target es5 --lib es2020 --outDir . $INPUT/sum.ts",
        needs="command -v tsc",
        prepare="echo 'export const sum = async (a: number, b = 1) => a + b;' >sum.ts",
        output="sum.js",
        # V8's interpreter needs the frame pointer, and its compiled code has no names by default.
        whole=0.25,
        named=0.7,
    ),
    # With these two, the modes for GPUs also run where there is none.
    Program(
        "stand-in-cupti",
        Kind.STAND_IN_CUPTI,
        "$STAND_IN_CUDA/cuda_program context launches 500 transfers wait nap",
        ranks=2,
        launches={"plain": 1000, "of_main": 6, "of_worker": 2},
        gaps={"cuda-pc-sampling": "only one process on a GPU"},
    ),
    Program(
        "simulated-gpu",
        Kind.SIMULATED_GPU,
        "$SIMULATED_GPU/placement waves",
        environment={"LD_LIBRARY_PATH": "$SIMULATED_GPU:$LD_LIBRARY_PATH"},
        setup="echo ran >result",
        output="result",
        launches={"stay": 4},
    ),
]
