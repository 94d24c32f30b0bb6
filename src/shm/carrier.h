#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "base/counters.h"
#include "base/result.h"
#include "link/carrier.h"
#include "link/peer_directory.h"

namespace spindrift::shm {

struct Config {
  bool single_copy = true;  // false: neither read other processes' memory nor offer ours
  // Told what the user should know, such as a fall-back; each kind of notice once.
  std::function<void(std::string_view)> notice;
};

// Carries records between the endpoints of one user in one network namespace. No call blocks, and none may
// overlap another. Only poll() calls the sink. In a forked child every call does nothing.
class Carrier final : public link::Carrier {
 public:
  // Listens under the name of the endpoint's first locator, whose port must stay bound meanwhile.
  static Result<std::unique_ptr<Carrier>> open(Config config, link::PeerDirectory& directory,
                                               link::Sink& sink);

  // Peers still get what is in the rings. Loans are not returned, and their memory is read no more.
  ~Carrier();

  // Before the first send() or lend() to a peer. False when shared memory does not reach it.
  bool connect(link::PeerId peer);

  void send(link::PeerId peer, ByteView header, const link::Payload& payload) override;
  void lend(link::PeerId peer, link::Loan& loan) override;
  void moved(link::PeerId peer, link::Loan& loan) override;
  bool has_room(link::PeerId peer) const override;

  // Delivers, returns loans, reports failures and writes what waits. True when it did any of that.
  // It makes no system call when there is nothing to do.
  bool poll();

  // Takes in new peers, doorbells and hang-ups, for the next poll() to act on. Call it whenever fd() is
  // readable, and every few tens of microseconds while polling, with or without peers.
  void service();
  int fd() const;

  // False: there is work, so poll() instead. True: until wake(), fd() turns readable when there is work,
  // whatever calls other threads make meanwhile.
  bool prepare_to_sleep();
  void wake();

  bool has_peers() const;

  // Whether all that send() copied would reach its peers if this process ended now.
  bool drained() const;

  void report(CounterSink& counters) const;
};

}  // namespace spindrift::shm
