#pragma once

#include <array>
#include <deque>
#include <list>
#include <mutex>
#include <vector>

#include "base/bytes.h"
#include "base/pool.h"
#include "openmpi/library.h"
#include "openmpi/port.h"

namespace spindrift::openmpi {

// As for btl/tcp, so that a program which counts on its sends being buffered there finds the same here.
inline constexpr std::size_t kFragmentBytes = 64 * kKiB;

// Open MPI sends the first bytes of it to the peers that may touch the region.
struct Registration {
  std::uint64_t key = 0;
  fid_mr* region = nullptr;
};

struct Peer;

// One call of libfabric, from the time that Open MPI asks for it until it completes.
struct Operation {
  enum class Kind : std::uint8_t { kSend, kReceive, kRead, kWrite, kFetch, kCompare };

  Descriptor descriptor{};            // first, since Open MPI hands it back
  std::array<Segment, 2> segments{};  // the second is the application's own memory
  Kind kind = Kind::kSend;
  Tag tag = 0;
  BlockPool* pool = nullptr;
  Peer* peer = nullptr;

  // Of the kinds that touch a peer's memory. The first segment is then the local side.
  struct Remote {
    std::uint64_t address = 0;
    std::uint64_t key = 0;
    RemoteCallback callback = nullptr;
    Handle* local_handle = nullptr;
    void* context = nullptr;
    void* data = nullptr;
    fi_op atomic = FI_SUM;
    std::uint64_t operand = 0;
    std::uint64_t compare = 0;
  } remote;

  std::byte* payload() { return reinterpret_cast<std::byte*>(this + 1); }
};

struct Peer {
  fi_addr_t address = FI_ADDR_UNSPEC;
  bool hides_gpu_memory = false;   // as its own Library says
  std::deque<Operation*> backlog;  // what the provider had no room for, in order
  std::list<Peer>::iterator place;
};

// A byte transfer layer, which is what Open MPI's pml/ob1 runs on. A fragment is a tagged message, whose tag
// names the handler. Handlers may call back in, so the lock is never held across one.
class Btl {
 public:
  Btl(const Library& library, BtlModule& module, Port port, bool has_threads);

  const Library& library() const { return library_; }
  const Port& port() const { return port_; }
  void set_error_handler(ErrorHandler handler) { on_error_ = handler; }

  // Null when the provider refuses the name.
  Peer* add_peer(const void* name, bool hides_gpu_memory);
  void remove_peer(Peer& peer);

  // With room for `bytes` in its payload, which its first segment names.
  Operation& allocate(std::size_t bytes, std::uint32_t flags = 0);
  void release(Operation& operation);

  // Never refuses: ob1 would try again only after some other completion, which may never come.
  void start(Operation& operation, Peer& peer);
  // False when it would have to wait. It is then not taken, since the caller may never make progress again.
  bool inject(Peer& peer, Tag tag, ByteView bytes);

  int progress();

 private:
  std::unique_lock<std::mutex> lock();
  bool post(Operation& operation);
  void post_backlogs();
  bool take_completion(fi_cq_tagged_entry& entry, bool may_read);
  void deliver(Operation& receive, std::uint64_t tag);
  void complete(const fi_cq_tagged_entry& entry);
  [[noreturn]] void give_up(const std::string& cause);

  const Library library_;
  BtlModule& module_;
  const bool has_threads_;
  ErrorHandler on_error_ = nullptr;
  std::mutex mutex_;
  BlockPool short_operations_;
  BlockPool long_operations_;
  std::list<Peer> peers_;
  Peer any_source_;
  std::vector<Peer*> blocked_;  // those with a backlog
  // Shared, so that a handler which waits for a later completion finds it.
  std::array<fi_cq_tagged_entry, 16> completions_{};
  std::size_t completions_taken_ = 0;
  std::size_t completions_read_ = 0;
  Port port_;  // closes first, while the buffers that it knows are still there
};

}  // namespace spindrift::openmpi
