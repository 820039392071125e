#include "daemon/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <array>

#include "daemon/commands/questions.h"
#include "daemon/question_options.h"
#include "daemon/report.h"

namespace utracefs::cli {
namespace {

constexpr const char* kExample = R"help(Examples:
  utracefs profile -p "$(pidof redis-server)" -d 10 -o flame.svg
  utracefs trace 'libc:open path=+0($arg1):string' -- cat /etc/hostname
  utracefs shell --pid "$(pidof redis-server)"

`utracefs SUBCOMMAND --help` and `man utracefs` say more.)help";

struct Options {
  std::string directory;
  bool foreground = false;
  bool kernel = false;
  pid_t pid = 0;
  bool tree = false;
  std::string run;
  Request request;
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

bool is_question(const std::string& name) {
  return name == "list" || name == "trace" || name == "graph" || name == "profile";
}

/// For `mount -t fuse.utracefs`, mount.fuse3 runs `utracefs SOURCE DIR -o OPTIONS`.
bool is_from_mount_helper(const Words& arguments) {
  return arguments.size() == 4 && arguments[2] == "-o" && arguments[1].starts_with('/') &&
         arguments[0] != "run" && arguments[0] != "enter" && !is_question(arguments[0]);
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
  return mount_in_background({directory, source});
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
  const auto on_process = [&](CLI::App* subcommand) {
    add_pid_option(*on_mount(subcommand), "PID", options.pid, "The process")->required();
    subcommand->add_flag("--tree", options.tree, "Its descendants too");
  };

  CLI::App* mount = on_mount(add("mount", "Serve a tracefs at DIR; returns once it is ready"));
  mount->footer("`fusermount3 -u DIR` or SIGTERM ends it, and restores every target's code.")
      ->add_flag("-f,--foreground", options.foreground, "Stay, and log to standard error");
  add_kernel_flag(*mount, options.kernel);
  on_mount(add("run", "Become a program, traced: run DIR -- CMD..."))
      ->footer(
          "Put the program last: utracefs run DIR -- CMD...\n"
          "Probes that are enabled are armed before its main function.");
  on_process(add("attach", "Trace a running process"));
  on_process(add("detach", "Restore a process's code and let it go"));
  on_mount(add("enter", "Run a command that sees DIR as /sys/kernel/tracing"))
      ->footer(
          "Put the command last: utracefs enter DIR -- CMD...\n"
          "The default is $SHELL. For it, /proc/kallsyms lists the targets' symbols.");

  CLI::App* shell = add("shell", "Mount, run or attach, enter, and tidy up afterwards");
  shell->footer("To run a command in place of $SHELL, end with: -- CMD...");
  add_kernel_flag(*shell, options.kernel);
  shell->add_option("--run", options.run, "Start this command line, and end it afterwards")
      ->type_name("'CMD'")
      ->excludes(add_pid_option(*shell, "--pid", options.pid,
                                "Attach to this process, and let it go afterwards")
                     ->type_name("PID"));
}

int misused(const std::string& problem, const std::string& subcommand) {
  const std::string help = subcommand.empty() ? "--help" : subcommand + " --help";
  return fail({EINVAL, problem + "; see `utracefs " + help + "`"}, kBadUsage);
}

int dispatch_question(const std::string& name, Request request, const Words& program) {
  Subject& subject = request.subject;
  subject.program = program;
  subject.needs_agent = name != "trace";
  if (subject.pid != 0 && !program.empty()) return misused("give -p PID or -- CMD, not both", name);
  if (name == "list") return list(request);
  if (subject.pid == 0 && program.empty()) return misused("give -p PID, or end with -- CMD", name);
  if (name == "trace") return trace(request);
  return name == "graph" ? graph(request) : profile(request);
}

int dispatch(const std::string& name, const Options& options, const Words& program) {
  if (is_question(name)) return dispatch_question(name, options.request, program);
  if (name == "run") {
    if (program.empty()) return misused("name the program: run DIR -- CMD...", name);
    return run(options.directory, program);
  }
  if (name == "enter") return enter(options.directory, program);
  if (name == "shell") {
    if (options.pid != 0) return shell_on_process(options.pid, program, options.kernel);
    if (options.run.empty()) return misused("give --run 'CMD' or --pid PID", name);
    return shell_on_program(options.run, program, options.kernel);
  }
  if (!program.empty()) return misused(name + " takes nothing after --", name);
  const Reach reach = options.tree ? Reach::kTree : Reach::kProcess;
  if (name == "attach") return attach(options.directory, options.pid, reach);
  if (name == "detach") return detach(options.directory, options.pid, reach);
  const fs::MountOptions mount = {.directory = options.directory, .kernel = options.kernel};
  return options.foreground ? mount_in_foreground(mount) : mount_in_background(mount);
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
  describe_questions(app, options.request);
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
