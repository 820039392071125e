#pragma once

#include <atomic>

#include "probes/base/rcu.h"
#include "probes/engine/modules/binaries.h"
#include "probes/symbol_map.h"

namespace utracefs::probes {

/// The addresses that an image's segments span.
Range<ImageAddress> extent_of(const Image& image);

/// Where a file is in the SymbolMap.
struct Placement {
  /// While the result exists, the binary keeps these addresses if it is loaded again.
  std::shared_ptr<const void> hold() const {
    used = true;
    return holders;
  }
  bool is_held() const { return holders.use_count() > 1; }

  std::shared_ptr<const Binary> binary;
  std::shared_ptr<const void> holders = std::make_shared<char>();
  std::string module;  ///< As in SymbolInfo.
  std::uint64_t bias = 0;
  Range<GlobalAddress> range;
  mutable std::atomic<bool> used = false;  ///< Whether a record may refer to it.
  std::atomic<std::uint32_t> targets = 0;
};

/// The SymbolMap. The strand changes it, and publishes each version through RCU.
class GlobalSymbols final : public SymbolMap {
 public:
  static constexpr std::string_view kTextStart = "_text";

  GlobalSymbols();

  /// A target has mapped `binary` at `bias`.
  std::shared_ptr<Placement> enter(const std::shared_ptr<Binary>& binary, std::uint64_t bias,
                                   bool executable);
  void leave(const std::shared_ptr<Placement>& placement);
  /// Only on the strand.
  const Placement* placement_at(GlobalAddress address) const;
  /// What `_text` stands for.
  std::optional<GlobalAddress> text_start() const;

  std::optional<SymbolInfo> find(GlobalAddress address) const override;
  std::optional<GlobalAddress> address_of(std::string_view name) const override;
  void for_each(const std::function<void(const SymbolInfo&)>& visit) const override;
  std::vector<ModuleSource> sources() const override;

 private:
  /// How many placements are kept for old records after their last target has gone.
  static constexpr std::size_t kMaxFormer = 1024;

  struct Version {
    std::vector<std::shared_ptr<Placement>> by_age;
    std::vector<const Placement*> by_address;
  };

  void publish(std::vector<std::shared_ptr<Placement>> by_age);
  /// One placement for each file: executables first, and those in use before former ones.
  std::vector<const Placement*> listed() const;

  rcu::Pointer<Version> version_;
};

}  // namespace utracefs::probes
