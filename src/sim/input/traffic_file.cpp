#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "sim/chance.h"
#include "sim/input/files.h"

namespace spindrift::sim {
namespace {

class TrafficReader {
 public:
  TrafficReader(const std::string& path, double ns_per_start_unit)
      : path_(path), lines_(path), ns_per_start_unit_(ns_per_start_unit) {}

  TrafficFile read() {
    Defects defects;
    while (lines_.next()) {
      origin_ = lines_.origin();
      position_ = 0;
      keys_.clear();
      defects.attempt([&] { read_line(); });
    }
    defects.throw_if_any();
    check_whole_file();
    if (file_.nodes == 0) file_.nodes = used_nodes_;
    file_.traffic = std::make_shared<Traffic>(std::move(traffic_));
    return std::move(file_);
  }

 private:
  struct Count {
    std::string_view noun;
    std::uint64_t declared = 0;
    std::size_t line = 0;  // zero when it is not declared
    std::uint64_t found = 0;
  };

  struct TriggerRecord {
    std::uint32_t id = 0;
    std::size_t first_used_on = 0;
    std::size_t defined_on = 0;
  };

  [[noreturn]] void refuse(std::string_view cause) const { throw InputError(origin_, cause); }
  bool at_end() const { return position_ == lines_.words().size(); }

  std::string_view take_key() {
    const std::string_view key = lines_.words()[position_++];
    if (std::ranges::count(keys_, key) > 0) refuse(fmt::format("{} is given twice", shown(key)));
    return keys_.emplace_back(key);
  }

  Value take_value(std::string_view key) {
    if (at_end()) refuse(fmt::format("{} has no value", shown(key)));
    return {std::string(key), std::string(lines_.words()[position_++]), origin_};
  }

  void read_line() {
    const auto& words = lines_.words();
    if (words[0].find("->") != std::string_view::npos || (words.size() > 1 && words[1].starts_with("->")))
      return read_flow();
    const std::string_view key = take_key();
    if (key == "trigger") return read_trigger();
    if (key == "failure") return read_failure();
    if (key == "nodes") {
      if (file_.nodes != 0) refuse("Nodes is given twice");
      file_.nodes = take_value(key).count(std::max(used_nodes_, 1U), kMaxHosts);
    } else if (Count* count = key == "connections" ? &flows_
                              : key == "triggers"  ? &triggers_
                              : key == "failures"  ? &failures_
                                                   : nullptr) {
      if (std::exchange(count->line, lines_.line()) != 0)
        refuse(fmt::format("{} is given twice", shown(key)));
      count->declared = take_value(key).whole(0, kMaxConnections);
    } else {
      refuse(
          fmt::format("unknown key {}: expected Nodes, Connections, Triggers, Failures, FROM->TO, trigger or "
                      "failure",
                      shown(key)));
    }
    if (!at_end()) refuse(fmt::format("unexpected {} after the count", shown(words[position_])));
  }

  Host read_node(std::string text) {
    const Value value{"host", std::move(text), origin_};
    const Host node = value.count(0, kMaxHosts - 1);
    if (file_.nodes != 0 && node >= file_.nodes)
      value.refuse(fmt::format("out of range: the file declares {} nodes, counted from 0", file_.nodes));
    if (node >= used_nodes_) {
      used_nodes_ = node + 1;
      file_.highest_node = value;
    }
    return node;
  }

  void read_flow() {
    std::string ends;  // there may be spaces around the arrow
    while (!at_end() && (ends.find("->") == std::string::npos || ends.ends_with("->")))
      ends += lines_.words()[position_++];
    Traffic::Flow flow{.from = read_node(ends.substr(0, ends.find("->"))),
                       .to = read_node(ends.substr(ends.find("->") + 2)),
                       .start_at = kNever};
    if (flow.from == flow.to) refuse(fmt::format("host {} sends to itself", flow.from));
    while (!at_end()) read_flow_field(flow);
    if (std::ranges::count(keys_, "size") == 0) refuse("the flow has no size");
    const bool triggered = flow.started_by != Traffic::kNoTrigger;
    if (triggered == (flow.start_at != kNever))
      refuse(triggered ? "the flow has both a start and a trigger"
                       : "the flow has neither a start nor a trigger");
    if (++flows_.found > kMaxConnections) refuse(fmt::format("the limit is {} flows", kMaxConnections));
    traffic_.flows.push_back(flow);
  }

