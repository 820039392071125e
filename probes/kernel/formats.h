#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "probes/kernel/tracefs.h"
#include "probes/symbol_map.h"

struct tep_event;

namespace utracefs::probes::kernel {

/// What an event's `format` file says. It never changes.
struct Format {
  struct Field {
    enum class Kind : std::uint8_t { kNumber, kFixedString, kDynamicString, kOther };

    std::string type;
    std::string name;
    std::uint32_t offset = 0;
    std::uint32_t size = 0;
    bool is_signed = false;
    Kind kind = Kind::kNumber;
  };

  /// Null if there is none.
  const Field* find(std::string_view name) const;
  /// Where a field is. A record that is read at the offset of a missing one gives 0.
  std::uint32_t offset_of(std::string_view name) const;

  std::vector<Field> fields;  ///< Without the common ones.
  std::string print_format;
  /// For a switch or a wake-up, where the tid of the thread is that is to run.
  std::optional<std::uint32_t> other_thread;
  tep_event* parsed = nullptr;
};

/// Reads the formats of the kernel's events as they are needed, and prints records by them. For any
/// thread.
class Formats {
 public:
  /// Both must outlive it.
  Formats(const Tracefs& tracefs, const SymbolMap& symbols);
  ~Formats();

  /// The result lasts as long as this does.
  Result<const Format*> load(const EventName& event);
  /// Appends what follows the time on a line of the kernel's `trace`, without the newline.
  void print(const Format& format, std::span<const std::uint8_t> record, std::string& out);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace utracefs::probes::kernel
