// One rank of a job with real NCCL, which checks every word that it gets. It loads NCCL and the GPU's driver
// when it runs, and has no kernel, so it is built without CUDA.
//
//   all_reduce gpus                              prints their number
//   all_reduce version LIBNCCL
//   all_reduce TASK LIBNCCL FOLDER RANK RANKS    the ranks share the folder
//
// The tasks are `check`, `time`, and `outlive`, in which the last rank is killed.

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <string>
#include <vector>

namespace {

using Word = std::uint32_t;

[[noreturn]] void stop(const std::string& why) {
  std::fprintf(stderr, "all_reduce: %s\n", why.c_str());
  std::fflush(nullptr);
  std::_Exit(1);
}

// Every call of CUDA's driver and of NCCL returns an int, which is 0 for success.
class Library {
 public:
  explicit Library(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_NOW)) {
    if (handle_ == nullptr) stop(dlerror());
  }

  template <typename... Arguments>
  int attempt(const char* name, Arguments... arguments) const {
    void* function = dlsym(handle_, name);
    if (function == nullptr) stop(dlerror());
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  }

  template <typename... Arguments>
  void call(const char* name, Arguments... arguments) const {
    if (const int error = attempt(name, arguments...)) stop(name + (" gave error " + std::to_string(error)));
  }

 private:
  void* handle_;
};

int count_gpus(const Library& cuda) {
  int count = 0;
  cuda.call("cuInit", 0U);
  cuda.call("cuDeviceGetCount", &count);
  if (count == 0) stop("the driver has no GPU");
  return count;
}

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

class Rank {
 public:
  static constexpr std::size_t kMostWords = std::size_t{16} << 20;

  Rank(const std::string& nccl_path, std::string folder, int rank, int ranks)
      : nccl_(nccl_path), folder_(std::move(folder)), rank_(rank), ranks_(ranks) {
    int device = 0;
    void* context = nullptr;
    cuda_.call("cuDeviceGet", &device, rank % count_gpus(cuda_));
    cuda_.call("cuDevicePrimaryCtxRetain", &context, device);
    cuda_.call("cuCtxSetCurrent", context);
    cuda_.call("cuStreamCreate", &stream_, 0U);
    cuda_.call("cuMemAlloc_v2", &input_, kMostWords * sizeof(Word));
    cuda_.call("cuMemAlloc_v2", &output_, kMostWords * sizeof(Word));
  }

  int ranks() const { return ranks_; }
  bool is_last() const { return rank_ == ranks_ - 1; }

