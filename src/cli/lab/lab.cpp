#include "cli/lab/lab.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <utility>

#include "cli/lab/namespaces.h"
#include "cli/lab/stock_host.h"
#include "cli/system/process.h"

namespace spindrift::cli {

// A lab that an earlier version brought up lacks the later fields.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Topology, hosts, spines, leaves, rails, mtu_bytes, ipv4, ipv6,
                                                queues, fabric_only, stock)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(SpineFaults, loss_ppm, rate_bps, delay_us, cut)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RailFaults, rate_bps, nic_rate_bps, cut)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Faults, spines, rails, coalesce_us)

namespace {

constexpr const char* kLabsFolder = "/run/spindrift-labs";

Result<> check_lab_access(const std::string& name) {
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_'; };
  if (name.empty() || name.size() > 40 || !std::all_of(name.begin(), name.end(), is_allowed)) {
    return fail(fmt::format("bad lab name '{}': expected up to 40 letters, digits, '-' or '_'", name));
  }
  if (geteuid() != 0) return fail("the lab is made of network namespaces, which need root: use sudo");
  return {};
}

Words sysctls_for(const Topology& topology, bool is_switch) {
  Words settings;
  const auto add_for = [&](const std::string& family) {
    if (!is_switch) return;
    // Policy 3 with these fields hashes addresses, protocol and ports, as a switch does. Policy 1 would take
    // the sending socket's own hash, which survives a veth pair.
    for (const char* setting :
         {"conf/all/forwarding=1", "fib_multipath_hash_policy=3", "fib_multipath_hash_fields=0x37"}) {
      settings.push_back(family + "/" + setting);
    }
  };
  if (topology.ipv4) {
    add_for("ipv4");
    // A reply may come back by another spine.
    settings.insert(settings.end(), {"ipv4/conf/all/rp_filter=0", "ipv4/conf/default/rp_filter=0"});
  }
  if (topology.ipv6) {
    add_for("ipv6");
    settings.insert(settings.end(), {"ipv6/conf/default/disable_ipv6=0", "ipv6/conf/default/accept_dad=0"});
  }
  return settings;
}

}  // namespace

Lab::Lab(std::string name) : name_(std::move(name)), folder_(Path(kLabsFolder) / name_) {}

Result<Lab> Lab::create(const std::string& name, const Topology& topology) {
  if (const auto ok = check_topology(topology).and_then([&] { return check_lab_access(name); }); !ok) {
    return fail(ok.error().message);
  }
  for (const char* tool : {"ip", "tc", "nft", "ethtool"}) {
    if (const auto found = find_tool(tool); !found) return fail(found.error().message);
  }
  Lab lab(name);
  lab.topology_ = topology;
  mkdir(kLabsFolder, 0755);
  if (mkdir(lab.folder_.c_str(), 0755) != 0) {
    if (errno != EEXIST) return fail_with_errno("cannot create " + lab.folder_.string());
    return fail(
        fmt::format("lab '{0}' is already up: remove it with `spindrift lab down --name {0}`, or "
                    "choose another --name",
                    name));
  }
  if (const auto built = lab.lock().and_then([&] { return lab.build(); }); !built) {
    const auto undone = lab.destroy();
    return fail(built.error().message + (undone ? "" : "; and then " + undone.error().message));
  }
  return lab;
}

Result<Lab> Lab::find(const std::string& name) {
  if (const auto ok = check_lab_access(name); !ok) return fail(ok.error().message);
  if (const Words labs = names(); !contains(labs, name)) {
    return fail(fmt::format("no such lab '{}': {}", name,
                            labs.empty() ? "start one with `spindrift lab up`"
                                         : "choose one of " + join(labs, ", ") + " with --name"));
  }
  Lab lab(name);
  if (const auto ok = lab.lock(); !ok) return fail(ok.error().message);
  return lab;
}

Result<Lab> Lab::open(const std::string& name) {
  return find(name).and_then([](Lab lab) { return lab.load().map([&] { return std::move(lab); }); });
}

Result<> Lab::take_down(const std::string& name) {
  return find(name).and_then([](Lab lab) { return lab.destroy(); });
}

Words Lab::names() {
  Words labs;
  for (const Path& folder : list_folder(kLabsFolder)) labs.push_back(folder.filename());
  return labs;
}

Result<> Lab::destroy() {
  if (auto removed = remove_namespaces(namespaces_starting_with(namespace_of(""))); !removed) return removed;
  std::error_code error;
  std::filesystem::remove_all(folder_, error);
  if (error) return fail(fmt::format("cannot remove {}: {}", folder_.string(), error.message()));
  return {};
}

Result<> Lab::record_faults(const Faults& faults) {
  faults_ = faults;
  const Path draft = folder_ / "lab.json.new";
  if (auto written = write_file(draft, nlohmann::json{{"topology", topology_}, {"faults", faults_}}.dump());
      !written) {
    return written;
  }
  std::filesystem::rename(draft, folder_ / "lab.json");
  return {};
}

std::string Lab::namespace_of(const std::string& node) const {
  return fmt::format("spindrift.{}.{}", name_, node);
}

Path Lab::hosts_path() const { return folder_ / "hosts"; }

Path Lab::ssh_path() const { return folder_ / "ssh"; }

Result<> Lab::lock() {
  lock_ = FileDescriptor(::open(folder_.c_str(), O_RDONLY | O_CLOEXEC));
  if (!lock_.valid() || flock(lock_.get(), LOCK_EX) != 0)
    return fail_with_errno("cannot lock " + folder_.string());
  return {};
}

Result<> Lab::load() {
  const auto text = read_file(folder_ / "lab.json");
  try {
    const auto state = nlohmann::json::parse(text.value_or(""));
    state.at("topology").get_to(topology_);
    state.at("faults").get_to(faults_);
  } catch (const nlohmann::json::exception&) {
    return fail(
        fmt::format("the record of lab '{0}' is damaged, or another version wrote it: remove the lab with "
                    "`spindrift lab down --name {0}`",
                    name_));
  }
  return {};
}

Result<> Lab::build() {
  if (auto done = record_faults({.spines = std::vector<SpineFaults>(topology_.spines),
                                 .rails = std::vector<RailFaults>(topology_.rails)})
                      .and_then([&] { return write_file(hosts_path(), hosts_file(topology_)); })
                      .and_then([&] { return add_namespaces(namespaces()); });
      !done) {
    return done;
  }
  if (symlink(own_executable().c_str(), ssh_path().c_str()) != 0) {
    return fail_with_errno("cannot create " + ssh_path().string());
  }
  const std::vector<Node> nodes = plan_nodes(topology_, namespace_of(""));
  for (const Node& node : nodes) {
    if (auto set = set_sysctls_in(namespace_of(node.name), sysctls_for(topology_, node.is_switch)); !set)
      return set;
  }
  for (const auto commands : {&Node::cables, &Node::addressing}) {
    for (const Node& node : nodes) {
      if ((node.*commands).empty()) continue;
      const auto done = run_tool_in(namespace_of(node.name), {"ip", "-batch", "-"}, node.*commands);
      if (!done) return fail(done.error().message);
    }
  }
  return topology_.stock ? prepare_stock_hosts(*this) : Result<>();
}

Words Lab::namespaces() const {
  Words all;
  for (const Node& node : plan_nodes(topology_, "")) all.push_back(namespace_of(node.name));
  return all;
}

}  // namespace spindrift::cli
