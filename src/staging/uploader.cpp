#include "staging/uploader.h"

#include <algorithm>

namespace spindrift::staging {
namespace {

// More than a window has packets. It bounds the work that tiny scattered fragments can cause.
constexpr std::size_t kMaxExtents = 256;

}  // namespace

Uploader::Uploader(Device& device, ByteSpan pinned, std::size_t buffer_bytes, Device::Mark first_mark)
    : device_(device),
      pinned_(pinned),
      buffer_bytes_(buffer_bytes),
      first_mark_(first_mark),
      windows_(pinned.size() / buffer_bytes) {
  for (Window& window : windows_) {
    window.buffer = free_.size();
    free_.push_back(&window);
  }
}

bool Uploader::write(const link::Fragment& fragment, const link::Payload& destination) {
  for (std::uint64_t done_bytes = 0; done_bytes < destination.size();) {
    const std::uint64_t position = destination.start() + done_bytes;
    const std::size_t begin = position % buffer_bytes_;
    const std::size_t bytes = std::min(buffer_bytes_ - begin, destination.size() - done_bytes);
    Window& window = window_at(destination.iovs(), position - begin);
    const iovec room{data(window) + begin, bytes};
    if (!fragment.copy_to(link::Payload({&room, 1}), done_bytes)) {
      if (window.filled.empty()) upload(window);  // so that every open window has an owner who flushes it
      return false;
    }
    window.fill({begin, begin + bytes});
    const Extent& first = window.filled.front();
    if (first.end - first.begin == buffer_bytes_ || window.filled.size() == kMaxExtents) upload(window);
    done_bytes += bytes;
  }
  return true;
}

void Uploader::Window::fill(Extent extent) {
  const auto first = std::ranges::lower_bound(filled, extent.begin, {}, &Extent::end);
  const auto last = std::ranges::upper_bound(filled, extent.end, {}, &Extent::begin);
  if (first == last) {
    filled.insert(first, extent);
    return;
  }
  *first = {std::min(first->begin, extent.begin), std::max(std::prev(last)->end, extent.end)};
  filled.erase(std::next(first), last);
}

Uploader::Window& Uploader::window_at(const iovec* iovs, std::uint64_t start) {
  const auto found = std::find_if(open_.rbegin(), open_.rend(), [&](const Window* window) {
    return window->iovs == iovs && window->start == start;
  });
  if (found != open_.rend()) {
    std::rotate(open_.rbegin(), found, std::next(found));
    return *open_.back();
  }
  Window& window = free_window();
  window.iovs = iovs;
  window.start = start;
  return *open_.emplace_back(&window);
}

Uploader::Window& Uploader::free_window() {
  if (open_.size() == windows_.size()) upload(*open_.front());
  landed(latest());
  if (free_.empty()) wait_for(landed_ + 1);
  Window& window = *free_.back();
  free_.pop_back();
  return window;
}

// One copy never spans two iovecs, which may be separate allocations even where they touch.
void Uploader::upload(Window& window) {
  for (const Extent& extent : window.filled) {
    const std::byte* source = data(window) + extent.begin;
    link::Payload(window.iovs, window.start + extent.begin, extent.end - extent.begin)
        .for_each_piece([&](ByteSpan piece) {
          device_.copy(Device::Direction::kUpload, piece.data(), source, piece.size());
          source += piece.size();
        });
  }
  device_.set_mark(Device::Direction::kUpload, mark(window));
  window.filled.clear();
  std::erase(open_, &window);
  copying_.push_back(&window);
}

Uploader::Ticket Uploader::flush(const link::Payload& destination) {
  for (std::size_t index = open_.size(); index-- > 0;) {
    Window& window = *open_[index];
    const bool overlaps = window.start <= destination.start()
                              ? destination.start() - window.start < buffer_bytes_
                              : window.start - destination.start() < destination.size();
    if (window.iovs == destination.iovs() && overlaps) upload(window);
  }
  return latest();
}

Uploader::Ticket Uploader::flush_all() {
  while (!open_.empty()) upload(*open_.front());
  return latest();
}

bool Uploader::landed(Ticket ticket) {
  while (landed_ < ticket && device_.passed(mark(*copying_.front()))) retire_oldest();
  return landed_ >= ticket;
}

void Uploader::wait_for(Ticket ticket) {
  if (landed_ < ticket) device_.wait_for(mark(*copying_[ticket - landed_ - 1]));
  while (landed_ < ticket) retire_oldest();
}

void Uploader::retire_oldest() {
  free_.push_back(copying_.pop_front());
  ++landed_;
}

}  // namespace spindrift::staging
