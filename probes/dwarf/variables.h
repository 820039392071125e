#pragma once

#include "probes/dwarf/objects.h"

namespace utracefs::probes::dwarf {

/// The parameters of a function or an inlined copy, in order.
std::vector<Die> parameters_of(const Die& function);

/// What the names of the source mean at one site.
class Variables {
 public:
  /// For a return probe, parameters are as they were at the entry, which is the site.
  Variables(Index& index, const Site& site, bool on_return, const KeepGoing& keep_going)
      : index_(index),
        site_(site),
        on_return_(on_return),
        keep_going_(keep_going),
        frame_(index.files(), site),
        objects_(index, frame_, keep_going) {}

  /// An error says why not, and which variables there are. `$argN` is the parameter that the ABI
  /// would pass as integer argument N.
  Result<Value> evaluate(const Expression& expression);
  /// The parameters and locals in scope, from the innermost scope outwards.
  std::vector<Die> in_scope() const;
  /// Whether any part of the variable can be read here.
  bool is_available(const Die& variable);

 private:
  Result<Object> find(const std::string& name);
  Object local(const Die& variable);
  Result<Object> global(std::string_view name);
  Result<Object> result();
  Result<Object> integer_argument(std::string_view number);
  Error refuse(std::string_view what, const Error& why);

  Index& index_;
  const Site& site_;
  bool on_return_;
  const KeepGoing& keep_going_;
  Frame frame_;
  Objects objects_;
};

}  // namespace utracefs::probes::dwarf
