#pragma once

#pragma GCC visibility push(hidden)

/// Keeps the engine in step with dlopen and dlclose. Both run with the loader's lock held.
namespace utracefs::agent {

/// Modules are about to come or go, or just have.
void on_loader_state();

/// New modules, if there are any, are relocated, and their constructors come next.
void on_modules_relocated();

}  // namespace utracefs::agent

#pragma GCC visibility pop
