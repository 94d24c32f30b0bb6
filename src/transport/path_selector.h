#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/nanos.h"
#include "base/random.h"
#include "transport/config.h"

namespace spindrift::transport {

using Path = std::uint8_t;

// Chooses among the paths to one peer. A path whose burst came back promptly earns one more burst; without
// such a token we try a path at random. Load therefore drains from slow and dead paths without our ever
// knowing which links they share.
class PathSelector {
 public:
  // All that outlasts a pause.
  struct Memory {
    std::uint64_t failed = 0;  // a bit for each of the first paths
    std::uint16_t open = 0;
  };

  PathSelector(const Config& config, Random& random);

  Memory memory() const;
  void recall(Memory memory, Nanos now);

  Path for_data(Nanos now);
  Path for_repair(Nanos now, Path failed);
  // After silence, in which the tokens may all have died together.
  Path for_probe(Nanos now, Path failed);
  // `more_follow`: else nothing would soon make up for its loss.
  Path for_ack(Nanos now, bool more_follow);
  // `last_resort`: the path in doubt may be the only one that works.
  Path for_ack_copy(Nanos now, bool last_resort) {
    return last_resort ? doubted_path_ : explore(now, last_ack_path_);
  }

  // A ping has shown that this path works.
  void note_lifeline(Path path);
  // The likeliest to work, without drawing on anything.
  Path surest() const { return surest_; }

  void note_burst(std::size_t bytes);
  void note_delivered(Path path) { paths_[path].proven = true; }
  void reward(Path path);
  // Rests the path, for longer each time. False when it rests already.
  bool blame(Path path, Nanos now, Nanos rtt_ns);

  // The peer says that our packets reach it best on this path.
  void prefer_for_acks(Path path, Nanos now);
  // The peer seems not to have had our last ACK.
  void doubt_ack_path(Nanos now);

  // Times it was blamed since it last did well.
  int strikes(Path path) const { return paths_[path].strikes; }
  std::size_t open_paths() const { return paths_.size(); }
  bool resting(Path path, Nanos now) const { return paths_[path].rests_until > now; }

 private:
  static constexpr std::size_t kMaxTokens = 32;

  struct State {
    Nanos rests_until = 0;
    std::uint8_t strikes = 0;
    bool proven = false;  // it has delivered, and has not failed twice since
  };

  bool take_token(Nanos now, int unwanted, Path& path);
  [[gnu::noinline]] Path explore(Nanos now, int unwanted);
  void note_traffic(std::size_t bytes);
  [[gnu::noinline]] void open_path();
  bool open_up_to(Path path);

  std::size_t max_paths_;
  Random& random_;
  std::vector<State> paths_;
  std::size_t bytes_towards_next_path_ = 0;
  std::size_t last_burst_bytes_ = 0;
  std::array<Path, kMaxTokens> tokens_{};
  std::uint32_t tokens_taken_ = 0;
  std::uint32_t tokens_given_ = 0;
  Nanos wary_until_ = 0;  // of paths that have not proven themselves
  Path ack_path_ = 0;
  Path last_ack_path_ = 0;
  Path doubted_path_ = 0;
  Path surest_ = 0;
  bool has_lifeline_ = false;
  bool ack_path_echoed_ = false;
};

// Finds the path on which the peer's ACKs come soonest. We echo it, since nothing acknowledges an ACK.
class ReturnPathMonitor {
 public:
  // `transit_ns` is off by the difference of two clocks, which is the same for every path.
  void add(Path path, std::uint32_t transit_ns, Nanos margin_ns);

  // A pong came on it, after a silence.
  void insist_on(Path path) {
    best_ = path;
    has_best_ = true;
    acks_elsewhere_ = kAcksToGiveUp;  // its transit is not known
  }

  bool has_best() const { return has_best_; }
  Path best() const { return best_; }

 private:
  static constexpr std::uint8_t kAcksToGiveUp = 3;

  std::uint32_t best_transit_ns_ = 0;
  Path best_ = 0;
  std::uint8_t acks_elsewhere_ = 0;  // in a row
  bool has_best_ = false;
};

}  // namespace spindrift::transport
