#include <numeric>

#include "mpi/conformance/harness.h"

namespace spindrift::conformance {
namespace {

void broadcast_from_each_root(const World& world) {
  for (int root = 0; root < world.size; ++root) {
    for (const std::size_t bytes : {5, 150'000}) {
      Bytes buffer = test::make_pattern(bytes, world.rank);
      MPI_Bcast(buffer.data(), length_of(buffer), MPI_BYTE, root, MPI_COMM_WORLD);
      EXPECT(test::has_pattern(buffer, root));
    }
  }
}

void reductions(const World& world) {
  for (const int count : {1, 40'000}) {
    std::vector<int> mine(count);
    std::iota(mine.begin(), mine.end(), world.rank);
    std::vector<int> sums(count);
    std::vector<int> prefixes(count);
    MPI_Request request;
    MPI_Iallreduce(mine.data(), sums.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Scan(mine.data(), prefixes.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, mine.data(), count, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    const auto sum_below = [](int ranks, int i) { return ranks * i + ranks * (ranks - 1) / 2; };
    for (int i = 0; i < count; ++i) {
      EXPECT(sums[i] == sum_below(world.size, i) && prefixes[i] == sum_below(world.rank + 1, i));
      EXPECT(mine[i] == i + world.size - 1);
    }
  }
}

void all_to_all_and_gather(const World& world) {
  for (const int bytes : {3, 70'000}) {
    Bytes sent(bytes * world.size);
    Bytes received(sent.size());
    const auto part = [&](Bytes& whole, int rank) { return ByteSpan(whole).subspan(rank * bytes, bytes); };
    for (int to = 0; to < world.size; ++to) test::fill_pattern(part(sent, to), payload_id(world.rank, to, 0));
    MPI_Alltoall(sent.data(), bytes, MPI_BYTE, received.data(), bytes, MPI_BYTE, MPI_COMM_WORLD);
    for (int from = 0; from < world.size; ++from) {
      EXPECT(test::has_pattern(part(received, from), payload_id(from, world.rank, 0)));
    }
    MPI_Allgather(sent.data(), bytes, MPI_BYTE, received.data(), bytes, MPI_BYTE, MPI_COMM_WORLD);
    for (int from = 0; from < world.size; ++from)
      EXPECT(test::has_pattern(part(received, from), payload_id(from, 0, 0)));
  }
}

void split_and_joined_communicators(const World& world) {
  const int parity = world.rank % 2;
  MPI_Comm half;
  MPI_Comm between;
  MPI_Comm_split(MPI_COMM_WORLD, parity, world.rank, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - parity, 0, &between);
  int own_sum = 0;
  int other_sum = 0;
  MPI_Allreduce(&world.rank, &own_sum, 1, MPI_INT, MPI_SUM, half);
  MPI_Allreduce(&world.rank, &other_sum, 1, MPI_INT, MPI_SUM, between);
  const int pairs = world.size / 2;
  EXPECT(own_sum == pairs * (pairs - 1 + parity) && other_sum == pairs * (pairs - parity));
  MPI_Comm_free(&between);
  MPI_Comm_free(&half);
}

}  // namespace

std::vector<Case> collective_cases() {
  return {{"collective.broadcast", broadcast_from_each_root},
          {"collective.reduce", reductions},
          {"collective.alltoall", all_to_all_and_gather},
          {"collective.communicators", split_and_joined_communicators}};
}

}  // namespace spindrift::conformance
