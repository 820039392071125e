#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/parse/probe_text.h"
#include "daemon/session/tracefs.h"

/// Finds the functions that a user means, or may have meant.
namespace utracefs::cli {

/// An error that shows `text` with a caret under `column`, and then `advice`, if there is any.
Error mistake(std::string_view message, std::string_view text, std::size_t column,
              std::string_view advice = {});

/// The functions among which the location's name would be looked for.
Result<std::vector<FunctionName>> candidates_for(const Tracefs& files,
                                                 const LocationText& location);

/// The module's name in utracefs/functions. A program that was started through a link, such as
/// redis-server, is known there by the name of its file.
std::string listed_module(const Tracefs& files, const std::string& module);

/// Whether a name or a pattern stands for the function.
bool stands_for(const LocationText& location, const FunctionName& function);

/// The error for a location that stands for none of `candidates`, with the nearest of them.
/// `text` starts with the location.
Error unknown_name(const LocationText& location, std::string_view text,
                   const std::vector<FunctionName>& candidates);

/// Tells the user that no target has the module yet, and which ones it resembles.
void report_waiting(const Tracefs& files, const LocationText& location);

}  // namespace utracefs::cli
