#include "daemon/format/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <type_traits>
#include <utility>

namespace utracefs::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string dumped(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

Json json_of(const FunctionName& function) {
  return {{"name", function.name}, {"symbol", function.symbol}, {"module", function.module}};
}

Json json_of(const FieldValue& value) {
  return std::visit(
      []<typename T>(const T& held) {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return Json();
        } else {
          return Json(held);
        }
      },
      value);
}

Json json_of(const std::vector<RecordField>& fields) {
  Json object = Json::object();
  for (const RecordField& field : fields) {
    Json values = Json::array();
    for (const FieldValue& value : field.values) values.push_back(json_of(value));
    object[field.name] = field.is_array ? values : values.front();
  }
  return object;
}

Json json_of(const UntracedFunctions& untraced) {
  Json json = {{"dropped", Json::array()}, {"skipped", Json::array()}};
  for (const UntracedFunction& row : untraced.dropped) {
    json["dropped"].emplace_back(json_of(row.function))["calls"] = row.calls;
  }
  for (const UntracedFunction& row : untraced.skipped) {
    json["skipped"].emplace_back(json_of(row.function))["reason"] = row.reason;
  }
  return json;
}

double microseconds(std::uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e3; }

Json trace_event(const std::string& name, const char* phase, pid_t pid, pid_t tid) {
  Json event = Json::object();
  event["name"] = name;
  event["ph"] = phase;
  event["pid"] = pid;
  event["tid"] = tid;
  return event;
}

}  // namespace

std::string json_line(const std::vector<ListedFunction>& functions) {
  Json rows = Json::array();
  for (const ListedFunction& row : functions) {
    Json& json = rows.emplace_back(json_of(row.function));
    json.update({{"offset", row.offset}, {"state", row.state}});
    if (!row.reason.empty()) json["reason"] = row.reason;
  }
  return dumped({{"functions", rows}}) + '\n';
}

std::string json_line(const Profile& profile) {
  Json json = {{"functions", Json::array()}};
  for (const FunctionProfile& row : profile.functions) {
    json["functions"]
        .emplace_back(json_of(row.function))
        .update({{"calls", row.calls},
                 {"total_ns", row.total},
                 {"self_ns", row.self},
                 {"p50_ns", row.median},
                 {"p99_ns", row.p99},
                 {"max_ns", row.longest},
                 {"dropped", row.dropped}});
    if (profile.cpu_time != 0) json["functions"].back()["cpu_ns"] = row.cpu;
    if (!row.off_cpu) continue;
    json["functions"].back().update({{"running_ns", row.running()},
                                     {"runnable_ns", row.off_cpu->runnable},
                                     {"blocked_ns", row.off_cpu->blocked}});
  }
  for (const FunctionProfile& row : profile.others) {
    json["others"].emplace_back(json_of(row.function))["cpu_ns"] = row.cpu;
  }
  json.update(json_of(profile.untraced));
  json["counts"] = Json::object();
  for (const auto& [name, count] : profile.counters) json["counts"][name] = count;
  return dumped(json) + '\n';
}

std::string json_line(const TraceRecord& record) {
  Json json = {{"time_ns", record.time},     {"comm", record.comm}, {"pid", record.pid},
               {"tid", record.tid},          {"cpu", record.cpu},   {"event", record.event},
               {"function", record.function}};
  if (!record.caller.empty()) json["caller"] = record.caller;
  json["args"] = json_of(record.fields);
  if (!record.stack.empty()) json["stack"] = record.stack;
  return dumped(json) + '\n';
}

std::string json_line(const HistogramTable& table) {
  Json rows = Json::array();
  for (const HistogramRow& row : table.rows) {
    Json& json = rows.emplace_back(Json{{"keys", Json::object()}, {"count", row.count}});
    for (std::size_t index = 0; index < row.keys.size(); ++index) {
      json["keys"][table.keys.at(index)] = json_of(row.keys[index]);
    }
    if (!row.stack.empty()) json["stack"] = row.stack;
  }
  return dumped({{"event", table.event}, {"rows", rows}}) + '\n';
}

std::string json_line(const Call& call) {
  Json json = json_of(*call.function);
  json.update({{"pid", call.pid},
               {"tid", call.tid},
               {"depth", call.depth},
               {"start_ns", call.start},
               {"duration_ns", call.duration}});
  if (call.state == Call::State::kUnfinished) json["unfinished"] = true;
  return dumped(json) + '\n';
}

std::string json_line(const UntracedFunctions& untraced) {
  return dumped(json_of(untraced)) + '\n';
}

void TraceEvents::add(const TraceRecord& record) {
  if (is_full()) return;
  ++events_;
  name_thread(record.pid, record.tid, record.comm);
  Json event = trace_event(record.event, "i", record.pid, record.tid);
  event.update({{"ts", microseconds(record.time)}, {"s", "t"}, {"args", json_of(record.fields)}});
  append(dumped(event));
}

// Room is set aside at the entry, so that a full timeline still has the callers of what it shows.
void TraceEvents::enter(const Call& call) {
  if (is_full()) return;
  ++events_;
  last_start_ = std::max(last_start_, call.start);
}

void TraceEvents::leave(const Call& call) {
  if (call.start > last_start_) return;
  name_thread(call.pid, call.tid, *call.comm);
  Json event = trace_event(call.function->name, "X", call.pid, call.tid);
  event["ts"] = microseconds(call.start);
  event["dur"] = microseconds(call.duration);
  event["cat"] = call.function->module;
  if (call.state == Call::State::kUnfinished) event["args"]["unfinished"] = true;
  append(dumped(event));
}

void TraceEvents::close() { text_ += "\n]}\n"; }

std::string TraceEvents::take_text() { return std::exchange(text_, {}); }

void TraceEvents::append(const std::string& event) {
  text_.append(std::exchange(separator_, ",\n")).append(event);
}

void TraceEvents::name_thread(pid_t pid, pid_t tid, const std::string& comm) {
  if (!named_threads_.insert(tid).second) return;
  const auto name = [&](const char* what) {
    Json event = trace_event(what, "M", pid, tid);
    event["args"]["name"] = comm;
    append(dumped(event));
  };
  if (pid == tid) name("process_name");
  name("thread_name");
}

}  // namespace utracefs::cli
