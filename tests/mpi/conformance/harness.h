#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "support/pattern.h"

// Checks what the MPI standard promises, with any even number of ranks from two up.
namespace spindrift::conformance {

using Bytes = std::vector<std::byte>;

struct World {
  int rank = 0;
  int size = 0;

  int ahead(int distance) const { return (rank + distance) % size; }
  int behind(int distance) const { return (rank + size - distance) % size; }
};

// Every rank calls `run` together.
struct Case {
  std::string_view name;
  void (*run)(const World& world);
};

std::vector<Case> point_to_point_cases();
std::vector<Case> probe_cases();
std::vector<Case> collective_cases();
std::vector<Case> window_cases();
std::vector<Case> thread_cases();

// Aborts the job.
[[noreturn]] void report_failure(const char* condition, const char* file, int line);

#define EXPECT(condition) \
  ((condition) ? void() : ::spindrift::conformance::report_failure(#condition, __FILE__, __LINE__))

// Names one payload among all that the ranks send each other.
inline std::uint64_t payload_id(int from, int to, int number) {
  return std::uint64_t{1000} * (std::uint64_t{1000} * number + from) + to;
}

inline int length_of(const Bytes& bytes) { return static_cast<int>(bytes.size()); }

inline int received_bytes(const MPI_Status& status) {
  int count = 0;
  MPI_Get_count(&status, MPI_BYTE, &count);
  return count;
}

// Sends that stay in flight until the end of the scope, each from a buffer of its own.
class Outbox {
 public:
  explicit Outbox(MPI_Comm comm = MPI_COMM_WORLD) : comm_(comm) {}
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;
  ~Outbox() { MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE); }

  void send(std::size_t bytes, std::uint64_t id, int to, int tag) {
    const Bytes& payload = payloads_.emplace_back(test::make_pattern(bytes, id));
    MPI_Isend(payload.data(), length_of(payload), MPI_BYTE, to, tag, comm_, &requests_.emplace_back());
  }

 private:
  MPI_Comm comm_;
  std::vector<Bytes> payloads_;
  std::vector<MPI_Request> requests_;
};

// Receives into a larger buffer, whose tail must stay as it was.
inline MPI_Status expect_message(std::size_t bytes, std::uint64_t id, int from, int tag,
                                 MPI_Comm comm = MPI_COMM_WORLD) {
  Bytes buffer = test::make_pattern(bytes + 64, ~id);
  MPI_Status status;
  MPI_Recv(buffer.data(), length_of(buffer), MPI_BYTE, from, tag, comm, &status);
  EXPECT(static_cast<std::size_t>(received_bytes(status)) == bytes);
  EXPECT(test::has_pattern(ByteView(buffer).first(bytes), id));
  EXPECT(test::has_pattern(ByteView(buffer).subspan(bytes), ~id, bytes));
  return status;
}

}  // namespace spindrift::conformance
