// An MPI program that checks every word it receives.
//   ranks collectives     Allreduce and alltoall, from one word to a mebibyte.
//   ranks incast SECONDS  All other ranks stream to rank 0, which must hear from each in every
//                         second. No rank's memory may grow.
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { kMaxRanks = 8, kMaxWords = 1 << 17, kMostGrowthKib = 8192 };
enum { kData, kLast };

static int rank;
static int ranks;
static uint64_t sent[kMaxRanks * kMaxWords];
static uint64_t received[kMaxRanks * kMaxWords];

static void Require(int condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "rank %d: %s\n", rank, what);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static uint64_t Word(uint64_t from, uint64_t message, uint64_t index) {
  return (from << 56 | message << 24 | index) * 0x9e3779b97f4a7c15;
}

static void Fill(uint64_t* words, int count, int message) {
  for (int i = 0; i < count; ++i) words[i] = Word(rank, message, i);
}

static void Check(const uint64_t* words, int count, int from, int message) {
  for (int i = 0; i < count; ++i) Require(words[i] == Word(from, message, i), "a word is wrong");
}

static void Allreduce(int count, int round) {
  Fill(sent, count, round);
  MPI_Allreduce(sent, received, count, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  for (int i = 0; i < count; ++i) {
    uint64_t sum = 0;
    for (int from = 0; from < ranks; ++from) sum += Word(from, round, i);
    Require(received[i] == sum, "a sum is wrong");
  }
}

static void Alltoall(int count, int round) {
  for (int to = 0; to < ranks; ++to) Fill(&sent[to * count], count, round * ranks + to);
  MPI_Alltoall(sent, count, MPI_UINT64_T, received, count, MPI_UINT64_T, MPI_COMM_WORLD);
  for (int from = 0; from < ranks; ++from) {
    Check(&received[from * count], count, from, round * ranks + rank);
  }
}

static void Collectives(void) {
  for (int round = 0; 1 << round <= kMaxWords; ++round) {
    Allreduce(1 << round, round);
    Alltoall(1 << round, round);
  }
}

// Small ones go eagerly, and large ones by rendezvous.
static int LengthOf(int message) { return 1 << message % 16; }

// Each Send waits to be matched, so that unread messages cannot pass for a leak.
static void Stream(double seconds) {
  const double end = MPI_Wtime() + seconds;
  for (int message = 0, tag = kData; tag == kData; ++message) {
    if (MPI_Wtime() > end) tag = kLast;
    Fill(sent, LengthOf(message), message);
    MPI_Ssend(sent, LengthOf(message), MPI_UINT64_T, 0, tag, MPI_COMM_WORLD);
  }
}

static void Collect(void) {
  int messages[kMaxRanks] = {0};
  double heard[kMaxRanks];
  for (int from = 0; from < ranks; ++from) heard[from] = MPI_Wtime();
  for (int senders = ranks - 1; senders > 0;) {
    MPI_Status status;
    MPI_Recv(received, kMaxWords, MPI_UINT64_T, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
             &status);
    const int from = status.MPI_SOURCE;
    Check(received, LengthOf(messages[from]), from, messages[from]);
    ++messages[from];
    Require(MPI_Wtime() - heard[from] < 1, "a sender was silent for a second");
    heard[from] = MPI_Wtime();
    senders -= status.MPI_TAG == kLast;
  }
}

// Returns the most memory that has been resident, in KiB.
static long IncastFor(double seconds) {
  MPI_Barrier(MPI_COMM_WORLD);
  rank == 0 ? Collect() : Stream(seconds);
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

static void Incast(double seconds) {
  Alltoall(kMaxWords, 0);  // Connects the ranks, and touches the buffers.
  const long warm = IncastFor(seconds / 3);
  Require(IncastFor(2 * seconds / 3) - warm < kMostGrowthKib, "memory grew");
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  Require(ranks <= kMaxRanks, "too many ranks");
  if (argc == 2 && strcmp(argv[1], "collectives") == 0) {
    Collectives();
  } else {
    Require(argc == 3 && strcmp(argv[1], "incast") == 0, "say collectives, or incast SECONDS");
    Incast(strtod(argv[2], NULL));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) puts("all correct");
  MPI_Finalize();
  return 0;
}
