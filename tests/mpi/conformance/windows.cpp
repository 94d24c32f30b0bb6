#include <algorithm>
#include <array>
#include <numeric>

#include "mpi/conformance/harness.h"

namespace spindrift::conformance {
namespace {

// Exposes a vector on every rank, with displacements that count its elements.
template <typename Element>
class Window {
 public:
  explicit Window(std::size_t count) : memory(count) {
    MPI_Win_create(memory.data(), static_cast<MPI_Aint>(count * sizeof(Element)), sizeof(Element),
                   MPI_INFO_NULL, MPI_COMM_WORLD, &handle);
  }
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window() { MPI_Win_free(&handle); }

  // Once every rank has ended its accesses, makes their effect visible here.
  void settle(const World& world) const {
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, world.rank, 0, handle);
    MPI_Win_unlock(world.rank, handle);
  }

  std::vector<Element> memory;
  MPI_Win handle = MPI_WIN_NULL;
};

void put_and_get_between_fences(const World& world) {
  for (const int bytes : {7, 200'001}) {
    Window<std::byte> window(bytes * world.size);
    const Bytes mine = test::make_pattern(bytes, world.rank);
    MPI_Win_fence(0, window.handle);
    for (int to = 0; to < world.size; ++to) {
      MPI_Put(mine.data(), bytes, MPI_BYTE, to, world.rank * bytes, bytes, MPI_BYTE, window.handle);
    }
    MPI_Win_fence(0, window.handle);
    Bytes theirs(window.memory.size());
    MPI_Get(theirs.data(), length_of(theirs), MPI_BYTE, world.ahead(1), 0, length_of(theirs), MPI_BYTE,
            window.handle);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window.handle);
    EXPECT(theirs == window.memory);
    for (int from = 0; from < world.size; ++from) {
      EXPECT(test::has_pattern(ByteView(theirs).subspan(from * bytes, bytes), from));
    }
  }
}

void post_start_complete_wait(const World& world) {
  const auto group_of = [](int rank) {
    MPI_Group all;
    MPI_Group one;
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_incl(all, 1, &rank, &one);
    MPI_Group_free(&all);
    return one;
  };
  Window<std::byte> window(50'000);
  MPI_Group origin = group_of(world.behind(1));
  MPI_Group target = group_of(world.ahead(1));
  for (int round = 0; round < 3; ++round) {
    const Bytes mine = test::make_pattern(window.memory.size(), payload_id(world.rank, 0, round));
    MPI_Win_post(origin, 0, window.handle);
    MPI_Win_start(target, 0, window.handle);
    MPI_Put(mine.data(), length_of(mine), MPI_BYTE, world.ahead(1), 0, length_of(mine), MPI_BYTE,
            window.handle);
    MPI_Win_complete(window.handle);
    MPI_Win_wait(window.handle);
    EXPECT(test::has_pattern(window.memory, payload_id(world.behind(1), 0, round)));
  }
  MPI_Group_free(&origin);
  MPI_Group_free(&target);
}

void an_exclusive_lock_excludes(const World& world) {
  constexpr int kRounds = 4;
  Window<long> window(1);
  for (int round = 0; round < kRounds; ++round) {
    long value = 0;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.handle);
    MPI_Get(&value, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window.handle);
    MPI_Win_flush(0, window.handle);
    ++value;
    MPI_Put(&value, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window.handle);
    MPI_Win_unlock(0, window.handle);
  }
  window.settle(world);
  EXPECT(window.memory[0] == (world.rank == 0 ? kRounds * world.size : 0));
}

void accumulates_count_once_each(const World& world) {
  constexpr int kCount = 3000;
  Window<double> window(kCount);
  std::vector<double> mine(kCount);
  std::iota(mine.begin(), mine.end(), world.rank);
  MPI_Win_lock_all(0, window.handle);
  for (int to = 0; to < world.size; ++to) {
    MPI_Accumulate(mine.data(), kCount, MPI_DOUBLE, to, 0, kCount, MPI_DOUBLE, MPI_SUM, window.handle);
  }
  MPI_Win_unlock_all(window.handle);
  window.settle(world);
  const int sum_of_ranks = world.size * (world.size - 1) / 2;
  for (int i = 0; i < kCount; ++i) EXPECT(window.memory[i] == world.size * i + sum_of_ranks);
}

void accumulates_of_one_origin_keep_their_order(const World& world) {
  const int across = world.ahead(world.size / 2);
  Window<long> window(1);
  std::vector<long> values(20);
  std::iota(values.begin(), values.end(), 1);
  std::vector<long> before(values.size());
  MPI_Win_lock(MPI_LOCK_SHARED, across, 0, window.handle);
  for (std::size_t n = 0; n < values.size(); ++n) {
    MPI_Get_accumulate(&values[n], 1, MPI_LONG, &before[n], 1, MPI_LONG, across, 0, 1, MPI_LONG, MPI_REPLACE,
                       window.handle);
  }
  MPI_Win_unlock(across, window.handle);
  for (std::size_t n = 0; n < values.size(); ++n) EXPECT(before[n] == values[n] - 1);
}

void fetch_and_add_gives_each_ticket_once(const World& world) {
  constexpr int kEach = 15;
  Window<long> window(1);
  std::vector<long> mine(kEach);
  const long one = 1;
  MPI_Win_lock_all(0, window.handle);
  for (long& ticket : mine) {
    MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 0, 0, MPI_SUM, window.handle);
    MPI_Win_flush(0, window.handle);
  }
  MPI_Win_unlock_all(window.handle);
  std::vector<long> tickets(kEach * world.size);
  MPI_Allgather(mine.data(), kEach, MPI_LONG, tickets.data(), kEach, MPI_LONG, MPI_COMM_WORLD);
  std::sort(tickets.begin(), tickets.end());
  for (long n = 0; n < std::ssize(tickets); ++n) EXPECT(tickets[n] == n);
}

