#include "nccl/proxy.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <deque>

#include "base/file_descriptor.h"

namespace spindrift::test {
namespace {

class Stream {
 public:
  Stream(Net& net, const Flow& flow) : net_(net), flow_(flow), lane_(*flow.lane) {}

  bool finished() const { return done_ == flow_.steps * per_step(); }
  bool advance() {
    const bool posted = post();
    return complete() || posted;
  }

 private:
  std::size_t per_step() const { return lane_.sends ? lane_.group : 1; }

  bool post() {
    const std::size_t step = posted_ / per_step();
    if (step == flow_.steps || step == done_ / per_step() + Lane::kSlots) return false;
    if (flow_.is_ready && !flow_.is_ready(step)) return false;
    void* request = lane_.sends ? post_send(step) : post_receive(step);
    if (request == nullptr) return false;
    requests_.push_back(request);
    ++posted_;
    return true;
  }

  // The tags of a step come in a different order each time.
  void* post_send(std::size_t step) {
    const int tag = static_cast<int>((posted_ + step) % lane_.group);
    const ByteSpan slot = lane_.slot(step, tag);
    return net_.send(lane_.connection, {slot.first(flow_.handle(step, tag, slot)), tag, lane_.registration});
  }

  void* post_receive(std::size_t step) {
    std::vector<NetBuffer> group(lane_.group);
    for (int tag = 0; tag < lane_.group; ++tag) group[tag] = {lane_.slot(step, tag), tag, lane_.registration};
    return net_.receive(lane_.connection, group, flow_.peek != nullptr);
  }

  bool complete() {
    if (requests_.empty()) return false;
    std::array<int, 8> sizes{};
    if (!net_.test(requests_.front(), sizes.data())) {
      if (flow_.peek) flow_.peek(done_, lane_.slot(done_, 0));
      return false;
    }
    for (int tag = 0; !lane_.sends && tag < lane_.group; ++tag)
      flow_.handle(done_, tag, lane_.slot(done_, tag).first(sizes[tag]));
    requests_.pop_front();
    ++done_;
    return true;
  }

  Net& net_;
  const Flow& flow_;
  Lane& lane_;
  std::deque<void*> requests_;
  std::size_t posted_ = 0;
  std::size_t done_ = 0;
};

}  // namespace

void publish(const std::string& path, ByteView bytes) {
  const std::string draft = path + ".new";
  const FileDescriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  if (write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
      std::rename(draft.c_str(), path.c_str()) != 0)
    throw std::runtime_error("cannot write " + path);
}

void await_file(const std::string& path, ByteSpan bytes) {
  for (int tries = 0; tries < 60'000; ++tries, usleep(1000)) {
    const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (file.valid() && read(file.get(), bytes.data(), bytes.size()) == std::ssize(bytes)) return;
  }
  throw std::runtime_error("no rank wrote " + path);
}

void open_lanes(Net& net, std::vector<Lane>& lanes) {
  std::vector<NetHandle> handles(lanes.size());
  std::vector<void*> listeners(lanes.size());
  for (std::size_t at = 0; at < lanes.size(); ++at) {
    if (lanes[at].sends) continue;
    listeners[at] = net.listen(lanes[at].device, handles[at]);
    publish(lanes[at].handle_path, handles[at]);
  }
  for (std::size_t at = 0; at < lanes.size(); ++at) {
    if (lanes[at].sends) await_file(lanes[at].handle_path, handles[at]);
  }
  for (std::size_t left = lanes.size(); left > 0; usleep(200)) {
    for (std::size_t at = 0; at < lanes.size(); ++at) {
      Lane& lane = lanes[at];
      if (lane.connection != nullptr) continue;
      lane.connection = lane.sends ? net.connect(lane.device, handles[at]) : net.accept(listeners[at]);
      if (lane.connection == nullptr) continue;
      if (!lane.sends) net.close_listener(listeners[at]);
      lane.memory.resize(Lane::kSlots * lane.group * lane.slot_bytes);
      lane.registration = net.register_memory(lane.connection, lane.memory);
      --left;
    }
  }
}

void close_lanes(Net& net, std::vector<Lane>& lanes) {
  for (const Lane& lane : lanes) {
    net.deregister(lane.connection, lane.registration);
    lane.sends ? net.close_sender(lane.connection) : net.close_receiver(lane.connection);
  }
  lanes.clear();
}

void run_flows(Net& net, const std::vector<Flow>& flows, int patient_rounds) {
  std::deque<Stream> streams;
  for (const Flow& flow : flows) streams.emplace_back(net, flow);
  for (int idle_rounds = 0; !std::all_of(streams.begin(), streams.end(), std::mem_fn(&Stream::finished));) {
    bool busy = false;
    for (Stream& stream : streams) busy |= stream.advance();
    idle_rounds = busy ? 0 : idle_rounds + 1;
    if (idle_rounds > patient_rounds)
      usleep(300);
    else if (!busy)
      sched_yield();
  }
}

}  // namespace spindrift::test
