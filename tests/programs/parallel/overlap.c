/* Two ranks start two collectives that do not block, and finish them in opposite orders. Rank 1 is
 * late for the second. Each prints when it had started both. */
#include <mpi.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, values[3] = {1, 1, 1};
    MPI_Request requests[2];
    struct timespec time;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Ibcast(values, 1, MPI_INT, 1, MPI_COMM_WORLD, &requests[0]);
    MPI_Barrier(MPI_COMM_WORLD);
    usleep(rank * 300000);
    MPI_Iallreduce(MPI_IN_PLACE, values + 1, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[1]);
    clock_gettime(CLOCK_MONOTONIC, &time);
    MPI_Wait(&requests[1 - rank], MPI_STATUS_IGNORE);
    MPI_Wait(&requests[rank], MPI_STATUS_IGNORE);
    printf("%d %lld %d\n", rank, time.tv_sec * 1000000000LL + time.tv_nsec, values[2]);
    return MPI_Finalize();
}
