#include "fs/hist/hist_key.h"

namespace utracefs::fs {
namespace {

std::size_t words_for(std::size_t bytes) {
  return (bytes + sizeof(std::uint64_t) - 1) / sizeof(std::uint64_t);
}

}  // namespace

std::size_t key_room(const Expression& part) {
  return words_for(part.field.size) * sizeof(std::uint64_t);
}

std::uint64_t* encode_bytes(const Expression& part, const Evaluation& on, std::uint64_t* to) {
  const std::size_t longest = part.type == Expression::Type::kString
                                  ? std::min(key_room(part), kStringRoom) - 1
                                  : kKeptFrames * sizeof(std::uint64_t);
  const std::string_view bytes = part.value(on).bytes.substr(0, longest);
  to[words_for(bytes.size())] = 0;
  *to++ = bytes.size();
  bytes.copy(reinterpret_cast<char*>(to), bytes.size());
  return to + words_for(bytes.size());
}

KeyParts decode_key(std::span<const Expression> parts, HistTable::Key key) {
  KeyParts values;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const std::uint64_t first = key.front();
    key = key.subspan(1);
    if (parts[i].type == Expression::Type::kNumber) {
      values.at(i).number = first;
    } else {
      values.at(i).bytes = {reinterpret_cast<const char*>(key.data()), first};
      key = key.subspan(words_for(first));
    }
  }
  return values;
}

}  // namespace utracefs::fs
