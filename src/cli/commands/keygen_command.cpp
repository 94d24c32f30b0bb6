#include <CLI/App.hpp>
#include <iostream>
#include <memory>

#include "cli/commands/commands.h"
#include "crypto/key_file.h"

namespace spindrift::cli {

void add_keygen_command(CLI::App& app, Action& action) {
  const auto path = std::make_shared<std::string>();
  CLI::App& keygen =
      *app.add_subcommand("keygen", "Make a key that encrypts and authenticates a job's packets");
  keygen.add_option("file", *path, "Where to write it; an existing file is never replaced")->required();
  keygen.footer(
      "Example:\n"
      "  spindrift keygen ~/job.key\n"
      "  FI_SPINDRIFT_KEY_FILE=~/job.key spindrift run -- mpirun -n 8 ./solver");
  keygen.callback([path, &action] {
    action = [path]() -> Result<int> {
      if (const Result<> made = crypto::create_key_file(*path); !made) {
        return fail("cannot create " + *path + ": " + made.error().message);
      }
      std::cout << "Wrote " << *path << ". Every host needs it, at the path in FI_SPINDRIFT_KEY_FILE.\n";
      return 0;
    };
  });
}

}  // namespace spindrift::cli
