#pragma once

#include <termios.h>

#include <csignal>
#include <cstdint>

#include "base/file_descriptor.h"
#include "base/nanos.h"
#include "cli/system/text.h"

namespace spindrift::cli::top {

// The whole terminal, until it is given back as it was: also on a signal that ends or suspends us.
class Screen {
 public:
  enum class Event : std::uint8_t { kTimeUp, kRedraw, kQuit, kSort, kUp, kDown, kPageUp, kPageDown };

  struct Size {
    std::size_t rows = 24;
    std::size_t columns = 80;
  };

  // Whether standard output is a terminal that can move its cursor.
  static bool is_available();
  static Size size();
  static void show(const Words& lines);

  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  Event wait_until(Nanos deadline);

 private:
  void take_over();
  void give_back();
  Event handle_signal();
  Event take_key();

  sigset_t signals_before_{};
  FileDescriptor signals_;
  termios modes_before_{};
  bool has_keyboard_ = false;
  std::string typed_;
};

}  // namespace spindrift::cli::top
