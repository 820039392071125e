#pragma once

#include "probes/engine/bind/file_bindings.h"

namespace utracefs::probes {

/// The bindings of all targets whose shared memory has one Geometry, which is nearly always all.
///
/// A binding is made when a program first needs it, and enabled or disabled for every process by
/// one store. It is retired with its probe or its last program, and freed after a grace period.
class Bindings {
 public:
  using Pointer = std::shared_ptr<Binding>;
  using Files = std::vector<std::shared_ptr<FileBindings>>;
  /// What has been unlinked, but a handler may still be reading.
  struct Retired {
    bool is_empty() const { return bindings.empty() && sieves.empty(); }

    std::vector<Pointer> bindings;
    std::vector<std::unique_ptr<BoundSieve>> sieves;
  };

  /// `quick` says whether the quick handlers may be used.
  static Result<std::shared_ptr<Bindings>> create(agent::Geometry geometry, bool quick);

  /// For targets to map.
  int fd() const { return store_->region.fd(); }
  const std::shared_ptr<HitSources>& sources() const { return sources_; }

  /// The one that processes share, and that is not among `taken`.
  Result<std::shared_ptr<FileBindings>> shared_file(const std::shared_ptr<Binary>& binary,
                                                    const Files& taken);
  Result<std::shared_ptr<FileBindings>> own_file(std::shared_ptr<Binary> binary) const;

  /// Finds or makes the binding of `probe` at `site` of a program whose modules have these files.
  Result<Pointer> bind(Probe& probe, ProgramAddress site, const Program& program,
                       const Files& files);
  /// A program that had the binding has dropped it.
  void release(Binding& binding);

  /// Brings the probe's records in line with its flags.
  static void update(const Probe& probe);
  /// Likewise with its sieve. Returns whether that has retired any.
  static bool update_sieves(const Probe& probe);
  /// Unlinks the probe's bindings. Their hits are delivered until forget_hits().
  static void retire(Probe& probe);

  bool has_retired() const { return !retired_.is_empty(); }
  void move_retired_to(Retired& batch);
  /// From now on, hits of these retired bindings are thrown away.
  static void forget_hits(std::span<const Pointer> retired);
  /// No handler can be reading its record any more, and no ring has a hit of it.
  static void free(const Binding& retired);
  static void free(const BoundSieve& retired);

 private:
  Bindings(std::shared_ptr<RecordStore> store, bool quick)
      : store_(std::move(store)), quick_(quick) {}

  bool has_fetches(const Binding& binding, const FetchProgram& fetches) const;
  Result<Pointer> add(Probe& probe, const std::shared_ptr<FileBindings>& file, Site& site,
                      const FetchProgram& fetches);
  void set_mode(Binding& binding, bool enabled) const;
  void set_sieve(Binding& binding);
  void unlink(Binding& binding);

  std::shared_ptr<RecordStore> store_;
  bool quick_;
  std::shared_ptr<HitSources> sources_ = std::make_shared<HitSources>();
  std::multimap<const Binary*, std::weak_ptr<FileBindings>> shared_files_;
  std::size_t files_when_pruned_ = 0;
  Retired retired_;
};

}  // namespace utracefs::probes
