#include "message/landings.h"

#include <algorithm>

namespace spindrift::message {

void Landings::use(staging::Stage& stage) {
  if (std::ranges::find(stages_, &stage) == stages_.end()) stages_.push_back(&stage);
}

void Landings::await(staging::Stage& stage, const link::Payload& destination, Then then) {
  waiting_.push_back({&stage, stage.uploader().flush(destination), std::move(then)});
}

void Landings::poll() {
  while (!waiting_.empty() && waiting_.front().stage->uploader().landed(waiting_.front().ticket)) {
    const Waiting landed = std::move(waiting_.front());
    waiting_.pop_front();
    landed.then(!landed.stage->failed());
  }
}

void Landings::wait_for_all_but(const staging::Stage* spared) {
  for (const Waiting& waiting : waiting_) {
    if (waiting.stage != spared) waiting.stage->uploader().wait_for(waiting.ticket);
  }
}

void Landings::settle() {
  for (staging::Stage* stage : stages_) stage->uploader().wait_for(stage->uploader().flush_all());
}

}  // namespace spindrift::message
