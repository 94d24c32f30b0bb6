#include "io/xdp/data_path.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "io/clock.h"
#include "io/xdp/attachment.h"
#include "io/xdp/privileges.h"

namespace spindrift::io::xdp {
namespace {

constexpr std::size_t kFramesPerBatch = 64;
// Enough to spread the cost of the system call, and too few to keep the first one waiting.
constexpr unsigned kBurstsPerDoorbell = 16;
// What the transport counts a packet as at least, less a share for acknowledgements.
constexpr std::size_t kCreditPerBuffer = 768;

std::mutex& attachments_mutex() {
  static auto& mutex = *new std::mutex;
  return mutex;
}

// Nothing ever answers a source port, so no socket has to hold it. Endpoints differ, for the switches'
// hashes.
std::uint16_t first_source_port(const Bypass::Options& options) {
  constexpr unsigned kFirstDynamicPort = 49152;
  if (options.ports.size() > 0) return sending_part(options.ports).first;
  return static_cast<std::uint16_t>(kFirstDynamicPort + options.rails.front().locator.port % 64 * 256);
}

class DataPath final : public Bypass {
 public:
  ~DataPath() override;

  Result<> open(const Options& options);

  const Traits& traits() const override { return traits_; }
  Batch receive() override;
  bool send(const Burst& burst, Nanos now) override;
  bool flush() override;
  void add_waits(std::vector<pollfd>& waits) const override;
  void report(CounterSink& sink) const override;

 private:
  void adopt(std::unique_ptr<Attachment> attachment, const Interface& interface, const Options& options);
  Nanos arrival_of(ByteView frame, Nanos now) const;

  std::vector<std::unique_ptr<Attachment>> attachments_;  // by rail
  std::vector<Inbox*> inboxes_;                           // of all of them
  Traits traits_{.max_packet_bytes = SIZE_MAX, .capacity_bytes = SIZE_MAX, .hears_everything = true};
  Locator::Type type_ = Locator::Type::kNone;
  std::size_t frames_per_inbox_ = 0;
  std::vector<ByteView> frames_;
  std::vector<Datagram> datagrams_;
  Nanos drained_at_ = now();
  unsigned unflushed_ = 0;

