#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "probes/dwarf/description.h"
#include "probes/dwarf/markers.h"
#include "probes/dwarf/progress.h"
#include "probes/dwarf/value.h"
#include "probes/elf/image.h"

namespace utracefs::probes {

/// Where a probe goes in one binary.
struct SourceQuery {
  enum class Kind : std::uint8_t {
    kAddress,   ///< `address`.
    kFunction,  ///< `name` with all its copies; if `scope` is not empty, the one in that file.
    kLine,      ///< `line` of the file `scope`.
    kMarker,    ///< `name`, of the provider `scope`.
  };

  Kind kind = Kind::kAddress;
  std::string scope = {};
  std::string name = {};
  std::uint32_t line = 0;
  ImageAddress address = {};
  bool on_return = false;
};

struct SourceSite {
  ImageAddress address;
  ImageAddress semaphore = {};  ///< 0 for none.
  /// Whether it is a clone or an inlined copy, which need not take its arguments as the ABI says.
  bool is_copy = false;
  std::vector<Result<Value>> values = {};  ///< One for each expression.
  /// An earlier instruction that serves as well, if no other code enters in between.
  std::optional<ImageAddress> stand_in = {};
};

struct Resolution {
  std::vector<SourceSite> sites;  ///< In address order; at least one.
  /// What the user should know of copies that are not covered. Printable.
  std::vector<std::string> notes;
  /// Likewise, but as is to be expected, so the user is told only on request.
  std::vector<std::string> remarks;
};

/// What `$arg*` stands for.
struct Parameters {
  struct Field {
    std::string name;
    std::string expression;
  };
  std::vector<Field> fields;
  std::vector<std::string> notes;  ///< Why some are left out. Printable.
};

/// One binary in the terms of its source.
///
/// Debug information is found and read when a call first needs it; if none is found, the next call
/// looks again. So calls may take long, and do not belong on the strand. They may come from any
/// thread, and take turns. Error messages are printable.
class DebugSource {
 public:
  explicit DebugSource(std::shared_ptr<const Image> image);
  ~DebugSource();

  /// The sites, and what the expressions (see parse_expression) come to at each. Fails with
  /// kUnknownSymbol if the binary has no such function, line or marker. Markers need no debug
  /// information. Nor does a function without expressions, but then inlined copies go unseen.
  Result<Resolution> resolve(const SourceQuery& query, std::span<const std::string> expressions,
                             const KeepGoing& keep_going = {});
  /// The parameters that all sites have; for a small struct, its members.
  Result<Parameters> parameters(const SourceQuery& query, const KeepGoing& keep_going = {});
  /// How many clones and inlined copies each function has. It opens no separate debug file for
  /// this.
  std::map<ImageAddress, std::size_t> count_copies(const std::set<ImageAddress>& functions,
                                                   const KeepGoing& keep_going = {});
  /// Looks again for the debug file of a binary that lacks symbols, and takes its symbols.
  Result<void> find_symbols(const KeepGoing& keep_going = {});

  const Image& image() const;
  /// One for each of the functions that start at these addresses.
  Result<std::vector<Declaration>> declarations(std::span<const ImageAddress> functions,
                                                const KeepGoing& keep_going = {});
  /// The lines of a function, in order. `name` is as in SourceQuery, and `file` may be empty.
  Result<std::vector<LineVariables>> lines_of(std::string_view name, std::string_view file,
                                              const KeepGoing& keep_going = {});
  /// Those that code comes from.
  Result<std::set<std::string>> files(const KeepGoing& keep_going = {});
  /// The line of the function that holds `address`. In inlined code, that is the line of the call.
  Result<SourceLine> line_at(ImageAddress address, const KeepGoing& keep_going = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace utracefs::probes
