#include "sim/input/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>

#include "base/edit_distance.h"

namespace spindrift::sim {
namespace {

std::string_view last_part(std::string_view key) { return key.substr(key.rfind('.') + 1); }

std::string suggestion_for(std::string_view key) {
  std::string_view best;
  std::size_t least = 4;
  for (const SettingInfo& info : setting_table()) {
    const std::size_t distance = last_part(info.key) == last_part(key) ? 2 : edit_distance(key, info.key);
    if (distance >= least) continue;
    least = distance;
    best = info.key;
  }
  return best.empty() ? "" : fmt::format("; did you mean '{}'?", best);
}

}  // namespace

const SettingInfo& find_setting(std::string_view key, std::string_view origin) {
  std::string name = lower_case(key);
  std::ranges::replace(name, '-', '_');
  const auto table = setting_table();
  const auto found = std::ranges::find(table, name, &SettingInfo::key);
  if (found == table.end())
    throw InputError(origin, fmt::format("unknown key {}{}", shown(key), suggestion_for(name)));
  return *found;
}

void Settings::set(std::string_view key, Value value) {
  const std::string name(find_setting(key, value.origin).key);
  if (values_.contains(name)) throw InputError(value.origin, fmt::format("{} is given twice", shown(key)));
  values_.emplace(name, std::move(value));
}

void Settings::override_with(const Settings& other) {
  for (const auto& [key, value] : other.values_) values_[key] = value;
}

std::set<std::string, std::less<>> Settings::keys() const {
  std::set<std::string, std::less<>> keys;
  for (const auto& [key, value] : values_) keys.insert(key);
  return keys;
}

const Value* Settings::find(std::string_view key) const {
  assert(std::ranges::count(setting_table(), key, &SettingInfo::key) == 1);
  const auto found = values_.find(key);
  return found == values_.end() ? nullptr : &found->second;
}

std::string_view Settings::form_of(std::string_view key) { return find_setting(key, "").form; }

const Value& Entry::get(std::string_view key) const {
  if (const Value* value = settings.find(key)) return *value;
  throw InputError(origin, fmt::format("the {} has no '{}'", key.substr(0, key.find('.')), last_part(key)));
}

Entry parse_fault(std::string_view text, const std::string& origin) {
  Entry fault{origin};
  for (const std::string_view pair : split_at(text, ",")) {
    const std::vector<std::string_view> parts = split_at(pair, "=");
    if (parts.size() != 2)
      throw InputError(origin, fmt::format("{}: expected KEY=VALUE, as in kind=dead,share=1%", shown(pair)));
    fault.settings.set(fmt::format("fault.{}", parts[0]),
                       {std::string(parts[0]), std::string(parts[1]), origin});
  }
  return fault;
}

Sweep parse_sweep(std::string_view text, const std::string& origin) {
  const std::size_t equals = text.find('=');
  if (equals == std::string_view::npos) return {"workload.ranks", {"ranks", std::string(text), origin}};
  const std::string name(trimmed(text.substr(0, equals)));
  std::string flag = (name.starts_with("--") ? "" : "--") + lower_case(name);
  std::ranges::replace(flag, '_', '-');
  const auto table = setting_table();
  const auto by_flag = std::ranges::find(table, flag, &SettingInfo::flag);
  const SettingInfo& info = by_flag != table.end() ? *by_flag : find_setting(name, origin);
  return {std::string(info.key), {name, std::string(text.substr(equals + 1)), origin}};
}

}  // namespace spindrift::sim
