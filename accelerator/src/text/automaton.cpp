#include "text/automaton.h"

namespace accelerator::text {

Automaton::Automaton(Parameters& parameters) : cuts_(parameters.list<int64_t>()) {
  require(std::is_sorted(cuts_.begin(), cuts_.end()), "the characters of a pattern are not sorted");
  const auto classes = with_length(parameters.list<int64_t>(), cuts_.size() + 1, "the classes of a pattern");
  const auto accepts = parameters.list<int64_t>(), transitions = parameters.list<int64_t>();
  const int64_t n_states = length_of(accepts);
  require(n_states > 2 && transitions.size() % n_states == 0, "the table of a pattern has the wrong size");
  const size_t n_classes = transitions.size() / n_states, width = n_classes + 1;
  require(n_states * width <= UINT32_MAX, "the table of a pattern is too large");

  for (const int64_t each : classes)
    columns_.push_back(1 + in_range(each, 0, static_cast<int64_t>(n_classes), "a class"));
  for (char32_t character = 0; character < ascii_columns_.size(); ++character)
    ascii_columns_[character] = column_of(character);
  auto transition = transitions.begin();
  for (const int64_t flags : accepts) {
    table_.push_back(in_range(flags, 0, 4, "a state's acceptance"));
    for (size_t i = 0; i < n_classes; ++i) table_.push_back(in_range(*transition++, 0, n_states, "a state") * width);
  }
  start_ = 2 * width;
  inner_start_ = parameters.below(n_states, "a state") * width;
  for (size_t byte = 0; byte < may_start_.size(); ++byte) {
    may_start_[byte] = byte >= ascii_columns_.size() || table_[inner_start_ + ascii_columns_[byte]] != 0;
  }
}

uint32_t Automaton::column_of(char32_t character) const {
  return columns_[std::upper_bound(cuts_.begin(), cuts_.end(), int64_t{character}) - cuts_.begin()];
}

}  // namespace accelerator::text
