#include "daemon/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <array>

#include "daemon/report.h"

namespace utracefs::cli {
namespace {

constexpr pid_t kHighestPid = 1 << 22;
constexpr const char* kExample = R"help(Example:
  utracefs shell --pid "$(pidof redis-server)"
  cd /sys/kernel/tracing
  echo 'p:demo/alloc zmalloc size=$arg1:u64' >> kprobe_events
  echo 1 > events/demo/enable
  cat trace_pipe

`utracefs SUBCOMMAND --help` and `man utracefs` say more.)help";

struct Options {
  std::string directory;
  bool foreground = false;
  pid_t pid = 0;
  std::string run;
};

/// Takes CMD... off the end, so that CLI11 never interprets another program's arguments.
Words take_program(Words& arguments) {
  auto first = std::ranges::find(arguments, "--");
  const bool dashes_left_out = arguments.size() > 2 &&
                               (arguments[0] == "run" || arguments[0] == "enter") &&
                               !arguments[1].starts_with('-') && !arguments[2].starts_with('-');
  if (dashes_left_out) first = arguments.insert(arguments.begin() + 2, "--");
  if (first == arguments.end()) return {};
  Words program(first + 1, arguments.end());
  arguments.erase(first, arguments.end());
  return program;
}

/// For `mount -t fuse.utracefs`, mount.fuse3 runs `utracefs SOURCE DIR -o OPTIONS`.
bool is_from_mount_helper(const Words& arguments) {
  return arguments.size() == 4 && arguments[2] == "-o" && arguments[1].starts_with('/') &&
         arguments[0] != "run" && arguments[0] != "enter";
}

int mount_for_helper(const std::string& source, const std::string& directory,
                     const std::string& options) {
  // These change nothing in a filesystem without devices, programs or access times.
  constexpr std::array kHarmless = {"rw",       "dev",     "nodev",    "suid",  "nosuid",
                                    "exec",     "noexec",  "atime",    "async", "noatime",
                                    "relatime", "_netdev", "defaults", "nofail"};
  for (const std::string& option : split(options, ",")) {
    if (std::ranges::find(kHarmless, option) == kHarmless.end()) {
      return fail({EINVAL, "the mount option '" + option + "' is not supported"}, kBadUsage);
    }
  }
  return mount_in_background(directory, source);
}

void describe_subcommands(CLI::App& app, Options& options) {
  const auto add = [&](const char* name, const char* summary) {
    CLI::App* subcommand = app.add_subcommand(name, summary);
    subcommand->footer("");
    return subcommand;
  };
  const auto on_mount = [&](CLI::App* subcommand) {
    subcommand->add_option("DIR", options.directory, "The mount point")->required()->type_name("");
    return subcommand;
  };
  const auto add_pid = [&](CLI::App* subcommand, const char* name, const char* summary) {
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
    return subcommand->add_option(name, options.pid, summary)
        ->transform(decimal)
        ->check(CLI::Range(1, kHighestPid).description(""))
        ->type_name("");
  };

  on_mount(add("mount", "Serve a tracefs at DIR; returns once it is ready"))
      ->footer("`fusermount3 -u DIR` or SIGTERM ends it, and restores every target's code.")
      ->add_flag("-f,--foreground", options.foreground, "Stay, and log to standard error");
  on_mount(add("run", "Become a program, traced: run DIR -- CMD..."))
      ->footer(
          "Put the program last: utracefs run DIR -- CMD...\n"
          "Probes that are enabled are armed before its main function.");
  add_pid(on_mount(add("attach", "Trace a running process")), "PID", "The process")->required();
  add_pid(on_mount(add("detach", "Restore a process's code and let it go")), "PID", "The process")
      ->required();
  on_mount(add("enter", "Run a command that sees DIR as /sys/kernel/tracing"))
      ->footer(
          "Put the command last: utracefs enter DIR -- CMD...\n"
          "The default is $SHELL. For it, /proc/kallsyms lists the targets' symbols.");

  CLI::App* shell = add("shell", "Mount, run or attach, enter, and tidy up afterwards");
  shell->footer("To run a command in place of $SHELL, end with: -- CMD...");
  shell->add_option("--run", options.run, "Start this command line, and end it afterwards")
      ->type_name("'CMD'")
      ->excludes(add_pid(shell, "--pid", "Attach to this process, and let it go afterwards")
                     ->type_name("PID"));
}

int misused(const std::string& problem, const std::string& subcommand) {
  const std::string help = subcommand.empty() ? "--help" : subcommand + " --help";
  return fail({EINVAL, problem + "; see `utracefs " + help + "`"}, kBadUsage);
}

int dispatch(const std::string& name, const Options& options, const Words& program) {
  if (name == "run") {
    if (program.empty()) return misused("name the program: run DIR -- CMD...", name);
    return run(options.directory, program);
  }
  if (name == "enter") return enter(options.directory, program);
  if (name == "shell") {
    if (options.pid != 0) return shell_on_process(options.pid, program);
    if (options.run.empty()) return misused("give --run 'CMD' or --pid PID", name);
    return shell_on_program(options.run, program);
  }
  if (!program.empty()) return misused(name + " takes nothing after --", name);
  if (name == "attach") return attach(options.directory, options.pid);
  if (name == "detach") return detach(options.directory, options.pid);
  return options.foreground ? mount_in_foreground(options.directory)
                            : mount_in_background(options.directory);
}

}  // namespace

int run_command_line(Words arguments) {
  if (is_from_mount_helper(arguments)) {
    return mount_for_helper(arguments[0], arguments[1], arguments[3]);
  }

  Options options;
  CLI::App app("Linux's tracefs for user processes", "utracefs");
  app.set_version_flag("-V,--version", "utracefs " UTRACEFS_VERSION);
  app.require_subcommand(0, 1);
  describe_subcommands(app, options);
  app.footer(kExample);
  const auto chosen = [&] {
    return app.get_subcommands().empty() ? "" : app.get_subcommands().front()->get_name();
  };

  if (!arguments.empty() && (arguments[0] == "umount" || arguments[0] == "unmount")) {
    return misused("end a mount with `fusermount3 -u DIR`", "mount");
  }
  const Words program = take_program(arguments);
  try {
    app.parse(Words(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ExtrasError& error) {
    const std::string hint = options.run.empty() ? "" : "; put the command of --run in quotes";
    return misused(error.what() + hint, chosen());
  } catch (const CLI::ParseError& error) {
    return misused(error.what(), chosen());
  }
  if (chosen().empty()) {
    std::cerr << app.help();
    return kBadUsage;
  }
  return dispatch(chosen(), options, program);
}

}  // namespace utracefs::cli
