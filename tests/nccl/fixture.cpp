#include "nccl/fixture.h"

#include <sched.h>

#include <cstdlib>
#include <numeric>
#include <thread>

#include "support/pattern.h"

namespace spindrift::test {
namespace {

// Until the result is destroyed.
std::shared_ptr<void> set_variables(Variables variables) {
  setenv("FI_PROVIDER", "spindrift", 0);
  setenv("FI_PROVIDER_PATH", SPINDRIFT_PROVIDER_DIR, 1);
  variables.insert({{"FI_SPINDRIFT_IFACE", "lo"},
                    {"FI_SPINDRIFT_SHM", "off"},
                    {"FI_TCP_IFACE", "lo"},
                    {"LANES", "1"},
                    {"EXCLUDE_TCP_IF", ""}});
  std::vector<std::string> names;
  for (const auto& [name, value] : variables) {
    names.push_back(name.starts_with("FI_") || name.starts_with("NCCL_") ? name : "OFI_NCCL_" + name);
    setenv(names.back().c_str(), value.c_str(), 1);
  }
  return {nullptr, [names](void*) {
            for (const std::string& name : names) unsetenv(name.c_str());
          }};
}

}  // namespace

bool over_spindrift() {
  const char* provider = std::getenv("FI_PROVIDER");
  return provider == nullptr || provider == std::string("spindrift");
}

void spin_until(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  for (; !condition(); sched_yield()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("waited in vain");
  }
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const NetError& error) {
    return error.what();
  }
  return {};
}

testing::AssertionResult mentions(const std::string& text, const std::string& part) {
  return testing::AssertionResult(text.find(part) != std::string::npos)
         << "'" << part << "' in '" << text << "'";
}

std::vector<long> figures(const std::string& log, const std::string& name) {
  std::vector<long> found;
  const std::string label = " " + name + "=";
  for (std::size_t at = log.find(label); at != std::string::npos; at = log.find(label, at + 1))
    found.push_back(std::atol(&log[at + label.size()]));
  return found;
}

long total(const std::string& log, const std::string& name) {
  const std::vector<long> found = figures(log, name);
  return found.empty() ? -1 : std::accumulate(found.begin(), found.end(), 0L);
}

Session::Session(const Variables& variables, int version) : variables_(set_variables(variables)) {
  take_net_log();
  net_ = Net::load(version);
}

Session::~Session() = default;

Link Session::link(bool one_thread) {
  NetHandle handle{};
  void* listener = net_->listen(0, handle);
  Link made;
  const auto connect = [&] { made.sender = net_->connect(0, handle); };
  one_thread ? connect() : std::thread(connect).join();
  spin_until([&] {
    if (made.sender == nullptr) connect();
    if (made.receiver == nullptr) made.receiver = net_->accept(listener);
    return made.sender != nullptr && made.receiver != nullptr;
  });
  net_->close_listener(listener);
  return made;
}

void Session::close(const Link& link) {
  net_->close_sender(link.sender);
  net_->close_receiver(link.receiver);
}

void Session::transfer(const Link& link, const std::vector<std::size_t>& sizes) {
  for (const std::size_t size : sizes) {
    std::vector<std::byte> out = make_pattern(size, ++sequence_), in(size + 5);
    const NetBuffer source{out, 7, net_->register_memory(link.sender, out)};
    const NetBuffer destination{in, 7, net_->register_memory(link.receiver, in)};
    void* receive = net_->receive(link.receiver, {&destination, 1});
    void* send = net_->send(link.sender, source);
    int sent = -1, received = -1;
    spin_until([&] {
      if (sent < 0) net_->test(send, &sent);
      if (received < 0) net_->test(receive, &received);
      return sent >= 0 && received >= 0;
    });
    out.resize(in.size());
    EXPECT_TRUE(sent == static_cast<int>(size) && received == sent && in == out) << size;
    net_->deregister(link.sender, source.registration);
    net_->deregister(link.receiver, destination.registration);
  }
}

std::string Session::log_of(const std::vector<std::size_t>& sizes) {
  const Link made = link();
  transfer(made, sizes);
  close(made);
  return take_net_log();
}

}  // namespace spindrift::test
