#include "mpi/conformance/harness.h"

namespace spindrift::conformance {
namespace {

void a_probe_sees_without_taking(const World& world) {
  int found = 0;
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  EXPECT(found == 0);
  MPI_Barrier(MPI_COMM_WORLD);
  for (const int bytes : {0, 100, 200'000}) {
    Outbox outbox;
    outbox.send(bytes, world.rank, world.ahead(1), bytes % 999);
    for (int look = 0; look < 2; ++look) {
      MPI_Status status;
      MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
      EXPECT(status.MPI_SOURCE == world.behind(1) && status.MPI_TAG == bytes % 999);
      EXPECT(received_bytes(status) == bytes);
    }
    expect_message(bytes, world.behind(1), world.behind(1), bytes % 999);
  }
}

void a_matched_probe_claims_its_message(const World& world) {
  const int from = world.behind(1);
  for (const int bytes : {0, 100, 200'000}) {
    Outbox outbox;
    for (int n = 0; n < 3; ++n) outbox.send(bytes + n, payload_id(world.rank, 0, n), world.ahead(1), 5);
    MPI_Message first;
    MPI_Message second;
    MPI_Status status;
    MPI_Mprobe(from, 5, MPI_COMM_WORLD, &first, &status);
    EXPECT(received_bytes(status) == bytes);
    for (int found = 0; found == 0;) MPI_Improbe(MPI_ANY_SOURCE, 5, MPI_COMM_WORLD, &found, &second, &status);
    EXPECT(status.MPI_SOURCE == from && received_bytes(status) == bytes + 1);

    expect_message(bytes + 2, payload_id(from, 0, 2), from, 5);
    Bytes buffer(bytes + 1);
    MPI_Request request;
    MPI_Imrecv(buffer.data(), length_of(buffer), MPI_BYTE, &second, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(test::has_pattern(buffer, payload_id(from, 0, 1)));
    buffer.pop_back();
    MPI_Mrecv(buffer.data(), length_of(buffer), MPI_BYTE, &first, MPI_STATUS_IGNORE);
    EXPECT(test::has_pattern(buffer, payload_id(from, 0, 0)));
  }
}

void a_matched_receive_answers_a_synchronous_send(const World& world) {
  const Bytes mine = test::make_pattern(100, world.rank);
  MPI_Request request;
  MPI_Issend(mine.data(), length_of(mine), MPI_BYTE, world.ahead(1), 6, MPI_COMM_WORLD, &request);
  MPI_Message message;
  MPI_Mprobe(world.behind(1), 6, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
  Bytes theirs(mine.size());
  MPI_Mrecv(theirs.data(), length_of(theirs), MPI_BYTE, &message, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(test::has_pattern(theirs, world.behind(1)));
}

}  // namespace

std::vector<Case> probe_cases() {
  return {{"probe.plain", a_probe_sees_without_taking},
          {"probe.matched", a_matched_probe_claims_its_message},
          {"probe.synchronous", a_matched_receive_answers_a_synchronous_send}};
}

}  // namespace spindrift::conformance
