#include "nccl/catalogue.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "nccl/libfabric.h"
#include "nccl/log.h"
#include "nccl/wire.h"

namespace spindrift::nccl {
namespace {

bool is_ours(const fi_info* info) { return provider_of(info) == kOurProvider; }
bool is_bond(const fi_info* info) { return is_ours(info) && nic_name(info).find(',') != std::string::npos; }

bool is_usable(const fi_info* info, const Settings& settings) {
  const std::uint64_t tag_format = info->ep_attr->mem_tag_format;
  if (tag_format != 0 && std::bit_width(tag_format) < kTagBits) return false;
  const std::string_view provider = provider_of(info).substr(0, provider_of(info).find(';'));
  if (provider != "tcp" && provider != "net" && provider != "sockets" && provider != "udp")
    return provider != "shm" && provider != "sm2";  // these reach no other host

  if (info->src_addr == nullptr) return false;  // a placeholder, where it has found no interface
  const auto& excluded = settings.excluded_tcp_interfaces;
  if (std::find(excluded.begin(), excluded.end(), nic_name(info)) != excluded.end()) return false;
  if (info->addr_format != FI_SOCKADDR_IN6) return true;
  return settings.use_ipv6_tcp &&
         !IN6_IS_ADDR_LINKLOCAL(&static_cast<const sockaddr_in6*>(info->src_addr)->sin6_addr);
}

// As NCCL reads it: ^ leaves out what follows, = asks for whole names in place of their starts, and a port
// may follow a name.
bool is_named_by(std::string_view wanted, std::string_view name) {
  const bool excludes = wanted.starts_with('^');
  wanted.remove_prefix(excludes ? 1 : 0);
  const bool exact = wanted.starts_with('=');
  const std::vector<std::string> entries = split_list(wanted.substr(exact ? 1 : 0), ',');
  return entries.empty() || excludes != std::ranges::any_of(entries, [&](std::string_view entry) {
                              entry = entry.substr(0, entry.find(':'));
                              return exact ? name == entry : name.starts_with(entry);
                            });
}

std::vector<std::string> interface_names() {
  std::vector<std::string> names;
  struct if_nameindex* list = if_nameindex();
  if (list == nullptr) return names;
  for (const struct if_nameindex* entry = list; entry->if_index != 0; ++entry)
    names.emplace_back(entry->if_name);
  if_freenameindex(list);
  return names;
}

// Of one provider's NICs.
Nics like_the_best(const Nics& usable) {
  const fi_info* best = usable.front();
  // We have ranked our own interfaces already, by more than their speed.
  for (const fi_info* info : usable) {
    if (!is_ours(info) && bits_per_second(info) > bits_per_second(best)) best = info;
  }
  Nics nics;
  for (fi_info* info : usable) {
    if (std::ranges::count(nics, nic_name(info), nic_name) == 0 && info->addr_format == best->addr_format &&
        bits_per_second(info) == bits_per_second(best))
      nics.push_back(info);
  }
  // Rails pair up by position, so like hosts must list them alike.
  std::ranges::sort(nics, {}, nic_name);
  return nics;
}

}  // namespace

std::size_t bits_per_second(const fi_info* info) {
  return info->nic != nullptr && info->nic->link_attr != nullptr ? info->nic->link_attr->speed : 0;
}

Catalogue::Catalogue(Protocol protocol, const Settings& settings) : protocol_(protocol) {
  Nics usable;
  for (fi_info* info = query(""); info != nullptr; info = info->next) {
    if (is_bond(info)) {
      providers_bond_ = info;
    } else if (is_usable(info, settings)) {
      usable.push_back(info);
    }
  }
  if (usable.empty()) return;
  const std::string_view provider =
      std::ranges::any_of(usable, is_ours) ? kOurProvider : provider_of(usable.front());
  std::erase_if(usable, [&](fi_info* info) { return provider_of(info) != provider; });
  listed_name_ = usable.front()->fabric_attr->prov_name;
  if (provider == kOurProvider && !settings.nccl_interfaces.empty())
    keep_named_by_nccl(usable, settings.nccl_interfaces);
  nics_ = like_the_best(usable);
}

void Catalogue::keep_named_by_nccl(Nics& ours, const std::string& wanted) {
  if (std::erase_if(ours, [&](fi_info* info) { return !is_named_by(wanted, nic_name(info)); }) > 0)
    providers_bond_ = nullptr;
  if (!ours.empty()) return;
  // The provider offers loopback and containers' bridges only when asked for them.
  const std::vector<std::string> names = interface_names();
  for (const std::string& name : names) {
    if (fi_info* info = is_named_by(wanted, name) && !wanted.starts_with('^') ? query(name) : nullptr)
      ours.push_back(info);
  }
  if (ours.empty()) {
    throw PluginError(abi::Status::kInvalidArgument,
                      "NCCL_SOCKET_IFNAME={} leaves no interface that is up and has an address, of: {}",
                      wanted, fmt::join(names, ", "));
  }
}

fi_info* Catalogue::bond_of(const Nics& members) {
  if (members.size() < 2 || !is_ours(members.front())) return nullptr;
  std::vector<std::string> names;
  for (const fi_info* member : members) names.emplace_back(nic_name(member));
  if (providers_bond_ != nullptr &&
      std::ranges::is_permutation(names, split_list(nic_name(providers_bond_), ',')))
    return providers_bond_;
  return query(fmt::format("{}", fmt::join(names, ",")));
}

fi_info* Catalogue::widest_bond() {
  if (providers_bond_ == nullptr) return bond_of(nics_);
  // A bond has a limited number of rails, and no NIC is to lie idle for that.
  const std::vector<std::string> bonded = split_list(nic_name(providers_bond_), ',');
  const auto is_bonded = [&](const fi_info* nic) { return std::ranges::count(bonded, nic_name(nic)) > 0; };
  return std::ranges::all_of(nics_, is_bonded) ? providers_bond_ : nullptr;
}

// Without a name, every domain of every provider.
fi_info* Catalogue::query(const std::string& our_domain) {
  const std::shared_ptr<fi_info> hints(libfabric().dupinfo(nullptr), libfabric().freeinfo);
  if (!hints) throw std::bad_alloc();
  hints->caps = FI_TAGGED;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  hints->domain_attr->threading = FI_THREAD_SAFE;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY;
  if (protocol_ == Protocol::kRdma) {
    hints->caps |= FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_WRITE | FI_REMOTE_WRITE;
    hints->domain_attr->cq_data_size = sizeof(Stripe);
  } else {
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  }
  if (!our_domain.empty()) {
    hints->fabric_attr->prov_name = strdup(listed_name_.c_str());
    hints->domain_attr->name = strdup(our_domain.c_str());
  }
  fi_info* list = nullptr;
  const int result = libfabric().getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints.get(), &list);
  if (result != -FI_ENODATA) check_call(result, "fi_getinfo");
  return lists_.emplace_back(list, libfabric().freeinfo).get();
}

}  // namespace spindrift::nccl
