// From a tree to the steps of its walk.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include "format/attributes.h"
#include "shap/program.h"

namespace accelerator::shap {
namespace {

// A subtree of up to this many splits is walked level by level, so that neighbouring steps do not wait for each other.
// Above that the walk is depth first, which needs only two slots for each level.
constexpr uint32_t kMaxBreadthFirst = 96;
constexpr int64_t kMaxPathFeatures = 1024, kMaxNumber = int64_t{1} << 16;
constexpr uint32_t kNone = 0;
// Stands in for a share of zero, by which a weight could not be divided.
constexpr double kMinShare = 1e-30;

// An inner node, under its number in the program. Here edge `2 * i` leads left from node `i`, and the next one right.
struct Visit {
  const Node* node = nullptr;
  uint32_t edge = kNone;  // the one that leads to it
  std::array<uint32_t, 2> children{kNone, kNone};
  uint32_t size = 1, previous_edge = kNone;       // the inner nodes of its subtree; the nearest edge on its feature
  uint32_t path_features = 0, rightmost = 0;      // its own among them; the position of that leaf's values
  double log_previous_share = 0, log_weight = 0;  // of z', and of the product of all shares above it

  [[nodiscard]] double share(uint32_t side) const { return side == 0 ? node->left_share : 1 - node->left_share; }
  [[nodiscard]] double log_share(uint32_t side) const { return std::log(std::max(share(side), kMinShare)); }
};

uint32_t rightmost_below(const std::vector<Visit>& visits, const Visit& visit, uint32_t side) {
  const NodeId child = side == 0 ? visit.node->left : visit.node->right;
  return child < 0 ? ~child : visits[visit.children[side]].rightmost;
}

// Appends the tree's in pre-order. Number 0 is no node. `last_on` has an entry for each feature, which is `kNone`
// before and after.
std::vector<Visit> with_visits_of(const Forest& forest, const Tree& tree, std::vector<Visit> visits,
                                  std::vector<uint32_t>& last_on) {
  if (visits.empty()) visits.emplace_back();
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
      visit.log_previous_share = visits[above].log_previous_share + visits[above].log_share(side);
    }
    if (edge != kNone) visit.log_weight = visits[edge / 2].log_weight + visits[edge / 2].log_share(edge % 2);
    visit.path_features = visits[edge / 2].path_features + (above == kNone ? 1 : 0);
    visits.push_back(visit);
    path.push_back(number);
    if (visit.node->right >= 0) pending.emplace_back(visit.node->right, 2 * number + 1);
    if (visit.node->left >= 0) pending.emplace_back(visit.node->left, 2 * number);
  }
  leave_until(kNone);
  return visits;
}

// With `n` points beside t = 0. Newton's method finds them as the roots of the sum of the Legendre polynomials of the
// degrees `n` and `n + 1`. They are dealt out to as few walks as can hold them.
template <class T>
std::vector<Quadrature<T>> gauss_radau(size_t n) {
  constexpr int kIterations = 8;
  const auto count = static_cast<double>(n + 1);
  std::vector<Quadrature<T>> walks((n + kMaxPoints - 1) / kMaxPoints);
  for (size_t i = 0; i < n; ++i) {
    double x = -std::cos(std::acos(-1.0) * (static_cast<double>(i) + 1.25) / count), below = 0;
    for (int iteration = 0; iteration < kIterations; ++iteration) {
      double value = 1;
      for (size_t degree = 1; degree <= n + 1; ++degree) {
        const auto k = static_cast<double>(degree);
        below = std::exchange(value, ((2 * k - 1) * x * value - (k - 1) * below) / k);
      }
      x -= (1 - x) / count * (below + value) / (below - value);
    }
    Quadrature<T>& walk = walks[i % walks.size()];
    walk.points[walk.n_points] = static_cast<T>((x + 1) / 2);
    walk.weights[walk.n_points++] = static_cast<T>((1 - x) / (2 * count * count * below * below));
  }
  return walks;
}

