/* Two or more MPI ranks relax their parts of a grid, and swap their edges. Rank 1 has twice the
 * work. With an argument, the last step receives before it sends, and hangs.
 *
 *   mpicc -g -O1 halo.c -o halo
 */
#include <mpi.h>

enum { STEPS = 40, CELLS = 1 << 22 };

static volatile double edge;

__attribute__((noinline)) static void relax(long cells) {
    for (long cell = 0; cell < cells; cell++) {
        edge = edge * 0.5 + 1;
    }
}

__attribute__((noinline)) static void swap_edges(int next, int previous, int hangs) {
    double own = edge, other = 0;
    if (hangs) {
        MPI_Recv(&other, 1, MPI_DOUBLE, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Sendrecv(&own, 1, MPI_DOUBLE, next, 0, &other, 1, MPI_DOUBLE, previous, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    edge = other;
}

int main(int argc, char **argv) {
    int rank = 0, ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int step = 1; step <= STEPS; step++) {
        relax(rank == 1 ? 2L * CELLS : CELLS);
        swap_edges((rank + 1) % ranks, (rank + ranks - 1) % ranks, argc > 1 && step == STEPS);
    }
    return MPI_Finalize();
}
