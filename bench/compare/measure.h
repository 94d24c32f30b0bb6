// What the measuring programs share. They are MPI jobs, and one rank prints lines of "name value".
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// What happens before `from` warms up, and is not counted.
struct Period {
  double from;
  double until;
};

static inline double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static inline void check(bool holds, const char* complaint) {
  if (holds) return;
  fprintf(stderr, "%s\n", complaint);
  MPI_Abort(MPI_COMM_WORLD, 1);
  abort();
}

static inline struct Period begin_period(double seconds) {
  MPI_Barrier(MPI_COMM_WORLD);
  const double from = now() + 0.1;
  return (struct Period){from, from + seconds};
}

static inline int compare_times(const void* left, const void* right) {
  const double difference = *(const double*)left - *(const double*)right;
  return difference < 0 ? -1 : difference > 0;
}

// Times `round_trip` again and again, and prints the one-way quantiles.
static inline void time_round_trips(struct Period period, void (*round_trip)(uint64_t number)) {
  const size_t capacity = (size_t)1 << 23;
  double* times = malloc(capacity * sizeof(double));
  size_t count = 0;
  uint64_t number = 1;
  for (double start = now(); start < period.until && count < capacity;) {
    round_trip(number++);
    const double end = now();
    if (start >= period.from) times[count++] = (end - start) / 2;
    start = end;
  }
  check(count > 0, "no round trip ended in time");
  qsort(times, count, sizeof(double), compare_times);
  printf("median_us %f\ntail_us %f\n", 1e6 * times[count / 2], 1e6 * times[count - 1 - count / 1000]);
  free(times);
}
