#include "staging/downloader.h"

#include <numeric>

namespace spindrift::staging {

Downloader::Downloader(Device& device, ByteSpan pinned, std::size_t buffer_bytes, Device::Mark first_mark)
    : device_(device),
      pinned_(pinned),
      buffer_bytes_(buffer_bytes),
      first_mark_(first_mark),
      free_(buffers()) {
  std::iota(free_.begin(), free_.end(), 0);
}

Downloader::Buffer Downloader::start(const link::Payload& source) {
  assert(has_buffer() && source.size() <= buffer_bytes_);
  const Buffer buffer = free_.back();
  free_.pop_back();
  copy(source, data(buffer), first_mark_ + buffer);
  return buffer;
}

void Downloader::copy_and_wait(const link::Payload& source, std::byte* destination) {
  const Device::Mark spare_mark = first_mark_ + buffers();
  copy(source, destination, spare_mark);
  device_.wait_for(spare_mark);
}

void Downloader::copy(const link::Payload& source, std::byte* destination, Device::Mark mark) {
  source.for_each_piece([&](ByteView piece) {
    device_.copy(Device::Direction::kDownload, destination, piece.data(), piece.size());
    destination += piece.size();
  });
  device_.set_mark(Device::Direction::kDownload, mark);
}

}  // namespace spindrift::staging