// Puts the steps in their order, and gives each node a slot and each target a number.
template <class T>
class Scheduler {
 public:
  Scheduler(const Forest& forest, const std::vector<Visit>& visits, Program<T>& program)
      : forest_(forest), visits_(visits), program_(program), slots_(visits.size(), kLeafSlot), factors_(visits.size()) {
    program_.previous_shares = {1};
    program_.n_slots = kTopSlot + 1;
    if (visits.size() - 1 > kMaxBreadthFirst) {
      walk_in_depth();
      return;
    }
    Nodes roots;
    for (uint32_t root = 1; root < visits.size(); root += visits[root].size) roots.push_back(root);
    walk_by_levels(roots);
  }

  // The nodes in the order of their steps across and up.
  std::vector<uint32_t> finished;
  std::map<uint32_t, uint16_t> own_targets;

 private:
  using Nodes = std::vector<uint32_t>;

  void walk_in_depth() {
    for (std::vector<std::pair<uint32_t, bool>> pending{{1, true}}; !pending.empty();) {
      const auto [number, is_entering] = pending.back();
      pending.pop_back();
      if (!is_entering) {
        add_run({}, {}, {number});
      } else if (visits_[number].size <= kMaxBreadthFirst) {
        walk_by_levels({number});
      } else {
        add_run({number}, {}, {});
        pending.emplace_back(number, false);
        for (const uint32_t child : visits_[number].children)
          if (child != kNone) pending.emplace_back(child, true);
      }
    }
  }

  void walk_by_levels(const Nodes& tops) {
    Nodes inner, between_leaves;
    const auto add = [&](uint32_t number) { (visits_[number].size == 1 ? between_leaves : inner).push_back(number); };
    std::for_each(tops.begin(), tops.end(), add);
    for (size_t i = 0; i < inner.size(); ++i)  // NOLINT(modernize-loop-convert): it grows
      for (const uint32_t child : visits_[inner[i]].children)
        if (child != kNone) add(child);
    add_run(inner, between_leaves, {inner.rbegin(), inner.rend()});
  }

  void add_run(const Nodes& down, const Nodes& across, const Nodes& up) {
    for (const uint32_t number : down) program_.downs.push_back(step_down(number));
    for (const uint32_t number : across) program_.acrosses.push_back({step_down(number), finish(number)});
    for (const uint32_t number : up) {
      const uint32_t left = visits_[number].children[0], right = visits_[number].children[1];
      const auto share = static_cast<T>(visits_[number].share(0));
      program_.ups.push_back({factors_[number], slots_[number], slots_[left], slots_[right], finish(number), share});
      for (const uint32_t child : {left, right})
        if (child != kNone) free_.push_back(slots_[child]);
    }
    const auto end = [](const auto& steps) { return static_cast<uint32_t>(steps.size()); };
    program_.runs.push_back({end(program_.downs), end(program_.acrosses), end(program_.ups)});
  }

  StepDown<T> step_down(uint32_t number) {
    if (free_.empty()) free_.push_back(in_range(program_.n_slots++, 0, kMaxNumber / 2, "the depth of a tree"));
    slots_[number] = free_.back();
    free_.pop_back();
    const Visit& visit = visits_[number];
    const uint32_t parent = visit.edge / 2, side = visit.edge % 2;
    if (visit.previous_edge != kNone) {
      factors_[number] = program_.previous_shares.size();
      program_.previous_shares.push_back(static_cast<T>(std::exp(visit.log_previous_share)));
    }
    const auto in_slots = [&](uint32_t edge) {
      return static_cast<uint16_t>(edge == kNone ? kTopEdge : 2 * slots_[edge / 2] + edge % 2);
    };
    const auto share = static_cast<T>(parent == kNone ? 1 : visits_[parent].share(0));
    return {visit.node->split,
            factors_[number],
            factors_[parent],
            slots_[number],
            in_slots(visit.edge),
            in_slots(visit.previous_edge),
            static_cast<T>(visit.share(0)),
            side == 0 ? share : -share};
  }

  uint16_t finish(uint32_t number) {
    finished.push_back(number);
    const uint32_t target = forest_.feature_targets[visits_[number].node->feature];
    const uint32_t next =
        in_range(static_cast<int64_t>(own_targets.size()), 0, kMaxNumber, "the number of features in a tree");
    return own_targets.try_emplace(target, next).first->second;
  }

