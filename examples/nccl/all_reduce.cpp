// One rank of an all-reduce with real NCCL, which checks every sum. It has no kernel, so any compiler builds
// it.
//
//   all_reduce FOLDER RANK RANKS      the ranks share the folder, and each uses its first GPU

#include <cuda_runtime.h>
#include <nccl.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

namespace {

[[noreturn]] void stop(const std::string& why) {
  std::fprintf(stderr, "all_reduce: %s\n", why.c_str());
  std::_Exit(1);
}

void check(cudaError_t result) {
  if (result != cudaSuccess) stop(cudaGetErrorString(result));
}

void check(ncclResult_t result) {
  if (result != ncclSuccess) stop(std::string(ncclGetErrorString(result)) + ": " + ncclGetLastError(nullptr));
}

ncclUniqueId share_id(const std::string& path, int rank) {
  ncclUniqueId id;
  if (rank == 0) {
    check(ncclGetUniqueId(&id));
    std::ofstream(path + ".new", std::ios::binary).write(id.internal, sizeof id.internal);
    if (std::rename((path + ".new").c_str(), path.c_str()) != 0) stop("cannot write " + path);
  }
  for (int tries = 0; !std::ifstream(path, std::ios::binary).read(id.internal, sizeof id.internal); ++tries) {
    if (tries == 6000) stop("rank 0 has not written " + path);
    usleep(10'000);
  }
  return id;
}

std::uint32_t addend(int rank, std::size_t position, std::size_t round) {
  return static_cast<std::uint32_t>(((position + 1) * 0x9e3779b97f4a7c15U + round) * (2 * rank + 3) >> 7);
}

// A failure of the network leaves the kernel waiting, and shows only as the communicator's error.
void finish(cudaStream_t stream, ncclComm_t communicator) {
  for (cudaError_t state; (state = cudaStreamQuery(stream)) != cudaSuccess; usleep(100)) {
    if (state != cudaErrorNotReady) check(state);
    ncclResult_t error = ncclSuccess;
    check(ncclCommGetAsyncError(communicator, &error));
    check(error);
  }
}

void reduce_and_check(ncclComm_t communicator, int rank, int ranks) {
  constexpr std::size_t kMostWords = 4'000'037;
  std::uint32_t* device = nullptr;
  cudaStream_t stream = nullptr;
  check(cudaMalloc(&device, kMostWords * sizeof *device));
  check(cudaStreamCreate(&stream));
  std::size_t round = 0;
  for (const std::size_t count : {std::size_t{1}, std::size_t{1000}, std::size_t{65'537}, kMostWords}) {
    for (int repeat = 0; repeat < 3; ++repeat, ++round) {
      std::vector<std::uint32_t> words(count);
      for (std::size_t at = 0; at < count; ++at) words[at] = addend(rank, at, round << 7);
      check(cudaMemcpyAsync(device, words.data(), count * sizeof *device, cudaMemcpyHostToDevice, stream));
      check(ncclAllReduce(device, device, count, ncclUint32, ncclSum, communicator, stream));
      finish(stream, communicator);
      check(cudaMemcpy(words.data(), device, count * sizeof *device, cudaMemcpyDeviceToHost));
      for (std::size_t at = 0; at < count; ++at) {
        for (int each = 0; each < ranks; ++each) words[at] -= addend(each, at, round << 7);
        if (words[at] != 0) stop("a wrong sum at " + std::to_string(at) + " of " + std::to_string(count));
      }
    }
  }
  check(cudaStreamDestroy(stream));
  check(cudaFree(device));
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 4) stop("usage: all_reduce FOLDER RANK RANKS");
  const int rank = std::atoi(arguments[2]), ranks = std::atoi(arguments[3]);
  check(cudaSetDevice(0));
  // Twice, since NCCL may unload the plugin between two communicators.
  for (const char* name : {"/first", "/second"}) {
    ncclComm_t communicator = nullptr;
    check(ncclCommInitRank(&communicator, ranks, share_id(arguments[1] + std::string(name), rank), rank));
    reduce_and_check(communicator, rank, ranks);
    check(ncclCommDestroy(communicator));
  }
  std::puts("all sums are right");
}
