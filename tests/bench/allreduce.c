/* allreduce BYTES: sums that many bytes of doubles over all ranks for about 0.3 s, checks the
 * result, and prints the mean time of one MPI_Allreduce. */
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* Every rank gets the slowest one's seconds, so that all decide alike whether to go on. */
static double time_batch(const double* in, double* out, int count, long calls) {
  const double start = MPI_Wtime();
  for (long i = 0; i < calls; ++i)
    MPI_Allreduce(in, out, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  double seconds = MPI_Wtime() - start;
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

int main(int argc, char** argv) {
  const int count = argc == 2 ? (int)(strtoul(argv[1], NULL, 10) / sizeof(double)) : 0;
  if (count <= 0) errx(2, "give a size of at least 8 bytes");
  double *in = malloc(count * sizeof *in), *out = malloc(count * sizeof *out);
  if (!in || !out) err(1, "malloc");
  for (int i = 0; i < count; ++i) in[i] = i;

  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  time_batch(in, out, count, 2); /* Makes the connections. */
  long calls = 0;
  double seconds = 0;
  for (long batch = 1; seconds < 0.2; batch *= 2) {
    seconds += time_batch(in, out, count, batch);
    calls += batch;
  }
  for (int i = 0; i < count; ++i) {
    if (out[i] != in[i] * ranks) errx(1, "element %d is wrong on rank %d", i, rank);
  }
  if (rank == 0) printf("microseconds %g\n", 1e6 * seconds / (double)calls);
  MPI_Finalize();
  free(in);
  free(out);
  return 0;
}
