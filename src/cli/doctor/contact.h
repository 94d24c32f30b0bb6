#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/doctor/probe_sockets.h"

namespace spindrift::cli::doctor {

// The caller's questions to a listener. Each leaves from many ports at once, since most paths may be dead.
class Contact {
 public:
  enum class Silence : std::uint8_t {
    kWrongToken,
    kBusy,         // the listener serves another caller
    kBlockedHere,  // our own firewall refuses to send
    kBlocked,      // TCP gets through to the listener, and UDP does not
    kNoListener,
    kNoRoute,
    kTotal,
  };

  // Where the name has addresses of both families, `family` is taken.
  static Result<Contact> open(const std::string& host, std::uint16_t port, const std::string& token,
                              Locator::Type family, io::PortRange ports);

  const Locator& listener() const { return listener_; }
  std::uint64_t session() const { return session_; }

  std::optional<Introduction> greet(const Introduction& ours, Nanos patience_ns);
  // Why that got no answer.
  Silence explain_silence() const;

  std::optional<Tally> tally(std::size_t rail);
  // Whether the listener's known port answers on another of its addresses.
  bool answers_at(Locator address);
  void say_goodbye();

 private:
  void send_to_all(const Locator& destination, const Message& question);
  template <typename Answer, typename Question>
  std::optional<Answer> ask(const Locator& destination, Header header, const Question& question,
                            Nanos patience_ns);

  Locator listener_;
  std::string token_;
  std::uint64_t session_ = 0;
  std::vector<ProbeSocket> sockets_;
  std::uint32_t questions_ = 0;
  int send_error_ = 0;
  ProbeKind last_answer_ = ProbeKind::kHello;
};

}  // namespace spindrift::cli::doctor
