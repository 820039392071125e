#pragma once

#include <string_view>

#include "fs/files/question_file.h"
#include "probes/symbol_map.h"

namespace utracefs::fs {

/// For `utracefs/source`. The question is `WHAT[<tab>TOPIC[<tab>DETAIL]]`.
QuestionFile::Work answer_on_source(const probes::SymbolMap& symbols, std::string_view question);

}  // namespace utracefs::fs
