#include "daemon/question_options.h"

#include <algorithm>
#include <charconv>
#include <functional>

#include "daemon/format/text.h"
#include "daemon/session/output_files.h"

namespace utracefs::cli {
namespace {

constexpr pid_t kHighestPid = 1 << 22;

constexpr const char* kListHelp =
    R"help(Without a pattern it lists the executable. A pattern is NAME or MODULE:NAME, with * ? and [...].
CMD is loaded, but not run.
  utracefs list 'libc:*alloc' -p 1234
  utracefs list --lines ./server handle
  utracefs list /usr/bin/redis-server '*Command')help";

constexpr const char* kTraceHelp =
    R"help(A PROBE is 'LOCATION [ARG...] [if FILTER]'. Keep the single quotes.
  LOCATION  NAME, MODULE:NAME, a pattern or a C++ name; add %return for its return
  ARG       NAME=$arg1:s32, NAME=+0($arg2):string, NAME=$retval, NAME=$duration
  KEY       an ARG's name, also with .log2 or .buckets=N; or function, caller or thread
  utracefs trace 'libc:open path=+0($arg1):string' -- cat /etc/hostname
  utracefs trace 'libc:read%return took=$duration' --hist took.log2 -p 1234 -d 10)help";

constexpr const char* kGraphHelp =
    R"help(Without a pattern it takes every function of the executable.
  utracefs graph --depth 3 -- ./program
  utracefs graph --under processCommand --min-time 100us -p 1234 -d 10)help";

constexpr const char* kProfileHelp =
    R"help(Without a pattern it takes every function of the executable. Times include waiting.
  utracefs profile -p 1234 -d 10 -o flame.svg
  utracefs profile 'libsqlite3:*' -- sqlite3 :memory: 'select 6 * 7')help";

/// `take` stores the value, or returns false if it is not `expected`.
CLI::Option* add_parsed(CLI::App& subcommand, const char* name, const char* type,
                        const char* summary, const char* expected,
                        const std::function<bool(const std::string&)>& take) {
  const auto callback = [=](const std::string& text) {
    if (!take(text)) {
      throw CLI::ValidationError(name, "'" + displayable(text) + "' is not " + expected);
    }
  };
  return subcommand.add_option_function<std::string>(name, callback, summary)->type_name(type);
}

template <typename Number>
bool parse_number(const std::string& text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

CLI::App& add_question(CLI::App& app, Request& request, const char* name, const char* summary,
                       const char* help) {
  CLI::App& subcommand = *app.add_subcommand(name, summary);
  subcommand.footer(std::string("To start a program in place of -p, end with: -- CMD...\n") + help);
  add_pid_option(subcommand, "-p,--pid", request.subject.pid, "A running process")
      ->type_name("PID");
  subcommand.add_flag_callback(
      "--tree", [&request] { request.subject.reach = Reach::kTree; },
      "Its present and future descendants too");
  add_parsed(subcommand, "-d,--duration", "SECONDS", "End after this long", "a number of seconds",
             [&request](const std::string& text) {
               request.subject.duration = parse_duration(text, std::chrono::seconds(1));
               return request.subject.duration.has_value();
             });
  add_kernel_flag(subcommand, request.subject.kernel);
  subcommand.add_flag("--json", request.json, "Print JSON");
  return subcommand;
}

CLI::Option* add_words(CLI::App& subcommand, Request& request, const char* name,
                       const char* summary) {
  return subcommand.add_option(name, request.words, summary)->type_name("");
}

void add_topics(CLI::App& list, Request& request) {
  CLI::App& topics = *list.add_option_group("In place of functions")->require_option(0, 1);
  const auto add = [&](const std::string& topic, const char* summary) {
    topics.add_flag_callback("--" + topic, [&request, topic] { request.topic = topic; }, summary);
  };
  add("signatures", "Functions with their types, and where they are defined");
  add("lines", "The lines of one function, with the variables that can be read there");
  add("files", "Source files");
  add("markers", "USDT markers, with the types of their arguments");
}

void add_lines(CLI::App& subcommand, Request& request) {
  subcommand.add_flag("--lines", request.lines, "Add FILE:LINE to functions and stacks");
}

CLI::Option* add_output(CLI::App& subcommand, Request& request) {
  return add_parsed(subcommand, "-o,--output", "FILE",
                    "Also write a flame graph (.svg), stacks (.folded) or a timeline (.json)",
                    "a .svg, .folded or .json file",
                    [&request](const std::string& path) {
                      request.output_files.push_back(path);
                      return output_format_of(path).has_value();
                    })
      ->trigger_on_parse();
}

void add_overhead(CLI::App& subcommand, Request& request, const char* summary) {
  add_parsed(subcommand, "--overhead", "PERCENT", summary, "a percentage from 0 to 100",
             [&request](std::string text) {
               if (text.ends_with('%')) text.pop_back();
               double& percent = request.overhead.emplace();
               return parse_number(text, percent) && percent >= 0 && percent <= 100;
             });
}

void add_function_options(CLI::App& subcommand, Request& request) {
  add_words(subcommand, request, "PATTERN", "Functions: NAME or MODULE:NAME, with * ? and [...]");
  add_output(subcommand, request);
  add_lines(subcommand, request);
  add_overhead(
      subcommand, request,
      "Drop hot, short functions to cost less CPU time than this (5 with -p; 0: no limit)");
}

}  // namespace

