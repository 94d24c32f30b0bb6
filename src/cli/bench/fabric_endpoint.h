#pragma once

#include <rdma/fi_endpoint.h>

#include <array>
#include <memory>
#include <span>

#include "cli/bench/protocol.h"

namespace spindrift::cli::bench {

// A reliable-datagram endpoint of any provider, with one peer, a source buffer and a destination buffer.
// A call that fails, or waits beyond the deadline, throws a BenchError.
class FabricEndpoint {
 public:
  // On `local_address`, or where the provider likes if that is empty. A wait also ends when `control` closes.
  FabricEndpoint(const AgentSetup& setup, const std::string& local_address, int control);

  const EndpointCard& card() const { return card_; }
  std::uint32_t address_format() const { return info_->addr_format; }
  void meet(const EndpointCard& peer);

  std::span<std::byte> source(std::size_t bytes) { return {memory_.get() + kSourceOffset, bytes}; }
  std::span<std::byte> destination(std::size_t bytes) { return {memory_.get() + destination_offset_, bytes}; }

  void set_deadline(Nanos deadline) { deadline_ = deadline; }

  // Each moves bytes from a source to a destination. A write completes when they have landed.
  void send(std::size_t bytes);
  void receive(std::size_t bytes);
  void write(std::size_t bytes);
  void read(std::size_t bytes);
  // A message of one byte, apart from those.
  void send_signal();
  void receive_signal();

  void complete_all();
  void poll();

 private:
  struct Closer {
    template <typename Object>
    void operator()(Object* object) const {
      fi_close(&object->fid);
    }
  };
  template <typename Object>
  using Owned = std::unique_ptr<Object, Closer>;

  static constexpr std::size_t kSourceOffset = 4096;  // signals come before it

  void open_endpoint();
  void register_memory(const AgentSetup& setup);
  void send_tagged(std::size_t offset, std::size_t bytes, std::uint64_t tag);
  void receive_tagged(std::size_t offset, std::size_t bytes, std::uint64_t tag);
  template <typename Call>
  void post(const char* name, Call call);
  void note_idle();
  [[noreturn]] void report_failed_operation();

  int control_;
  std::size_t destination_offset_;
  std::unique_ptr<std::byte, decltype(&std::free)> memory_{nullptr, std::free};
  std::array<fi_context2, kMostWindow + 2> contexts_{};  // taken in turn between two complete_all()
  std::unique_ptr<fi_info, void (*)(fi_info*)> info_;
  Owned<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
  Owned<fid_av> addresses_;
  Owned<fid_cq> queue_;
  Owned<fid_mr> region_;
  Owned<fid_ep> endpoint_;
  void* descriptor_ = nullptr;
  EndpointCard card_;
  EndpointCard peer_card_;
  fi_addr_t peer_ = FI_ADDR_UNSPEC;
  std::size_t posted_ = 0;
  std::size_t completed_ = 0;
  std::uint32_t idle_polls_ = 0;
  Nanos deadline_ = kNever;
};

}  // namespace spindrift::cli::bench
