#include "openmpi/port.h"

#include <fmt/format.h>
#include <rdma/fi_cm.h>

#include <cstring>

namespace spindrift::openmpi {
namespace {

using Info = std::unique_ptr<fi_info, decltype(&fi_freeinfo)>;

Info find_provider() {
  const Info hints(fi_allocinfo(), fi_freeinfo);
  hints->caps = FI_TAGGED | FI_RMA | FI_ATOMIC;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->threading = FI_THREAD_SAFE;
  hints->domain_attr->mr_mode = FI_MR_ALLOCATED | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY;
  hints->fabric_attr->prov_name = strdup("spindrift");
  fi_info* found = nullptr;
  fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints.get(), &found);
  return {found, fi_freeinfo};
}

}  // namespace

Result<Port> Port::open() {
  const Info info = find_provider();
  if (!info) return fail("libfabric does not offer Spindrift; `spindrift doctor` on this host tells why");
  Port port;
  int status = 0;
  const auto open_into = [&](auto& owner, auto open) {
    decltype(owner.get()) opened = nullptr;
    if (status == 0) status = open(&opened);
    if (status == 0) owner.reset(opened);
  };
  fi_av_attr vector{.type = FI_AV_TABLE};
  fi_cq_attr queue{.size = info->tx_attr->size, .format = FI_CQ_FORMAT_TAGGED};
  open_into(port.fabric_, [&](auto out) { return fi_fabric(info->fabric_attr, out, nullptr); });
  open_into(port.domain_, [&](auto out) { return fi_domain(port.fabric_.get(), info.get(), out, nullptr); });
  open_into(port.addresses_, [&](auto out) { return fi_av_open(port.domain(), &vector, out, nullptr); });
  open_into(port.queue_, [&](auto out) { return fi_cq_open(port.domain(), &queue, out, nullptr); });
  open_into(port.endpoint_, [&](auto out) { return fi_endpoint(port.domain(), info.get(), out, nullptr); });
  if (status == 0) status = fi_ep_bind(port.endpoint(), &port.addresses()->fid, 0);
  if (status == 0) status = fi_ep_bind(port.endpoint(), &port.queue()->fid, FI_TRANSMIT | FI_RECV);
  if (status == 0) status = fi_enable(port.endpoint());
  if (status != 0) return fail(fmt::format("cannot open an endpoint: {}", fi_strerror(-status)));
  return port;
}

std::vector<std::uint8_t> Port::name() const {
  std::size_t bytes = 0;
  fi_getname(&endpoint()->fid, nullptr, &bytes);
  std::vector<std::uint8_t> name(bytes);
  fi_getname(&endpoint()->fid, name.data(), &bytes);
  return name;
}

std::string Port::take_error() const {
  fi_cq_err_entry entry{};
  if (fi_cq_readerr(queue(), &entry, 0) != 1) return "an operation failed";
  return fi_cq_strerror(queue(), entry.prov_errno, entry.err_data, nullptr, 0);
}

}  // namespace spindrift::openmpi
