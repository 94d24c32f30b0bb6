#include <fmt/format.h>

#include <CLI/App.hpp>
#include <memory>
#include <string>

#include "cli/commands/commands.h"
#include "cli/lab/faults.h"
#include "cli/lab/host_shell.h"
#include "cli/lab/lab.h"
#include "cli/lab/quantities.h"
#include "cli/lab/status.h"
#include "cli/system/environment.h"

namespace spindrift::cli {
namespace {

// What any of the subcommands may be given.
struct LabOptions {
  std::string name = "default";
  Topology topology;
  std::string family = "both";
  std::string amount;
  std::string place;  // a spine or a rail
  std::string queue;
  bool edge = false;
  bool nic = false;
  bool json = false;
  std::string host;
  Words command;
};

using Change = std::function<Result<>(Lab&, const std::vector<int>&)>;

Result<> change_places(const LabOptions& options, decltype(find_spines)& find, const Change& change) {
  return Lab::open(options.name).and_then([&](Lab lab) {
    return find(lab.topology(), options.place).and_then([&](const auto& places) {
      return change(lab, places);
    });
  });
}

Result<> change_spines(const LabOptions& options, const Change& change) {
  return change_places(options, find_spines, change);
}

Result<> change_rail_cuts(const LabOptions& options, bool cut) {
  return change_places(options, find_rails,
                       [&](Lab& lab, const auto& rails) { return set_rails_cut(lab, rails, cut); });
}

Result<> lab_up(const LabOptions& options) {
  if (!contains({"ipv4", "ipv6", "both"}, options.family)) {
    return fail(fmt::format("--family {}: expected ipv4, ipv6 or both", options.family));
  }
  Topology topology = options.topology;
  topology.ipv4 = options.family != "ipv6";
  topology.ipv6 = options.family != "ipv4";
  return Lab::create(options.name, topology).map([&](const Lab& lab) {
    fmt::print("lab {} is up: hosts h1 to h{}, spines s1 to s{}\n", lab.name(), topology.hosts,
               topology.spines);
  });
}

Result<> lab_loss(const LabOptions& options) {
  const auto loss_ppm = parse_loss_ppm(options.amount);
  if (!loss_ppm) return fail(loss_ppm.error().message);
  return change_spines(options,
                       [&](Lab& lab, const auto& spines) { return set_loss(lab, spines, *loss_ppm); });
}

Result<> lab_rate(const LabOptions& options) {
  const auto rate_bps = parse_rate_bps(options.amount);
  if (!rate_bps) return fail(rate_bps.error().message);
  // A host's queue is deep, and its senders wait for their socket buffers before it drops.
  const char* const usual_queue = options.nic ? "16m" : "512k";
  const auto queue_bytes = parse_queue_bytes(options.queue.empty() ? usual_queue : options.queue);
  if (!queue_bytes) return fail(queue_bytes.error().message);
  const bool on_rail = names_a_rail(options.place);
  if (options.edge && !options.place.empty() && !on_rail)
    return fail("--edge limits the links to hosts, and takes no spine");
  if (options.nic && !options.place.empty() && !on_rail)
    return fail("--nic limits what hosts send, and takes no spine");
  const RateLimit limit{*rate_bps, *queue_bytes};
  if (options.edge || options.nic || on_rail) {
    const auto limit_rails = options.nic ? limit_nics : limit_edges;
    return change_places(options, find_rails,
                         [&](Lab& lab, const auto& rails) { return limit_rails(lab, rails, limit); });
  }
  return change_spines(options,
                       [&](Lab& lab, const auto& spines) { return limit_spines(lab, spines, limit); });
}

Result<> lab_delay(const LabOptions& options) {
  const auto delays_us = parse_delays_us(options.amount);
  if (!delays_us) return fail(delays_us.error().message);
  return change_spines(options,
                       [&](Lab& lab, const auto& spines) { return set_delays(lab, spines, *delays_us); });
}

Result<> lab_coalesce(const LabOptions& options) {
  const auto interval_us = parse_coalescing_us(options.amount);
  if (!interval_us) return fail(interval_us.error().message);
  return Lab::open(options.name).and_then([&](Lab lab) { return set_coalescing(lab, *interval_us); });
}

Result<> lab_cut(const LabOptions& options) {
  return names_a_rail(options.place) ? change_rail_cuts(options, true) : change_spines(options, cut_spines);
}

Result<> lab_heal(const LabOptions& options) {
  if (names_a_rail(options.place)) return change_rail_cuts(options, false);
  if (auto healed = change_spines(options, heal_spines); !healed || !options.place.empty()) return healed;
  return change_rail_cuts(options, false);
}

Result<> lab_exec(const LabOptions& options) {
  Words command = options.command;
  if (command.front() == "--") command.erase(command.begin());
  if (command.empty()) return fail("command is required");
  return Lab::open(options.name).and_then([&](const Lab& lab) {
    return execute_on_host(lab, options.host, command);
  });
}

Result<> lab_status(const LabOptions& options) {
  return Lab::open(options.name)
      .and_then([&](const Lab& lab) { return describe_lab(lab, options.json); })
      .map([](const std::string& text) { fmt::print("{}", text); });
}

Result<> lab_list(const LabOptions& /*options*/) {
  for (const std::string& name : Lab::names()) fmt::print("{}\n", name);
  return {};
}

Result<> lab_down(const LabOptions& options) { return Lab::take_down(options.name); }

}  // namespace

void add_lab_commands(CLI::App& app, Action& action) {
  const auto options = std::make_shared<LabOptions>();
  const auto add_name_option = [&](CLI::App& command) {
    command.add_option("--name", options->name, "Which lab: by default $SPINDRIFT_LAB, or 'default'");
  };
  if (const std::string name = value_of(current_environment(), kLabVariable); !name.empty())
    options->name = name;

  CLI::App& lab = *app.add_subcommand("lab", "Build and break a leaf-spine fabric on this machine (as root)");
  add_name_option(lab);
  lab.footer(
      "Example:\n"
      "  spindrift lab up\n"
      "  spindrift lab loss 1%\n"
      "  spindrift lab exec h1 spindrift run --stats -- mpirun --allow-run-as-root -H h1,h2 ./solver\n"
      "  spindrift lab down");
  const auto add = [&](const char* name, Result<> (*perform)(const LabOptions&), const char* description,
                       const char* example) -> CLI::App& {
    CLI::App& command = *lab.add_subcommand(name, description);
    add_name_option(command);
    command.footer(fmt::format("Example:\n  spindrift lab {} {}", name, example));
    command.callback([options, perform, &action] {
      action = [options, perform] { return perform(*options).map([] { return 0; }); };
    });
    return command;
  };
  const auto add_place = [&](CLI::App& command, const std::string& otherwise) {
    return command.add_option("rail_or_spine", options->place,
                              "A spine such as s2, or a rail such as eth1" + otherwise);
  };

  CLI::App& up = add("up", lab_up, "Build the fabric", "--hosts 8 --spines 4 --mtu 9000");
  up.add_option("--hosts", options->topology.hosts, "Hosts, dealt to the leaves in turn")
      ->capture_default_str();
  up.add_option("--spines", options->topology.spines, "Equal-cost paths between leaves")
      ->capture_default_str();
  up.add_option("--leaves", options->topology.leaves, "Leaf switches")->capture_default_str();
  up.add_option("--rails", options->topology.rails, "Interfaces of each host: eth0, eth1, ...")
      ->capture_default_str();
  up.add_option("--mtu", options->topology.mtu_bytes, "The MTU of every link, in bytes")
      ->capture_default_str();
  up.add_option("--family", options->family, "ipv4, ipv6 or both")->capture_default_str();
  up.add_option("--queues", options->topology.queues, "Of each interface of a host")->capture_default_str();
  up.add_flag("--fabric-only", options->topology.fabric_only,
              "Also give each host fab0, with no IP address, on one bridge");
  up.add_flag("--stock", options->topology.stock, "Give hosts a distribution's socket buffers and TCP");

  CLI::App& loss = add("loss", lab_loss, "Drop packets at random in the spines", "0.5% s2");
  loss.add_option("percent", options->amount, "From 0 to 100")->required();
  loss.add_option("spine", options->place, "Such as s2; without one, every spine");

  CLI::App& rate = add("rate", lab_rate, "Limit the rate through each spine, or at each host", "500mbit");
  rate.add_option("rate", options->amount, "With kbit, mbit or gbit; or off")->required();
  add_place(rate, "; without one, every spine");
  CLI::Option* const edge =
      rate.add_flag("--edge", options->edge, "Limit the links from leaves to hosts instead");
  rate.add_flag("--nic", options->nic, "Limit what each host sends instead")->excludes(edge);
  rate.add_option("--queue", options->queue, "Bytes queued at each link: by default 512k, or 16m with --nic");

  CLI::App& delay = add("delay", lab_delay, "Delay packets in the spines, in each direction", "100us,250us");
  delay.add_option("time", options->amount, "With us, ms or s; or off; or a list, for the spines in turn")
      ->required();
  delay.add_option("spine", options->place, "Such as s2; without one, every spine");

  add("coalesce", lab_coalesce, "Carry single packets, to hosts that coalesce their interrupts", "20us")
      .add_option("time", options->amount, "Between a host's interrupts, with us or ms; or off")
      ->required();

  add_place(add("cut", lab_cut, "Make a spine or a rail drop everything, while its routes stay", "s2"), "")
      ->required();
  add_place(add("heal", lab_heal, "Undo cuts and loss", "s2"), "; without one, all of them");

  CLI::App& exec =
      add("exec", lab_exec, "Run a command on a host, where ssh reaches the others", "h1 ssh h2 hostname");
  exec.add_option("host", options->host, "Its name, number or address")->required();
  exec.add_option("command", options->command, "With its arguments")->required();
  exec.positionals_at_end();

  add("status", lab_status, "Show the hosts, and the faults and traffic of each rail and spine", "--json")
      .add_flag("--json", options->json, "Print one JSON object");
  add("list", lab_list, "Name the labs that are up", "");
  add("down", lab_down, "End the processes inside the lab, and remove it", "--name default");
}

Result<int> act_as_lab_ssh(const Words& command) {
  // The link lies in its lab's folder. Found through the search path, it serves the lab that the caller is
  // on.
  const std::string folder = Path(command.front()).parent_path().filename();
  const std::string name =
      contains(Lab::names(), folder) ? folder : value_of(current_environment(), kLabVariable);
  const auto failure =
      parse_ssh_arguments({command.begin() + 1, command.end()}).and_then([&](const SshRequest& request) {
        return Lab::open(name).and_then([&](const Lab& lab) { return execute_as_ssh(lab, request); });
      });
  tell(failure.error().message);
  return 255;  // as ssh does
}

}  // namespace spindrift::cli
