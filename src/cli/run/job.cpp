#include "cli/run/job.h"

#include <algorithm>
#include <cctype>

namespace spindrift::cli {
namespace {

bool is_variable_name(const std::string& text) {
  return !text.empty() && std::all_of(text.begin(), text.end(),
                                      [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

// As in `sh -c 'NAME=value program'`.
bool is_script_text(const Words& command, std::size_t at) {
  return at > 0 && command[at - 1].starts_with('-') && command[at - 1].ends_with('c') &&
         mentions(command[at], " ");
}

}  // namespace

std::vector<Assignment> find_assignments(const Words& command) {
  std::vector<Assignment> found;
  for (std::size_t at = 0; at < command.size(); ++at) {
    const std::string& word = command[at];
    const bool is_mca = contains({"-mca", "--mca", "-gmca", "--gmca", "--omca", "--gomca"}, word);
    const bool is_env = contains({"-genv", "--genv", "-env", "--env"}, word);
    if ((is_mca || is_env) && at + 2 < command.size() && is_variable_name(command[at + 1])) {
      found.push_back({(is_mca ? "OMPI_MCA_" : "") + command[at + 1], command[at + 2],
                       join({word, command[at + 1], command[at + 2]}, " "), at + 2});
      at += 2;
    } else if (const std::size_t equals = word.find('='); equals != std::string::npos &&
                                                          is_variable_name(word.substr(0, equals)) &&
                                                          !is_script_text(command, at)) {
      found.push_back({word.substr(0, equals), word.substr(equals + 1), word, at});
    }
  }
  return found;
}

void rewrite(Words& command, const Assignment& assignment, const std::string& value) {
  std::string& word = command[assignment.word];
  word.replace(word.size() - assignment.value.size(), assignment.value.size(), value);
}

void change_everywhere(Job& job, const std::string& name,
                       const std::function<std::string(const std::string& given)>& change) {
  job.environment[name] = change(job.environment[name]);
  for (const Assignment& assignment : find_assignments(job.command)) {
    if (assignment.name == name) rewrite(job.command, assignment, change(assignment.value));
  }
}

Environment rank_environment(const Job& job) {
  Environment environment = job.environment;
  for (const Assignment& assignment : find_assignments(job.command)) {
    environment[assignment.name] = assignment.value;
  }
  return environment;
}

}  // namespace spindrift::cli
