#pragma once

#include <optional>
#include <vector>

#include "probes/dwarf/die.h"
#include "probes/elf/image.h"

namespace utracefs::probes::dwarf {

/// How control may pass between the instructions of one function. Of a function of more than
/// kMaxInstructions it knows the first.
class Flow {
 public:
  static constexpr std::size_t kMaxInstructions = 1 << 20;

  Flow(const Image& image, const Die& function);

  /// Those of `addresses` that control can come to before any other of them, without going round a
  /// loop. So no pass through the code meets two.
  std::vector<ImageAddress> first_reached(const std::vector<ImageAddress>& addresses) const;
  /// The jumps to `address` that go round a loop.
  std::vector<ImageAddress> loops_to(ImageAddress address) const;
  /// The instruction before the loop at `head`, if that is the only way in and leads nowhere else.
  std::optional<ImageAddress> only_way_into(ImageAddress head) const;

 private:
  struct Node {
    ImageAddress address;
    bool is_plain = false;  ///< Neither a branch nor a call.
    std::vector<std::size_t> next = {};
    std::vector<std::size_t> ways_in = {};  ///< Without those that go round a loop.
    std::vector<std::size_t> loops_in = {};
  };

  std::optional<std::size_t> node_at(ImageAddress address) const;
  void decode(const Image& image, const Die& function);
  void find_loops();

  std::vector<Node> nodes_;  ///< In address order. One more stands for any indirect jump's target.
  std::size_t entry_ = 0;
};

}  // namespace utracefs::probes::dwarf
