// One end of a one-way stream, with eight messages in flight as NCCL keeps them. The receiver prints Gb/s.
//
//   nccl_stream FOLDER send|receive plugin|tagged|write MESSAGE_BYTES MESSAGES
//
// `tagged` and `write` use libfabric directly, to show what the provider can do without the plugin.

#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <chrono>
#include <cstdio>

#include "nccl/proxy.h"
#include "support/pattern.h"

namespace spindrift::test {
namespace {

constexpr std::size_t kWarmUpMessages = 64;

// Times the messages after the warm-up.
class Meter {
 public:
  void count() {
    end_ = std::chrono::steady_clock::now();
    if (++messages_ == kWarmUpMessages) start_ = end_;
  }
  double messages_per_second() const {
    return static_cast<double>(messages_ - kWarmUpMessages) /
           std::chrono::duration<double>(end_ - start_).count();
  }

 private:
  std::size_t messages_ = 0;
  std::chrono::steady_clock::time_point start_, end_;
};

void stream_through_plugin(Pipe& pipe, std::size_t messages, Meter& meter) {
  const auto net = Net::load();
  std::vector<Pipe> pipes = {pipe};
  open_pipes(*net, pipes);
  if (pipe.sends) fill_pattern(pipes[0].memory, 1);
  const auto count = [&](std::size_t, int, ByteSpan message) {
    meter.count();
    return message.size();
  };
  run_flows(*net, {{pipes.data(), messages, nullptr, count}}, INT32_MAX);
  pipe.memory = pipes[0].memory;
  close_pipes(*net, pipes);
}

void check(long result) {
  if (result < 0) throw std::runtime_error(fi_strerror(static_cast<int>(-result)));
}

void stream_through_provider(Pipe& pipe, std::size_t messages, bool writes, Meter& meter) {
  pipe.memory.resize(Pipe::kSlots * pipe.slot_bytes);
  if (pipe.sends) fill_pattern(pipe.memory, 1);
  fi_info *hints = fi_allocinfo(), *info = nullptr;
  hints->caps = FI_TAGGED | FI_RMA;
  hints->ep_attr->type = FI_EP_RDM;
  check(fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints, &info));
  fid_fabric* fabric = nullptr;
  fid_domain* domain = nullptr;
  fid_cq* queue = nullptr;
  fid_av* peers = nullptr;
  fid_ep* endpoint = nullptr;
  fid_mr* region = nullptr;
  fi_cq_attr queue_attributes{.format = FI_CQ_FORMAT_CONTEXT};
  fi_av_attr peer_attributes{};
  constexpr std::uint64_t kKey = 1;
  check(fi_fabric(info->fabric_attr, &fabric, nullptr));
  check(fi_domain(fabric, info, &domain, nullptr));
  check(fi_cq_open(domain, &queue_attributes, &queue, nullptr));
  check(fi_av_open(domain, &peer_attributes, &peers, nullptr));
  check(fi_mr_reg(domain, pipe.memory.data(), pipe.memory.size(), FI_REMOTE_WRITE, 0, kKey, 0, &region,
                  nullptr));
  check(fi_endpoint(domain, info, &endpoint, nullptr));
  check(fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV));
  check(fi_ep_bind(endpoint, &peers->fid, 0));
  check(fi_enable(endpoint));

  NetHandle address{};
  std::size_t address_bytes = address.size();
  fi_addr_t peer = FI_ADDR_UNSPEC;
  check(fi_getname(&endpoint->fid, address.data(), &address_bytes));
  pipe.sends ? await_file(pipe.handle_path, address) : publish(pipe.handle_path, address);
  if (pipe.sends) check(fi_av_insert(peers, address.data(), 1, &peer, 0, nullptr));

  const auto post = [&](std::size_t step) -> ssize_t {
    const ByteSpan slot = pipe.slot(step, 0);
    if (!pipe.sends)
      return writes ? 0 : fi_trecv(endpoint, slot.data(), slot.size(), nullptr, peer, 0, 0, &pipe);
    if (!writes) return fi_tsend(endpoint, slot.data(), slot.size(), nullptr, peer, 0, &pipe);
    return fi_writedata(endpoint, slot.data(), slot.size(), nullptr, step, peer,
                        slot.data() - pipe.memory.data(), kKey, &pipe);
  };
  for (std::size_t posted = 0, done = 0; done < messages;) {
    while (posted < std::min(messages, done + Pipe::kSlots) && post(posted) == 0) ++posted;
    fi_cq_entry entry{};
    const ssize_t read = fi_cq_read(queue, &entry, 1);
    if (read == -FI_EAGAIN) continue;
    check(read);
    meter.count();
    ++done;
  }
  for (fid* object : {&endpoint->fid, &region->fid, &peers->fid, &queue->fid, &domain->fid, &fabric->fid})
    fi_close(object);
  fi_freeinfo(info);
  fi_freeinfo(hints);
}

void stream(const std::vector<std::string>& arguments) {
  Pipe pipe{.sends = arguments.at(1) == "send",
            .device = 0,
            .handle_path = arguments[0] + "/handle",
            .slot_bytes = std::stoul(arguments.at(3))};
  const std::size_t messages = kWarmUpMessages + std::stoul(arguments.at(4));
  Meter meter;
  if (arguments[2] == "plugin")
    stream_through_plugin(pipe, messages, meter);
  else
    stream_through_provider(pipe, messages, arguments[2] == "write", meter);
  if (!has_pattern(pipe.memory, 1)) throw std::runtime_error("the last messages are wrong");
  if (!pipe.sends)
    std::printf("%.3f\n", meter.messages_per_second() * static_cast<double>(pipe.slot_bytes) * 8e-9);
}

}  // namespace
}  // namespace spindrift::test

int main(int count, char** arguments) try {
  spindrift::test::stream({arguments + 1, arguments + count});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
