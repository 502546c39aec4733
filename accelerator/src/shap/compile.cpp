// From a tree to the steps of its walk.
#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "format/attributes.h"
#include "shap/program.h"

namespace accelerator::shap {
namespace {

// A subtree of up to this many splits is walked level by level, so that neighbouring steps do not wait for each other.
// Above that the walk is depth first, which needs only two slots for each level.
constexpr uint32_t kMaxBreadthFirst = 64;
constexpr int64_t kMaxPathFeatures = 1024;
constexpr uint32_t kNone = 0;

// An inner node, under its number in the tree.
struct Visit {
  const Node* node = nullptr;
  uint32_t edge = kNone;                      // the one that leads to it
  uint32_t children[2]{kNone, kNone};         // NOLINT(modernize-avoid-c-arrays)
  uint32_t size = 1, previous_edge = kNone;   // the inner nodes of its subtree; the nearest edge on its feature
  uint32_t path_features = 0, rightmost = 0;  // its own among them; the position of that leaf's values
  double previous_share = 1;

  [[nodiscard]] double share(uint32_t side) const { return side == 0 ? node->left_share : 1 - node->left_share; }
};

uint32_t rightmost_below(const std::vector<Visit>& visits, const Visit& visit, uint32_t side) {
  const NodeId child = side == 0 ? visit.node->left : visit.node->right;
  return child < 0 ? ~child : visits[visit.children[side]].rightmost;
}

// In pre-order, from number 1. `last_on` has an entry for each feature, which is `kNone` before and after.
std::vector<Visit> visits_of(const Forest& forest, const Tree& tree, std::vector<uint32_t>& last_on) {
  std::vector<Visit> visits(1);
  std::vector<uint32_t> path;
  const auto leave_until = [&](uint32_t ancestor) {
    for (; !path.empty() && path.back() != ancestor; path.pop_back()) {
      Visit& left = visits[path.back()];
      last_on[left.node->feature] = left.previous_edge / 2;
      left.size = visits.size() - path.back();
      left.rightmost = rightmost_below(visits, left, 1);
    }
  };
  for (std::vector<std::pair<NodeId, uint32_t>> pending{{tree.root, kNone}}; !pending.empty();) {
    const auto [id, edge] = pending.back();
    pending.pop_back();
    leave_until(edge / 2);
    const auto number = static_cast<uint32_t>(visits.size());
    Visit visit{&forest.nodes[id], edge};
    visits[edge / 2].children[edge % 2] = number;
    const uint32_t above = std::exchange(last_on[visit.node->feature], number);
    if (above != kNone) {
      const uint32_t side = visits[above].children[1] == kNone ? 0 : 1;
      visit.previous_edge = 2 * above + side;
      visit.previous_share = visits[above].previous_share * visits[above].share(side);
    }
    visit.path_features = visits[edge / 2].path_features + (above == kNone ? 1 : 0);
    visits.push_back(visit);
    path.push_back(number);
    if (visit.node->right >= 0) pending.emplace_back(visit.node->right, 2 * number + 1);
    if (visit.node->left >= 0) pending.emplace_back(visit.node->left, 2 * number);
  }
  leave_until(kNone);
  return visits;
}

// Newton's method finds the roots of the Legendre polynomial. They are dealt out to as few walks as can hold them.
template <class T>
std::vector<Quadrature<T>> gauss_legendre(size_t n) {
  constexpr int kIterations = 8;
  const auto count = static_cast<double>(n);
  std::vector<Quadrature<T>> walks((n + kMaxPoints - 1) / kMaxPoints);
  for (size_t i = 0; i < n; ++i) {
    double x = std::cos(std::acos(-1.0) * (static_cast<double>(i) + 0.75) / (count + 0.5)), slope = 1;
    for (int iteration = 0; iteration < kIterations; ++iteration) {
      double value = 1, below = 0;
      for (size_t degree = 1; degree <= n; ++degree) {
        const auto k = static_cast<double>(degree);
        below = std::exchange(value, ((2 * k - 1) * x * value - (k - 1) * below) / k);
      }
      slope = count * (x * value - below) / (x * x - 1);
      x -= value / slope;
    }
    Quadrature<T>& walk = walks[i % walks.size()];
    walk.points[walk.n_points] = static_cast<T>((x + 1) / 2);
    walk.weights[walk.n_points++] = static_cast<T>(1 / ((1 - x * x) * slope * slope));
  }
  return walks;
}

template <class T>
class Scheduler {
 public:
  Scheduler(const std::vector<Visit>& visits, Program<T>& program)
      : visits_(visits), program_(program), slots_(visits.size(), kLeafSlot) {}

