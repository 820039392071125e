#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/unit/images.h"

namespace utracefs::probes::images {

/// A scratch folder in which a test compiles programs.
class Workshop {
 public:
  Workshop() {
    std::string name = std::filesystem::temp_directory_path() / "utracefs-unit.XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw std::runtime_error("no scratch folder");
    folder_ = name;
  }
  Workshop(const Workshop&) = delete;
  Workshop& operator=(const Workshop&) = delete;
  ~Workshop() { std::filesystem::remove_all(folder_); }

  std::string path(const std::string& name) const { return folder_ / name; }
  void write(const std::string& name, std::string_view text) const {
    std::ofstream(path(name)) << text;
  }
  /// Runs a shell command there.
  void run(const std::string& command) const {
    const std::string whole = "cd '" + folder_.string() + "' && " + command;
    if (std::system(whole.c_str()) != 0) throw std::runtime_error("failed: " + command);
  }
  std::shared_ptr<const Image> open(const std::string& name) const { return open_path(path(name)); }

 private:
  std::filesystem::path folder_;
};

}  // namespace utracefs::probes::images
