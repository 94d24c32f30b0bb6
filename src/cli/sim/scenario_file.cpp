#include "cli/sim/scenario_file.h"

#include <fmt/format.h>

#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include "cli/system/files.h"
#include "cli/system/terminal.h"
#include "cli/system/text.h"

namespace spindrift::cli {
namespace {

class ScenarioReader {
 public:
  explicit ScenarioReader(std::string path) : path_(std::move(path)) {}

  std::string origin_of(const toml::source_region& source) const {
    return fmt::format("{}:{}", path_, source.begin.line);
  }

  // `cases` is null within a case.
  void read_description(const toml::table& table, sim::Description& description,
                        std::vector<sim::Description>* cases) {
    for (const auto& [key, node] : table) {
      const std::string name = sim::lower_case(key.str());
      if (name == "fault" || name == "flow") {
        for (const toml::table* item : tables_in(name, node)) {
          auto& entries = name == "fault" ? description.faults : description.flows;
          entries.push_back({origin_of(item->source())});
          read_settings(name, *item, item->source(), entries.back().settings);
        }
      } else if (name == "sweep") {
        read_sweeps("", node, key.source(), description.sweeps);
      } else if (name == "case" && cases != nullptr) {
        for (const toml::table* item : tables_in(name, node))
          read_description(*item, cases->emplace_back(), nullptr);
      } else {
        read_settings(std::string(key.str()), node, key.source(), description.settings);
      }
    }
  }

  const sim::Defects& defects() const { return defects_; }

 private:
  std::vector<const toml::table*> tables_in(const std::string& name, const toml::node& node) const {
    if (node.is_table()) return {node.as_table()};
    if (!node.is_array_of_tables())
      throw sim::InputError(origin_of(node.source()),
                            fmt::format("expected tables, each headed [[{}]]", name));
    std::vector<const toml::table*> tables;
    for (const toml::node& item : *node.as_array()) tables.push_back(item.as_table());
    return tables;
  }

  void read_settings(const std::string& name, const toml::node& node, const toml::source_region& source,
                     sim::Settings& settings) {
    if (const toml::table* table = node.as_table(); table != nullptr) {
      for (const auto& [key, item] : *table)
        read_settings(name + "." + std::string(key.str()), item, key.source(), settings);
      return;
    }
    defects_.attempt([&] { read_value(name, node, source, settings); });
  }

  // A table has a list for each setting. A list alone has numbers of ranks.
  void read_sweeps(const std::string& name, const toml::node& node, const toml::source_region& source,
                   std::vector<sim::Sweep>& sweeps) {
    if (const toml::table* table = node.as_table(); table != nullptr) {
      for (const auto& [key, item] : *table)
        read_sweeps((name.empty() ? "" : name + ".") + std::string(key.str()), item, key.source(), sweeps);
      return;
    }
    defects_.attempt([&] {
      const std::string text = text_of(node, {"sweep", "", origin_of(source)});
      sim::Sweep sweep = sim::parse_sweep(name.empty() ? text : name + "=" + text, origin_of(source));
      if (sim::Settings::form_of(sweep.key) == "FILE") {
        Words paths = split(sweep.values.text, ',');
        for (std::string& path : paths) path = beside_scenario(path);
        sweep.values.text = join(paths, ",");
      }
      sweeps.push_back(std::move(sweep));
    });
  }

  std::string beside_scenario(const std::string& path) const {
    return (Path(path_).parent_path() / path).string();
  }

  void read_value(const std::string& name, const toml::node& node, const toml::source_region& source,
                  sim::Settings& settings) const {
    sim::Value value{name, "", origin_of(source)};
    const sim::SettingInfo& info = sim::find_setting(name, value.origin);
    if (node.is_array() && info.form != "LIST")
      throw sim::InputError(value.origin, name + " takes one value, not a list");
    value.text = text_of(node, value);
    if (info.form == "FILE") value.text = beside_scenario(value.text);
    if (sim::lower_case(name).ends_with("name")) value.text = printable(value.text);
    settings.set(name, value);
  }

  static std::string text_of(const toml::node& node, const sim::Value& value) {
    if (const auto* text = node.as_string()) return text->get();
    if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
    if (const auto* number = node.as_floating_point()) return fmt::format("{}", number->get());
    if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
    if (!node.is_array())
      throw sim::InputError(value.origin, value.name + " takes a string, a number or a boolean");
    Words items;
    for (const toml::node& item : *node.as_array()) items.push_back(text_of(item, value));
    return join(items, ",");
  }

  std::string path_;
  sim::Defects defects_;
};

}  // namespace

void read_scenario_file(const std::string& path, sim::StudyRequest& request) {
  const std::string extension = sim::lower_case(Path(path).extension().string());
  if (extension == ".cm" || extension == ".topo")
    throw sim::InputError(path, fmt::format("this is not a scenario: give it with --{}",
                                            extension == ".cm" ? "traffic" : "topology"));
  ScenarioReader reader(path);
  try {
    const toml::table table = toml::parse(sim::read_text(path));
    if (table.empty()) throw sim::InputError(path, "the file has no settings");
    reader.read_description(table, request.scenario, &request.cases);
    reader.defects().throw_if_any();
  } catch (const toml::parse_error& error) {
    throw sim::InputError(reader.origin_of(error.source()),
                          fmt::format("not TOML (values with units need quotes): {}", error.description()));
  }
}

}  // namespace spindrift::cli
