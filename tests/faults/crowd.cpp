#include "faults/crowd.h"

#include <malloc.h>

#include <deque>

#include "faults/steps.h"

namespace spindrift::test {
namespace {

constexpr std::size_t kVisitorsPerProcess = 50;
constexpr std::size_t kProcessesAtOnce = 12;  // closing is mostly waiting

struct Invitation {
  Name host;
  std::size_t visitors;
  Crowd::Parting parting;
};

// The last message carries the acknowledgement of the host's, which then has nothing to wait for.
void pay_visits(const Invitation& invitation, std::size_t visitors) {
  const Node node;
  const fi_addr_t host = node.insert(invitation.host);
  std::vector<ExtraEndpoint> idle;
  for (std::size_t visitor = 0; visitor < visitors; ++visitor) {
    ExtraEndpoint endpoint = open_endpoint(node);
    const Name name = name_of(*endpoint);
    Name echo{};
    must(fi_recv(endpoint.get(), echo.data(), echo.size(), nullptr, host, &echo));
    must(fi_tinject(endpoint.get(), name.data(), name.size(), host, 0));
    node.next();
    must(echo == name ? 0 : -FI_EIO);
    send_with(*endpoint, host, {}, 0, FI_TRANSMIT_COMPLETE, &echo);
    node.next();
    if (invitation.parting == Crowd::Parting::kIdles) idle.push_back(std::move(endpoint));
  }
  if (!idle.empty()) _exit(0);
}

[[noreturn]] void usher(const Line& line) {
  get_info(nullptr);  // libfabric starts slowly, so let it do that once
  // Each visitor then has the pages of the one before.
  mallopt(M_MMAP_THRESHOLD, 16 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 64 * kMiB);
  for (;;) {
    const auto invitation = line.get<Invitation>();
    std::deque<Child> running;
    for (std::size_t left = invitation.visitors; left > 0 || !running.empty();) {
      if (left == 0 || running.size() == kProcessesAtOnce) {
        must(running.front().wait_status() == 0 ? 0 : -FI_EIO);
        running.pop_front();
        continue;
      }
      const std::size_t visitors = std::min(left, kVisitorsPerProcess);
      running.emplace_back([&](const Line&) { pay_visits(invitation, visitors); });
      left -= visitors;
    }
    line.put(true);
  }
}

}  // namespace

Crowd::Crowd() : usher_(usher) {}

void Crowd::visit(const Node& host, std::size_t visitors, Parting parting) const {
  usher_.line().put(Invitation{host.name(), visitors, parting});
  for (std::size_t message = 0; message < 2 * visitors; ++message) {
    Name name{};
    must(fi_trecv(host.endpoint, name.data(), name.size(), nullptr, FI_ADDR_UNSPEC, 0, 0, &name));
    fi_addr_t source = FI_ADDR_NOTAVAIL;
    if (host.next(&source).len == name.size()) {
      must(fi_inject(host.endpoint, name.data(), name.size(), host.insert(name)));
    } else if (parting == Parting::kCloses) {
      must(fi_av_remove(host.addresses, &source, 1, 0));
    }
  }
  usher_.line().get<bool>();
}

}  // namespace spindrift::test
