#include "provider/domain.h"

#include "provider/address_vector.h"
#include "provider/basic_endpoint.h"
#include "provider/calls.h"
#include "provider/completion_queue.h"
#include "provider/counter.h"
#include "provider/memory_region.h"
#include "provider/placement.h"
#include "provider/poll_set.h"

namespace spindrift::provider {
namespace {

fi_ops_domain domain_ops = {.size = sizeof(fi_ops_domain),
                            .av_open = entry<&AddressVector::open>,
                            .cq_open = entry<&CompletionQueue::open>,
                            .endpoint = entry<&BasicEndpoint::open>,
                            .scalable_ep = unsupported,
                            .cntr_open = entry<&Counter::open>,
                            .poll_open = entry<&PollSet::open>,
                            .stx_ctx = unsupported,
                            .srx_ctx = unsupported,
                            .query_atomic = query_atomic,
                            .query_collective = unsupported,
                            .endpoint2 = unsupported};

fi_ops_mr registration_ops = {.size = sizeof(fi_ops_mr),
                              .reg = entry<&MemoryRegion::open_buffer>,
                              .regv = entry<&MemoryRegion::open_vector>,
                              .regattr = entry<&MemoryRegion::open>};

}  // namespace

int Domain::open(Fabric& fabric, fi_info* info, fid_domain** opened, void* context) {
  const Hints hints(info);
  Result<Placement> placement = place(hints);
  if (!placement) return refuse(-FI_EINVAL, placement.error().message);
  auto engine = runtime::Engine::create();
  if (!engine) {
    runtime::warn(engine.error().message);
    return -FI_EOTHER;
  }
  return hand_out(std::make_unique<Domain>(fabric, std::move(*engine), std::move(placement->settings),
                                           std::move(placement->domains.front()), hints, context),
                  opened);
}

Domain::Domain(Fabric& fabric, std::unique_ptr<runtime::Engine> engine, runtime::Settings settings,
               std::vector<io::Interface> interfaces, const Hints& hints, void* context)
    : fid_domain{.fid = make_fid<Domain>(FI_CLASS_DOMAIN, context),
                 .ops = &domain_ops,
                 .mr = &registration_ops},
      fabric_(fabric),
      engine_(std::move(engine)),
      settings_(std::move(settings)),
      interfaces_(std::move(interfaces)),
      mr_mode_(hints.domain.mr_mode),
      tclass_(hints.domain.tclass),
      allows_device_memory_(hints.wants_device_memory()) {}

// An event queue may be bound, though we have no event for it.
int Domain::bind(struct fid& other, std::uint64_t flags) {
  if (other.fclass != FI_CLASS_EQ) return -FI_EINVAL;
  return flags == 0 ? 0 : refuse(-FI_EBADFLAGS, "fi_domain_bind: registration is always synchronous");
}

}  // namespace spindrift::provider
