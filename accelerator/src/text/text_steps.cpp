// The methods of text, with the results of the standard nodes in skl2onnx_ext's files.
#include "text/automaton.h"
#include "text/generic_steps.h"
#include "text/letter_case.h"
#include "text/numbers.h"

namespace accelerator::text {
namespace {

uint64_t hash_text(Text text) {
  uint64_t hash = text.size(), word = 0;
  for (; text.size() >= sizeof(word); text.remove_prefix(sizeof(word))) {
    std::memcpy(&word, text.data(), sizeof(word));
    hash = hash_integer(static_cast<int64_t>(hash ^ (hash >> 32) ^ word));
  }
  for (const char byte : text) word = word << 8 | static_cast<uint8_t>(byte);
  return hash_integer(static_cast<int64_t>(hash ^ (hash >> 32) ^ word));
}

// The pieces between separators, as Python's `split` gives them. A negative `max_splits` is no limit.
class Separator {
 public:
  explicit Separator(Parameters& parameters)
      : text_(parameters.next<std::string>()), max_splits_(parameters.next<int64_t>()) {
    require(!text_.empty(), "a separator is empty");
  }

  // Calls `visit(piece)` until it returns false.
  template <class Visit>
  void for_each(Text text, const Visit& visit) const {
    for (int64_t n_splits = 0; n_splits != max_splits_; ++n_splits) {
      const size_t end = find_in(text);
      if (end == Text::npos) break;
      if (!visit(text.substr(0, end))) return;
      text.remove_prefix(end + text_.size());
    }
    visit(text);
  }

 private:
  // Most pieces are too short for a call of memchr to pay.
  [[nodiscard]] size_t find_in(Text text) const {
    if (text_.size() > 1) return text.find(text_);
    const size_t near = std::min<size_t>(text.size(), 5);
    for (size_t i = 0; i < near; ++i) {
      if (text[i] == text_[0]) return i;
    }
    return text.find(text_[0], near);
  }

  std::string text_;
  int64_t max_splits_;
};

// The pieces that match a pattern.
class Matches {
 public:
  explicit Matches(Parameters& parameters) : automaton_(parameters) {}

  template <class Visit>
  void for_each(Text text, const Visit& visit) const {
    automaton_.for_each_match(text, [&](size_t start, size_t end) { return visit(text.substr(start, end - start)); });
  }

 private:
  Automaton automaton_;
};

template <class Pieces>
int64_t count_pieces(const Pieces& pieces, Text text) {
  int64_t count = 0;
  pieces.for_each(text, [&](Text /*piece*/) { return ++count > 0; });
  return count;
}

template <class Pieces>
Step load_count(Parameters& parameters) {
  return each_row([pieces = Pieces(parameters)](Text text) { return count_pieces(pieces, text); });
}

// Counted from the end if the index is negative, and empty if there is no such piece.
template <class Pieces>
Step load_nth(Parameters& parameters) {
  Pieces pieces(parameters);
  return each_row([pieces = std::move(pieces), index = parameters.next<int64_t>()](Text text) {
    const int64_t wanted = index < -1 ? count_pieces(pieces, text) + index : index;
    Text found;
    int64_t position = 0;
    pieces.for_each(text, [&](Text piece) {
      if (position == wanted || index == -1) found = piece;
      return position++ != wanted;
    });
    return found;
  });
}

Step load_replace(Parameters& parameters) {
  Separator old(parameters);
  return each_row([old = std::move(old), other = parameters.next<std::string>()](std::string& result, Text text) {
    Text before;
    old.for_each(text, [&](Text piece) {
      result.append(std::exchange(before, other)).append(piece);
      return true;
    });
  });
}

Step load_replace_matches(Parameters& parameters) {
  Automaton pattern(parameters);
  return each_row(
      [pattern = std::move(pattern), other = parameters.next<std::string>()](std::string& result, Text text) {
        size_t kept = 0;
        pattern.for_each_match(text, [&](size_t start, size_t end) {
          result.append(text.substr(kept, start - kept)).append(other);
          kept = end;
          return true;
        });
        result.append(text.substr(kept));
      });
}

Step load_full_match(Parameters& parameters) {
  return each_row([pattern = Automaton(parameters)](Text text) { return pattern.matches_all_of(text); });
}

// The pattern matches the characters that go.
template <bool kFromLeft>
Step load_strip(Parameters& parameters) {
  return each_row([pattern = Automaton(parameters)](Text text) {
    while (!text.empty()) {
      const size_t cut = offset_of(text, kFromLeft ? 1 : -1);
      const Text left = text.substr(0, cut), right = text.substr(cut);
      if (!pattern.matches_all_of(kFromLeft ? left : right)) break;
      text = kFromLeft ? right : left;
    }
    return text;
  });
}

Step load_slice(Parameters& parameters) {
  const auto start = parameters.next<int64_t>(), stop = parameters.next<int64_t>();
  return each_row([start, stop](Text text) {
    const size_t first = offset_of(text, start);
    return text.substr(first, std::max(first, offset_of(text, stop)) - first);
  });
}

}  // namespace

StepTable text_steps() {
  return {
      {"constant_text", load_constant<Text, std::string>},
      {"select_text", load_select<Text>},
      {"take_text", load_take<Text, std::string>},
      {"find_text", load_find<Text, std::string, hash_text>},
      {"equal_text", load_binary<Text, std::equal_to<>>},
      {"concat",
       [](Parameters&) { return each_row([](std::string& result, Text a, Text b) { result.append(a).append(b); }); }},
      {"length", [](Parameters&) { return each_row([](Text text) { return count_characters(text); }); }},
      {"number", [](Parameters&) { return each_row([](Text text) { return parse_number(text); }); }},
      {"case", [](Parameters& parameters) { return each_row(LetterCase(parameters)); }},
      {"slice", load_slice},
      {"strip_left", load_strip<true>},
      {"strip_right", load_strip<false>},
      {"part", load_nth<Separator>},
      {"count_parts", load_count<Separator>},
      {"replace", load_replace},
      {"full_match", load_full_match},
      {"match", load_nth<Matches>},
      {"count_matches", load_count<Matches>},
      {"replace_matches", load_replace_matches},
  };
}

}  // namespace accelerator::text
