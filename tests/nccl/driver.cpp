// One rank of a job that uses the plugin as NCCL does, and checks every byte. Prints the plugin's log.
//
//   nccl_driver                               lists the devices
//   nccl_driver FOLDER RANK RANKS VERSION...  for each version of the ABI: loads, runs collectives, unloads

#include <cstdio>
#include <cstring>
#include <future>

#include "nccl/ring.h"
#include "support/pattern.h"

namespace spindrift::test {
namespace {

constexpr int kChannels = 2;
constexpr std::size_t kSliceBytes = 40 * kKiB;
constexpr std::size_t kLineBytes = 128;
constexpr int kGroup = 3;

void require(bool condition, const std::string& otherwise) {
  if (!condition) throw std::runtime_error(otherwise);
}

class Rank {
 public:
  Rank(int version, const std::string& folder, int rank, int ranks)
      : net_(Net::load(version)), rank_(rank), ranks_(ranks) {
    const auto add_pipes = [&](const std::string& use, int distance, int device, std::size_t slot_bytes,
                               int group) {
      const std::string path = folder + "/" + std::to_string(version) + use + "-to-";
      pipes_.push_back({true, device, path + std::to_string(ahead(distance)), slot_bytes, group});
      pipes_.push_back({false, device, path + std::to_string(rank), slot_bytes, group});
    };
    const int devices = net_->devices();
    require(net_->device(devices - 1).max_group >= kGroup, "the plugin has no grouped receives");
    for (int channel = 0; channel < kChannels; ++channel)
      add_pipes("ring" + std::to_string(channel), 1, channel % devices, kSliceBytes, 1);
    for (int distance = 1; distance < ranks; ++distance)
      add_pipes("all" + std::to_string(distance), distance, distance % devices, 160 * kKiB, kGroup);
    // NCCL sets connections up on one thread, and moves data on another.
    std::async(std::launch::async, [&] { open_pipes(*net_, pipes_); }).get();
  }

  void close() { close_pipes(*net_, pipes_); }

  void all_reduce(std::size_t loops, std::size_t slices, std::size_t slice_words) {
    const Ring ring{rank_, ranks_, std::span(pipes_).first(2 * kChannels), slice_words, slices};
    std::vector<std::uint32_t> words(loops * ring.loop_words());
    fill_addends(ring, words, slice_words);
    test::all_reduce(*net_, ring, words);
    check_sums(ring, words, slice_words);
  }

  // With more steps than a connection has requests, and sizes on both sides of each threshold.
  void all_to_all(std::size_t steps) {
    const auto size_of = [](std::size_t step, int tag) -> std::size_t {
      constexpr std::array<std::size_t, 7> kFirst = {8192,   8193, 128 * kKiB + 1, 70'001, 160 * kKiB,
                                                     20'000, 3000};
      constexpr std::array<std::size_t, 5> kLater = {0, 1, 63, 64, 300};
      const std::size_t index = step * kGroup + tag;
      return index < kFirst.size() ? kFirst[index] : kLater[index % kLater.size()];
    };
    const auto sequence = [](int from, int to, std::size_t step, int tag) {
      return ((step * 64 + from) * 64 + to) * kGroup + tag;
    };
    std::vector<Flow> flows;
    for (int distance = 1; distance < ranks_; ++distance) {
      Pipe* pair = &pipes_[2 * (kChannels + distance - 1)];
      flows.push_back({pair, steps, nullptr, [=, this](std::size_t step, int tag, ByteSpan slot) {
                         fill_pattern(slot.first(size_of(step, tag)),
                                      sequence(rank_, ahead(distance), step, tag));
                         return size_of(step, tag);
                       }});
      flows.push_back({pair + 1, steps, nullptr, [=, this](std::size_t step, int tag, ByteSpan message) {
                         require(
                             message.size() == size_of(step, tag) &&
                                 has_pattern(message, sequence(ahead(ranks_ - distance), rank_, step, tag)),
                             "all-to-all: a wrong message in step " + std::to_string(step));
                         return message.size();
                       }});
    }
    run_flows(*net_, flows);
  }

  // While lost packets are being retransmitted, no line may have its last word without the rest.
  void pass_flagged_lines(std::size_t steps) {
    std::vector<std::vector<std::byte>> messages(steps);
    for (std::size_t step = 0; step < steps; ++step) messages[step] = make_pattern(kSliceBytes, step);
    const auto peek = [&](std::size_t step, ByteView slot) {
      for (std::size_t end = kLineBytes; end <= slot.size(); end += kLineBytes) {
        const auto has_last = [&](std::size_t bytes) {
          return std::memcmp(&slot[end - bytes], &messages[step][end - bytes], bytes) == 0;
        };
        if (has_last(8) && !has_last(kLineBytes)) throw std::runtime_error("a flag came before its data");
      }
    };
    run_flows(*net_, {{&pipes_[0], steps, nullptr,
                       [&](std::size_t step, int, ByteSpan slot) {
                         fill_pattern(slot, step);
                         return slot.size();
                       }},
                      {&pipes_[1], steps, nullptr,
                       [&](std::size_t step, int, ByteSpan message) {
                         require(message.size() == kSliceBytes && has_pattern(message, step),
                                 "a wrong message of flagged lines");
                         return message.size();
                       },
                       peek}});
  }

 private:
  int ahead(int distance) const { return (rank_ + distance) % ranks_; }

  std::unique_ptr<Net> net_;
  int rank_;
  int ranks_;
  std::vector<Pipe> pipes_;  // in pairs, out and in: the rings', then one for each other rank
};

void list_devices() {
  const auto net = Net::load();
  std::printf("name %s\n", net->name().c_str());
  for (int index = 0; index < net->devices(); ++index) {
    const NetDevice device = net->device(index);
    std::printf("device %s %d %s\n", device.name.c_str(), device.speed_mbps, device.pci_path.c_str());
  }
}

void drive(const std::vector<std::string>& arguments) {
  if (arguments.empty()) return list_devices();
  for (std::size_t at = 3; at < arguments.size(); ++at) {
    Rank rank(std::stoi(arguments[at]), arguments[0], std::stoi(arguments[1]), std::stoi(arguments[2]));
    rank.all_reduce(2, 3, 25);
    rank.all_reduce(1, 1, kSliceBytes / 4 - 1);
    rank.all_to_all(40);
    rank.pass_flagged_lines(6);
    rank.close();
    std::printf("version %s passed\n", arguments[at].c_str());
  }
}

}  // namespace
}  // namespace spindrift::test

int main(int count, char** arguments) {
  int status = 0;
  try {
    spindrift::test::drive({arguments + 1, arguments + count});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    status = 1;
  }
  std::fputs(spindrift::test::take_net_log().c_str(), stdout);
  return status;
}
