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
  Stream(Net& net, const Flow& flow) : net_(net), flow_(flow), pipe_(*flow.pipe) {}

  bool finished() const { return done_ == flow_.steps * per_step(); }
  bool advance() {
    const bool posted = post();
    return complete() || posted;
  }

 private:
  std::size_t per_step() const { return pipe_.sends ? pipe_.group : 1; }

  bool post() {
    const std::size_t step = posted_ / per_step();
    if (step == flow_.steps || step == done_ / per_step() + Pipe::kSlots) return false;
    if (flow_.is_ready && !flow_.is_ready(step)) return false;
    void* request = pipe_.sends ? post_send(step) : post_receive(step);
    if (request == nullptr) return false;
    requests_.push_back(request);
    ++posted_;
    return true;
  }

  // The tags of a step come in a different order each time.
  void* post_send(std::size_t step) {
    const int tag = static_cast<int>((posted_ + step) % pipe_.group);
    const ByteSpan slot = pipe_.slot(step, tag);
    return net_.send(pipe_.connection, {slot.first(flow_.handle(step, tag, slot)), tag, pipe_.registration});
  }

  void* post_receive(std::size_t step) {
    std::vector<NetBuffer> group(pipe_.group);
    for (int tag = 0; tag < pipe_.group; ++tag) group[tag] = {pipe_.slot(step, tag), tag, pipe_.registration};
    return net_.receive(pipe_.connection, group, flow_.peek != nullptr);
  }

  bool complete() {
    if (requests_.empty()) return false;
    std::array<int, 8> sizes{};
    if (!net_.test(requests_.front(), sizes.data())) {
      if (flow_.peek) flow_.peek(done_, pipe_.slot(done_, 0));
      return false;
    }
    for (int tag = 0; !pipe_.sends && tag < pipe_.group; ++tag)
      flow_.handle(done_, tag, pipe_.slot(done_, tag).first(sizes[tag]));
    requests_.pop_front();
    ++done_;
    return true;
  }

  Net& net_;
  const Flow& flow_;
  Pipe& pipe_;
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

void open_pipes(Net& net, std::vector<Pipe>& pipes) {
  std::vector<NetHandle> handles(pipes.size());
  std::vector<void*> listeners(pipes.size());
  for (std::size_t at = 0; at < pipes.size(); ++at) {
    if (pipes[at].sends) continue;
    listeners[at] = net.listen(pipes[at].device, handles[at]);
    publish(pipes[at].handle_path, handles[at]);
  }
  for (std::size_t at = 0; at < pipes.size(); ++at) {
    if (pipes[at].sends) await_file(pipes[at].handle_path, handles[at]);
  }
  for (std::size_t left = pipes.size(); left > 0; usleep(200)) {
    for (std::size_t at = 0; at < pipes.size(); ++at) {
      Pipe& pipe = pipes[at];
      if (pipe.connection != nullptr) continue;
      pipe.connection = pipe.sends ? net.connect(pipe.device, handles[at]) : net.accept(listeners[at]);
      if (pipe.connection == nullptr) continue;
      if (!pipe.sends) net.close_listener(listeners[at]);
      pipe.memory.resize(Pipe::kSlots * pipe.group * pipe.slot_bytes);
      pipe.registration = net.register_memory(pipe.connection, pipe.memory);
      --left;
    }
  }
}

void close_pipes(Net& net, std::vector<Pipe>& pipes) {
  for (const Pipe& pipe : pipes) {
    net.deregister(pipe.connection, pipe.registration);
    pipe.sends ? net.close_sender(pipe.connection) : net.close_receiver(pipe.connection);
  }
  pipes.clear();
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