  void join() {
    const std::string id_path = folder_ + "/id-" + std::to_string(round_);
    std::array<char, 128> id{};
    if (rank_ == 0) {
      nccl_.call("ncclGetUniqueId", id.data());
      std::ofstream(id_path + ".new", std::ios::binary).write(id.data(), id.size());
      if (std::rename((id_path + ".new").c_str(), id_path.c_str()) != 0) stop("cannot write " + id_path);
    }
    for (int tries = 0; !std::ifstream(id_path, std::ios::binary).read(id.data(), id.size()); ++tries) {
      if (tries == 6000) stop("rank 0 has not written " + id_path);
      usleep(10'000);
    }
    nccl_.call("ncclCommInitRank", &communicator_, ranks_, id, rank_);
  }

  void leave() { nccl_.call("ncclCommDestroy", communicator_); }
  void abort() { nccl_.call("ncclCommAbort", communicator_); }

  // Returns the seconds that each all-reduce took, after one that brings the ranks into step.
  double reduce_and_check(std::size_t count, int repeats = 1) {
    fill_input(count);
    if (repeats > 1) {
      begin_all_reduce(count);
      finish();
    }
    const double start = seconds_now();
    for (int repeat = 0; repeat < repeats; ++repeat) begin_all_reduce(count);
    finish();
    const double took = seconds_now() - start;
    check_output(count, "sum", [&](std::size_t at) {
      Word sum = 0;
      for (int each = 0; each < ranks_; ++each) sum += word_of(each, at);
      return sum;
    });
    return took / repeats;
  }

  // Point-to-point calls have connections and buffers of their own.
  void pass_on_and_check(std::size_t count) {
    const int previous = (rank_ + ranks_ - 1) % ranks_;
    fill_input(count);
    nccl_.call("ncclGroupStart");
    nccl_.call("ncclSend", input_, count, kUint32, (rank_ + 1) % ranks_, communicator_, stream_);
    nccl_.call("ncclRecv", output_, count, kUint32, previous, communicator_, stream_);
    nccl_.call("ncclGroupEnd");
    finish();
    check_output(count, "word", [&](std::size_t at) { return word_of(previous, at); });
  }

  void begin_all_reduce(std::size_t count) {
    nccl_.call("ncclAllReduce", input_, output_, count, kUint32, kSum, communicator_, stream_);
  }

  // A failure of the network leaves the kernel waiting, and shows only as the communicator's error.
  int await_end_or_error() {
    constexpr int kNotReady = 600;
    int error = 0;
    for (; error == 0 && cuda_.attempt("cuStreamQuery", stream_) == kNotReady; usleep(100))
      nccl_.call("ncclCommGetAsyncError", communicator_, &error);
    return error;
  }

 private:
  static constexpr int kUint32 = 3;
  static constexpr int kSum = 0;

  Word word_of(int rank, std::size_t position) const {
    return static_cast<Word>(((position + 1) * 0x9e3779b97f4a7c15U + (round_ << 7)) * (2 * rank + 3) >> 7);
  }

  void fill_input(std::size_t count) {
    std::vector<Word> words(count);
    ++round_;
    for (std::size_t at = 0; at < count; ++at) words[at] = word_of(rank_, at);
    cuda_.call("cuMemcpyHtoD_v2", input_, words.data(), count * sizeof(Word));
    cuda_.call("cuCtxSynchronize");
  }

  void finish() {
    if (const int error = await_end_or_error()) stop("the communicator has error " + std::to_string(error));
    cuda_.call("cuStreamQuery", stream_);
  }

  template <typename Expected>
  void check_output(std::size_t count, const std::string& what, Expected expected) {
    std::vector<Word> words(count);
    cuda_.call("cuMemcpyDtoH_v2", words.data(), output_, count * sizeof(Word));
    for (std::size_t at = 0; at < count; ++at) {
      if (words[at] != expected(at))
        stop("a wrong " + what + " at " + std::to_string(at) + " of " + std::to_string(count));
    }
  }

  Library cuda_{"libcuda.so.1"};
  Library nccl_;
  std::string folder_;
  int rank_;
  int ranks_;
  void* stream_ = nullptr;
  void* input_ = nullptr;
  void* output_ = nullptr;
  void* communicator_ = nullptr;
  std::size_t round_ = 0;
};

// Twice, since NCCL may unload the plugin between two communicators.
void check_sums(Rank& rank) {
  for (int communicators = 0; communicators < 2; ++communicators) {
    rank.join();
    for (const std::size_t count : {1, 1000, 65'537, 4'000'037, 999, 1'000'003}) {
      rank.reduce_and_check(count);
      rank.pass_on_and_check(count);
    }
    rank.leave();
  }
}

// Prints the microseconds of 1 KiB, and the bus bandwidth in Gb/s of 1 MiB and of 64 MiB.
void measure_speed(Rank& rank) {
  const auto gbps = [&](std::size_t count, int repeats) {
    const double bus_bits = 32.0 * static_cast<double>(count) * 2 * (rank.ranks() - 1) / rank.ranks();
    return bus_bits * 1e-9 / rank.reduce_and_check(count, repeats);
  };
  rank.join();
  rank.reduce_and_check(Rank::kMostWords, 2);
  const double small_us = rank.reduce_and_check(256, 200) * 1e6;
  const double medium_gbps = gbps(std::size_t{1} << 18, 100);
  const double large_gbps = gbps(Rank::kMostWords, 20);
  rank.leave();
  std::printf("result %.1f %.2f %.2f\n", small_us, medium_gbps, large_gbps);
}

// Prints the seconds until NCCL reports the death.
void outlive_the_last(Rank& rank) {
  rank.join();
  rank.reduce_and_check(Rank::kMostWords, 2);
  if (rank.is_last()) std::raise(SIGKILL);
  const double start = seconds_now();
  rank.begin_all_reduce(Rank::kMostWords);
  if (rank.await_end_or_error() == 0) stop("an all-reduce has ended without one of its ranks");
  std::printf("result %.2f\n", seconds_now() - start);
  rank.abort();
}

}  // namespace

int main(int count, char** arguments) {
  const std::map<std::string, void (*)(Rank&)> tasks = {
      {"check", check_sums}, {"time", measure_speed}, {"outlive", outlive_the_last}};
  const std::string task = count > 1 ? arguments[1] : "";
  if (task == "gpus" && count == 2) {
    std::printf("%d\n", count_gpus(Library("libcuda.so.1")));
  } else if (task == "version" && count == 3) {
    int version = 0;
    Library(arguments[2]).call("ncclGetVersion", &version);
    std::printf("%d.%d.%d\n", version / 10'000, version / 100 % 100, version % 100);
  } else if (tasks.contains(task) && count == 6) {
    Rank rank(arguments[2], arguments[3], std::atoi(arguments[4]), std::atoi(arguments[5]));
    tasks.at(task)(rank);
  } else {
    stop("usage: all_reduce gpus | version LIBNCCL | check|time|outlive LIBNCCL FOLDER RANK RANKS");
  }
}
