#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "fs/control/drain_access.h"
#include "fs/tree/text_file.h"

namespace utracefs::fs {

/// A file about something that the drain touches. show() and change() are called under the
/// DrainLock, once the hits made before the request have been delivered.
class SettledFile : public TextFile {
 public:
  /// kAtOnce is for what only the strand changes: show() is then called without the wait or the
  /// lock.
  enum class Reading : std::uint8_t { kSettled, kAtOnce };

  explicit SettledFile(DrainAccess& drain, Reading reading = Reading::kSettled)
      : drain_(drain), reading_(reading) {}

  Job<Result<std::string>> read(Request& request) override;
  Job<Result<void>> write(Request& request, std::string_view text) override;

 protected:
  virtual std::string show() = 0;
  virtual Result<void> change(std::string_view text) = 0;

  DrainAccess& drain() const { return drain_; }

 private:
  DrainAccess& drain_;
  Reading reading_;
};

/// What `show` returns when it is called as SettledFile::show is.
Job<Result<std::string>> read_settled(Request& request, DrainAccess& drain,
                                      std::function<std::string()> show);
/// The same for a change.
Job<Result<void>> change_settled(Request& request, DrainAccess& drain,
                                 std::function<Result<void>()> change);

}  // namespace utracefs::fs
