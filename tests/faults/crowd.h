#pragma once

#include <cstddef>

#include "faults/child.h"

namespace spindrift::test {

// Any number of endpoints in other processes, each of which exchanges a message with one host.
class Crowd {
 public:
  enum class Parting : std::uint8_t {
    kCloses,  // and the host removes its address
    kIdles,   // it falls silent, and the host keeps its address
  };

  // Before this process has a second thread.
  Crowd();

  // Returns when that many more have come and parted.
  void visit(const Node& host, std::size_t visitors, Parting parting) const;

 private:
  Child usher_;
};

}  // namespace spindrift::test
