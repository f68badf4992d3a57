// Recognises the tensors of a graph that are encodings. An encoder begins a
// description, and each op that we can see through adds a step to it.
#ifndef TF_ONEHOT_CC_GRAPH_DESCRIBE_H_
#define TF_ONEHOT_CC_GRAPH_DESCRIBE_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cc/graph/facts.h"

namespace tf_onehot {

struct Description {
  // As the fused ops take them: see cc/tf/steps.h.
  std::vector<std::string> steps;
  std::vector<Output> inputs;
  // The ids of the nodes that those stand for.
  std::set<int> nodes;
  // Estimates for one row, which decide whether fusing gains.
  double cells = 0, entries = 0;
  bool is_binary = true;  // All 0 or 1, which any cast keeps.
};

class Describer {
 public:
  // `plain_too` takes in the encoders of stock TensorFlow.
  Describer(Facts* facts, bool plain_too)
      : facts_(*facts), plain_too_(plain_too) {}

  // Null unless the tensor is provably an encoding.
  const Description* Describe(Output output);

 private:
  using Node = tensorflow::Node;
  using Maybe = std::optional<Description>;

  Maybe Look(const Node& node, int index);
  Maybe OneHot(const Node& node);
  Maybe Columns(const Node& node);
  Maybe Bags(const Node& node);
  Maybe Bincount(const Node& node);
  Maybe Concat(const Node& node);
  // Adds what `node` does to `made`, its input. False if it cannot.
  bool SeeThrough(const Node& node, Description* made);
  bool MayBeLast(int64_t axis, const Node& node);
  std::optional<int64_t> Depth(Output output);
  double BagEntries(Output ids, bool is_ragged);

  Facts& facts_;
  const bool plain_too_;
  std::map<std::pair<int, int>, Maybe> known_;
  int nesting_ = 0;
};

}  // namespace tf_onehot

#endif  // TF_ONEHOT_CC_GRAPH_DESCRIBE_H_
