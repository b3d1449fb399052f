/* Adds up the ranks through a session. With an argument, MPI_Init's world begins and ends in it. */
#include <mpi.h>
#include <stdio.h>

#if MPI_VERSION >= 4
static void count(MPI_Group group) {
    MPI_Comm own;
    int ranks = 1;
    MPI_Comm_create_from_group(group, "own", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &own);
    MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, own);
    printf("%d\n", ranks);
    fflush(stdout);
    MPI_Comm_free(&own);
}

int main(int argc, char **argv) {
    MPI_Session session;
    MPI_Group group;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    if (argc > 1)
        MPI_Init(&argc, &argv);
    count(group);
    if (argc > 1)
        MPI_Finalize();
    count(group);
    MPI_Group_free(&group);
    return MPI_Session_finalize(&session);
}
#else
int main(void) { return puts("no sessions") < 0; }
#endif
