#include <numeric>

#include "mpi/conformance/harness.h"

namespace spindrift::conformance {
namespace {

// Distance 0 is a send to oneself.
void sizes_around_each_limit(const World& world) {
  const std::vector<std::size_t> sizes{0,    1,    8,     63,    1400,  1473,
                                       8192, 9001, 65535, 65536, 65537, (1 << 20) + 3};
  for (int distance = 0; distance < world.size; ++distance) {
    const int to = world.ahead(distance);
    const int from = world.behind(distance);
    Outbox outbox;
    for (int n = 0; n < std::ssize(sizes); ++n) outbox.send(sizes[n], payload_id(world.rank, to, n), to, n);
    for (int n = 0; n < std::ssize(sizes); ++n)
      expect_message(sizes[n], payload_id(from, world.rank, n), from, n);
  }
}

void small_never_overtakes_large(const World& world) {
  const auto bytes_of = [](int number) -> std::size_t { return number % 25 == 0 ? 100'000 : number; };
  const int across = world.ahead(world.size / 2);
  Outbox outbox;
  for (int n = 0; n < 200; ++n) outbox.send(bytes_of(n), payload_id(world.rank, across, n), across, n % 3);
  for (int n = 0; n < 200; ++n) {
    EXPECT(expect_message(bytes_of(n), payload_id(across, world.rank, n), across, MPI_ANY_TAG).MPI_TAG ==
           n % 3);
  }
}

void unexpected_messages_match_in_any_order(const World& world) {
  const int across = world.ahead(world.size / 2);
  Outbox outbox;
  for (int tag = 0; tag < 20; ++tag)
    outbox.send(tag * 5000, payload_id(world.rank, across, tag), across, tag);
  MPI_Barrier(MPI_COMM_WORLD);
  for (int tag = 19; tag >= 0; --tag)
    expect_message(tag * 5000, payload_id(across, world.rank, tag), across, tag);
}

void wildcards_keep_each_senders_order(const World& world) {
  constexpr int kEach = 30;
  Outbox outbox;
  for (int n = 0; n < kEach; ++n) {
    for (int to = 0; to < world.size; ++to) outbox.send(300, payload_id(world.rank, to, n), to, n);
  }
  std::vector<int> next(world.size);
  Bytes buffer(300);
  for (int n = 0; n < kEach * world.size; ++n) {
    MPI_Status status;
    MPI_Recv(buffer.data(), length_of(buffer), MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
             &status);
    EXPECT(status.MPI_TAG == next.at(status.MPI_SOURCE)++);
    EXPECT(test::has_pattern(buffer, payload_id(status.MPI_SOURCE, world.rank, status.MPI_TAG)));
  }
}

void communicators_do_not_mix(const World& world) {
  MPI_Comm other;
  MPI_Comm_dup(MPI_COMM_WORLD, &other);
  {
    Outbox on_world;
    Outbox on_other(other);
    on_world.send(100, 1, world.ahead(1), 0);
    on_other.send(200, 2, world.ahead(1), 0);
    expect_message(200, 2, MPI_ANY_SOURCE, MPI_ANY_TAG, other);
    expect_message(100, 1, MPI_ANY_SOURCE, MPI_ANY_TAG);
  }
  MPI_Comm_free(&other);
}

void a_synchronous_send_waits_for_its_receive(const World& world) {
  const Bytes payload = test::make_pattern(16, world.rank);
  MPI_Request request;
  MPI_Issend(payload.data(), length_of(payload), MPI_BYTE, world.ahead(1), 0, MPI_COMM_WORLD, &request);
  MPI_Probe(world.behind(1), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);
  int done = 0;
  MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  EXPECT(done == 0);
  MPI_Barrier(MPI_COMM_WORLD);
  expect_message(16, world.behind(1), world.behind(1), 0);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

void persistent_strided_transfers(const World& world) {
  constexpr int kRows = 30'000;
  MPI_Datatype column;
  MPI_Type_vector(kRows, 1, 2, MPI_INT, &column);
  MPI_Type_commit(&column);
  std::vector<int> sent(2 * kRows);
  std::vector<int> received(2 * kRows, -1);
  std::vector<MPI_Request> requests(2);
  MPI_Recv_init(&received[1], 1, column, world.behind(1), 0, MPI_COMM_WORLD, requests.data());
  MPI_Send_init(sent.data(), 1, column, world.ahead(1), 0, MPI_COMM_WORLD, &requests[1]);
  for (int round = 0; round < 3; ++round) {
    std::iota(sent.begin(), sent.end(), 1000 * round + world.rank);
    MPI_Startall(2, requests.data());
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    for (int i = 0; i < 2 * kRows; i += 2) {
      EXPECT(received[i] == -1 && received[i + 1] == 1000 * round + world.behind(1) + i);
    }
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
  MPI_Type_free(&column);
}

void a_cancelled_receive_takes_nothing(const World& world) {
  Bytes buffer(100);
  for (const int source : {world.behind(1), int{MPI_ANY_SOURCE}}) {
    MPI_Request request;
    MPI_Irecv(buffer.data(), length_of(buffer), MPI_BYTE, source, 7, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    MPI_Status status;
    MPI_Wait(&request, &status);
    int cancelled = 0;
    MPI_Test_cancelled(&status, &cancelled);
    EXPECT(cancelled != 0);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  Outbox outbox;
  outbox.send(100, world.rank, world.ahead(1), 7);
  expect_message(100, world.behind(1), world.behind(1), 7);
  EXPECT(buffer == Bytes(100));
}

void a_send_that_has_arrived_is_not_cancelled(const World& world) {
  const Bytes mine = test::make_pattern(100, world.rank);
  MPI_Request request;
  MPI_Isend(mine.data(), length_of(mine), MPI_BYTE, world.ahead(1), 8, MPI_COMM_WORLD, &request);
  expect_message(100, world.behind(1), world.behind(1), 8);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Cancel(&request);
  MPI_Status status;
  MPI_Wait(&request, &status);
  int cancelled = 0;
  MPI_Test_cancelled(&status, &cancelled);
  EXPECT(cancelled == 0);
}

void a_datatype_may_hold_absolute_addresses(const World& world) {
  const Bytes mine = test::make_pattern(3000, world.rank);
  Bytes theirs(mine.size());
  const auto type_at = [length = length_of(mine)](const void* start) {
    MPI_Aint address = 0;
    MPI_Get_address(start, &address);
    MPI_Datatype type;
    MPI_Type_create_hindexed(1, &length, &address, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
  };
  MPI_Datatype sent = type_at(mine.data());
  MPI_Datatype received = type_at(theirs.data());
  MPI_Sendrecv(MPI_BOTTOM, 1, sent, world.ahead(1), 9, MPI_BOTTOM, 1, received, world.behind(1), 9,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  EXPECT(test::has_pattern(theirs, world.behind(1)));
  MPI_Type_free(&sent);
  MPI_Type_free(&received);
}

void truncation_is_an_error_that_harms_nothing(const World& world) {
  const int across = world.ahead(world.size / 2);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  for (const int bytes : {200, 300'000}) {
    Outbox outbox;
    outbox.send(bytes, 1, across, 0);
    outbox.send(50, 2, across, 0);
    Bytes buffer = test::make_pattern(bytes, 3);
    const int error =
        MPI_Recv(buffer.data(), bytes / 2, MPI_BYTE, across, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    int error_class = MPI_SUCCESS;
    MPI_Error_class(error, &error_class);
    EXPECT(error_class == MPI_ERR_TRUNCATE);
    EXPECT(test::has_pattern(ByteView(buffer).subspan(bytes / 2), 3, bytes / 2));
    expect_message(50, 2, across, 0);
  }
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

}  // namespace

std::vector<Case> point_to_point_cases() {
  return {{"send.sizes", sizes_around_each_limit},
          {"send.order", small_never_overtakes_large},
          {"send.unexpected", unexpected_messages_match_in_any_order},
          {"send.wildcards", wildcards_keep_each_senders_order},
          {"send.communicators", communicators_do_not_mix},
          {"send.synchronous", a_synchronous_send_waits_for_its_receive},
          {"send.strided", persistent_strided_transfers},
          {"send.cancel", a_cancelled_receive_takes_nothing},
          {"send.cancel-late", a_send_that_has_arrived_is_not_cancelled},
          {"send.bottom", a_datatype_may_hold_absolute_addresses},
          {"send.truncation", truncation_is_an_error_that_harms_nothing}};
}

}  // namespace spindrift::conformance