void compare_and_swap_has_one_winner(const World& world) {
  Window<long> window(1);
  const long nobody = 0;
  const long me = world.rank + 1;
  std::vector<long> found(world.size);
  MPI_Win_lock_all(0, window.handle);
  for (int to = 0; to < world.size; ++to)
    MPI_Compare_and_swap(&me, &nobody, &found[to], MPI_LONG, to, 0, window.handle);
  MPI_Win_unlock_all(window.handle);
  window.settle(world);
  std::vector<long> winners(world.size);
  MPI_Allgather(window.memory.data(), 1, MPI_LONG, winners.data(), 1, MPI_LONG, MPI_COMM_WORLD);
  for (int to = 0; to < world.size; ++to) {
    EXPECT(winners[to] != nobody && found[to] == (winners[to] == me ? nobody : winners[to]));
  }
}

void one_integer_takes_every_operator(const World& world) {
  const std::array<MPI_Op, 4> operators = {MPI_MAX, MPI_MIN, MPI_BOR, MPI_LOR};
  const std::array<int, 4> operands = {world.rank + 1, -world.rank, 1 << world.rank % 8, world.rank};
  Window<int> window(operators.size());
  MPI_Win_lock_all(0, window.handle);
  for (int to = 0; to < world.size; ++to) {
    for (int at = 0; at < 4; ++at)
      MPI_Accumulate(&operands[at], 1, MPI_INT, to, at, 1, MPI_INT, operators[at], window.handle);
  }
  MPI_Win_unlock_all(window.handle);
  window.settle(world);
  EXPECT(window.memory == std::vector({world.size, 1 - world.size, (1 << std::min(world.size, 8)) - 1, 1}));
}

void a_window_shorter_than_a_word(const World& world) {
  Window<int> window(1);
  const int across = world.ahead(world.size / 2);
  const int one = 1;
  int before = -1;
  MPI_Win_lock(MPI_LOCK_SHARED, across, 0, window.handle);
  MPI_Accumulate(&world.rank, 1, MPI_INT, across, 0, 1, MPI_INT, MPI_MAX, window.handle);
  MPI_Fetch_and_op(&one, &before, MPI_INT, across, 0, MPI_SUM, window.handle);
  MPI_Win_unlock(across, window.handle);
  window.settle(world);
  EXPECT(before == world.rank && window.memory[0] == across + 1);
}