  const Forest& forest_;
  const std::vector<Visit>& visits_;
  Program<T>& program_;
  std::vector<uint16_t> slots_, free_;
  std::vector<uint32_t> factors_;
};

// For one value of each leaf. At t = 0 the weights are the shares of the training weight, and m is z'.
template <class T>
void add_gains(const double* leaves, const std::vector<Visit>& visits, const std::vector<uint32_t>& order,
               double weight_of_zero, std::vector<Gain<T>>& gains) {
  std::vector<double> expected(visits.size());
  for (const uint32_t number : order) {
    const Visit& visit = visits[number];
    const double between_leaves = leaves[rightmost_below(visits, visit, 0)] - leaves[rightmost_below(visits, visit, 1)];
    const double gain = expected[visit.children[0]] + between_leaves - expected[visit.children[1]];
    expected[number] = expected[visit.children[1]] + visit.share(0) * gain;
    const double at_zero = weight_of_zero * std::exp(visit.log_weight - visit.log_previous_share) * gain;
    gains.push_back({static_cast<T>(between_leaves), static_cast<T>(at_zero)});
  }
}

template <class T>
Program<T> program_of(const Forest& forest, uint32_t first_output, uint32_t width, const std::vector<Visit>& visits,
                      double weight_of_zero) {
  Program<T> program;
  program.width = width;
  const Scheduler<T> schedule(forest, visits, program);
  const size_t n_targets = schedule.own_targets.size();
  program.columns.resize(width * n_targets);
  for (uint32_t i = 0; i < width; ++i) {
    for (const auto& [target, own] : schedule.own_targets)
      program.columns[i * n_targets + own] = (first_output + i) * forest.n_targets + target;
    add_gains(&forest.leaf_values[i], visits, schedule.finished, weight_of_zero, program.gains);
  }
  return program;
}

}  // namespace

template <class T>
std::vector<Program<T>> compile(const Forest& forest, const std::vector<Tree>& trees, bool joins_trees) {
  std::vector<Program<T>> programs;
  std::vector<uint32_t> last_on(forest.feature_targets.size(), kNone);
  std::map<size_t, std::shared_ptr<const std::vector<Quadrature<T>>>> by_points;
  // By the number of points, the first output and the width: the nodes of the trees that wait for others to join them.
  using Kind = std::tuple<size_t, uint32_t, uint32_t>;
  std::map<Kind, std::vector<Visit>> waiting;
  const auto finish = [&](const Kind& kind, std::vector<Visit>& visits) {
    const auto [n_points, first_output, width] = kind;
    auto& rules = by_points[n_points];
    if (!rules) rules = std::make_shared<const std::vector<Quadrature<T>>>(gauss_radau<T>(n_points));
    const double weight_of_zero = 1 / static_cast<double>((n_points + 1) * (n_points + 1) * rules->size());
    programs.push_back(program_of<T>(forest, first_output, width, std::exchange(visits, {}), weight_of_zero));
    programs.back().quadratures = rules;
  };
  for (const Tree& tree : trees) {
    std::vector<Visit> own = with_visits_of(forest, tree, {}, last_on);
    uint32_t longest = 0;
    for (const Visit& visit : own) longest = std::max(longest, visit.path_features);
    in_range(longest, 1, kMaxPathFeatures + 1, "the number of features on a path");
    const Kind kind{std::max(longest / 2, 1U), tree.first_output, tree.width};
    std::vector<Visit>& joined = waiting[kind];
    if (!joined.empty() && (!joins_trees || joined.size() + own.size() - 2 > kMaxBreadthFirst)) finish(kind, joined);
    joined = joined.empty() ? std::move(own) : with_visits_of(forest, tree, std::move(joined), last_on);
  }
  for (auto& [kind, visits] : waiting) finish(kind, visits);
  return programs;
}

template std::vector<Program<float>> compile(const Forest&, const std::vector<Tree>&, bool);
template std::vector<Program<double>> compile(const Forest&, const std::vector<Tree>&, bool);

}  // namespace accelerator::shap