  // Fills the program's steps and runs, all but the targets.
  void run() {
    slots_[1] = kRootSlot;
    program_.n_slots = kRootSlot + 1;
    program_.runs.push_back({});
    for (std::vector<std::pair<uint32_t, bool>> pending{{1, true}}; !pending.empty();) {
      const auto [number, is_entering] = pending.back();
      pending.pop_back();
      if (!is_entering) {
        step_up(number);
      } else if (visits_[number].size <= kMaxBreadthFirst) {
        walk_by_levels(number);
      } else {
        step_down(number);
        pending.emplace_back(number, false);
        for (const uint32_t child : visits_[number].children)
          if (child != kNone) pending.emplace_back(child, true);
      }
    }
  }

 private:
  void walk_by_levels(uint32_t top) {
    std::vector<uint32_t> order{top};
    for (size_t i = 0; i < order.size(); ++i) {
      step_down(order[i]);
      for (const uint32_t child : visits_[order[i]].children)
        if (child != kNone) order.push_back(child);
    }
    std::for_each(order.rbegin(), order.rend(), [&](uint32_t number) { step_up(number); });
  }

  void step_down(uint32_t number) {
    const uint32_t edge = visits_[number].edge;
    if (edge == kNone) return;
    if (free_.empty()) free_.push_back(program_.n_slots++);
    slots_[number] = free_.back();
    free_.pop_back();
    program_.downs.push_back({edge, slots_[edge / 2], slots_[number], static_cast<T>(visits_[edge / 2].share(edge % 2))});
    if (has_gone_up_) program_.runs.push_back(program_.runs.back());
    program_.runs.back().down_end = program_.downs.size();
    has_gone_up_ = false;
  }

  void step_up(uint32_t number) {
    const auto [left, right] = visits_[number].children;
    program_.ups.push_back({number, slots_[number], slots_[left], slots_[right], 0, static_cast<T>(visits_[number].share(0))});
    for (const uint32_t child : {left, right})
      if (child != kNone) free_.push_back(slots_[child]);
    program_.runs.back().up_end = program_.ups.size();
    has_gone_up_ = true;
  }

  const std::vector<Visit>& visits_;
  Program<T>& program_;
  std::vector<uint32_t> slots_, free_;
  bool has_gone_up_ = false;
};

template <class T>
Program<T> program_of(const Forest& forest, const Tree& tree, const std::vector<Visit>& visits) {
  Program<T> program;
  program.width = tree.width;
  std::for_each(visits.begin() + 1, visits.end(), [&](const Visit& visit) {
    program.conditions.push_back({visit.node->split, visit.previous_edge, static_cast<T>(visit.previous_share)});
  });
  Scheduler<T>(visits, program).run();

  std::map<uint32_t, uint32_t> own_targets;
  for (StepUp<T>& step : program.ups)
    step.target = own_targets.try_emplace(forest.feature_targets[visits[step.node].node->feature], own_targets.size())
                      .first->second;
  program.columns.resize(tree.width * own_targets.size());
  for (uint32_t i = 0; i < tree.width; ++i) {
    for (const auto& [target, own] : own_targets)
      program.columns[i * own_targets.size() + own] = (tree.first_output + i) * forest.n_targets + target;
    for (const StepUp<T>& step : program.ups) {
      const auto value = [&](uint32_t side) { return forest.leaf_values[rightmost_below(visits, visits[step.node], side) + i]; };
      program.differences.push_back(static_cast<T>(value(0) - value(1)));
    }
  }
  return program;
}

}  // namespace

template <class T>
std::vector<Program<T>> compile(const Forest& forest) {
  std::vector<Program<T>> programs;
  std::vector<uint32_t> last_on(forest.feature_targets.size(), kNone);
  std::map<size_t, std::shared_ptr<const std::vector<Quadrature<T>>>> by_points;
  for (const Tree& tree : forest.trees) {
    if (tree.root < 0) continue;
    const std::vector<Visit> visits = visits_of(forest, tree, last_on);
    uint32_t longest = 0;
    for (const Visit& visit : visits) longest = std::max(longest, visit.path_features);
    const size_t n_points = (in_range(longest, 1, kMaxPathFeatures + 1, "the number of features on a path") + 1) / 2;
    auto& quadratures = by_points[n_points];
    if (!quadratures) quadratures = std::make_shared<const std::vector<Quadrature<T>>>(gauss_legendre<T>(n_points));
    programs.push_back(program_of<T>(forest, tree, visits));
    programs.back().quadratures = quadratures;
  }
  return programs;
}

template std::vector<Program<float>> compile(const Forest&);
template std::vector<Program<double>> compile(const Forest&);

}  // namespace accelerator::shap
