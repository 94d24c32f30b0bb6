// messages SECONDS PATTERN [BYTES [DEPTH]]: times one of the patterns in main(), and checks its data.

#include <string.h>

#include "measure.h"

static int rank;
static int ranks;

static void ask(uint64_t number) {
  uint64_t answer = 0;
  MPI_Send(&number, 1, MPI_UINT64_T, 1, 0, MPI_COMM_WORLD);
  MPI_Recv(&answer, 1, MPI_UINT64_T, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  check(answer == number, "a wrong answer came back");
}

static void echo(struct Period period) {
  if (rank == 0) {
    time_round_trips(period, ask);
    ask(0);
  }
  for (uint64_t number = 1; rank == 1 && number != 0;) {
    MPI_Recv(&number, 1, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(&number, 1, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD);
  }
}

// The messages of one round. Touching every word would measure the memory, so one in each 4 KiB is marked.
struct Batch {
  uint64_t* words;
  int message_words;
  int messages;
  MPI_Request* requests;
};

static uint64_t* message_of(const struct Batch* batch, int index) {
  return batch->words + (size_t)index * batch->message_words;
}

static uint64_t mark_of(uint64_t round, int index, int word) {
  return round << 44 ^ (uint64_t)index << 32 ^ word;
}

static void mark(const struct Batch* batch, int index, uint64_t round) {
  for (int word = 0; word < batch->message_words; word += 512) {
    message_of(batch, index)[word] = mark_of(round, index, word);
  }
}

static void check_marks(const struct Batch* batch, int index, uint64_t expected_round, uint64_t copies) {
  for (int word = 0; word < batch->message_words; word += 512) {
    check(message_of(batch, index)[word] == copies * mark_of(expected_round, index, word),
          "wrong data arrived");
  }
}

// Rank 0 receives the whole batch, from rank 1 alone or from all others in turn.
static void collect(const struct Batch* batch, uint64_t round) {
  for (int index = 0; index < batch->messages; ++index) {
    const int sender = 1 + index % (ranks - 1);
    uint64_t* words = message_of(batch, index);
    MPI_Request* request = &batch->requests[index];
    *request = MPI_REQUEST_NULL;
    if (rank == 0) MPI_Irecv(words, batch->message_words, MPI_UINT64_T, sender, 0, MPI_COMM_WORLD, request);
    if (rank != sender) continue;
    mark(batch, index, round);
    MPI_Isend(words, batch->message_words, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD, request);
  }
  MPI_Waitall(batch->messages, batch->requests, MPI_STATUSES_IGNORE);
  for (int index = 0; rank == 0 && index < batch->messages; ++index) check_marks(batch, index, round, 1);
}

static void sum(const struct Batch* batch, uint64_t round) {
  mark(batch, 0, round);
  MPI_Allreduce(MPI_IN_PLACE, batch->words, batch->message_words, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  check_marks(batch, 0, round, ranks);
}

// Rank 0 sends a message to each of the others.
static void scatter(const struct Batch* batch, uint64_t round) {
  if (rank == 0) {
    for (int index = 0; index < batch->messages; ++index) {
      mark(batch, index, round);
      MPI_Isend(message_of(batch, index), batch->message_words, MPI_UINT64_T, index + 1, 0, MPI_COMM_WORLD,
                &batch->requests[index]);
    }
    MPI_Waitall(batch->messages, batch->requests, MPI_STATUSES_IGNORE);
  } else {
    MPI_Recv(message_of(batch, rank - 1), batch->message_words, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    check_marks(batch, rank - 1, round, 1);
  }
  MPI_Barrier(MPI_COMM_WORLD);  // a send completes before its bytes have left
}

// Each of two ranks sends the message of its own number, one after the other.
static void bounce(const struct Batch* batch, uint64_t round) {
  mark(batch, rank, round);
  for (int sender = 0; sender < 2; ++sender) {
    uint64_t* words = message_of(batch, sender);
    if (rank == sender) {
      MPI_Send(words, batch->message_words, MPI_UINT64_T, 1 - rank, 0, MPI_COMM_WORLD);
    } else {
      MPI_Recv(words, batch->message_words, MPI_UINT64_T, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  }
  check_marks(batch, 1 - rank, round, 1);
}

// Two ranks make no call for 2 ms, and then both send at once.
static void compute_and_swap(const struct Batch* batch, uint64_t round) {
  for (const double end = now() + 2e-3; now() < end;) continue;
  mark(batch, rank, round);
  MPI_Sendrecv(message_of(batch, rank), batch->message_words, MPI_UINT64_T, 1 - rank, 0,
               message_of(batch, 1 - rank), batch->message_words, MPI_UINT64_T, 1 - rank, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  check_marks(batch, 1 - rank, round, 1);
}

// The batch's first half leaves, and its second arrives. A message bears its sender's and its receiver's
// numbers.
static void all_to_all(const struct Batch* batch, uint64_t round) {
  for (int to = 0; to < ranks; ++to) {
    for (int word = 0; word < batch->message_words; word += 512)
      message_of(batch, to)[word] = mark_of(round * ranks + to, ranks + rank, word);
  }
  MPI_Alltoall(batch->words, batch->message_words, MPI_UINT64_T, message_of(batch, ranks),
               batch->message_words, MPI_UINT64_T, MPI_COMM_WORLD);
  for (int from = 0; from < ranks; ++from) check_marks(batch, ranks + from, round * ranks + rank, 1);
}

static double within(double time, struct Period period) {
  return time < period.from ? period.from : time > period.until ? period.until : time;
}

// A round that straddles an end of the period counts in part.
static void time_rounds(struct Period period, void (*play)(const struct Batch*, uint64_t), long bytes,
                        long messages) {
  check(bytes >= 8 && messages >= 1 && bytes * messages <= 1L << 32, "the sizes are out of range");
  const struct Batch batch = {malloc(bytes * messages), (int)(bytes / 8), (int)messages,
                              malloc(messages * sizeof(MPI_Request))};
  for (long word = 0; word < bytes / 8 * messages; ++word) batch.words[word] = word;
  double rounds = 0;
  double longest = 0;
  double start = now();
  for (uint64_t round = 1; round != 0;) {
    play(&batch, round);
    const double end = now();
    rounds += (within(end, period) - within(start, period)) / (end - start);
    if (end > period.from && end - start > longest) longest = end - start;
    start = end;
    round = end < period.until ? round + 1 : 0;
    MPI_Bcast(&round, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
  }
  const double rate = rounds / (period.until - period.from);
  if (rank == 0) {
    printf("round_ms %f\nlongest_ms %f\n", 1e3 / rate, 1e3 * longest);
    printf("million_per_s %f\ngbps %f\n", 1e-6 * rate * (double)messages,
           8e-9 * rate * (double)(messages * bytes));
  }
  free(batch.words);
  free(batch.requests);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  check(argc >= 3 && ranks >= 2, "usage, on two ranks or more: messages SECONDS PATTERN [BYTES [DEPTH]]");
  const char* pattern = argv[2];
  const long bytes = argc > 3 ? strtol(argv[3], NULL, 10) : 8;
  const struct Period period = begin_period(strtod(argv[1], NULL));
  if (rank == 0) puts("started");
  fflush(stdout);
  if (strcmp(pattern, "echo") == 0) {
    echo(period);
  } else if (strcmp(pattern, "stream") == 0) {
    time_rounds(period, collect, bytes, argc > 4 ? strtol(argv[4], NULL, 10) : 1);
  } else if (strcmp(pattern, "gather") == 0) {
    time_rounds(period, collect, bytes, ranks - 1);
  } else if (strcmp(pattern, "scatter") == 0) {
    time_rounds(period, scatter, bytes, ranks - 1);
  } else if (strcmp(pattern, "bounce") == 0 && ranks == 2) {
    time_rounds(period, bounce, bytes, 2);
  } else if (strcmp(pattern, "halo") == 0 && ranks == 2) {
    time_rounds(period, compute_and_swap, bytes, 2);
  } else if (strcmp(pattern, "alltoall") == 0) {
    time_rounds(period, all_to_all, bytes, 2L * ranks);
  } else {
    check(
        strcmp(pattern, "sum") == 0,
        "the patterns are echo, stream, gather, scatter, alltoall and sum, and on two ranks bounce and halo");
    time_rounds(period, sum, bytes, 1);
  }
  fflush(stdout);
  return MPI_Finalize();
}
