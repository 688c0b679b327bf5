// Sums rank + 1 over all ranks. An argument makes rank 2 misbehave first, or makes all wait for a file before they sum.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "";
  int rank, size, sharing, sum;
  MPI_Comm node;
  if (strcmp(mode, "absent") == 0 && atoi(getenv("RANK")) == 2) return 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_size(node, &sharing);
  if (strcmp(mode, "abort") == 0 && rank == 2) MPI_Abort(MPI_COMM_WORLD, 7);
  if (strcmp(mode, "leave") == 0 && rank == 2) return 0;
  if (strcmp(mode, "wait") == 0) {
    printf("rank %d waits\n", rank);
    fflush(stdout);
    while (access(argv[2], F_OK) != 0) usleep(50000);
  }
  int own = rank + 1;
  MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("rank %d of %d, %d on its node: %d\n", rank, size, sharing, sum);
  fflush(stdout);
  MPI_Comm_free(&node);
  MPI_Finalize();
  return 0;
}
