#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/system/environment.h"
#include "cli/system/files.h"

// Libraries are loaded in child processes, so that a broken or absent one cannot stop the command.
namespace spindrift::cli::info {

struct InstalledLibfabric {
  Path path;
  unsigned major = 0;
  unsigned minor = 0;
  bool offers_spindrift = false;

  std::string version() const;
  bool is_supported() const { return major > 1 || (major == 1 && minor >= 17); }
};

struct Mpi {
  Path launcher;
  std::string name;         // with its version, where the launcher tells
  bool is_default = false;  // what `mpirun` starts
  std::string obstacle;     // why it cannot use Spindrift; empty when it can, or when nobody can tell
  std::optional<InstalledLibfabric>
      own_libfabric;  // one that is installed with it, as in a conda environment
};

struct Nccl {
  Path path;
  unsigned major = 0;
  unsigned minor = 0;
  unsigned patch = 0;

  std::string version() const;
  bool is_supported() const { return major > 2 || (major == 2 && minor >= 13); }
};

struct Software {
  Result<Path> provider;
  bool provider_is_unoptimised = false;
  Result<InstalledLibfabric> libfabric;  // the one that the loader finds
  std::vector<Mpi> mpis;
  std::optional<Nccl> nccl;
  std::optional<Path> nccl_plugin;
};

Software find_software(const Environment& environment);

}  // namespace spindrift::cli::info
