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
namespace spindrift::cli::cluster {

using Message = nlohmann::json;

inline constexpr Nanos kAgentStartNs = 20 * kSecond;

class Remote {
 public:
  // Runs `spindrift ARGUMENTS... --agent` there, from the path that it has here, with our search paths and
  // FI_* variables. That goes through `ssh` if it is given; else through srun within an allocation, directly
  // on this host, or through ssh. A failure to start shows in the first answer.
  Remote(std::string host, const std::string& ssh, const Words& arguments);
  Remote(const Remote&) = delete;
  Remote& operator=(const Remote&) = delete;
  ~Remote();

  const std::string& host() const { return host_; }

  void send(const Message& order);

  // Fails with the agent's own error, or with why it has not answered by then.
  template <typename Answer>
  Result<Answer> receive(Nanos deadline) try {
    return receive_message(deadline).map([](const Message& answer) { return answer.get<Answer>(); });
  } catch (const Message::exception&) {
    return fail("its answer makes no sense: is another release of Spindrift installed there?");
  }

  // After a failure to receive: whether the agent is late or gone, and did not itself report an error.
  bool owes_answer() const { return owes_answer_; }

  // The destructor waits for it, so many end sooner if all are dismissed first.
  void dismiss();

 private:
  Result<Message> receive_message(Nanos deadline);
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
  Remotes(const Words& hosts, const std::string& ssh, const Words& arguments);
  Remotes(const Remotes&) = delete;
  Remotes& operator=(const Remotes&) = delete;
  ~Remotes();

  std::size_t size() const { return remotes_.size(); }
  Remote& operator[](std::size_t index) { return *remotes_[index]; }

 private:
  std::vector<std::unique_ptr<Remote>> remotes_;
};

// The agent's side. There is no order once the starter has gone.
std::optional<Message> next_order();
void answer_starter(const Message& answer);
void answer_starter_with(const Error& error);

}  // namespace spindrift::cli::cluster
