#include "provider/node.h"

#include <unistd.h>

#include <cstdlib>
#include <stdexcept>
#include <string_view>

namespace spindrift::test {

void must(ssize_t result) {
  if (result < 0) throw std::runtime_error(fi_strerror(static_cast<int>(-result)));
}

Info get_info(const fi_info* hints, std::uint32_t version, const char* node, const char* service,
              std::uint64_t flags) {
  fi_info* found = nullptr;
  return Info(fi_getinfo(version, node, service, flags, hints, &found) == 0 ? found : nullptr);
}

Node::Node(const NodeOptions& options) {
  const Info hints(fi_allocinfo());
  hints->caps = options.caps;
  hints->ep_attr->type = options.type;
  hints->tx_attr->tclass = options.tclass;
  hints->domain_attr->mr_mode = options.mr_mode & FI_MR_HMEM;
  info = get_info(hints.get());
  must(info ? 0 : -FI_ENODATA);
  info->domain_attr->mr_mode = options.mr_mode;

  fi_av_attr av_attributes{.type = options.av_type};
  fi_cq_attr cq_attributes{.size = options.queue_size, .format = options.format, .wait_obj = FI_WAIT_FD};
  fi_cntr_attr counter_attributes{.wait_obj = FI_WAIT_FD};
  must(fi_fabric(info->fabric_attr, &fabric, nullptr));
  must(fi_domain(fabric, info.get(), &domain, nullptr));
  must(fi_av_open(domain, &av_attributes, &addresses, nullptr));
  must(fi_cq_open(domain, &cq_attributes, &queue, &queue));
  must(fi_cntr_open(domain, &counter_attributes, &counter, &counter));
  must(fi_endpoint(domain, info.get(), &endpoint, nullptr));
  opened_ = {&fabric->fid, &domain->fid, &addresses->fid, &queue->fid, &counter->fid, &endpoint->fid};

  must(fi_ep_bind(endpoint, &addresses->fid, 0));
  must(fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV | options.queue_flags));
  if (options.counted != 0) must(fi_ep_bind(endpoint, &counter->fid, options.counted));
  must(fi_enable(endpoint));
}

Node::~Node() {
  while (!opened_.empty()) close(*opened_.back());
}

void Node::close(fid& object) {
  std::erase(opened_, &object);
  EXPECT_EQ(fi_close(&object), 0);
}

Name Node::name() const {
  Name own{};
  std::size_t size = own.size();
  must(fi_getname(&endpoint->fid, own.data(), &size));
  return own;
}

fi_addr_t Node::insert(const Name& peer) const {
  fi_addr_t index = FI_ADDR_NOTAVAIL;
  must(fi_av_insert(addresses, peer.data(), 1, &index, 0, nullptr));
  return index;
}

fid_mr* Node::expose(void* memory, std::size_t size, std::uint64_t key, std::uint64_t access) {
  fid_mr* region = nullptr;
  must(fi_mr_reg(domain, memory, size, access, 0, key, 0, &region, nullptr));
  opened_.push_back(&region->fid);
  return region;
}

fi_cq_tagged_entry Node::next(fi_addr_t* source) const {
  fi_cq_tagged_entry entry{};
  must(fi_cq_sreadfrom(queue, &entry, 1, source, nullptr, kPatienceMs));
  return entry;
}

fi_cq_err_entry Node::next_error() const {
  fi_cq_tagged_entry success{};
  if (fi_cq_sread(queue, &success, 1, nullptr, kPatienceMs) != -FI_EAVAIL)
    throw std::runtime_error("no error entry");
  fi_cq_err_entry error{};
  must(fi_cq_readerr(queue, &error, 0));
  return error;
}

Provider::Provider() {
  std::vector<std::string> inherited;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    if (text.starts_with("FI_")) inherited.emplace_back(text.substr(0, text.find('=')));
  }
  for (const std::string& variable : inherited) unsetenv(variable.c_str());
  setenv("FI_PROVIDER_PATH", SPINDRIFT_PROVIDER_DIR, 1);
  setenv("FI_PROVIDER", "spindrift", 1);
  setenv("FI_SPINDRIFT_IFACE", "lo", 1);
}

Carriers::Carriers() { setenv("FI_SPINDRIFT_SHM", std::string_view(GetParam()) == "shm" ? "on" : "off", 1); }

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Carriers);
INSTANTIATE_TEST_SUITE_P(, Carriers, testing::Values("udp", "shm"),
                         [](const auto& carrier) { return carrier.param; });

}  // namespace spindrift::test
