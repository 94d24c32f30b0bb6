#include "cli/lab/delay_line.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nfnetlink_queue.h>
#include <linux/netlink.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <deque>
#include <vector>

#include "base/file_descriptor.h"
#include "cli/lab/namespaces.h"
#include "cli/system/process.h"
#include "io/clock.h"

namespace spindrift::cli {
namespace {

// Waking for each packet would take the cores from the job. So while any is held, the line looks at its
// queues at intervals, which makes each delay exact to a quarter of it, and to 50 us.
constexpr int kLooksPerDelay = 4;
constexpr Nanos kShortestLookIntervalNs = 20 * kMicrosecond;
constexpr Nanos kLongestLookIntervalNs = 50 * kMicrosecond;

constexpr std::uint32_t kMostPacketsHeld = 200'000;
constexpr int kNoticeBufferBytes = 128 << 20;

// The command has to start where libmnl is missing, as in most containers, so it lays out its own requests.
template <std::uint16_t kType, typename Value>
struct alignas(NLA_ALIGNTO) Attribute {
  explicit Attribute(Value given) : value(given) {}

  nlattr header{.nla_len = sizeof(nlattr) + sizeof(Value), .nla_type = kType};
  Value value;
};

template <typename Attributes>
bool send_request(int socket, int kind, const Attributes& attributes) {
  struct {
    nlmsghdr header;
    nfgenmsg queue;
    Attributes attributes;
  } request{.header = {.nlmsg_len = sizeof(request),
                       .nlmsg_type = static_cast<std::uint16_t>(NFNL_SUBSYS_QUEUE << 8 | kind),
                       .nlmsg_flags = NLM_F_REQUEST},
            .queue = {.res_id = htons(kDelayQueue)},
            .attributes = attributes};
  return send(socket, &request, sizeof(request), 0) == sizeof(request);
}

// The packets that one spine holds. They leave in the order in which they came.
class SpineQueue {
 public:
  // In the namespace that this process is in.
  static Result<SpineQueue> open() {
    struct {
      Attribute<NFQA_CFG_CMD, nfqnl_msg_config_cmd> bind{{.command = NFQNL_CFG_CMD_BIND}};
      Attribute<NFQA_CFG_PARAMS, nfqnl_msg_config_params> detail{{.copy_mode = NFQNL_COPY_META}};
      Attribute<NFQA_CFG_QUEUE_MAXLEN, std::uint32_t> length{htonl(kMostPacketsHeld)};
      // Or the kernel would cut offloaded bursts into packets.
      Attribute<NFQA_CFG_MASK, std::uint32_t> changed_flags{htonl(NFQA_CFG_F_GSO)};
      Attribute<NFQA_CFG_FLAGS, std::uint32_t> flags{htonl(NFQA_CFG_F_GSO)};
    } const settings{};
    SpineQueue queue;
    queue.socket_ = FileDescriptor(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK, NETLINK_NETFILTER));
    if (!queue.socket_.valid() || !send_request(queue.fd(), NFQNL_MSG_CONFIG, settings))
      return fail_with_errno("cannot open a netfilter queue");
    if (setsockopt(queue.fd(), SOL_SOCKET, SO_RCVBUFFORCE, &kNoticeBufferBytes, sizeof(int)) != 0)
      return fail_with_errno("cannot enlarge the buffer of a netfilter queue");
    // The kernel has answered by now, and only if it refuses.
    struct {
      nlmsghdr header;
      int error;
    } refusal{};
    if (recv(queue.fd(), &refusal, sizeof(refusal), 0) < 0) return queue;
    errno = -refusal.error;
    return fail_with_errno("cannot bind a netfilter queue, which needs CONFIG_NETFILTER_NETLINK_QUEUE");
  }

  int fd() const { return socket_.get(); }

  Nanos look_interval_ns() const {
    if (held_.empty()) return kNever;
    return std::clamp(delay_ns_ / kLooksPerDelay, kShortestLookIntervalNs, kLongestLookIntervalNs);
  }

  void take_arrivals(Nanos arrived_at) {
    constexpr std::size_t kBatch = 64;
    static std::array<Notice, kBatch> notices;
    static std::array<iovec, kBatch> buffers;
    static std::array<mmsghdr, kBatch> messages = [] {
      std::array<mmsghdr, kBatch> prepared{};
      for (std::size_t index = 0; index < kBatch; ++index) {
        buffers[index] = {&notices[index], sizeof(Notice)};
        prepared[index].msg_hdr = {.msg_iov = &buffers[index], .msg_iovlen = 1};
      }
      return prepared;
    }();
    for (int count = kBatch; count == kBatch;) {
      count = recvmmsg(fd(), messages.data(), kBatch, 0, nullptr);
      // One verdict releases all packets up to a given one, so the last of a batch stands for the others.
      if (count > 0) hold(notices[count - 1], arrived_at);
    }
  }

