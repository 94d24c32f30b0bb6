// Messages between host memory and a stand-in GPU's, in every pairing, on two ranks of Open MPI 5.0.
// The GPU's memory faults when anything but Open MPI's `accelerator` calls touches it.
#include <dlfcn.h>
#include <mpi.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <vector>

#include "openmpi/abi.h"

namespace {

constexpr int kMostBytes = 3 << 20;

auto* const device =
    static_cast<char*>(mmap(nullptr, kMostBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
std::vector<char> contents(kMostBytes);  // of the device

int check_address(const void* address, int* number, std::uint64_t* flags) {
  *number = 0;
  *flags = 0;
  return address >= device && address < device + kMostBytes ? 1 : 0;
}

char* reach(void* address) {
  int number = 0;
  std::uint64_t flags = 0;
  auto* const bytes = static_cast<char*>(address);
  return check_address(address, &number, &flags) != 0 ? &contents[bytes - device] : bytes;
}

int copy(int /*to_device*/, int /*from_device*/, void* to, void* from, std::size_t bytes, int /*direction*/) {
  std::memcpy(reach(to), reach(from), bytes);
  return 0;
}

// The start of opal_accelerator_base_module_t.
struct Accelerator {
  decltype(&check_address) check;
  std::array<void*, 5> streams_and_events;
  decltype(&copy) copy_now;
};

void turn_null_accelerator_into_ours() {
  auto* const component =
      static_cast<spindrift::openmpi::Component*>(dlsym(RTLD_DEFAULT, "mca_accelerator_null_component"));
  auto* const calls = static_cast<Accelerator*>(dlsym(RTLD_DEFAULT, "opal_accelerator_null_module"));
  component->name = {"standin"};
  calls->check = check_address;
  calls->copy_now = copy;
}

// From rank 0 to rank 1.
bool pass(int rank, char* buffer, int bytes, int salt) {
  std::vector<char> message(bytes);
  for (int at = 0; at < bytes; ++at) message[at] = static_cast<char>(salt + at % 251);
  if (rank == 0) {
    std::ranges::copy(message, reach(buffer));
    MPI_Send(buffer, bytes, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
  } else {
    MPI_Recv(buffer, bytes, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  return std::equal(message.begin(), message.end(), reach(buffer));
}

}  // namespace

int main() {
  turn_null_accelerator_into_ours();
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::vector<char> host(kMostBytes);
  int passed = 0;
  for (const int bytes : {8, 4'000, 100'000, kMostBytes}) {
    for (int ranks_on_gpu = 0; ranks_on_gpu < 4; ++ranks_on_gpu) {  // a bit for each
      char* const buffer = (ranks_on_gpu >> rank & 1) != 0 ? device : host.data();
      if (!pass(rank, buffer, bytes, ++passed)) MPI_Abort(MPI_COMM_WORLD, 1);
    }
  }
  if (rank == 1) std::printf("verified %d messages\n", passed);
  MPI_Finalize();
  return 0;
}
