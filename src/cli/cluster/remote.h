#pragma once

#include <sys/types.h>

#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/file_descriptor.h"
#include "base/nanos.h"
#include "base/result.h"
#include "cli/system/text.h"

// A command's agents on other hosts. An agent answers once when it has started, and once for each order. It
// takes orders from its standard input alone, a line of JSON each, and ends when that closes. So it serves
// only its starter, and never outlives it.
namespace spindrift::cli {

using AgentMessage = nlohmann::json;

inline constexpr Nanos kAgentStartNs = 20 * kSecond;
// Comes before each answer, since a login script may print as well.
inline constexpr std::string_view kAnswerMark = "spindrift-agent: ";

// `spindrift ARGUMENTS... --agent`, at the path that it has here.
Words agent_command(const Words& arguments);

class Remote {
 public:
  // Runs `command` there, with our search paths and FI_* variables. That goes through `ssh` if it is given;
  // else through srun within an allocation, directly on this host, or through ssh. A failure to start shows
  // in the first answer.
  Remote(std::string host, const std::string& ssh, const Words& command);
  Remote(const Remote&) = delete;
  Remote& operator=(const Remote&) = delete;
  ~Remote();

  const std::string& host() const { return host_; }

  void send(const AgentMessage& order);

  // The next answer as it was written. Nothing if the agent has ended, or has not answered by then.
  std::optional<std::string> receive(Nanos deadline);

  // Fails with the agent's own error, or with why it has not answered by then.
  template <typename Answer>
  Result<Answer> receive(Nanos deadline) try {
    return receive_message(deadline).map([](const AgentMessage& answer) { return answer.get<Answer>(); });
  } catch (const AgentMessage::exception&) {
    return fail("its answer makes no sense: is another release of Spindrift installed there?");
  }

  // After a failure to receive: whether the agent is late or gone, and did not itself report an error.
  bool owes_answer() const { return owes_answer_; }

  // The destructor waits for it, so many end sooner if all are dismissed first.
  void dismiss();

 private:
  Result<AgentMessage> receive_message(Nanos deadline);
  std::optional<std::string> receive_line(Nanos deadline);
  std::string explain_silence() const;
  void reap(Nanos deadline);

  std::string host_;
  std::string starter_;  // the program that we ran, for errors
  pid_t pid_ = -1;
  std::optional<int> status_;
  std::optional<Nanos> dismissed_at_;
  bool owes_answer_ = true;
  FileDescriptor channel_;
  FileDescriptor complaints_;  // its standard error
  std::string received_;
};

// All start at once, and end at once.
class Remotes {
 public:
  Remotes(const Words& hosts, const std::string& ssh, const Words& command);
  Remotes(const Remotes&) = delete;
  Remotes& operator=(const Remotes&) = delete;
  ~Remotes();

  std::size_t size() const { return remotes_.size(); }
  Remote& operator[](std::size_t index) { return *remotes_[index]; }

 private:
  std::vector<std::unique_ptr<Remote>> remotes_;
};

// The agent's side. There is no order once the starter has gone.
std::optional<AgentMessage> next_order();
void answer_starter(const AgentMessage& answer);
void answer_starter_with(const Error& error);

}  // namespace spindrift::cli
