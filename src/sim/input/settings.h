#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "sim/input/text.h"

namespace spindrift::sim {

// One setting: its key in a scenario file, and the flag that does the same.
struct SettingInfo {
  std::string_view key;
  std::string_view flag;  // empty for the keys of a fault or a flow
  std::string_view form;  // of its value; choices are separated by '|'
  std::string_view help;
};

std::span<const SettingInfo> setting_table();
// Throws for an unknown key. Its case does not matter, and '-' stands for '_'.
const SettingInfo& find_setting(std::string_view key, std::string_view origin);

// Values by key, checked for nothing but their names.
class Settings {
 public:
  void set(std::string_view key, Value value);
  void replace(std::string_view key, Value value) { values_[std::string(key)] = std::move(value); }
  void override_with(const Settings& other);

  std::set<std::string, std::less<>> keys() const;
  const Value* find(std::string_view key) const;
  // The index among the table's choices, as an enumerator that is in the same order.
  template <typename Enum>
  void read_choice(std::string_view key, Enum& target) const {
    if (const Value* value = find(key)) target = static_cast<Enum>(value->choice(form_of(key)));
  }

  // Calls `use` with the value, if there is one. An error that it throws joins the others.
  template <typename Use>
  void read(std::string_view key, Defects& defects, const Use& use) const {
    if (const Value* value = find(key)) defects.attempt([&] { use(*value); });
  }

  static std::string_view form_of(std::string_view key);

 private:
  std::map<std::string, Value, std::less<>> values_;
};

// A fault or a flow.
struct Entry {
  std::string origin;
  Settings settings;

  const Value& get(std::string_view key) const;
};

// The values that one setting takes in turn.
struct Sweep {
  std::string key;
  Value values;  // with commas between them
};

// What a scenario file, one of its cases or the command line says.
struct Description {
  Settings settings;
  std::vector<Entry> faults;
  std::vector<Entry> flows;
  std::vector<Sweep> sweeps;
};

// As in "kind=dead,share=1%,at=50us".
Entry parse_fault(std::string_view text, const std::string& origin);
// As in "link-speed=100G,400G", with a setting's flag or key. Numbers alone are those of the job's ranks.
Sweep parse_sweep(std::string_view text, const std::string& origin);

}  // namespace spindrift::sim
