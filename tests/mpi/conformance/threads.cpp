#include <functional>
#include <thread>

#include "mpi/conformance/harness.h"

namespace spindrift::conformance {
namespace {

constexpr int kThreads = 3;

void in_each_thread(const std::function<void(int thread)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) threads.emplace_back(body, thread);
}

void threads_send_and_receive_at_once(const World& world) {
  in_each_thread([&](int thread) {
    for (int round = 0; round < 2 * world.size; ++round) {
      const int distance = (round + thread) % world.size;
      const std::size_t bytes = round % 3 == 0 ? 80'000 : 100;
      Outbox outbox;
      outbox.send(bytes, payload_id(world.rank, thread, round), world.ahead(distance), thread);
      expect_message(bytes, payload_id(world.behind(distance), thread, round), world.behind(distance),
                     thread);
    }
  });
}

void threads_share_out_messages_by_matched_probe(const World& world) {
  constexpr int kEach = 10;
  const int across = world.ahead(world.size / 2);
  Outbox outbox;
  for (int tag = 0; tag < kThreads * kEach; ++tag)
    outbox.send(tag * 3000, payload_id(world.rank, 0, tag), across, tag);
  std::vector<int> times_seen(kThreads * kEach);
  in_each_thread([&](int /*thread*/) {
    for (int n = 0; n < kEach; ++n) {
      MPI_Message message;
      MPI_Status status;
      MPI_Mprobe(across, MPI_ANY_TAG, MPI_COMM_WORLD, &message, &status);
      Bytes buffer(received_bytes(status));
      MPI_Mrecv(buffer.data(), length_of(buffer), MPI_BYTE, &message, MPI_STATUS_IGNORE);
      EXPECT(length_of(buffer) == status.MPI_TAG * 3000);
      EXPECT(test::has_pattern(buffer, payload_id(across, 0, status.MPI_TAG)));
      ++times_seen.at(status.MPI_TAG);
    }
  });
  EXPECT(times_seen == std::vector<int>(kThreads * kEach, 1));
}

}  // namespace

std::vector<Case> thread_cases() {
  return {{"thread.send", threads_send_and_receive_at_once},
          {"thread.probe", threads_share_out_messages_by_matched_probe}};
}

}  // namespace spindrift::conformance
