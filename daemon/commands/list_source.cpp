#include "daemon/commands/list_source.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "daemon/format/text.h"
#include "daemon/report.h"
#include "daemon/session/names.h"
#include "fs/text/scan.h"
#include "probes/base/text.h"

namespace utracefs::cli {
namespace {

/// A row of utracefs/source. It starts with what a probe would call the thing.
std::string source_row_text(const std::string& topic, const Words& row) {
  const std::string& module = row[0];
  if (topic == "files") return row[1];
  if (topic == "signatures") {
    return fmt::format("{}:{}  # {}, at {}:{}", module, row[1], row[4], row[2], row[3]);
  }
  if (topic == "lines") {
    return fmt::format("{}:{}:{}{}{}", module, base_name(row[1]), row[2],
                       row[3].empty() ? "" : "  # ", row[3]);
  }
  std::string text =
      fmt::format("{}:{}  # {}", module, row[1], count_text(leading_number(row[2]), "site"));
  int number = 0;
  for (const std::string& type : split(row[3], " ")) {
    text += fmt::format(", $arg{}:{}", ++number, type);
  }
  return text;
}

class SourceQuestion final : public Question {
 public:
  SourceQuestion(const Request& request, std::string file)
      : request_(request), file_(std::move(file)) {}

  bool watches() const override { return false; }

  Result<void> begin(Tracefs& files) override {
    if (request_.words.empty()) return add(files, file_, "");
    for (const std::string& word : request_.words) {
      const LocationText pattern = parse_location_text(word);
      const std::string& topic = request_.topic;
      const std::string detail = topic == "signatures" ? pattern.glob() : pattern.name;
      const std::string module = file_.empty() ? listed_module(files, pattern.module) : file_;
      const std::size_t before = rows_.size();
      Result<void> added = add(files, module.empty() ? "*" : module, detail);
      // What looked like a module may be a source file or a marker's provider.
      if (rows_.size() == before && !pattern.module.empty()) {
        if (add(files, file_.empty() ? "*" : file_, word)) added = {};
      }
      UTRACEFS_TRY(added);
      if (rows_.size() == before) return mistake(fmt::format("no {} match", topic), word, 0);
    }
    return {};
  }

  Result<void> answer(Tracefs& /*files*/, std::string& out) override {
    if (request_.json) {
      out += json_text() + '\n';
      return {};
    }
    for (const Words& row : rows_) out += displayable(source_row_text(request_.topic, row)) + '\n';
    if (rows_.empty()) report("there are no " + request_.topic);
    return {};
  }

 private:
  Result<void> add(Tracefs& files, const std::string& what, const std::string& detail) {
    const auto text =
        files.query("utracefs/source", fmt::format("{}\t{}\t{}", what, request_.topic, detail));
    UTRACEFS_TRY(text);
    columns_ = split(fs::cut(*text, "\n").head, "# \t");
    for_each_row(*text, '\t', columns_.size(), [this](const Columns& columns) {
      std::ranges::transform(columns, std::back_inserter(rows_.emplace_back()), unescaped);
    });
    return {};
  }

  std::string json_text() const {
    using Json = nlohmann::ordered_json;
    Json list = Json::array();
    for (const Words& row : rows_) {
      Json& object = list.emplace_back(Json::object());
      for (std::size_t i = 0; i < columns_.size(); ++i) {
        std::string key = columns_[i];
        for (char& letter : key) letter = static_cast<char>(std::tolower(letter));
        object[key] = key == "line" || key == "sites" ? Json(leading_number(row[i]))
                      : key == "arguments"            ? Json(split(row[i], " "))
                      : key == "variables"            ? Json(variables_in(row[i]))
                                                      : Json(row[i]);
      }
    }
    return list.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  }

  static Words variables_in(const std::string& text) {
    Words variables = split(text, ";");
    for (std::string& variable : variables) variable = std::string(fs::trim(variable));
    return variables;
  }

  const Request& request_;
  std::string file_;
  Words columns_;
  std::vector<Words> rows_;
};

}  // namespace

int list_source(const Request& request, const std::string& file) {
  if (request.topic == "lines" && request.words.empty()) {
    return fail({EINVAL, "--lines needs the name of a function"}, kBadUsage);
  }
  SourceQuestion question(request, file);
  return ask(question, request.subject);
}

}  // namespace utracefs::cli
