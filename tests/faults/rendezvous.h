#pragma once

#include <fstream>
#include <string>
#include <thread>

#include "provider/node.h"

namespace spindrift::test {

// Swaps names with the other ranks through files. A rank's number is then its address.
inline void meet_ranks(const Node& node, const std::string& folder, int rank, int ranks) {
  const auto file_of = [&](int owner) { return folder + "/name-" + std::to_string(owner); };
  Name name = node.name();
  char* const text = reinterpret_cast<char*>(name.data());
  std::ofstream(file_of(rank)).write(text, sizeof name);
  for (int other = 0; other < ranks; ++other) {
    for (int waited_ms = 0; !std::ifstream(file_of(other)).read(text, sizeof name); waited_ms += 5) {
      if (waited_ms > kPatienceMs) throw std::runtime_error("no name came in " + file_of(other));
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    if (node.insert(name) == FI_ADDR_NOTAVAIL) throw std::runtime_error("an address was refused");
  }
}

}  // namespace spindrift::test
