#pragma once

#include <rdma/fabric.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "nccl/settings.h"

namespace spindrift::nccl {

using Nics = std::vector<fi_info*>;

inline constexpr std::string_view kOurProvider = "spindrift";

// Ours is known by its protocol, since under `spindrift run` it also answers to the name efa.
inline std::string_view provider_of(const fi_info* info) {
  constexpr std::uint32_t kOurProtocol = 0x8053'5244;
  return info->ep_attr->protocol == kOurProtocol ? kOurProvider : info->fabric_attr->prov_name;
}
inline std::string_view nic_name(const fi_info* info) { return info->domain_attr->name; }
std::size_t bits_per_second(const fi_info* info);  // 0 if the NIC does not say

// What libfabric offers for one protocol. It owns every fi_info that it returns.
class Catalogue {
 public:
  Catalogue(Protocol protocol, const Settings& settings);

  // Our provider if it is offered, else libfabric's first choice; and of its NICs, those that are like the
  // best. In the order of their names.
  const Nics& nics() const { return nics_; }

  // A domain of our provider that spreads its packets over these NICs, and outlives the failure of some. Null
  // if there is none.
  fi_info* bond_of(const Nics& members);
  // The same for all of nics(). Unless NCCL_SOCKET_IFNAME has chosen, slower interfaces stand by in it.
  fi_info* widest_bond();

 private:
  fi_info* query(const std::string& our_domain);
  void keep_named_by_nccl(Nics& ours, const std::string& wanted);

  Protocol protocol_;
  std::string listed_name_;  // of the chosen provider
  std::vector<std::shared_ptr<fi_info>> lists_;
  fi_info* providers_bond_ = nullptr;
  Nics nics_;
};

}  // namespace spindrift::nccl