CLI::Option* add_pid_option(CLI::App& subcommand, const char* name, pid_t& pid,
                            const char* summary) {
  // A leading zero would make CLI11 read the number as octal.
  const CLI::Validator decimal(
      [](std::string& text) {
        const bool digits =
            !text.empty() && text.find_first_not_of("0123456789") == std::string::npos;
        std::string problem = digits ? "" : "'" + text + "' is not a process id";
        text.erase(0, std::min(text.find_first_not_of('0'), text.size() - 1));
        return problem;
      },
      "");
  return subcommand.add_option(name, pid, summary)
      ->transform(decimal)
      ->check(CLI::Range(1, kHighestPid).description(""))
      ->type_name("");
}

void add_kernel_flag(CLI::App& subcommand, bool& kernel) {
  subcommand.add_flag("--kernel", kernel,
                      "Use the kernel's probes and events too; needs root, or its tracefs");
}

void describe_questions(CLI::App& app, Request& request) {
  CLI::App& list =
      add_question(app, request, "list",
                   "List the functions that can be probed, and why others cannot", kListHelp);
  add_words(list, request, "PATTERN", "Which functions; without -p or CMD, also the FILE");
  add_topics(list, request);
  list.get_option("--duration")->group("");

  CLI::App& trace = add_question(app, request, "trace",
                                 "Print calls and their arguments as they happen", kTraceHelp);
  add_words(trace, request, "PROBE", "'LOCATION [ARG...] [if FILTER]'")->required();
  add_overhead(trace, request, "Drop the hottest probes to cost less CPU time than this");
  trace.add_flag("--stack", request.stack, "Add the call stack");
  add_lines(trace, request);
  trace
      .add_option("--hist", request.histogram_keys,
                  "Count by these keys, and print a chart at the end")
      ->type_name("KEY[,KEY]")
      ->excludes(add_output(trace, request));

  CLI::App& graph =
      add_question(app, request, "graph", "Print the call graph, with times", kGraphHelp);
  add_function_options(graph, request);
  add_parsed(graph, "--depth", "N", "Show only this many levels", "a number from 1 to 65535",
             [&request](const std::string& text) {
               return parse_number(text, request.depth) && request.depth != 0;
             });
  add_parsed(graph, "--min-time", "TIME", "Show only calls that last this long: 50us, 2ms, 1s",
             "a time, such as 50us, 2ms or 1s", [&request](const std::string& text) {
               const auto time = parse_duration(text, std::chrono::microseconds(1));
               request.min_time = time.value_or(request.min_time);
               return time.has_value();
             });
  add_parsed(graph, "--under", "FUNCTION", "Show only this function and what it calls", "a name",
             [&request](const std::string& name) {
               request.under.push_back(name);
               return !name.empty();
             })
      ->trigger_on_parse();

  CLI::App& profile = add_question(
      app, request, "profile", "Count calls and their times, function by function", kProfileHelp);
  add_function_options(profile, request);
  add_parsed(
      profile, "--top", "N", "Show only this many functions (25 on a terminal; 0: all)", "a number",
      [&request](const std::string& text) { return parse_number(text, request.top.emplace()); });
}

}  // namespace utracefs::cli