  void release_due(Nanos by) {
    nfqnl_msg_verdict_hdr verdict{};
    for (; !held_.empty() && held_.front().due_at <= by; held_.pop_front()) {
      verdict = {.verdict = htonl(NF_ACCEPT), .id = held_.front().last_id};
    }
    if (verdict.verdict != 0) {
      send_request(fd(), NFQNL_MSG_VERDICT_BATCH, Attribute<NFQA_VERDICT_HDR, decltype(verdict)>(verdict));
    }
  }

 private:
  struct Notice {
    nlmsghdr header;
    nfgenmsg queue;
    std::array<std::byte, 256> attributes;

    // The first four bytes of an attribute, in network order; zero if there is none.
    std::uint32_t word(std::uint16_t type) const {
      const std::size_t end = std::min(header.nlmsg_len - offsetof(Notice, attributes), attributes.size());
      struct {
        nlattr header;
        std::uint32_t word;
      } found{};
      for (std::size_t at = 0; at + sizeof(found) <= end; at += NLA_ALIGN(found.header.nla_len)) {
        std::memcpy(&found, &attributes[at], sizeof(found));
        if (found.header.nla_type == type) return found.word;
      }
      return 0;
    }
  };

  struct Held {
    std::uint32_t last_id;
    Nanos due_at;
  };

  void hold(const Notice& notice, Nanos arrived_at) {
    if (notice.header.nlmsg_type == NLMSG_ERROR) return;
    delay_ns_ = ntohl(notice.word(NFQA_MARK)) * kMicrosecond;
    held_.push_back({notice.word(NFQA_PACKET_HDR), arrived_at + delay_ns_});
  }

  FileDescriptor socket_;
  std::deque<Held> held_;
  Nanos delay_ns_ = 0;
};

[[noreturn]] void serve(std::vector<SpineQueue>& queues) {
  std::vector<pollfd> waits;
  waits.reserve(queues.size());
  for (const SpineQueue& queue : queues) waits.push_back({.fd = queue.fd(), .events = POLLIN});
  for (Nanos looked_at = 0;;) {
    Nanos interval_ns = kNever;
    for (const SpineQueue& queue : queues) interval_ns = std::min(interval_ns, queue.look_interval_ns());
    const bool idle = interval_ns == kNever;
    if (!idle) {
      const timespec pause = io::to_timespec(interval_ns);
      nanosleep(&pause, nullptr);
    }
    poll(waits.data(), waits.size(), idle ? -1 : 0);
    const Nanos now = io::now();
    // On average, a packet came half way between two looks, and is due half way between two others.
    const Nanos half_ns = idle ? 0 : std::min(now - looked_at, 2 * interval_ns) / 2;
    looked_at = now;
    for (std::size_t spine = 0; spine < queues.size(); ++spine) {
      if (waits[spine].revents != 0) queues[spine].take_arrivals(now - half_ns);
    }
    for (SpineQueue& queue : queues) queue.release_due(now + half_ns);
  }
}

// In a child of the command. What it prints is for the user.
Result<> open_queues_and_fork(const Lab& lab) {
  for (const Path& open : list_folder("/proc/self/fd")) {
    if (const int number = std::stoi(open.filename()); number > STDERR_FILENO)
      close(number);  // the lab's lock
  }
  std::vector<SpineQueue> queues;
  for (int spine = 1; spine <= lab.topology().spines; ++spine) {
    if (auto joined = join_namespace(lab.namespace_of(spine_name(spine))); !joined) return joined;
    const bool is_served = !read_file("/proc/self/net/netfilter/nfnetlink_queue").value_or("").empty();
    if (is_served) return {};
    auto queue = SpineQueue::open();
    if (!queue) return fail(queue.error().message);
    queues.push_back(std::move(*queue));
  }
  // Ranks that poll would otherwise keep it waiting for milliseconds.
  if (const sched_param lowest{.sched_priority = 1}; sched_setscheduler(0, SCHED_FIFO, &lowest) != 0)
    std::puts("real-time priority is refused here, so delays will be longer while the cores are busy");
  std::fflush(stdout);
  const pid_t line = fork();
  if (line < 0) return fail_with_errno("cannot start the delay line");
  if (line > 0) return {};
  setsid();
  prctl(PR_SET_NAME, "spindrift-delay");
  prctl(PR_SET_TIMERSLACK, 1);
  std::ignore = chdir("/");
  serve(queues);
}

}  // namespace

Result<> start_delay_line(const Lab& lab) {
  return capture_step([&] { return open_queues_and_fork(lab); }).map([](const std::string& printed) {
    for (const std::string& line : split(printed, '\n')) tell(line);
  });
}

}  // namespace spindrift::cli
