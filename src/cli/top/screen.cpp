#include "cli/top/screen.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "io/clock.h"

namespace spindrift::cli::top {
namespace {

void emit(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

}  // namespace

bool Screen::is_available() {
  const char* kind = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && kind != nullptr && std::string_view(kind) != "dumb";
}

Screen::Size Screen::size() {
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_row == 0 || window.ws_col == 0) return {};
  return {window.ws_row, window.ws_col};
}

// Each line is wiped first: wiping after one that fills the width would take its last character.
void Screen::show(const Words& lines) { emit("\033[H\033[K" + join(lines, "\r\n\033[K")); }

Screen::Screen() {
  sigset_t caught;
  sigemptyset(&caught);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH}) sigaddset(&caught, signal);
  signals_ = FileDescriptor(signalfd(-1, &caught, SFD_CLOEXEC));
  sigprocmask(SIG_BLOCK, signals_.valid() ? &caught : nullptr, &signals_before_);
  take_over();
}

Screen::~Screen() {
  give_back();
  sigprocmask(SIG_SETMASK, &signals_before_, nullptr);
}

void Screen::take_over() {
  has_keyboard_ = tcgetattr(STDIN_FILENO, &modes_before_) == 0;
  if (has_keyboard_) {
    termios modes = modes_before_;
    modes.c_lflag &= ~(ICANON | ECHO);
    modes.c_cc[VMIN] = 1;
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  }
  emit("\033[?1049h\033[?25l\033[?7l\033[2J");  // the other screen, no cursor, no wrapping
}

void Screen::give_back() {
  emit("\033[?7h\033[?25h\033[?1049l");
  if (has_keyboard_) tcsetattr(STDIN_FILENO, TCSAFLUSH, &modes_before_);
}

Screen::Event Screen::wait_until(Nanos deadline) {
  if (!typed_.empty()) return take_key();
  std::array<pollfd, 2> waits{{{signals_.get(), POLLIN}, {has_keyboard_ ? STDIN_FILENO : -1, POLLIN}}};
  const timespec pause = io::to_timespec(std::max<Nanos>(deadline - io::now(), 0));
  if (ppoll(waits.data(), waits.size(), &pause, nullptr) <= 0) return Event::kTimeUp;
  if (waits[0].revents != 0) return handle_signal();
  typed_.resize(256);
  typed_.resize(std::max<ssize_t>(read(STDIN_FILENO, typed_.data(), typed_.size()), 0));
  return typed_.empty() ? Event::kQuit : take_key();
}

Screen::Event Screen::handle_signal() {
  signalfd_siginfo signal{};
  if (read(signals_.get(), &signal, sizeof(signal)) < 0 || signal.ssi_signo == SIGWINCH)
    return Event::kRedraw;
  if (signal.ssi_signo != SIGTSTP) return Event::kQuit;
  give_back();
  raise(SIGSTOP);
  take_over();
  return Event::kRedraw;
}

Screen::Event Screen::take_key() {
  static constexpr std::array<std::pair<std::string_view, Event>, 9> kKeys{{{"q", Event::kQuit},
                                                                            {"s", Event::kSort},
                                                                            {"k", Event::kUp},
                                                                            {"j", Event::kDown},
                                                                            {" ", Event::kPageDown},
                                                                            {"\033[A", Event::kUp},
                                                                            {"\033[B", Event::kDown},
                                                                            {"\033[5~", Event::kPageUp},
                                                                            {"\033[6~", Event::kPageDown}}};
  for (const auto& [key, event] : kKeys) {
    if (!typed_.starts_with(key)) continue;
    typed_.erase(0, key.size());
    return event;
  }
  typed_.erase(0, 1);
  return Event::kRedraw;
}

}  // namespace spindrift::cli::top
