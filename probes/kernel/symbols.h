#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "probes/kernel/addresses.h"
#include "probes/kernel/binary.h"
#include "probes/status.h"
#include "probes/symbol_map.h"

namespace utracefs::probes::kernel {

/// What names the kernel itself as a module.
inline constexpr std::string_view kKernelModule = "vmlinux";

/// The symbols of the agent's targets, then those of the kernel's, then the kernel's own.
class Symbols final : public SymbolMap {
 public:
  /// `kallsyms` is the text of that file.
  explicit Symbols(std::string kallsyms);
  ~Symbols() = default;
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;

  /// Before any other call. `targets` must outlive the last.
  void put_after(const SymbolMap& targets) { targets_ = &targets; }
  /// Likewise. See KernelEngine::set_labels.
  void set_labels(std::vector<std::string> names) { labels_ = std::move(names); }
  /// Gives the binary its addresses.
  void add(const std::shared_ptr<Binary>& binary);

  /// Whether the kernel has code of that name, in `module` unless that is empty.
  bool has_function(std::string_view module, std::string_view name) const;
  /// The kernel's functions that match a shell pattern.
  std::vector<FunctionMatch> match(std::string_view module, const std::string& pattern) const;

  std::optional<SymbolInfo> find(GlobalAddress address) const override;
  std::optional<GlobalAddress> address_of(std::string_view name) const override;
  void for_each(const std::function<void(const SymbolInfo&)>& visit) const override;
  std::vector<ModuleSource> sources() const override { return targets_->sources(); }

 private:
  std::vector<std::shared_ptr<const Binary>> binaries() const;
  std::span<const SymbolInfo* const> named(std::string_view name) const;

  const SymbolMap* targets_ = nullptr;
  std::vector<std::string> labels_;
  std::string text_;
  std::vector<SymbolInfo>
      kernel_;  ///< In address order. The names are in `text_`, each with a NUL.
  mutable std::once_flag indexed_;
  mutable std::vector<std::size_t> hashes_;  ///< Of the names in `by_name_`, in order.
  mutable std::vector<const SymbolInfo*> by_name_;
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<const Binary>> binaries_;  ///< Under `mutex_`.
};

}  // namespace utracefs::probes::kernel
