#include "provider/fabric.h"

#include "provider/completion_queue.h"
#include "provider/counter.h"
#include "provider/domain.h"
#include "provider/event_queue.h"

namespace spindrift::provider {
namespace {

int try_wait_on(fid* object) {
  switch (object->fclass) {
    case FI_CLASS_CQ:
      return object_of<CompletionQueue>(object).try_wait();
    case FI_CLASS_CNTR:
      return object_of<Counter>(object).try_wait();
    case FI_CLASS_EQ:
      return object_of<EventQueue>(object).try_wait();
    default:
      return -FI_EINVAL;
  }
}

int try_wait_on_all(Fabric& /*fabric*/, fid** objects, int count) {
  for (int index = 0; index < count; ++index) {
    if (const int error = try_wait_on(objects[index]); error != 0) return error;
  }
  return 0;
}

fi_ops_fabric fabric_ops = {.size = sizeof(fi_ops_fabric),
                            .domain = entry<&Domain::open>,
                            .passive_ep = unsupported,
                            .eq_open = entry<&EventQueue::open>,
                            .wait_open = unsupported,
                            .trywait = entry<&try_wait_on_all>,
                            .domain2 = unsupported};

}  // namespace

Fabric::Fabric(void* context)
    : fid_fabric{.fid = make_fid<Fabric>(FI_CLASS_FABRIC, context), .ops = &fabric_ops} {}

}  // namespace spindrift::provider
