#pragma once

#include "link/carrier.h"
#include "message/buffer_pool.h"
#include "message/completion.h"
#include "message/config.h"
#include "message/device_lender.h"
#include "message/landings.h"
#include "message/peer_table.h"
#include "message/statistics.h"

namespace spindrift::message {

// What the parts of one Messenger share.
struct SharedState {
  SharedState(const Config& settings, link::Router& router, link::Sink& loan_owner, CompletionSink& sink)
      : config(settings),
        completions(sink),
        peers(router),
        buffers(settings.memory),
        lender(peers, loan_owner) {}

  const Config config;
  CompletionSink& completions;
  PeerTable peers;
  Statistics statistics;
  BufferPool buffers;
  DeviceLender lender;
  Landings landings;
};

}  // namespace spindrift::message
