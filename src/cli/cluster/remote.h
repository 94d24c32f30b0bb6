#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/file_descriptor.h"
#include "base/nanos.h"
#include "base/result.h"
#include "cli/system/text.h"

// A command's agents on other hosts. One takes its orders from its standard input, a line each, and ends when
// that closes. So it serves only its starter, and never outlives it.
namespace spindrift::cli {

inline constexpr Nanos kAgentStartNs = 30 * kSecond;

class Remote {
 public:
  // Through `shell` if one is given, else srun within an allocation, else ssh; on this host, directly. The
  // command gets our search paths and FI_* variables. A failure to start shows as an early end.
  Remote(std::string host, const std::string& shell, const Words& command);
  Remote(const Remote&) = delete;
  Remote& operator=(const Remote&) = delete;
  ~Remote();

  const std::string& host() const { return host_; }

  void send(const std::string& order);
  // Nothing if it has ended, or has not answered by then.
  std::optional<std::string> receive(Nanos deadline);
  // The destructor waits for it, so many end sooner if all are dismissed first.
  void dismiss();

  // Once receive() has yielded nothing.
  bool has_ended() const { return status_.has_value(); }
  bool lacks_the_command() const;
  std::string explain_silence() const;

 private:
  void reap(Nanos deadline);

  std::string host_;
  std::string starter_;
  pid_t pid_ = -1;
  std::optional<int> status_;
  std::optional<Nanos> dismissed_at_;
  FileDescriptor channel_;
  FileDescriptor complaints_;
  std::string received_;
};

// All at once.
class Remotes {
 public:
  Remotes(const Words& hosts, const std::string& shell, const Words& command);
  Remotes(const Remotes&) = delete;
  Remotes& operator=(const Remotes&) = delete;
  ~Remotes();

  std::size_t size() const { return remotes_.size(); }
  Remote& operator[](std::size_t index) { return *remotes_[index]; }

 private:
  std::vector<std::unique_ptr<Remote>> remotes_;
};

// This program, at the path that it has here, as the agent of one of its commands.
Words agent_command(const std::string& name, const Words& options = {});

// The agent's side. Its answers are marked, since a login script may print as well.
inline constexpr std::string_view kAnswerMark = "spindrift-agent: ";
std::optional<std::string> next_order();
void answer_starter(const std::string& answer);

}  // namespace spindrift::cli
