#pragma once

#include <cerrno>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace utracefs {

/// The failures that a caller words or handles in a way of its own.
enum class Cause : std::uint8_t {
  kOther,
  kNoTargets,
  kUnknownSymbol,
  kAmbiguousSymbol,
  kUnknownDataSymbol,
  kNotInstructionBoundary,
  kNotFunctionEntry,
  kUnsafeSite,  ///< Refused for good: a patch there could harm the target.
  kTryAgain,    ///< Refused for now: the same request may work in a moment.
};

struct Error {
  int code = EINVAL;  ///< An errno.
  std::string message;
  Cause cause = Cause::kOther;
  int column = 0;  ///< Where the fault is, when the input was text.
};

/// "`what`: " and the text of `code`.
Error os_error(std::string_view what, int code = errno);

/// A value, or the error that prevented it.
template <typename T, typename E = Error>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::in_place_index<0>, std::move(value)) {}
  Result(E error) : state_(std::in_place_index<1>, std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() & { return std::get<0>(state_); }
  const T& operator*() const& { return std::get<0>(state_); }
  T&& operator*() && { return std::get<0>(std::move(state_)); }
  T* operator->() { return &std::get<0>(state_); }
  const T* operator->() const { return &std::get<0>(state_); }
  const E& error() const { return std::get<1>(state_); }

 private:
  std::variant<T, E> state_;
};

template <typename E>
class [[nodiscard]] Result<void, E> {
 public:
  Result() = default;
  Result(E error) : state_(std::in_place_index<1>, std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  const E& error() const { return std::get<1>(state_); }

 private:
  std::variant<std::monostate, E> state_;
};

}  // namespace utracefs

/// Returns the error of a failed Result from the enclosing function.
#define UTRACEFS_TRY(expression)                                      \
  do {                                                                \
    if (const auto& checked_result = (expression); !checked_result) { \
      return checked_result.error();                                  \
    }                                                                 \
  } while (false)
