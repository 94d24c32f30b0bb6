#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "base/fork_guard.h"
#include "base/nanos.h"
#include "base/result.h"
#include "link/peer_directory.h"
#include "shm/channel.h"
#include "shm/context.h"
#include "shm/peer_memory.h"

namespace spindrift::shm {

// Makes channels and watches their sockets, all behind one descriptor.
class Switchboard {
 public:
  class Listener {
   public:
    virtual void on_arrival(const Address& writer, Channel channel, PeerMemory memory) = 0;
    virtual void on_signal(link::PeerId peer, Channel::Role own_role, bool hung_up) = 0;
    virtual void on_reminder() = 0;

   protected:
    ~Listener() = default;
  };

  Switchboard(Context& context, const Address& own) : context_(context), own_(own) {}
  Switchboard(const Switchboard&) = delete;
  Switchboard& operator=(const Switchboard&) = delete;
  ~Switchboard();

  // After a failure it holds no descriptor, and reaches nobody.
  Result<> start();
  int fd() const { return epoll_.get(); }

  // A watched channel to write to at once: the reader need not have answered. None if it does not listen.
  Result<std::optional<Channel>> call(link::PeerId peer, const Address& reader);

  bool watch(link::PeerId peer, Channel::Role own_role, int socket);

  // Closes the socket.
  void hang_up(PrivateDescriptor& socket);

  // True when anything had happened.
  bool service(Listener& listener);

  // Takes each waiting call, or declines it by hanging up.
  void admit(Listener& listener);

  // Counts a call that is about to be hung up on, and tells the user why.
  void decline(std::string_view cause);

  // Has service() call on_reminder() once, after that long.
  void remind_in(Nanos delay_ns);

  // Makes fd() readable until calm().
  void rouse();
  void calm();

 private:
  struct UnsentHello {
    int socket;
    Hello hello;
    PrivateDescriptor file;
    Nanos give_up_at;
  };

  struct Caller {
    PrivateDescriptor socket;
    pid_t pid;
  };

  Result<> open_descriptors();
  Result<> open_door();
  bool try_greet(const UnsentHello& unsent);
  void try_admit(Caller caller, Listener& listener);
  void decline_all(std::string_view cause);
  void set_timer();
  bool subscribe(int descriptor, std::uint32_t events, std::uint64_t tag);

  Context& context_;
  Address own_;
  std::uint64_t witness_ = 0;
  PrivateDescriptor epoll_;
  PrivateDescriptor door_;
  PrivateDescriptor timer_;
  PrivateDescriptor alarm_;
  std::vector<UnsentHello> unsent_;
  std::vector<Caller> callers_;  // accepted, their hello still to come
  Nanos remind_at_ = kNever;
  bool closing_ = false;
  bool roused_ = false;
};

}  // namespace spindrift::shm
