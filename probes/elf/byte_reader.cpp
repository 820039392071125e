#include "probes/elf/byte_reader.h"

#include <dwarf.h>

namespace utracefs::probes {

ByteReader::Leb ByteReader::leb() {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64;) {
    const std::uint64_t next = byte();
    value |= (next & 0x7f) << shift;
    shift += 7;
    if ((next & 0x80) != 0) continue;
    return {value, shift < 64 && (next & 0x40) != 0 ? ~std::uint64_t{0} << shift : 0};
  }
  fail();
  return {};
}

std::uint64_t ByteReader::uleb() { return leb().value; }

std::int64_t ByteReader::sleb() {
  const auto [value, sign_extension] = leb();
  return static_cast<std::int64_t>(value | sign_extension);
}

std::uint64_t ByteReader::encoded(std::uint8_t encoding) {
  if (encoding == DW_EH_PE_omit) return 0;
  const ImageAddress place = address_;
  std::uint64_t value = 0;
  switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
      value = fixed<std::uint64_t>();
      break;
    case DW_EH_PE_udata4:
      value = fixed<std::uint32_t>();
      break;
    case DW_EH_PE_sdata4:
      value = static_cast<std::uint64_t>(fixed<std::int32_t>());
      break;
    case DW_EH_PE_udata2:
      value = fixed<std::uint16_t>();
      break;
    case DW_EH_PE_sdata2:
      value = static_cast<std::uint64_t>(fixed<std::int16_t>());
      break;
    case DW_EH_PE_uleb128:
      value = uleb();
      break;
    case DW_EH_PE_sleb128:
      value = static_cast<std::uint64_t>(sleb());
      break;
    default:
      fail();
  }
  const int base = encoding & 0x70;
  if (base == DW_EH_PE_pcrel) return value == 0 ? 0 : place.value + value;
  if (base != DW_EH_PE_absptr) fail();
  return value;
}

}  // namespace utracefs::probes