  std::uint64_t packets_sent_ = 0;
  std::uint64_t bytes_sent_ = 0;
  std::uint64_t packets_received_ = 0;
  std::uint64_t bytes_received_ = 0;
  std::uint64_t kernel_packets_sent_ = 0;
  std::uint64_t doorbells_ = 0;
  std::uint64_t bad_frames_ = 0;
  std::uint64_t send_drops_ = 0;
};

DataPath::~DataPath() {
  const std::lock_guard lock(attachments_mutex());
  attachments_.clear();
}

Result<> DataPath::open(const Options& options) {
  const std::lock_guard lock(attachments_mutex());
  type_ = options.rails.front().locator.type;
  for (const Interface& interface : options.rails) {
    // One on standby carries nothing while all is well, and may be a tunnel, or the host's way to its
    // operator.
    if (interface.standby) {
      attachments_.emplace_back();
      continue;
    }
    auto attachment = Attachment::open(interface, options, first_source_port(options));
    if (!attachment) return tl::unexpected(attachment.error());
    adopt(std::move(*attachment), interface, options);
  }
  traits_.queues = inboxes_.size();
  frames_per_inbox_ = std::max<std::size_t>(kFramesPerBatch / std::max<std::size_t>(inboxes_.size(), 1), 8);
  frames_.resize(frames_per_inbox_ * inboxes_.size());
  datagrams_.reserve(frames_.size());
  return {};
}

void DataPath::adopt(std::unique_ptr<Attachment> attachment, const Interface& interface,
                     const Options& options) {
  const Nic& nic = attachment->nic();
  const std::size_t queues = attachment->inboxes().size();
  const std::string_view mode = queues > 0 ? kXdpModeNames[static_cast<std::size_t>(nic.mode())] : "none";
  traits_.mode += fmt::format("{}{}", traits_.mode.empty() ? "" : ",", mode);
  traits_.hears_everything &= attachment->hears_everything();
  if (queues > 0) {
    options.inform(fmt::format("AF_XDP on {}: {} mode, {} of {} queues{}", interface.name, mode, queues,
                               nic.all_queues(),
                               attachment->steered() ? ", to which the NIC steers our port" : ""));
    traits_.max_packet_bytes = std::min(traits_.max_packet_bytes, nic.max_packet_bytes());
    // A peer's first few paths may all lead to one queue.
    traits_.capacity_bytes =
        std::min(traits_.capacity_bytes, nic.queues().front()->shape().receive_buffers * kCreditPerBuffer);
  } else if (nic.queues().empty()) {
    static pid_t warned = 0;
    (std::exchange(warned, getpid()) == getpid() ? options.inform : options.warn)(
        fmt::format("this rank has no AF_XDP queue of {0}, so the kernel carries its packets: other ranks "
                    "have all {1}; add "
                    "queues with `ethtool -L {0}`, or lower FI_SPINDRIFT_XDP_QUEUES",
                    interface.name, nic.all_queues()));
  } else {
    options.warn(
        fmt::format("this endpoint has no AF_XDP queue of {}, so the kernel carries its packets: {} "
                    "others of this process are there already",
                    interface.name, Filter::kSocketsPerQueue));
  }
  for (const auto& inbox : attachment->inboxes()) inboxes_.push_back(inbox.get());
  attachments_.push_back(std::move(attachment));
}

Bypass::Batch DataPath::receive() {
  datagrams_.clear();
  std::size_t count = 0;
  Nanos read_up_to = kNever;
  for (Inbox* inbox : inboxes_) {
    inbox->recycle();
    const std::size_t taken = inbox->take(std::span(frames_).subspan(count, frames_per_inbox_));
    count += taken;
    if (taken == frames_per_inbox_) read_up_to = std::min(read_up_to, arrival_of(frames_[count - 1], kNever));
  }
  const Nanos read_at = now();
  for (const ByteView frame : std::span(frames_).first(count)) {
    std::optional<Datagram> datagram = read_frame(type_, frame);
    if (!datagram) {
      ++bad_frames_;
      continue;
    }
    datagram->arrived_at = arrival_of(frame, read_at);
    bytes_received_ += datagram->bytes.size();
    datagrams_.push_back(*datagram);
  }
  packets_received_ += datagrams_.size();
  if (read_up_to >= read_at) drained_at_ = read_up_to = read_at;
  return {.datagrams = datagrams_, .read_at = read_at, .read_up_to = read_up_to};
}

// The filter's stamp is from our own clock, unless we are in a time namespace.
Nanos DataPath::arrival_of(ByteView frame, Nanos now) const {
  const auto stamp = ByteReader(frame).read<Nanos>();
  return stamp < drained_at_ - kSecond ? now : std::min(stamp, now);
}

bool DataPath::send(const Burst& burst, Nanos now) {
  Attachment* attachment = attachments_[burst.rail()].get();
  const Attachment::Sent sent =
      attachment != nullptr ? attachment->send(burst, now) : Attachment::Sent::kForTheKernel;
  if (sent == Attachment::Sent::kForTheKernel) {
    kernel_packets_sent_ += burst.packets();
    return false;
  }
  if (sent == Attachment::Sent::kQueued) {
    packets_sent_ += burst.packets();
    bytes_sent_ += burst.bytes();
  } else {
    send_drops_ += burst.packets();
  }
  if (++unflushed_ == kBurstsPerDoorbell) flush();
  return true;
}

bool DataPath::flush() {
  unflushed_ = 0;
  bool all_left = true;
  for (const auto& attachment : attachments_) {
    if (!attachment) continue;
    doorbells_ += attachment->flush();
    all_left &= !attachment->owes_doorbell();
  }
  return all_left;
}

void DataPath::add_waits(std::vector<pollfd>& waits) const {
  for (const Inbox* inbox : inboxes_) waits.push_back({.fd = inbox->fd(), .events = POLLIN});
}

void DataPath::report(CounterSink& sink) const {
  std::uint64_t receive_drops = 0;
  for (const Inbox* inbox : inboxes_) receive_drops += inbox->drops();
  sink.count("queues", inboxes_.size());
  sink.count("steered_rails", std::ranges::count_if(attachments_, [](const auto& attachment) {
               return attachment && attachment->steered();
             }));
  sink.count("packets_sent", packets_sent_);
  sink.count("bytes_sent", bytes_sent_);
  sink.count("packets_received", packets_received_);
  sink.count("bytes_received", bytes_received_);
  sink.count("kernel_packets_sent", kernel_packets_sent_);
  sink.count("doorbells", doorbells_);
  sink.count("bad_frames", bad_frames_);
  sink.count("send_drops", send_drops_);
  sink.count("receive_drops", receive_drops);
}

}  // namespace

Result<std::unique_ptr<Bypass>> open_data_path(const Bypass::Options& options) {
  auto path = std::make_unique<DataPath>();
  if (auto opened = check_host().and_then([&] { return path->open(options); }); !opened)
    return tl::unexpected(opened.error());
  return path;
}

}  // namespace spindrift::io::xdp
