/* A ring of ranks that swap halos and agree on a sum at every step, as a stencil code does.
 * Every word that arrives is checked. Usage: halo_exchange [SECONDS [HALO_BYTES]] */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

struct Ring {
  int rank;
  int ranks;
  int halo_words;
  uint64_t* outgoing;
  uint64_t* incoming;
};

static void give_up(const char* reason) {
  fprintf(stderr, "halo_exchange: %s\n", reason);
  MPI_Abort(MPI_COMM_WORLD, 1);
  exit(1);
}

static uint64_t halo_word(int sender, int direction, long step, int position) {
  const uint64_t origin = (uint64_t)step << 24 | (uint64_t)sender << 1 | (direction > 0);
  return origin * 0x9e3779b97f4a7c15U + (uint64_t)position * 0xd1342543de82ef95U;
}

static void shift_halo(const struct Ring* ring, int direction, long step) {
  const int to = (ring->rank + direction + ring->ranks) % ring->ranks;
  const int from = (ring->rank - direction + ring->ranks) % ring->ranks;
  for (int i = 0; i < ring->halo_words; ++i) ring->outgoing[i] = halo_word(ring->rank, direction, step, i);
  MPI_Sendrecv(ring->outgoing, ring->halo_words, MPI_UINT64_T, to, 0, ring->incoming, ring->halo_words,
               MPI_UINT64_T, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int i = 0; i < ring->halo_words; ++i) {
    if (ring->incoming[i] != halo_word(from, direction, step, i)) give_up("a halo arrived damaged");
  }
}

/* Returns whether any rank's time is up. */
static int take_step(const struct Ring* ring, long step, int time_is_up) {
  shift_halo(ring, 1, step);
  shift_halo(ring, -1, step);
  long sums[2] = {step + ring->rank, time_is_up};
  MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  if (sums[0] != ring->ranks * (2 * step + ring->ranks - 1) / 2) give_up("a sum came out wrong");
  return sums[1] > 0;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const double seconds = argc > 1 ? strtod(argv[1], NULL) : 1;
  const long halo_bytes = argc > 2 ? strtol(argv[2], NULL, 10) : 16384;
  if (!(seconds > 0) || halo_bytes < 8 || halo_bytes > 1L << 30) {
    give_up("usage: halo_exchange [SECONDS [HALO_BYTES]], with a halo of 8 bytes to 1 GiB");
  }
  struct Ring ring = {0, 0, (int)(halo_bytes / 8), malloc(halo_bytes), malloc(halo_bytes)};
  if (ring.outgoing == NULL || ring.incoming == NULL) give_up("out of memory");
  MPI_Comm_rank(MPI_COMM_WORLD, &ring.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ring.ranks);

  take_step(&ring, 0, 0); /* first contact is not timed */
  if (ring.rank == 0) puts("started");
  fflush(stdout);

  const double start = MPI_Wtime();
  double now = start;
  double longest_step = 0;
  long steps = 0;
  for (int done = 0; !done;) {
    const double before = now;
    done = take_step(&ring, ++steps, now - start >= seconds);
    now = MPI_Wtime();
    if (now - before > longest_step) longest_step = now - before;
  }
  if (ring.rank == 0) {
    printf("verified %ld steps on %d ranks\nsteps_per_second %.0f\nlongest_step_ms %.1f\n", steps, ring.ranks,
           (double)steps / (now - start), longest_step * 1e3);
    fflush(stdout);
  }
  free(ring.outgoing);
  free(ring.incoming);
  MPI_Finalize();
  return 0;
}
