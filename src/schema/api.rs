//! The programming interfaces whose calls or ranges a trace can show.

use super::table::table;

table! {
    /// The name is the value of `VESPER::API`, and the word that reports use.
    Api () {
        Mpi "MPI" "The Message Passing Interface";
        OpenMp "OpenMP" "An OpenMP runtime";
        Nccl "NCCL" "NVIDIA's collective communication library";
        Cuda "CUDA" "The CUDA runtime and driver";
        Nvtx "NVTX" "NVIDIA's interface for ranges and marks";
        Kokkos "Kokkos" "The kernels and regions of Kokkos";
        Vesper "Vesper" "The ranges of `vesper.h` and of the Python module";
    }
}