  void read_flow_field(Traffic::Flow& flow) {
    const std::string_view key = take_key();
    if (key == "start") {
      const Value value = take_value(key);
      const double start_ns = value.number(0, 1e30) * ns_per_start_unit_;
      if (start_ns > real(kMaxTimeNs))
        value.refuse("the limit is one hour; for picoseconds, give --start-unit ps");
      flow.start_at = std::llround(start_ns);
    } else if (key == "size") {
      flow.bytes = take_value(key).whole(Traffic::kEndless, kMaxFlowBytes);
    } else if (key == "id") {
      flow.id = take_value(key).count(0, UINT32_MAX);
    } else if (key == "trigger") {
      flow.started_by = use_trigger(take_value(key));
    } else if (key == "send_done_trigger") {
      flow.fires_when_sent = use_trigger(take_value(key));
    } else if (key == "recv_done_trigger") {
      flow.fires_when_received = use_trigger(take_value(key));
    } else if (key == "prio") {
      take_value(key).number(-1e18, 1e18);  // for transports whose receiver pulls, of which we have none
    } else if (key == "msg") {
      if (!at_end() && lines_.words()[position_][0] <= '9') take_value(key).count(0, UINT32_MAX);
    } else {
      refuse(
          fmt::format("unknown key {}: expected id, start, size, trigger, send_done_trigger, "
                      "recv_done_trigger, prio or msg",
                      shown(key)));
    }
  }

  std::uint32_t use_trigger(const Value& value) {
    const std::uint32_t id = value.count(0, UINT32_MAX);
    const auto [entry, added] = trigger_indices_.try_emplace(id, static_cast<std::uint32_t>(records_.size()));
    if (added) {
      records_.push_back({.id = id, .first_used_on = lines_.line()});
      traffic_.triggers.emplace_back();
    }
    return entry->second;
  }

  void read_trigger() {
    std::optional<std::uint32_t> index;
    std::optional<std::uint32_t> count;
    std::string_view type;
    while (!at_end()) {
      const std::string_view key = take_key();
      if (key == "id") {
        index = use_trigger(take_value(key));
      } else if (key == "count") {
        count = take_value(key).count(1, UINT32_MAX);
      } else if (key != "oneshot" && key != "multishot" && key != "barrier") {
        refuse(fmt::format("unknown key {}: expected id, count, oneshot, multishot or barrier", shown(key)));
      } else if (!std::exchange(type, key).empty()) {
        refuse("the trigger has two types");
      }
    }
    if (!index) refuse("the trigger has no id");
    if (type.empty()) refuse("the trigger has no type: expected oneshot, multishot or barrier");
    if (type == "barrier" && !count) refuse("the barrier has no count");
    TriggerRecord& record = records_[*index];
    if (record.defined_on != 0)
      refuse(fmt::format("trigger {} was defined on line {} already", record.id, record.defined_on));
    record.defined_on = lines_.line();
    traffic_.triggers[*index] = {type == "multishot", type == "barrier" ? *count : 1};
    ++triggers_.found;
  }

  void read_failure() {
    TrafficFile::Failure failure{origin_};
    while (!at_end()) {
      const std::string_view key = take_key();
      if (key == "switch_type") {
        failure.tier = static_cast<std::uint32_t>(take_value(key).choice("tor|agg|core"));
      } else if (key == "switch_id" || key == "link_id") {
        (key == "link_id" ? failure.link : failure.switch_number) = take_value(key).count(0, UINT32_MAX);
      } else {
        refuse(fmt::format("unknown key {}: expected switch_type, switch_id or link_id", shown(key)));
      }
    }
    if (keys_.size() < 4) refuse("a failure needs a switch_type, a switch_id and a link_id");
    file_.failures.push_back(failure);
    ++failures_.found;
  }

  // A wrong count may mean that the file was cut short, so it is not passed over.
  void check_whole_file() const {
    std::vector<std::string> defects;
    for (const Count& count : {flows_, triggers_, failures_}) {
      if (count.line == 0 || count.declared == count.found) continue;
      defects.push_back(fmt::format("{}: it declares {} {}, but the file has {}",
                                    lines_.origin_of(count.line), count.declared, count.noun, count.found));
    }
    if (const auto first = std::ranges::find(records_, 0U, &TriggerRecord::defined_on);
        first != records_.end()) {
      defects.push_back(fmt::format(
          "{}: trigger {} is used but never defined ({} such in all); add lines like "
          "'trigger id {} oneshot'",
          lines_.origin_of(first->first_used_on), first->id, records_.size() - triggers_.found, first->id));
    }
    if (!defects.empty()) throw InputError(defects);
    if (flows_.found == 0) throw InputError(path_, "the file has no flows");
  }

  std::string path_;
  LineReader lines_;
  double ns_per_start_unit_;
  std::string origin_;
  std::size_t position_ = 0;
  std::vector<std::string_view> keys_;  // of this line

  TrafficFile file_;
  Traffic traffic_;
  std::uint32_t used_nodes_ = 0;
  Count flows_{"connections"};
  Count triggers_{"triggers"};
  Count failures_{"failures"};
  std::unordered_map<std::uint32_t, std::uint32_t> trigger_indices_;
  std::vector<TriggerRecord> records_;
};

}  // namespace

TrafficFile read_traffic_file(const std::string& path, double ns_per_start_unit) {
  return TrafficReader(path, ns_per_start_unit).read();
}

}  // namespace spindrift::sim