void a_rank_swaps_in_its_own_window(const World& world) {
  MPI_Comm host;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  int own = 0;
  MPI_Comm_rank(host, &own);
  const long first = world.rank + 5;
  const long second = -first;
  long memory = first;
  long found = 0;
  MPI_Win window;
  MPI_Win_create(&memory, sizeof(long), sizeof(long), MPI_INFO_NULL, host, &window);
  MPI_Win_lock(MPI_LOCK_SHARED, own, 0, window);
  MPI_Compare_and_swap(&second, &first, &found, MPI_LONG, own, 0, window);
  MPI_Win_unlock(own, window);
  EXPECT(found == first && memory == second);
  MPI_Win_free(&window);
  MPI_Comm_free(&host);
}

void a_window_of_one_host_swaps(const World& /*world*/) {
  MPI_Comm host;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  long* memory = nullptr;
  MPI_Win window;
  MPI_Win_allocate(sizeof(long), sizeof(long), MPI_INFO_NULL, host, &memory, &window);
  *memory = 0;
  MPI_Barrier(host);
  const long nobody = 0;
  const long taken = 1;
  long found = -1;
  MPI_Win_lock_all(0, window);
  MPI_Compare_and_swap(&taken, &nobody, &found, MPI_LONG, 0, 0, window);
  MPI_Win_unlock_all(window);
  int winners = found == nobody ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &winners, 1, MPI_INT, MPI_SUM, host);
  EXPECT(winners == 1);
  MPI_Win_free(&window);
  MPI_Comm_free(&host);
}

void an_allocated_window_with_requests(const World& world) {
  constexpr int kBytes = 100'000;
  const int across = world.ahead(world.size / 2);
  std::byte* memory = nullptr;
  MPI_Win window;
  MPI_Win_allocate(kBytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
  const Bytes mine = test::make_pattern(kBytes, world.rank);
  Bytes back(kBytes);
  MPI_Request request;
  MPI_Win_lock_all(0, window);
  MPI_Rput(mine.data(), kBytes, MPI_BYTE, across, 0, kBytes, MPI_BYTE, window, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Win_flush(across, window);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Win_sync(window);
  EXPECT(test::has_pattern({memory, kBytes}, across));
  MPI_Rget(back.data(), kBytes, MPI_BYTE, across, 0, kBytes, MPI_BYTE, window, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(back == mine);
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
}

void a_dynamic_window(const World& world) {
  const int across = world.ahead(world.size / 2);
  Bytes memory = test::make_pattern(20'000, world.rank);
  MPI_Win window;
  MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  MPI_Win_attach(window, memory.data(), length_of(memory));
  MPI_Aint address = 0;
  MPI_Get_address(memory.data(), &address);
  MPI_Sendrecv_replace(&address, 1, MPI_AINT, across, 0, across, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  Bytes theirs(memory.size());
  MPI_Win_lock(MPI_LOCK_SHARED, across, 0, window);
  MPI_Get(theirs.data(), length_of(theirs), MPI_BYTE, across, address, length_of(theirs), MPI_BYTE, window);
  MPI_Win_unlock(across, window);
  EXPECT(test::has_pattern(theirs, across));
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Win_detach(window, memory.data());
  MPI_Win_free(&window);
}

}  // namespace

std::vector<Case> window_cases() {
  return {{"window.fence", put_and_get_between_fences},
          {"window.active", post_start_complete_wait},
          {"window.lock", an_exclusive_lock_excludes},
          {"window.accumulate", accumulates_count_once_each},
          {"window.order", accumulates_of_one_origin_keep_their_order},
          {"window.fetch", fetch_and_add_gives_each_ticket_once},
          {"window.swap", compare_and_swap_has_one_winner},
          {"window.operators", one_integer_takes_every_operator},
          {"window.short", a_window_shorter_than_a_word},
          {"window.own", a_rank_swaps_in_its_own_window},
          {"window.host", a_window_of_one_host_swaps},
          {"window.allocated", an_allocated_window_with_requests},
          {"window.dynamic", a_dynamic_window}};
}

}  // namespace spindrift::conformance
