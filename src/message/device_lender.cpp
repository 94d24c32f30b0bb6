#include "message/device_lender.h"

#include <algorithm>

#include "message/fragments.h"

namespace spindrift::message {
namespace {

// Enough to keep the device busy from one poll to the next. More would hold up the first send.
constexpr std::size_t kMaxDownloads = 4;
// Peers that have stopped may hold every pinned buffer. Any other then still gets one piece of ordinary
// memory.
constexpr std::size_t kSpareBytes = 64 * kKiB;

}  // namespace

// The loans' owners may be gone.
void DeviceLender::abandon_all() {
  for (const auto& [peer, stream] : streams_) {
    while (Piece* piece = stream->pieces.front()) destroy(*piece);
  }
  streams_.clear();
}

void DeviceLender::queue(link::PeerId peer, StagedLoan& loan) {
  std::unique_ptr<Stream>& stream = streams_[peer];
  if (!stream) stream = std::make_unique<Stream>();
  stream->peer = peer;
  loan.cut_bytes = 0;
  loan.open_fragments = 0;
  (loan.bulk ? stream->bulk : stream->ordered).push_back(loan);
  feed(*stream);
}

void DeviceLender::moved(link::PeerId peer, StagedLoan& loan) {
  if (!needs_staging(loan)) return peers_.carrier(peer).moved(peer, loan);
  for (Piece* piece = downloading_.front(); piece != nullptr; piece = downloading_.next(*piece)) {
    if (piece->whole == &loan && piece->buffer) piece->stage->downloader().wait_for(*piece->buffer);
  }
}

void DeviceLender::feed(Stream& stream) {
  if (!stream.linked()) hungry_.push_back(stream);
  start_downloads();
}

// A stream that has to wait has a piece out, whose return feeds it again.
void DeviceLender::start_downloads() {
  while (downloads_ < kMaxDownloads && !hungry_.empty()) {
    Stream& stream = *hungry_.pop_front();
    if (start_piece(stream)) hungry_.push_back(stream);
  }
}

bool DeviceLender::start_piece(Stream& stream) {
  auto* loan = static_cast<StagedLoan*>((stream.ordered.empty() ? stream.bulk : stream.ordered).front());
  if (loan == nullptr || stream.broken) return false;
  staging::Downloader& downloader = loan->stage->downloader();
  const bool pinned = downloader.has_buffer();
  if (stream.piece_count > 0 && (!pinned || stream.piece_count >= downloader.buffers() / streams_.size()))
    return false;

  const std::size_t most_bytes = pinned ? downloader.buffer_bytes() : kSpareBytes;
  const link::Payload source =
      loan->payload.slice(loan->cut_bytes, std::min(most_bytes, loan->payload.size() - loan->cut_bytes));
  Piece& piece = *new Piece;
  stream.pieces.push_back(piece);
  ++stream.piece_count;
  piece.stream = &stream;
  piece.whole = loan;
  piece.stage = loan->stage;
  if (pinned) {
    piece.buffer = downloader.start(source);
    piece.iov = {downloader.data(*piece.buffer), source.size()};
  } else {
    piece.spare = std::make_unique_for_overwrite<std::byte[]>(source.size());
    piece.iov = {piece.spare.get(), source.size()};
    downloader.copy_and_wait(source, piece.spare.get());
  }
  set_record(piece, ByteView(loan->header).first(loan->header_bytes), link::Payload({&piece.iov, 1}));
  piece.bulk = loan->bulk;
  piece.is_piece = true;
  piece.offset = loan->cut_bytes;
  downloading_.push_back(piece);
  ++downloads_;

  ++loan->open_fragments;
  loan->cut_bytes += source.size();
  if (loan->cut_bytes == loan->payload.size()) {
    loan->unlink();
    stream.cut.push_back(*loan);
  }
  return true;
}

std::optional<link::PeerId> DeviceLender::poll() {
  while (Piece* piece = downloading_.front()) {
    if (piece->buffer && !piece->stage->downloader().done(*piece->buffer)) break;
    downloading_.pop_front();
    --downloads_;
    Stream& stream = *piece->stream;
    if (stream.broken) continue;
    if (piece->stage->failed()) {
      stream.broken = true;
      return stream.peer;
    }
    peers_.carrier(stream.peer).lend(stream.peer, *piece);
  }
  start_downloads();
  return std::nullopt;
}

void DeviceLender::on_piece_returned(link::Loan& loan, bool delivered) {
  auto& piece = static_cast<Piece&>(loan);
  Stream& stream = *piece.stream;
  StagedLoan& whole = *piece.whole;
  const link::PeerId peer = stream.peer;
  destroy(piece);
  if (!delivered) {
    stream.broken = true;
    return;
  }
  const bool finished = --whole.open_fragments == 0 && whole.cut_bytes == whole.payload.size();
  if (finished) whole.unlink();
  if (stream.ordered.empty() && stream.bulk.empty() && stream.cut.empty()) {
    streams_.erase(peer);
  } else {
    feed(stream);
  }
  if (finished) owner_.on_loan_returned(peer, whole, true);
}

void DeviceLender::on_peer_failed(link::PeerId peer) {
  const auto entry = streams_.find(peer);
  if (entry == streams_.end()) return;
  Stream& stream = *entry->second;
  stream.broken = true;
  while (Piece* piece = stream.pieces.front()) destroy(*piece);
  for (IntrusiveList<link::Loan>* loans : {&stream.cut, &stream.ordered, &stream.bulk}) {
    while (link::Loan* loan = loans->pop_front()) owner_.on_loan_returned(peer, *loan, false);
  }
  streams_.erase(peer);
  start_downloads();
}

void DeviceLender::destroy(Piece& piece) {
  const bool downloads = IntrusiveList<Piece, Piece>::linked(piece);
  if (downloads) --downloads_;
  if (piece.buffer) {
    if (downloads) piece.stage->downloader().wait_for(*piece.buffer);
    piece.stage->downloader().release(*piece.buffer);
  }
  --piece.stream->piece_count;
  delete &piece;
}

}  // namespace spindrift::message
